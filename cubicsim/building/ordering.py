"""Orders in which runs of 8, 64, 512 … items are compact in space."""

import numpy as np

_RUN = 8


def compact_order(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Sorts by group, and within each halves the points again and again across their longest side."""
    order = np.argsort(group, kind="stable")
    if not len(order):
        return order
    sorted_group = group[order]
    rank = np.arange(len(order)) - np.searchsorted(sorted_group, sorted_group)
    size = 1 << int(rank.max()).bit_length()
    while size > _RUN:
        starts = np.flatnonzero(rank % size == 0)
        cell = np.cumsum(rank % size == 0) - 1
        here = points[order]
        low = np.minimum.reduceat(here, starts)
        extent = np.maximum.reduceat(here, starts) - low
        scaled = (here - low[cell]) / np.maximum(extent.max(axis=1), 1e-300)[cell, None]
        axis = extent.argmax(axis=1)[cell]
        rows = np.arange(len(order))
        # The other axes break ties, so that a grid's row is cut in one place.
        key = scaled[rows, axis] + 1e-4 * scaled[rows, (axis + 1) % 3] + 1e-7 * scaled[rows, (axis + 2) % 3]
        order = order[np.argsort(2.0 * cell + key, kind="stable")]
        size //= 2
    return order


def aligned_places(
    points: np.ndarray, group: np.ndarray, smallest: int = _RUN, start: int = 0
) -> tuple[np.ndarray, int]:
    """A place for each item, with each group starting on a run of its own, and the number of places."""
    if not len(points):
        return np.zeros(0, np.int64), max(-(-start // _RUN), 1) * _RUN
    names, group, sizes = np.unique(group, return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(group, axis) for axis in points.T], axis=1) / sizes[:, None]
    first, end = np.zeros(len(names), np.int64), start
    for index in compact_order(centres, -np.log2(sizes).astype(int) // 3):
        run = smallest if sizes[index] <= smallest else _RUN if sizes[index] <= 4 * _RUN else _RUN**2
        first[index] = -(-end // run) * run
        end = int(first[index] + sizes[index])
    order = compact_order(points, group)
    places = np.empty(len(points), np.int64)
    places[order] = first[group[order]] + np.arange(len(order)) - (np.cumsum(sizes) - sizes)[group[order]]
    return places, int(-(-end // _RUN) * _RUN)
