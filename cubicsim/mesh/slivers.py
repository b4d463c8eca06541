"""Improve sliver tetrahedra by moving interior vertices."""

from itertools import product

import numpy as np

from cubicsim.mesh.topology import TET_FACES

_GOOD = np.sin(np.radians(15))
_ROUNDS = 8
# Moves to try, in units of the mean edge at the vertex. The first is zero.
_MOVES = np.concatenate([size * np.array(list(product((0, -1, 1), repeat=3))) for size in (0.02, 0.06, 0.18)])


def relax_slivers(points: np.ndarray, tets: np.ndarray, fixed: int) -> np.ndarray:
    """New points, of which the first `fixed` are as they were. No move makes the worst angle worse."""
    points = points.copy()
    by_vertex = np.argsort(tets, axis=None, kind="stable")
    starts = np.searchsorted(tets.ravel()[by_vertex], np.arange(len(points) + 1))
    quality = _least_sines(points[tets])
    for _ in range(_ROUNDS):
        movable = np.unique(tets[quality < _GOOD])
        for vertex in movable[movable >= fixed]:
            around = by_vertex[starts[vertex] : starts[vertex + 1]] // 4
            corners = points[tets[around]]
            moves = _MOVES * np.linalg.norm(corners - points[vertex], axis=2).sum() / (3 * len(around))
            trials = _least_sines(corners + moves[:, None, None] * (tets[around] == vertex)[..., None])
            best = trials.min(axis=1).argmax()
            points[vertex] += moves[best]
            quality[around] = trials[best]
    return points


def _least_sines(corners: np.ndarray) -> np.ndarray:
    """The least sine of each tetrahedron's six dihedral angles; negative where it is inside out."""
    a, b, c = (corners[..., TET_FACES[:, corner], :] for corner in range(3))
    normals = np.cross(b - a, c - a)
    six_volumes = ((corners[..., 1, :] - corners[..., 0, :]) * normals[..., 0, :]).sum(axis=-1)
    doubled_areas = np.linalg.norm(normals, axis=-1)
    # Faces i and j meet at the edge between the other two corners, which is the pair listed opposite.
    i, j = np.triu_indices(4, 1)
    lengths = np.linalg.norm(corners[..., i[::-1], :] - corners[..., j[::-1], :], axis=-1)
    areas = np.maximum(doubled_areas[..., i] * doubled_areas[..., j], np.finfo(float).tiny)
    return six_volumes * (lengths / areas).min(axis=-1)
