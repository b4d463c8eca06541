"""How nearly an open surface encloses a volume, and the surface with its holes spanned."""

import numpy as np

from cubicsim.mesh import topology
from cubicsim.mesh.nearest import cross, dot

SOLID = 0.85  # a closure from which on a surface is taken as a solid's with holes, and not as a sheet

_SAMPLES = 128


def closure(points: np.ndarray, triangles: np.ndarray) -> float:
    """Twice the mean of the generalised winding number over the surface, in size.

    It is 1 for a closed surface and 0 for a flat one, and needs no edge to be shared.
    """
    corners = np.ascontiguousarray(points[triangles].transpose(1, 2, 0))
    normals = cross(corners[1] - corners[0], corners[2] - corners[0])
    areas = np.cumsum(np.sqrt(dot(normals, normals)))
    places = (np.arange(_SAMPLES) + 0.5) * areas[-1] / _SAMPLES
    samples, weights = np.unique(np.searchsorted(areas, places), return_counts=True)
    numbers = []
    for triangle in samples:
        a, b, c = corners - corners[:, :, triangle].mean(axis=0)[:, None]
        la, lb, lc = (np.sqrt(dot(each, each)) for each in (a, b, c))
        halves = np.arctan2(
            dot(a, cross(b, c)), la * lb * lc + la * dot(b, c) + lb * dot(c, a) + lc * dot(a, b)
        )
        halves[np.abs(halves) > np.pi - 1e-9] = 0  # its own triangle, whose two sides cancel
        numbers.append(halves.sum() / np.pi)
    return abs(float(np.average(np.clip(numbers, -1, 1), weights=weights)))


def spanned(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a fan over each hole, from a new vertex at the middle of its rim."""
    if topology.is_closed(triangles):
        return points, triangles
    # The sides that no opposite side cancels form closed loops, however the triangles are wound or joined.
    sides = topology.sides(triangles)
    _, first, edge = np.unique(topology.set_keys(sides), return_index=True, return_inverse=True)
    excess = np.bincount(edge, np.sign(sides[:, 1] - sides[:, 0])).astype(np.int64)
    rising = np.sort(sides[first], axis=1)
    rim = np.repeat(np.where(excess[:, None] > 0, rising, rising[:, ::-1]), np.abs(excess), axis=0)
    hole = np.unique(topology.components(len(points), *rim.T)[rim[:, 0]], return_inverse=True)[1]
    lengths = np.linalg.norm(points[rim[:, 0]] - points[rim[:, 1]], axis=1)
    sums = np.column_stack([np.bincount(hole, lengths * axis) for axis in points[rim].mean(axis=1).T])
    fans = np.column_stack([rim[:, ::-1], len(points) + hole])
    return np.vstack([points, sums / np.bincount(hole, lengths)[:, None]]), np.vstack([triangles, fans])
