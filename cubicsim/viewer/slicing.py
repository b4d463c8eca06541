"""The polygons in which a plane meets tetrahedra."""

from dataclasses import dataclass

import numpy as np

# With the corners sorted by height, the edges that cross, in order, where 1, 2 or 3 corners lie below.
_CROSSING = np.array(
    [[(0, 1), (0, 2), (0, 3), (0, 3)], [(0, 2), (0, 3), (1, 3), (1, 2)], [(0, 3), (1, 3), (2, 3), (2, 3)]]
)


@dataclass(frozen=True)
class Section:
    """A quad for each tetrahedron that is cut. A triangle has one corner twice."""

    ends: np.ndarray  # (4 · quads, 2): the edge that each corner lies on
    shares: np.ndarray  # (4 · quads, 1): how far along it

    def of(self, values: np.ndarray) -> np.ndarray:
        """Interpolates what the vertices have."""
        return values[self.ends[:, 0]] * (1 - self.shares) + values[self.ends[:, 1]] * self.shares

    def each(self, corners: list[tuple[int, ...]]) -> np.ndarray:
        """The same triangles or edges in every quad."""
        return (np.arange(0, len(self.ends), 4)[:, None, None] + corners).reshape(-1, len(corners[0]))


def section(points: np.ndarray, tets: np.ndarray, plane: np.ndarray) -> Section:
    """Its quads face the side where plane · (p, 1) is negative."""
    heights = points @ plane[:3] + plane[3]
    below = np.sum(heights[tets] < 0, axis=1)
    tets, below = tets[below % 4 > 0], below[below % 4 > 0]
    tets = np.take_along_axis(tets, heights[tets].argsort(axis=1), axis=1)
    ends = tets[np.arange(len(tets))[:, None, None], _CROSSING[below - 1]]

    def along(ends: np.ndarray) -> Section:
        low, high = heights[ends.reshape(-1, 2).T]
        return Section(ends.reshape(-1, 2), (low / (low - high))[:, None])

    a, b, c, d = along(ends).of(points).reshape(-1, 4, 3).transpose(1, 0, 2)
    is_reversed = np.cross(c - a, d - b) @ plane[:3] > 0
    return along(np.where(is_reversed[:, None, None], ends[:, ::-1], ends))
