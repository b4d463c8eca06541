"""Cut polygons into triangles without adding a vertex."""

import numpy as np

from cubicsim.base import limits

_STRAIGHT = 1e-6  # the sine below which a corner counts as straight: files keep about six digits


def triangulate(points: np.ndarray, corners: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts[i] - 2` triangles for each polygon, in order and wound as it is.

    A convex polygon becomes a fan from its first corner.
    """
    limits.check_elements(int((counts - 2).sum()), "the faces")
    triangles = np.empty((int((counts - 2).sum()), 3), dtype=np.int64)
    starts = np.cumsum(counts) - counts
    first_rows = starts - 2 * np.arange(len(counts))
    for count in np.unique(counts).tolist():
        which = np.flatnonzero(counts == count)
        rings = corners[starts[which, None] + np.arange(count)]
        triangles[first_rows[which, None] + np.arange(count - 2)] = _cut(points, rings)
    return triangles


def _cut(points: np.ndarray, rings: np.ndarray) -> np.ndarray:
    count = rings.shape[1]
    if count == 3:
        return rings[:, None]
    triangles = rings[:, np.arange(count - 2)[:, None] * [0, 1, 1] + [0, 1, 2]]
    outlines = points[rings] - points[rings[:, :1]]
    normals = np.cross(outlines, np.roll(outlines, -1, axis=1)).sum(axis=1)
    leaving = _unit(np.roll(outlines, -1, axis=1) - outlines)
    turns = np.einsum("pci,pi->pc", np.cross(np.roll(leaving, 1, axis=1), leaving), _unit(normals))
    if count == 4:
        across = (turns[:, 1::2].min(axis=1) <= _STRAIGHT) & (turns[:, 0::2].min(axis=1) > _STRAIGHT)
        triangles[across] = rings[across][:, [[0, 1, 3], [1, 2, 3]]]
        return triangles
    for polygon in np.flatnonzero(turns.min(axis=1) <= _STRAIGHT):
        limits.check_limit(count, limits.MAX_POLYGON_CORNERS, "corners", "a concave face")
        normal = normals[polygon]
        axis = int(np.abs(normal).argmax())
        x, y = outlines[polygon, :, (axis + 1) % 3], outlines[polygon, :, (axis + 2) % 3]
        triangles[polygon] = rings[polygon][_clip_ears(x + 1j * y * np.sign(normal[axis]))]
    return triangles


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _clip_ears(outline: np.ndarray) -> np.ndarray:
    """Triangles of an anticlockwise outline in the complex plane, shortest cuts first.

    An outline that crosses itself has no right answer, and gets some answer.
    """
    count = len(outline)
    before, after = np.roll(np.arange(count), 1), np.roll(np.arange(count), -1)
    remaining = np.ones(count, dtype=bool)

    def cost(corner: int) -> float:
        a, b, c = outline[[before[corner], corner, after[corner]]]
        if ((b - a).conjugate() * (c - b)).imag <= _STRAIGHT * abs(b - a) * abs(c - b):
            return np.inf
        others = outline[remaining]
        others = others[((b - a).conjugate() * (others - a)).imag >= 0]
        others = others[((c - b).conjugate() * (others - b)).imag >= 0]
        others = others[((a - c).conjugate() * (others - c)).imag >= -_STRAIGHT * abs(a - c) ** 2]
        # A bridge to a hole passes its two ends twice, so corners are told apart by place.
        return np.inf if ((others != a) & (others != b) & (others != c)).any() else float(abs(c - a))

    costs = np.array([cost(corner) for corner in range(count)])
    triangles = []
    for _ in range(count - 2):
        ear = int(costs.argmin() if costs.min() < np.inf else remaining.argmax())
        previous, following = before[ear], after[ear]
        triangles.append((previous, ear, following))
        after[previous], before[following] = following, previous
        remaining[ear], costs[ear] = False, np.inf
        costs[previous], costs[following] = cost(previous), cost(following)
    return np.array(triangles)
