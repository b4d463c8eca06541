"""A unit ball of tetrahedra: nested icospheres, each one subdivision coarser than the one around it."""

from itertools import combinations

import numpy as np

from cubicsim.mesh.topology import set_keys, sides

# Columns 0-2 are a coarse triangle's corners, 3-5 the same corners on the finer shell, and 6-8 the
# middles of its sides there. The three walls are cut symmetrically, so neighbours conform.
_FINER_TRIANGLES = [[3, 6, 8], [4, 7, 6], [5, 8, 7], [6, 7, 8]]
_LAYER_TETS = [
    *([0, 3, 6, 8], [1, 4, 7, 6], [2, 5, 8, 7]),
    *([0, 7, 6, 8], [0, 7, 8, 2], [0, 7, 2, 1], [0, 7, 1, 6]),
]
_LAYER_DEPTH = 1.3  # over 2^level, as a fraction of the inner radius: about as deep as the edges are long


def unit_ball(subdivisions: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, those of the surface first, and tetrahedra of either sign."""
    shell = _icosahedron()
    triples = np.array(list(combinations(range(len(shell)), 3)), np.int64)
    triangles = triples[
        np.linalg.norm(shell[triples].mean(axis=1), axis=1) > 0.7
    ]  # the faces lie at 0.79, other triples within 0.66
    points = np.vstack([shell, np.zeros(3)])
    tets = np.column_stack([triangles, np.full(len(triangles), len(shell))])
    for level in range(1, subdivisions + 1):
        edges = sides(triangles)
        _, first, middle_of = np.unique(set_keys(edges), return_index=True, return_inverse=True)
        middles = shell[edges[first]].sum(axis=1)
        middle_numbers = len(shell) + middle_of.reshape(-1, 3)
        shell = np.vstack([shell, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
        columns = np.hstack([triangles + len(shell), triangles, middle_numbers])
        points = np.vstack([shell, points / (1 + _LAYER_DEPTH / 2**level)])
        tets = np.vstack([columns[:, _LAYER_TETS].reshape(-1, 4), tets + len(shell)])
        triangles = columns[:, _FINER_TRIANGLES].reshape(-1, 3)
    return points, tets


def _icosahedron() -> np.ndarray:
    golden = (1 + 5**0.5) / 2
    rectangle = np.array([[0, y, z] for y in (-1, 1) for z in (-golden, golden)])
    return np.vstack([np.roll(rectangle, shift, axis=1) for shift in range(3)]) / np.hypot(1, golden)
