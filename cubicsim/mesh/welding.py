"""Joining vertices that are one but for rounding."""

import numpy as np

from cubicsim.mesh import topology
from cubicsim.mesh.degenerate import has_repeated_corner, lowest_linked

# As fractions of the mesh's size. The last covers numbers that were written with six digits.
_TOLERANCES = (1e-9, 1e-6, 2e-5)
_OF_AN_EDGE = 0.01  # no tolerance is more than this much of the median edge
_NEIGHBOURS = 8


def first_equal(rows: np.ndarray) -> np.ndarray:
    """For each row, the number of the first that equals it."""
    order = np.lexsort(rows.T)  # Stable, so each run of equal rows starts with its first.
    ordered = rows[order]
    new = np.ones(len(rows), dtype=bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    first = np.empty(len(rows), dtype=np.int64)
    first[order] = order[new][np.cumsum(new) - 1]
    return first


def renumbered(joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the vertices that stand for themselves, and each vertex's number among those."""
    stays = joined == np.arange(len(joined))
    return stays, (np.cumsum(stays) - 1)[joined]


def weld_rims(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, bool]:
    """Each vertex's representative, and whether the surface is then closed.

    Only vertices on open edges are joined, at the least tolerance that closes the surface, or else the most.
    """
    joined = np.arange(len(points))
    rim = _rim(triangles)
    if not len(rim):
        return joined, len(triangles) > 0
    from scipy.spatial import KDTree  # slow to import

    corners = points[triangles]
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    # Far from the origin, rounding follows the coordinates and not the size.
    size = max(float(np.linalg.norm(high - low)), np.abs([low, high]).max())
    edge = np.median(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2))
    joined[rim] = rim[first_equal(points[rim])]
    places = rim[joined[rim] == rim]
    rim = _rim(joined[triangles]) if len(places) < len(rim) else rim
    for tolerance in np.minimum(size * np.array(_TOLERANCES), _OF_AN_EDGE * edge):
        while len(rim):
            distances, near = KDTree(points[rim]).query(
                points[rim], _NEIGHBOURS, distance_upper_bound=tolerance
            )
            row, column = np.nonzero(np.isfinite(distances) & (near != np.arange(len(rim))[:, None]))
            if not len(row):
                break
            joined = lowest_linked(len(points), np.column_stack([rim[row], rim[near[row, column]]]))[joined]
            rim = _rim(joined[triangles])
    return joined, not len(rim) and not has_repeated_corner(joined[triangles]).all()


def _rim(triangles: np.ndarray) -> np.ndarray:
    triangles = triangles[~has_repeated_corner(triangles)]
    return np.unique(topology.open_edges(triangles[topology.first_occurrences(triangles)]))
