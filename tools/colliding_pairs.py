"""Seeded pairs that are built to collide, at a time that is known exactly.

Each is laid out on whole numbers, with a gap that closes at a steady rate along one axis. It is then
turned by a rotation with whole-number entries (that of a whole-number quaternion, which also enlarges),
and scaled by a power of two. All of that is exact in float64, so parallel edges are truly parallel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

POINT_TRIANGLE = ("face", "sliding", "tilting", "side", "corner", "coplanar")
EDGE_EDGE = ("crossing", "sliding", "tilting", "nearly parallel", "parallel", "collinear")

_SIZE = 2**42  # so a gap of 1e-12 is still 4 units, and no coordinate needs more than 53 bits
_X, _Y, _Z = range(3)


class Pairs(NamedTuple):
    start: np.ndarray  # (n, 4, 3)
    end: np.ndarray
    gap: np.ndarray  # at the start, as a share of the pair's size
    first_touch: np.ndarray  # as a share of the move
    kind: np.ndarray


def colliding_pairs(
    count: int, edges: bool, seed: int, gaps: tuple[float, float] = (1e-12, 1e-3), tilting: bool = True
) -> Pairs:
    """Gaps are spread evenly in their logarithm, and so are overshoots, from the gap to a tenth of the size.

    `tilting` includes elements that turn about the point of touch, which take ACCD thousands of iterations.
    """
    rng = np.random.default_rng([seed, edges])
    kind = np.resize(
        [k for k in (EDGE_EDGE if edges else POINT_TRIANGLE) if tilting or k != "tilting"], count
    )
    gap = np.round(_SIZE * np.exp(rng.uniform(*np.log(gaps), count))).astype(np.int64)
    overshoot = np.exp(rng.uniform(np.log(gap), np.log(0.1 * _SIZE))).astype(np.int64)

    def lengths(low: float, high: float, *shape: int) -> np.ndarray:
        return (_SIZE * rng.uniform(low, high, (count, *shape))).astype(np.int64)

    start, move = _edges(kind, lengths, rng) if edges else _points_and_triangles(kind, lengths)
    mover = slice(0, 2 if edges else 1)
    axis = np.where(kind == "collinear", _X, np.where(kind == "coplanar", _Y, _Z))
    away = np.eye(3, dtype=np.int64)[axis][:, None]
    start[:, mover] += gap[:, None, None] * away
    move[:, mover] -= (gap + overshoot)[:, None, None] * away
    start += lengths(-0.2, 0.2, 1, 3)
    move += lengths(-0.1, 0.1, 1, 3) * rng.integers(2, size=(count, 1, 1))

    rotation = _whole_rotations(count, rng)
    turned = np.einsum("nij,envj->envi", rotation, np.stack([start, start + move]))
    assert np.abs(turned).max() < 2**53
    scale = 2.0 ** rng.integers(-60, -46, (count, 1, 1))
    return Pairs(*(turned * scale), gap / _SIZE, gap / (gap + overshoot), kind)


def _points_and_triangles(
    kind: np.ndarray, lengths: Callable[..., np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A point at the origin that touches a triangle in z = 0, and moves that keep it so."""
    start, move = np.zeros((2, len(kind), 4, 3), np.int64)
    start[:, 1, _X], start[:, 2, _X] = -lengths(0.35, 0.5), lengths(0.35, 0.5)
    start[:, 1, _Y] = start[:, 2, _Y] = lengths(0.15, 0.25)
    start[:, 3] = -start[:, 1] - start[:, 2]  # the origin is the centroid

    rise = lengths(-0.1, 0.1, 2) * (kind == "tilting")[:, None]
    move[:, 1:, _Z] = np.column_stack([rise, -rise.sum(axis=1)])
    move[:, 0, :2] = lengths(-0.08, 0.08, 2) * (kind == "sliding")[:, None]
    on_side, on_corner = np.isin(kind, ("side", "coplanar")), kind == "corner"
    start[on_side, 0, _Y] = start[on_side, 1, _Y]
    move[on_side, 0, _X] = lengths(-0.3, 0.3)[on_side]
    start[on_corner, 0] = start[on_corner, 1]
    return start, move


def _edges(
    kind: np.ndarray, lengths: Callable[..., np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Two edges in z = 0 that touch, the second along x, and moves that keep them so."""
    start, move = np.zeros((2, len(kind), 4, 3), np.int64)
    first, second = lengths(-0.4, 0.4, 3) * (1, 0, 0), lengths(0.3, 0.5)
    first[:, _Y] = lengths(0.3, 0.4)
    aligned = np.isin(kind, ("nearly parallel", "parallel", "collinear"))
    first[aligned] = np.outer(lengths(0.3, 0.5), (1, 0, 0))[aligned]
    slant = np.exp(rng.uniform(0, np.log(1e-2 * _SIZE), len(kind))).astype(np.int64)
    first[:, _Y] += slant * (kind == "nearly parallel")
    start[:, 0], start[:, 1], start[:, 2, _X], start[:, 3, _X] = -first, first, -second, second

    rise = lengths(-0.1, 0.1, 2) * (kind == "tilting")[:, None]
    move[:, :, _Z] = np.repeat(rise, 2, axis=1) * (1, -1, 1, -1)
    move[:, :2, :2] = lengths(-0.1, 0.1, 1, 2) * (kind == "sliding")[:, None, None]
    move[:, :2, _X] += (lengths(-0.25, 0.25) * np.isin(kind, ("parallel", "nearly parallel")))[:, None]
    start[:, :2, _X] += ((first[:, _X] + second) * (kind == "collinear"))[:, None]
    return start, move


def _whole_rotations(count: int, rng: np.random.Generator) -> np.ndarray:
    w, x, y, z = rng.integers(1, 13, count), *rng.integers(-12, 13, (3, count))
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.moveaxis(np.array(rows), -1, 0)
