"""Which way round a surface's triangles should run."""

import numpy as np

from cubicsim.mesh.enclosure import triangles_above
from cubicsim.mesh.topology import components, sharing_counts, sides, twins


def wrongly_wound(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the triangles to turn over, and of those on a one-sided piece, which no turning helps.

    A closed piece should face out of the material, so a cavity's wall faces into the cavity.
    An open piece follows most of its triangles.
    """
    count = len(triangles)
    edges = sides(triangles)
    first, second = twins(edges)
    clash = (edges[first, 0] == edges[second, 0]).astype(np.int64)
    # Node 2t is triangle t as it is, and 2t + 1 turned over. Links join the choices that agree.
    a, b = 2 * (first // 3), 2 * (second // 3) + clash
    as_is, turned = components(2 * count, np.append(a, a ^ 1), np.append(b, b ^ 1)).reshape(-1, 2).T
    piece = np.unique(np.minimum(as_is, turned), return_inverse=True)[1]
    one_sided = as_is == turned
    turn = turned < as_is

    # A piece is closed if it alone has each of its edges an even number of times.
    edge_piece = np.repeat(piece, 3)
    rim = sharing_counts(np.column_stack([edges, len(points) + edge_piece])) % 2
    closed = np.bincount(edge_piece, rim) == 0
    corner = triangles[np.unique(piece, return_index=True)[1], 0]
    p, q, r = (points[triangles[:, i]] - points[corner[piece]] for i in range(3))
    sign = np.where(turn, -1, 1)
    volumes = np.bincount(piece, sign * np.einsum("ij,ij->i", np.cross(p, q), r))
    cavity = _cavities(points, triangles, piece, closed, corner)
    reverse = np.where(closed, (volumes < 0) != cavity, np.bincount(piece, sign) < 0)
    return (turn != reverse[piece]) & ~one_sided, one_sided


def _cavities(
    points: np.ndarray, triangles: np.ndarray, piece: np.ndarray, closed: np.ndarray, corner: np.ndarray
) -> np.ndarray:
    """A mask of the pieces that an odd number of closed pieces surround."""
    pieces = len(closed)
    if closed.sum() < 2:
        return np.zeros(pieces, dtype=bool)
    low, high = np.full((pieces, 3), np.inf), np.full((pieces, 3), -np.inf)
    np.minimum.at(low, piece, points[triangles].min(axis=1))
    np.maximum.at(high, piece, points[triangles].max(axis=1))
    inner, triangle = triangles_above(points[corner], points, triangles)
    outer = piece[triangle]
    # Pieces that merely overlap, as in many a collider, are no cavities of each other.
    around = closed[outer] & ((low[outer] < low[inner]) & (high[inner] < high[outer])).all(axis=1)
    return np.bincount(inner[around], minlength=pieces) % 2 == 1
