"""The faces that a plane lays open in solids. Polyscope's own cut is jagged, or shows a hollow.

`table` has a row for each vertex, of its position and then anything else. Both functions interpolate it at
the corners of quads, as (quads, 4, columns). The plane is where plane · (p, 1) is 0.
"""

import numpy as np

# With the corners sorted by height, the edges that cross, in order, where 1, 2 or 3 corners lie below.
_CROSSING = np.array(
    [[(0, 1), (0, 2), (0, 3), (0, 3)], [(0, 2), (0, 3), (1, 3), (1, 2)], [(0, 3), (1, 3), (2, 3), (2, 3)]]
)


def section(table: np.ndarray, tets: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """A quad for each tetrahedron that is cut. A triangle has one corner twice."""
    heights = table[:, :3] @ plane[:3] + plane[3]
    below = np.sum(heights[tets] < 0, axis=1)
    tets, below = tets[below % 4 > 0], below[below % 4 > 0]
    tets = np.take_along_axis(tets, heights[tets].argsort(axis=1), axis=1)
    return _crossings(table, heights, tets[np.arange(len(tets))[:, None, None], _CROSSING[below - 1]])


def cap(table: np.ndarray, triangles: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Trapezoids that fill a closed surface's outline, by its winding number: holes stay open."""
    heights = table[:, :3] @ plane[:3] + plane[3]
    is_below = heights[triangles] < 0
    after, is_after_below = np.roll(triangles, -1, axis=1), np.roll(is_below, -1, axis=1)
    down, up = ~is_below & is_after_below, is_below & ~is_after_below
    starts = _crossings(table, heights, np.column_stack([after[down], triangles[down]]))
    ends = _crossings(table, heights, np.column_stack([triangles[up], after[up]]))

    # The outline is cut into strips, at the level of each of its corners.
    across = np.cross(plane[:3], np.eye(3)[np.abs(plane[:3]).argmin()])
    along = np.cross(plane[:3], across)
    levels, rows = np.unique(np.stack([starts, ends])[..., :3] @ along, return_inverse=True)
    counts = np.abs(rows[1] - rows[0])
    side = np.repeat(np.arange(len(counts)), counts)
    strip = rows.min(axis=0)[side] + np.arange(len(side)) - (np.cumsum(counts) - counts)[side]
    first, last = levels[rows[:, side, None]]
    shares = ((levels[strip[:, None] + (0, 1)] - first) / (last - first))[..., None]
    pieces = starts[side, None] * (1 - shares) + ends[side, None] * shares
    order = np.lexsort([pieces[..., :3].sum(axis=1) @ across, strip])
    inside = np.flatnonzero(np.cumsum(np.sign(last - first)[order, 0])[:-1])
    return np.concatenate([pieces[order[inside]], pieces[order[inside + 1], ::-1]], axis=1)


def _crossings(table: np.ndarray, heights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    low, high = edges[..., 0], edges[..., 1]
    shares = (heights[low] / (heights[low] - heights[high]))[..., None]
    return table[low] * (1 - shares) + table[high] * shares
