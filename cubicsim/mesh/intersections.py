"""A float64 test of whether surfaces and lines intersect, or lie within their thickness offsets."""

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

# A distance below this fraction of the coordinates' magnitude is rounding error, and counts as zero.
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Pairs:
    """Pairs of one kind, a row each, sorted by `first` and then `second`."""

    first: np.ndarray  # (n,): element numbers
    second: np.ndarray  # (n,)
    first_vertices: np.ndarray  # (n, 1) for a point, (n, 2) for an edge
    second_vertices: np.ndarray  # (n, 2) for an edge, (n, 3) for a triangle
    position: np.ndarray  # (n, 3), m: the crossing, or midway between the nearest points
    separation: np.ndarray  # (n, 3), m: from the second's nearest point to the first's
    distance: np.ndarray  # (n,), m: the separation's length
    offset: np.ndarray  # (n,), m: the sum of the two thickness offsets, which the distance must exceed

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
    edges: np.ndarray  # (edges, 2), indexed by edge numbers: the given edges, then the triangles' sides

    def __iter__(self) -> Iterator[Pairs]:
        return iter((self.crossings, self.point_triangle, self.edge_edge))

    def __len__(self) -> int:
        return sum(len(pairs) for pairs in self)


def find_close_pairs(
    points: ArrayLike,
    triangles: ArrayLike,
    edges: ArrayLike | None = None,
    offset: ArrayLike = 0.0,
    *,
    body_of: np.ndarray | None = None,
    collides: np.ndarray | None = None,
) -> ClosePairs:
    """Every edge that crosses a triangle, and every pair no further apart than its thickness offsets.

    `edges` are line elements; the triangles' sides are always included, and may be given too. `offset` is
    one number or one per vertex, and an element has the largest of its vertices'. Pairs that share a
    vertex, and vertices that no element uses, are left out. So are the pairs between bodies a and b
    where the symmetric `collides[a, b]` is false, given each vertex's `body_of`.
    """
    coordinates = np.ascontiguousarray(checked_points(points).T)
    offsets = np.broadcast_to(np.asarray(offset, dtype=np.float64), coordinates.shape[1])
    faces = np.asarray(triangles, dtype=np.int64).reshape(-1, 3)
    lines = np.asarray([] if edges is None else edges, dtype=np.int64).reshape(-1, 2)

    # The tree's leaves are the triangles and then the lines. Each vertex and each edge is owned by
    # exactly one leaf (representative triangles), so that no pair is found twice.
    leaves = np.concatenate([faces, lines[:, [0, 1, 1]]])
    all_edges, owned_edges = _number_edges(faces, lines)
    triangle = _Elements(coordinates, offsets, faces, _owned(np.arange(len(faces)), 1, len(leaves)))
    edge = _Elements(coordinates, offsets, all_edges, owned_edges)
    point = _Elements(coordinates, offsets, np.arange(len(offsets))[:, None], _owned_vertices(leaves))
    leaf_boxes = np.concatenate([triangle.boxes, edge.boxes[:, : len(lines)]], axis=1)

    nothing = np.zeros(0, dtype=np.int64)
    kinds = ((edge, triangle), (point, triangle), (edge, edge))
    found = [[_measure(coordinates, one, other, nothing, nothing)] for one, other in kinds]
    total = 0
    for a, b in BoxTree(leaf_boxes).overlapping_pairs():
        if body_of is not None and collides is not None:
            wanted = collides[body_of[leaves[a, 0]], body_of[leaves[b, 0]]]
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
    """The points, the edges or the triangles. `owned[:, h]` are those that leaf h owns, padded with -1."""

    def __init__(
        self, coordinates: np.ndarray, offsets: np.ndarray, vertices: np.ndarray, owned: np.ndarray
    ) -> None:
        self.vertices = np.ascontiguousarray(vertices.T)
        self.owned = owned
        self.offset = offsets[self.vertices].max(axis=0)
        self.boxes = element_boxes(coordinates, vertices)
        self.padding = self.offset + _ROUNDING * np.abs(self.boxes).max(axis=0)
        self.boxes[:3] -= self.padding
        self.boxes[3:] += self.padding


def _owned(numbers: np.ndarray, each: int, leaves: int) -> np.ndarray:
    padded = np.pad(numbers, (0, each * leaves - len(numbers)), constant_values=-1)
    return np.ascontiguousarray(padded.reshape(leaves, each).T)


def _owned_vertices(leaves: np.ndarray) -> np.ndarray:
    vertices, slots = np.unique(leaves, return_index=True)
    numbers = np.full(leaves.size, -1)
    numbers[slots] = vertices
    return _owned(numbers, 3, len(leaves))


def _number_edges(faces: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    every = np.concatenate([lines, sides(faces)])
    firsts = first_occurrences(every)
    new_sides = firsts[firsts >= len(lines)]
    numbers = np.full(3 * (len(faces) + len(lines)), -1)
    numbers[new_sides - len(lines)] = len(lines) + np.arange(len(new_sides))
    numbers[faces.size :: 3] = np.arange(len(lines))
    return np.concatenate([lines, every[new_sides]]), _owned(numbers, 3, len(faces) + len(lines))


def _candidates(
    one: _Elements, other: _Elements, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The elements of leaves a and b, paired, that share no vertex and whose boxes overlap."""
    of_a, of_b = np.broadcast_arrays(one.owned.take(a, axis=1)[:, None], other.owned.take(b, axis=1)[None])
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
        place, separation = corners[0], nearest.point_triangle(*corners)
    elif len(theirs) == 2:
        place, separation = nearest.edge_edge(*corners)
    else:
        possible, place = nearest.edge_crossing(*corners)
        separation = np.zeros_like(place)
    distance = np.sqrt(nearest.dot(separation, separation))
    offset = one.offset[first] + other.offset[second]
    pairs = Pairs(first, second, ours.T, theirs.T, (place - separation / 2).T, separation.T, distance, offset)
    return pairs.select(np.flatnonzero(possible & (distance <= one.padding[first] + other.padding[second])))


def _joined(batches: list[Pairs]) -> Pairs:
    pairs = Pairs(
        *(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(Pairs))
    )
    return pairs.select(np.lexsort((pairs.second, pairs.first)))
