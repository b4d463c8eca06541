"""Creases, which polyscope's smooth shading would round off. Those at rest count, so none comes or goes."""

import numpy as np

from cubicsim.description.description import Body
from cubicsim.mesh.topology import components, sides, twins

_CREASE = 35.0  # degrees between two faces
_FEW = 0.02  # of a surface's edges


def is_smooth(body: Body) -> bool:
    """Whether it has so few creases that it looks better smooth than flat."""
    *_, is_even = _joins(body.mesh.triangles, body.rest_points)
    return bool(np.count_nonzero(~is_even) <= _FEW * len(is_even))


def split(triangles: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts a surface along its creases: the vertex that each new one was, and the new triangles."""
    first, second, is_even = _joins(triangles, points)
    first, second = first[is_even], second[is_even]
    # A side has its first corner's number. Corners that meet across a smooth edge are one vertex.
    fans = components(triangles.size, np.append(first, _next(first)), np.append(_next(second), second))
    return triangles.ravel()[np.unique(fans, return_index=True)[1]], fans.reshape(-1, 3)


def _joins(triangles: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of sides that meet, and whether each does so without a crease."""
    a, b, c = points[triangles.T]
    edges, normals = sides(triangles), np.cross(b - a, c - a)
    first, second = twins(edges)
    sizes = np.linalg.norm(normals, axis=1)
    least = np.cos(np.radians(_CREASE)) * sizes[first // 3] * sizes[second // 3]
    is_flat = np.sum(normals[first // 3] * normals[second // 3], axis=1) > least
    return first, second, is_flat & (edges[first, 0] == edges[second, 1])


def _next(corners: np.ndarray) -> np.ndarray:
    return corners - corners % 3 + (corners + 1) % 3
