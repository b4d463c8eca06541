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
