"""Consistent orientation of a surface's triangles."""

import numpy as np

from cubicsim.mesh.enclosure import triangles_above
from cubicsim.mesh.topology import components, sharing_counts, sides, twins


def wrongly_wound(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the triangles to flip, and of those on a non-orientable component.

    A closed component should face out of the material, so a cavity's wall faces into the cavity.
    An open component follows most of its triangles.
    """
    count = len(triangles)
    edges = sides(triangles)
    first, second = twins(edges)
    opposed = (edges[first, 0] == edges[second, 0]).astype(np.int64)
    # Node 2t is triangle t as it is, and 2t + 1 flipped. Links join the choices that agree.
    a, b = 2 * (first // 3), 2 * (second // 3) + opposed
    as_is, turned = components(2 * count, np.append(a, a ^ 1), np.append(b, b ^ 1)).reshape(-1, 2).T
    component = np.unique(np.minimum(as_is, turned), return_inverse=True)[1]
    one_sided = as_is == turned
    turn = turned < as_is

    # A component is closed if an even number of its own triangles meet at each of its edges.
    edge_component = np.repeat(component, 3)
    boundary = sharing_counts(np.column_stack([edges, len(points) + edge_component])) % 2
    closed = np.bincount(edge_component, boundary) == 0
    corner = triangles[np.unique(component, return_index=True)[1], 0]
    p, q, r = (points[triangles[:, i]] - points[corner[component]] for i in range(3))
    sign = np.where(turn, -1, 1)
    volumes = np.bincount(component, sign * np.einsum("ij,ij->i", np.cross(p, q), r))
    cavity = _cavities(points, triangles, component, closed, corner)
    reverse = np.where(closed, (volumes < 0) != cavity, np.bincount(component, sign) < 0)
    return (turn != reverse[component]) & ~one_sided, one_sided


def _cavities(
    points: np.ndarray, triangles: np.ndarray, component: np.ndarray, closed: np.ndarray, corner: np.ndarray
) -> np.ndarray:
    """A mask of the components that an odd number of closed components surround."""
    count = len(closed)
    if closed.sum() < 2:
        return np.zeros(count, dtype=bool)
    low, high = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    np.minimum.at(low, component, points[triangles].min(axis=1))
    np.maximum.at(high, component, points[triangles].max(axis=1))
    inner, triangle = triangles_above(points[corner], points, triangles)
    outer = component[triangle]
    # Components that merely overlap, as in many a collider, are not cavities.
    around = closed[outer] & ((low[outer] < low[inner]) & (high[inner] < high[outer])).all(axis=1)
    return np.bincount(inner[around], minlength=count) % 2 == 1
