"""The float64 judge of whether surfaces and lines cross, touch, or lack the room they need."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh import nearest
from cubicsim.mesh.box_tree import BoxTree, element_boxes, overlap
from cubicsim.mesh.mesh import checked_points
from cubicsim.mesh.topology import first_occurrences, sides

# A distance below this share of the coordinates' size is rounding, and counts as none.
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Pairs:
    """Pairs of one kind, a row each, sorted by `first` and then `second`."""

    first: np.ndarray  # element numbers
    second: np.ndarray
    first_vertices: np.ndarray  # (n, 1) for a point, (n, 2) for an edge
    second_vertices: np.ndarray  # (n, 2) for an edge, (n, 3) for a triangle
    position: np.ndarray  # (n, 3): the crossing, or midway between the nearest points
    offset: np.ndarray  # (n, 3): from the second's nearest point to the first's
    distance: np.ndarray  # the offset's length
    room: np.ndarray  # the distance that the pair must exceed

    def __len__(self) -> int:
        return len(self.first)

    def select(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class ClosePairs:
    """What `find_close_pairs` found. Its length counts all pairs, so it is false where all is clear."""

    crossings: Pairs  # an edge through a triangle
    point_triangle: Pairs
    edge_edge: Pairs
    edges: np.ndarray  # what edge numbers refer to: the given edges, then the triangles' other sides

    def __iter__(self) -> Iterator[Pairs]:
        return iter((self.crossings, self.point_triangle, self.edge_edge))

    def __len__(self) -> int:
        return sum(len(pairs) for pairs in self)


def find_close_pairs(
    points: ArrayLike,
    triangles: ArrayLike,
    edges: ArrayLike | None = None,
    room: ArrayLike = 0.0,
    *,
    body_of: np.ndarray | None = None,
    collides: np.ndarray | None = None,
) -> ClosePairs:
    """Every edge that crosses a triangle, and every pair no further apart than its two rooms.

    `edges` are line elements; the triangles' sides are always included, and may be given too. `room` is
    one number or one a vertex, and an element has the largest of its vertices'. Pairs that share a
    vertex, and vertices that no element uses, are left out. So are the pairs between bodies a and b
    where the symmetric `collides[a, b]` is false, given each vertex's `body_of`.
    """
    coordinates = np.ascontiguousarray(checked_points(points).T)
    rooms = np.broadcast_to(np.asarray(room, dtype=np.float64), coordinates.shape[1])
    faces = np.asarray(triangles, dtype=np.int64).reshape(-1, 3)
    lines = np.asarray([] if edges is None else edges, dtype=np.int64).reshape(-1, 2)

    # One tree holds the triangles and, after them, the lines. Each vertex and each edge belongs to
    # just one of these holders, so that no pair is met twice.
    holders = np.concatenate([faces, lines[:, [0, 1, 1]]])
    all_edges, held_edges = _number_edges(faces, lines)
    triangle = _Elements(coordinates, rooms, faces, _held(np.arange(len(faces)), 1, len(holders)))
    edge = _Elements(coordinates, rooms, all_edges, held_edges)
    point = _Elements(coordinates, rooms, np.arange(len(rooms))[:, None], _held_vertices(holders))
    holder_boxes = np.concatenate([triangle.boxes, edge.boxes[:, : len(lines)]], axis=1)

    nothing = np.zeros(0, dtype=np.int64)
    kinds = ((edge, triangle), (point, triangle), (edge, edge))
    found = [[_measure(coordinates, one, other, nothing, nothing)] for one, other in kinds]
    total = 0
    for a, b in BoxTree(holder_boxes).overlapping_pairs():
        if body_of is not None and collides is not None:
            wanted = collides[body_of[holders[a, 0]], body_of[holders[b, 0]]]
            a, b = a[wanted], b[wanted]
        both_ways = np.concatenate([a, b]), np.concatenate([b, a])
        for batches, (one, other) in zip(found, kinds, strict=True):
            first, second = _candidates(one, other, *((a, b) if one is other else both_ways))
            if len(first):
                batches.append(_measure(coordinates, one, other, first, second))
                total += len(batches[-1])
                if total > limits.MAX_CLOSE_PAIRS:
                    raise SceneError(
                        f"over {limits.MAX_CLOSE_PAIRS:,} pairs of elements touch or cross, some near "
                        f"{batches[-1].position[0].round(6).tolist()}: do bodies lie in the same place, "
                        "or is a thickness far larger than the edges?"
                    )
    crossings, point_triangle, edge_edge = (_joined(batches) for batches in found)
    return ClosePairs(crossings, point_triangle, edge_edge, all_edges)


class _Elements:
    """The points, the edges or the triangles. `held[:, h]` are those of holder h, padded with -1."""

    def __init__(
        self, coordinates: np.ndarray, rooms: np.ndarray, vertices: np.ndarray, held: np.ndarray
    ) -> None:
        self.vertices = np.ascontiguousarray(vertices.T)
        self.held = held
        self.room = rooms[self.vertices].max(axis=0)
        self.boxes = element_boxes(coordinates, vertices)
        self.reach = self.room + _ROUNDING * np.abs(self.boxes).max(axis=0)
        self.boxes[:3] -= self.reach
        self.boxes[3:] += self.reach


def _held(numbers: np.ndarray, each: int, holders: int) -> np.ndarray:
    padded = np.pad(numbers, (0, each * holders - len(numbers)), constant_values=-1)
    return np.ascontiguousarray(padded.reshape(holders, each).T)


def _held_vertices(holders: np.ndarray) -> np.ndarray:
    vertices, slots = np.unique(holders, return_index=True)
    numbers = np.full(holders.size, -1)
    numbers[slots] = vertices
    return _held(numbers, 3, len(holders))


def _number_edges(faces: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    every = np.concatenate([lines, sides(faces)])
    firsts = first_occurrences(every)
    new_sides = firsts[firsts >= len(lines)]
    numbers = np.full(3 * (len(faces) + len(lines)), -1)
    numbers[new_sides - len(lines)] = len(lines) + np.arange(len(new_sides))
    numbers[faces.size :: 3] = np.arange(len(lines))
    return np.concatenate([lines, every[new_sides]]), _held(numbers, 3, len(faces) + len(lines))


def _candidates(
    one: _Elements, other: _Elements, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The elements of holders a and b, paired, that share no vertex and whose boxes overlap."""
    of_a, of_b = np.broadcast_arrays(one.held.take(a, axis=1)[:, None], other.held.take(b, axis=1)[None])
    present = (of_a >= 0) & (of_b >= 0)
    first, second = of_a[present], of_b[present]
    shared = one.vertices.take(first, axis=1)[:, None] == other.vertices.take(second, axis=1)[None]
    apart = np.flatnonzero(~shared.any(axis=(0, 1)))
    first, second = first[apart], second[apart]
    near = np.flatnonzero(overlap(one.boxes.take(first, axis=1), other.boxes.take(second, axis=1)))
    first, second = first[near], second[near]
    return (np.minimum(first, second), np.maximum(first, second)) if one is other else (first, second)


def _measure(
    coordinates: np.ndarray, one: _Elements, other: _Elements, first: np.ndarray, second: np.ndarray
) -> Pairs:
    """Those of the candidates that are too close."""
    ours, theirs = one.vertices.take(first, axis=1), other.vertices.take(second, axis=1)
    corners = [coordinates.take(vertices, axis=1) for vertices in (*ours, *theirs)]
    possible = np.ones(len(first), dtype=bool)
    if len(ours) == 1:
        place, offset = corners[0], nearest.point_triangle(*corners)
    elif len(theirs) == 2:
        place, offset = nearest.edge_edge(*corners)
    else:
        possible, place = nearest.edge_crossing(*corners)
        offset = np.zeros_like(place)
    distance = np.sqrt(nearest.dot(offset, offset))
    room = one.room[first] + other.room[second]
    pairs = Pairs(first, second, ours.T, theirs.T, (place - offset / 2).T, offset.T, distance, room)
    return pairs.select(np.flatnonzero(possible & (distance <= one.reach[first] + other.reach[second])))


def _joined(batches: list[Pairs]) -> Pairs:
    pairs = Pairs(
        *(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(Pairs))
    )
    return pairs.select(np.lexsort((pairs.second, pairs.first)))
