"""Improve sliver tetrahedra by moving interior vertices. Corners are `(4, 3, n)` arrays."""

import numpy as np

from cubicsim.mesh.nearest import cross, dot

_GOOD = np.sin(np.radians(15))
_STEPS = np.array([0.02, 0.06, 0.18])  # to try, in units of the mean edge at the vertex
_NUDGE = 1e-4  # likewise, for a slope
_GAIN = 1.02  # a vertex whose move improves its worst angle by less is left alone
# Rounds, the slivers that each takes on, and the random moves that it tries besides those up the slope.
_STAGES = ((8, 3000, 0), (8, 30, 21))


def relax_slivers(points: np.ndarray, tets: np.ndarray, fixed: int) -> np.ndarray:
    """New points, of which the first `fixed` are as they were. No move makes the worst angle worse."""
    coordinates, random = points.T.copy(), np.random.default_rng(0)
    tets = tets[(tets >= fixed).any(axis=1)]
    quality = _least_sines(_corners(coordinates, tets))
    for rounds, slivers, guesses in _STAGES:
        free = np.arange(len(points)) >= fixed
        for _ in range(rounds):
            vertices = _worst_apart(tets, quality, free, slivers)
            if not vertices.any():
                break
            moves = _unit(random.normal(size=(3, guesses))) * np.resize(_STEPS, guesses)
            free[vertices] = _move(coordinates, tets, quality, vertices, moves)
    return coordinates.T.copy()


def _move(
    coordinates: np.ndarray, tets: np.ndarray, quality: np.ndarray, vertices: np.ndarray, guesses: np.ndarray
) -> np.ndarray:
    """Gives each of the vertices its best move, in place. Returns which of them gained much."""
    # Each vertex's tetrahedra in a run, the worst first.
    around, slot = np.divmod(np.flatnonzero(vertices[tets]), 4)
    order = np.lexsort((quality[around], tets[around, slot]))
    around, slot = around[order], slot[order]
    movers, starts, owner = np.unique(tets[around, slot], return_index=True, return_inverse=True)
    corners = _corners(coordinates, tets[around])
    moved = (np.arange(4)[:, None] == slot)[:, None]
    edges = np.linalg.norm(corners - coordinates[:, movers[owner]], axis=1).sum(axis=0) / 3
    sizes = np.add.reduceat(edges, starts) / np.bincount(owner)

    worst, second = quality[around[starts]], quality[around[starts + 1]]
    slopes = [_slope(corners[..., rows], moved[..., rows], sizes) for rows in (starts, starts + 1)]
    uphill = _unit(slopes[0] + np.square(worst.clip(0) / second.clip(1e-9)) * slopes[1])
    moves = np.concatenate([_STEPS[:, None, None] * uphill * sizes, guesses.T[..., None] * sizes])
    trials = _least_sines(corners[:, :, None] + moved[:, :, None] * moves.swapaxes(0, 1).take(owner, axis=2))
    results = np.minimum.reduceat(trials, starts, axis=1)
    best, better = results.argmax(axis=0), results.max(axis=0) > worst
    coordinates[:, movers] += better * moves[best, :, np.arange(len(movers))].T
    quality[around] = np.where(better[owner], trials[best[owner], np.arange(len(owner))], quality[around])
    return results.max(axis=0) > _GAIN * worst


def _worst_apart(tets: np.ndarray, quality: np.ndarray, free: np.ndarray, slivers: int) -> np.ndarray:
    """A mask of free vertices of the worst slivers, no two of them neighbours."""
    bad = np.flatnonzero(quality < _GOOD)
    bad = bad[free[tets[bad]].any(axis=1)]
    listed = tets[bad[np.argsort(quality[bad], kind="stable")[:slivers]]].ravel()
    vertices, rank = np.unique(listed[free[listed]], return_index=True)
    ranks = np.full(len(free), len(listed))
    ranks[vertices] = rank
    among = ranks[tets.T]
    chosen = ranks < len(listed)
    chosen[tets.T[(among > np.minimum.reduce([*among])) & (among < len(listed))]] = False
    return chosen


def _slope(corners: np.ndarray, moved: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The direction in which the moved corner improves its tetrahedron."""
    nudged = [_least_sines(corners + moved * (_NUDGE * sizes * axis[:, None])) for axis in np.eye(3)]
    return _unit(np.stack(nudged) - _least_sines(corners))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-300)


def _corners(coordinates: np.ndarray, tets: np.ndarray) -> np.ndarray:
    return coordinates.take(tets.T, axis=1).swapaxes(0, 1)


def _least_sines(corners: np.ndarray) -> np.ndarray:
    """The least sine of each tetrahedron's six dihedral angles; negative where it is inside out."""
    a, b, c = corners[1:] - corners[0]
    normals = [cross(b, c), cross(c, a), cross(a, b)]
    normals.insert(0, normals[0] + normals[1] + normals[2])
    areas = [dot(normal, normal) for normal in normals]
    # Two faces meet at the edge between the two corners that they do not lie opposite.
    edges = {(2, 3): a, (1, 3): b, (1, 2): c, (0, 3): b - a, (0, 2): c - a, (0, 1): c - b}
    ratios = [dot(edge, edge) / np.maximum(areas[i] * areas[j], 1e-300) for (i, j), edge in edges.items()]
    return dot(a, normals[1]) * np.sqrt(np.min(ratios, axis=0))
