"""When a point and a triangle, or two edges, touch while their corners move in straight lines.

They can first touch only when all four corners lie in a plane or, if they always do, when three lie on a
line or two meet. Those times are roots of polynomials, and the distance at each decides.
Corners are `(4, 3, pairs)`: the point and then the triangle, or one edge and then the other.
"""

from functools import reduce
from itertools import combinations

import numpy as np

from cubicsim.mesh import nearest
from cubicsim.mesh.nearest import cross, dot

_TOUCH = 1e-8  # of a pair's size: the square root of epsilon, the error of nearly parallel edges
_BISECTIONS = 52


def may_touch(start: np.ndarray, end: np.ndarray, edges: bool) -> np.ndarray:
    """False where one separating axis holds at both ends of the move, and so throughout."""
    split = 2 if edges else 1
    direction = _offset((start + end) / 2, edges)
    apart = np.ones(start.shape[-1], bool)
    for corners in (start, end):
        relative = corners - corners[0]
        heights = np.einsum("kin,in->kn", relative, direction)
        rounding = 1e-12 * np.abs(relative).max(axis=(0, 1)) * np.abs(direction).max(axis=0)
        apart &= heights[:split].min(axis=0) - heights[split:].max(axis=0) > rounding
    return ~apart


def time_of_impact(start: np.ndarray, end: np.ndarray, edges: bool) -> np.ndarray:
    """As a fraction of the move, and infinite for a pair that stays apart."""
    start, end = start - start[0], end - end[0]
    move = end - start
    size = np.maximum(np.abs(start), np.abs(end)).max(axis=(0, 1))
    areas = []
    for a, b, c in combinations(range(4), 3):
        area = _area(start[b] - start[a], move[b] - move[a], start[c] - start[a], move[c] - move[a])
        areas.append(area[:, np.abs(area).max(axis=0).argmax(axis=0), np.arange(len(size))])
    times = [
        _extrema_and_roots(_volume(start, move)),
        _extrema_and_roots(np.hstack(areas)).reshape(-1, len(size)),
    ]
    for a, b in combinations(range(4), 2):
        between, closing = start[b] - start[a], move[a] - move[b]
        times.append(np.clip(dot(between, closing) / np.maximum(dot(closing, closing), 1e-300), 0, 1)[None])
    moments = np.concatenate(times)
    offset = _offset(start[:, :, None] + moments * move[:, :, None], edges)
    return np.where(dot(offset, offset) <= (_TOUCH * size) ** 2, moments, np.inf).min(axis=0)


def _offset(corners: np.ndarray, edges: bool) -> np.ndarray:
    return nearest.edge_edge(*corners)[1] if edges else nearest.point_triangle(*corners)


def _area(u: np.ndarray, du: np.ndarray, v: np.ndarray, dv: np.ndarray) -> np.ndarray:
    """The coefficients of (u + t du) × (v + t dv), the constant first."""
    return np.stack([cross(u, v), cross(u, dv) + cross(du, v), cross(du, dv)])


def _volume(start: np.ndarray, move: np.ndarray) -> np.ndarray:
    """The coefficients of the volume that the other corners span with the first, which is at 0."""
    area, none = _area(start[1], move[1], start[2], move[2]), np.zeros(start.shape[-1])
    return np.stack([*(dot(a, start[3]) for a in area), none]) + np.stack(
        [none, *(dot(a, move[3]) for a in area)]
    )


def _extrema_and_roots(coefficients: np.ndarray) -> np.ndarray:
    """Sorted times from 0 to 1, among which are all roots, even those where the sign does not change."""
    if len(coefficients) == 2:
        constant, slope = coefficients
        root = np.divide(-constant, slope, out=np.zeros_like(slope), where=np.abs(constant) < np.abs(slope))
        return np.stack([np.zeros_like(root), root.clip(min=0), np.ones_like(root)])
    extrema = _extrema_and_roots(np.polynomial.polynomial.polyder(coefficients))
    low, high = extrema[:-1], extrema[1:]

    def sign(times: np.ndarray) -> np.ndarray:
        return np.sign(reduce(lambda value, lower: value * times + lower, coefficients[::-1]))

    first = sign(low)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        before = sign(middle) == first
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return np.sort(np.concatenate([extrema, low]), axis=0)
