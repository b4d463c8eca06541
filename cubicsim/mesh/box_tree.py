"""A hierarchy of axis-aligned boxes, built and searched a level at a time in NumPy.

Boxes are `(6, n)` arrays: the three lower bounds, then the three upper ones.
"""

from collections.abc import Iterator

import numpy as np

_BATCH = 8192  # node pairs at a time: bounds the memory, and stays in the cache


def element_boxes(coordinates: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """The boxes of `(n, corners)` elements over `(3, vertices)` coordinates."""
    corners = coordinates.take(elements.T, axis=1)
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)])


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce((first[:3] <= second[3:]) & (second[:3] <= first[3:]))


class BoxTree:
    """A complete binary tree, split at the median of the longest axis. Spare leaves hold NaN."""

    def __init__(self, boxes: np.ndarray) -> None:
        count = boxes.shape[1]
        depth = max(1, (count - 1).bit_length())
        boxes = np.concatenate([boxes, np.full((6, 2**depth - count), np.nan)], axis=1)
        self._items = _median_order(boxes[:3] + boxes[3:], depth)
        boxes = boxes.take(self._items, axis=1)
        # _children[level][:, side, node] is the box of that node's left or right child.
        self._children: list[np.ndarray] = []
        for _ in range(depth):
            left, right = boxes[:, 0::2], boxes[:, 1::2]
            self._children.insert(0, np.stack([left, right], axis=1))
            boxes = np.concatenate([np.fmin(left[:3], right[:3]), np.fmax(left[3:], right[3:])])

    def overlapping_pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of the pairs of different boxes that overlap or touch, each pair once."""
        pending: list[list[np.ndarray]] = [[] for _ in range(len(self._children) + 1)]
        for level, children in enumerate(self._children):
            parents = np.flatnonzero(overlap(children[:, 0], children[:, 1]))
            pending[level + 1].append(np.stack([2 * parents, 2 * parents + 1]))
        for level, (first, second) in _batches(pending):
            if level == len(self._children):
                yield self._items[first], self._items[second]
                continue
            children = self._children[level]
            hits = overlap(children.take(first, axis=2)[:, :, None], children.take(second, axis=2)[:, None])
            # Pair by pair, so that neighbours in space stay neighbours in a batch, and in the cache.
            places = np.flatnonzero(hits.reshape(4, -1).T)
            pair, sides = places >> 2, places & 3
            pending[level + 1].append(
                np.stack([2 * first[pair] + (sides >> 1), 2 * second[pair] + (sides & 1)])
            )

    def overlapping(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of (query, box) pairs that overlap or touch."""
        pending: list[list[np.ndarray]] = [[] for _ in range(len(self._children) + 1)]
        numbers = np.arange(queries.shape[1])
        pending[0].append(np.stack([numbers, np.zeros_like(numbers)]))
        for level, (query, node) in _batches(pending):
            if level == len(self._children):
                yield query, self._items[node]
                continue
            hits = overlap(queries.take(query, axis=1)[:, None], self._children[level].take(node, axis=2))
            side, pair = np.nonzero(hits)
            pending[level + 1].append(np.stack([query[pair], 2 * node[pair] + side]))


def _batches(pending: list[list[np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
    """Drain each level's growing list of pairs: the deepest full batch first, which bounds the memory."""
    while True:
        sizes = [sum(pairs.shape[1] for pairs in waiting) for waiting in pending]
        full = [level for level, size in enumerate(sizes) if size >= _BATCH]
        begun = [level for level, size in enumerate(sizes) if size]
        if not begun:
            return
        level = full[-1] if full else begun[0]
        waiting = pending[level]
        if waiting[-1].shape[1] < _BATCH:
            waiting[:] = [np.concatenate(waiting, axis=1)]
        pairs = waiting.pop()
        if pairs.shape[1] > _BATCH:
            waiting.append(pairs[:, _BATCH:])
        yield level, pairs[:, :_BATCH]


def _median_order(centres: np.ndarray, depth: int) -> np.ndarray:
    order = np.arange(2**depth)
    for level in range(depth - 1):
        nodes = centres.reshape(3, 2**level, -1)
        width = nodes.shape[2]
        extents = np.fmax.reduce(nodes, axis=2) - np.fmin.reduce(nodes, axis=2)
        keys = nodes[extents.argmax(axis=0), np.arange(2**level)]
        moves = np.argpartition(np.where(np.isnan(keys), np.inf, keys), width // 2, axis=1)
        moves = (moves + width * np.arange(2**level)[:, None]).ravel()
        order, centres = order[moves], centres.take(moves, axis=1)
    return order
