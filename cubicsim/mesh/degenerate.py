"""Finding degenerate elements, and removing them without leaving a hole."""

from collections import defaultdict, deque
from itertools import combinations

import numpy as np

from cubicsim.mesh.topology import TET_FACES, components, sides, signed_volumes

_THIN = 1e-7  # height over longest edge, below which an element has no extent in float32
_VISITS = 100  # the budget of attempts per flat triangle


def has_repeated_corner(elements: np.ndarray) -> np.ndarray:
    return (np.diff(np.sort(elements, axis=1), axis=1) == 0).any(axis=1)


def flat_tets(points: np.ndarray, tets: np.ndarray) -> np.ndarray:
    longest = np.max([_lengths(points, tets[:, pair]) for pair in combinations(range(4), 2)], axis=0)
    base = np.max([_doubled_areas(points, tets[:, face]) for face in TET_FACES], axis=0)
    return (6 * np.abs(signed_volumes(points, tets)) <= _THIN * base * longest) | (base <= _THIN * longest**2)


def flat_triangles(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return _doubled_areas(points, triangles) <= _THIN * _side_lengths(points, triangles).max(axis=1) ** 2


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
    """For each vertex, the lowest vertex number in its connected component."""
    group = components(count, links[:, 0], links[:, 1])
    return np.unique(group, return_index=True)[1][group]


def flip_flat_triangles(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove triangles with collinear corners, by flipping their longest edge.

    Returns the new rows and a mask of those to keep: a flat triangle on the boundary is simply dropped.
    Some may stay flat, as where three triangles meet at the long side.
    """
    triangles = triangles.copy()
    kept = np.ones(len(triangles), dtype=bool)
    waiting = deque(np.flatnonzero(flat_triangles(points, triangles)).tolist())
    rows_at: dict[int, set[int]] = defaultdict(set)
    of_flat = set(triangles[list(waiting)].ravel().tolist())  # All triangles at these vertices are known.
    for row in np.flatnonzero(np.isin(triangles, list(of_flat)).any(axis=1)).tolist():
        for vertex in triangles[row]:
            rows_at[vertex].add(row)

    def long_side_if_flat(row: int) -> int | None:
        one = triangles[row : row + 1]
        return int(_side_lengths(points, one).argmax()) if flat_triangles(points, one)[0] else None

    def replace(row: int, corners: tuple[int, int, int] | None) -> None:
        for start, end in sides(triangles[row : row + 1]):
            waiting.extend(sorted(rows_at[start] & rows_at[end]))
        for vertex in triangles[row]:
            rows_at[vertex].discard(row)
        kept[row] = corners is not None
        if corners is not None:
            triangles[row] = corners
            for vertex in corners:
                rows_at[vertex].add(row)

    for _ in range(_VISITS * len(waiting)):
        if not waiting:
            break
        row = waiting.popleft()
        if not kept[row] or (side := long_side_if_flat(row)) is None:
            continue
        start, end, middle = np.roll(triangles[row], -side)
        if start not in of_flat or end not in of_flat:
            continue
        others = (rows_at[start] & rows_at[end]) - {row}
        if not others:
            replace(row, None)
        elif len(others) == 1:
            other = others.pop()
            corner = int(np.argmax((triangles[other] != start) & (triangles[other] != end)))
            if long_side_if_flat(other) not in (None, (corner + 1) % 3):
                continue  # The neighbour is flat and longer. Flipping it queues this one again.
            apex, first, second = np.roll(triangles[other], -corner)
            replace(row, None if middle == apex else (middle, second, apex))
            replace(other, None if middle == apex else (first, middle, apex))
    return triangles, kept


def _doubled_areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = (points[triangles[:, corner]] for corner in range(3))
    return np.linalg.norm(np.cross(b - a, c - a), axis=1)


def _lengths(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[edges[:, 1]] - points[edges[:, 0]], axis=1)


def _side_lengths(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return _lengths(points, sides(triangles)).reshape(-1, 3)
