"""Elements of no length, area or volume: finding them, and what removes them without leaving a hole."""

from itertools import combinations

import numpy as np

from cubicsim.meshes.topology import components, set_keys, sides, signed_volumes

_THIN = 1e-7  # height over longest edge, below which an element has no extent in float32
_FLIP_ROUNDS = 64


def has_repeated_corner(elements: np.ndarray) -> np.ndarray:
    return (np.diff(np.sort(elements, axis=1), axis=1) == 0).any(axis=1)


def flat_tets(points: np.ndarray, tets: np.ndarray) -> np.ndarray:
    lengths = np.sort(
        [_lengths(points, tets[:, pair]) for pair in map(list, combinations(range(4), 2))], axis=0
    )
    # Measured against the shortest edge as well, so that a cell of a slender box is not called flat.
    return 6 * np.abs(signed_volumes(points, tets)) <= _THIN * lengths[5] * lengths[4] * np.maximum(
        lengths[0], _THIN * lengths[5]
    )


def flat_triangles(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = (points[triangles[:, corner]] for corner in range(3))
    longest = _side_lengths(points, triangles).max(axis=1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) <= _THIN * longest**2


def links_of_no_length(points: np.ndarray, triangles: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Pairs of different vertices that an element joins although they lie in one place."""
    lengths = _side_lengths(points, triangles)
    short_sides = (lengths <= 2 * _THIN * lengths.max(axis=1, keepdims=True)).ravel()
    lengths = _lengths(points, edges)
    longest_at = np.zeros(len(points))
    np.maximum.at(longest_at, edges, lengths[:, None])
    short_edges = lengths <= _THIN * longest_at[edges].max(axis=1)
    links = np.concatenate([sides(triangles)[short_sides], edges[short_edges]])
    return links[links[:, 0] != links[:, 1]]


def lowest_linked(count: int, links: np.ndarray) -> np.ndarray:
    """For each vertex, the lowest that the links connect it with."""
    group = components(count, links[:, 0], links[:, 1])
    return np.unique(group, return_index=True)[1][group]


def flip_flat_triangles(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove triangles whose corners are in a row, by cutting the neighbour at the middle corner.

    Returns the new rows and a mask of those to keep: a flat triangle on the rim is simply dropped.
    Some may stay flat, as where three triangles meet at the long side.
    """
    triangles = triangles.copy()
    kept = np.ones(len(triangles), dtype=bool)
    for _ in range(_FLIP_ROUNDS):
        flat = flat_triangles(points, triangles) & kept
        if not flat.any():
            break
        longest = _side_lengths(points, triangles).argmax(axis=1)
        keys = np.where(np.repeat(kept, 3), set_keys(sides(triangles)), -1)
        order = np.argsort(keys)
        sorted_keys = keys[order]
        changed: set[int] = set()
        for row in np.flatnonzero(flat):
            key = keys[3 * row + longest[row]]
            meeting = order[np.searchsorted(sorted_keys, key) : np.searchsorted(sorted_keys, key, "right")]
            rows = set((meeting // 3).tolist())
            if len(rows) > 2 or rows & changed:
                continue
            if len(rows) == 1:
                kept[row] = False
            else:
                other, side = divmod(int(meeting[meeting // 3 != row][0]), 3)
                if flat[other] and longest[other] != side:
                    continue  # The neighbour is the longer, and goes first.
                middle = triangles[row, (longest[row] + 2) % 3]
                start, end, apex = np.roll(triangles[other], -side)
                triangles[row], triangles[other] = (middle, end, apex), (start, middle, apex)
                kept[[row, other]] = middle != apex
            changed |= rows
        if not changed:
            break
    return triangles, kept


def _lengths(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[edges[:, 1]] - points[edges[:, 0]], axis=1)


def _side_lengths(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return _lengths(points, sides(triangles)).reshape(-1, 3)
