"""The layout of a `Hierarchy`: tiles in levels, of which each is one item of the level above."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cubicsim.engine.scene import MOST_LEVELS, Hierarchy, Range
from cubicsim.kernel.tables import TILE, Table

Tables = dict[Table, Any]  # the rows that each starts with


def tiles_for(items: int) -> int:
    return -(-items // TILE)


class Levels:
    def __init__(self) -> None:
        self.parents: list[int] = []  # of each tile
        self.trees: list[int] = []  # likewise: which of its body's it is part of, or -1 for a shared top
        self._ranges: list[list[tuple[int, int]]] = []

    def add(self, *counts: int) -> list[int]:
        """A body with a tree over each count of leaves. Returns the first leaf of each.

        If there are several, their roots are the first items of one more tile.
        """
        firsts: list[int] = []
        ranges, roots = [], {}
        widths = {tree: max(tiles_for(count), 1) for tree, count in enumerate(counts)}
        while widths:
            start, waiting = len(self.parents), []
            for tree, width in widths.items():
                waiting.append((tree, len(self.parents), width))
                self.parents += [-1] * width
                self.trees += [tree] * width
            ranges.append((start, len(self.parents)))
            firsts = firsts or [TILE * first for _, first, _ in waiting]
            widths, above = {}, len(self.parents)
            for tree, first, width in waiting:
                if width == 1:
                    roots[tree] = first
                    continue
                self.parents[first : first + width] = range(TILE * above, TILE * above + width)
                widths[tree] = tiles_for(width)
                above += widths[tree]
        if len(counts) > 1:
            for tree, root in roots.items():
                self.parents[root] = TILE * len(self.parents) + tree
            ranges.append((len(self.parents), len(self.parents) + 1))
            self.parents.append(-1)
            self.trees.append(-1)
        self._ranges.append(ranges)
        return firsts

    def add_flat(self, count: int) -> int:
        """A body whose items have no parents. Returns the first."""
        start, width = len(self.parents), tiles_for(count)
        self.parents += [-1] * width
        self.trees += [-1] * width
        self._ranges.append([(start, start + width)])
        return TILE * start

    def skip(self, bodies: int) -> None:
        self._ranges += [[] for _ in range(bodies)]

    def spans(self, first: int, last: int) -> np.ndarray:
        """(bodies, 2): the tiles from the start of one level to the end of another."""
        return np.array([(own[first][0], own[last][1]) if own else (0, 0) for own in self._ranges])

    def tables(self, hierarchy: Hierarchy, shallow: Sequence[bool] = ()) -> Tables:
        """The `shallow` bodies are left without levels."""
        ranges = np.array([own + [(0, 0)] * (MOST_LEVELS - len(own)) for own in self._ranges])
        depths = np.array([len(own) for own in self._ranges])
        depths[np.flatnonzero(shallow)] = 0
        return {
            hierarchy.parents: self.parents,
            hierarchy.depths: depths,
            hierarchy.levels: Range(*ranges.reshape(-1, 2).T),
        }


def by_body(owners: np.ndarray, bodies: int, first_tile: int = 0) -> tuple[np.ndarray, Any]:
    """Places for items that are sorted by body, and the ranges of an unpadded `Parts`."""
    counts = np.bincount(owners, minlength=bodies)
    tiles = -(-counts // TILE)
    first = first_tile + np.cumsum(tiles) - tiles
    places = TILE * first[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
    return places, Range(first, TILE * first + counts)


def listed(owners: np.ndarray, bodies: int, *keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """For items in any order: the one in each row of a `Parts`, the row of each, and the ranges.

    Each body's are sorted by the keys.
    """
    order = np.lexsort((*keys, owners))
    places, ranges = by_body(owners[order], bodies)
    items = np.zeros(places.max(initial=0) + 1, np.int64)
    items[places] = order
    return items, places[np.argsort(order)], ranges
