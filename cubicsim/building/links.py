"""The pattern of Newton's matrix: a link for each two nodes that share an element."""

import numpy as np

from cubicsim.building.levels import Tables, by_body
from cubicsim.building.nodes import Nodes
from cubicsim.engine.linear import matrix
from cubicsim.engine.linear.matrix import ABSENT, UNLINKED
from cubicsim.engine.potentials.potential import corner_pairs
from cubicsim.engine.scene import Range
from cubicsim.kernel.tables import TILE


def assemble(nodes: Nodes, groups: list[tuple[np.ndarray, np.ndarray]]) -> tuple[list[np.ndarray], Tables]:
    """From each potential's corners and stand-ins, its `Topology.links`; and the matrix's tables."""
    keys = [_link_keys(corners, stand_in, nodes.count) for corners, stand_in in groups]
    links = np.unique(np.concatenate([[-1], *(key.ravel() for key, _ in keys)]))[1:]
    links, numbers, tables = _matrix(nodes, links)
    return [
        np.where(key < 0, 2 * UNLINKED, 2 * np.append(numbers, 0)[np.searchsorted(links, key)] + flipped)
        for key, flipped in keys
    ], tables


def _link_keys(corners: np.ndarray, stand_in: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of corners, a number for its two nodes or -1, and whether the higher comes first."""
    first, second = np.array(corner_pairs(corners.shape[1])).T
    a, b = corners[:, first], corners[:, second]
    linked = (a != b) & ~(stand_in[:, None] & (second > 2))
    return np.where(linked, np.minimum(a, b) * count + np.maximum(a, b), -1), a > b


def _matrix(nodes: Nodes, fine: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tables]:
    """The keys of all links, with the preconditioner's coarse ones; the row of each; and the tables."""
    meshes, parents = nodes.meshes, np.array(nodes.levels.parents)
    ends = np.stack(np.divmod(fine, nodes.count))
    crossing = np.flatnonzero(
        (ends[0] // TILE != ends[1] // TILE) & (nodes.body[ends[0]] == nodes.body[ends[1]])
    )
    above = ends[:, crossing]
    while (apart := above[0] // TILE != above[1] // TILE).any():
        above = np.where(apart, parents[above // TILE], above)
    coarse = above[0] * nodes.count + above[1]
    links = np.union1d(fine, coarse)
    owners = np.searchsorted(TILE * nodes.spans[:, 0], links // nodes.count, "right") - 1
    numbers, (first, last) = by_body(owners, meshes, first_tile=1)
    places, ranges = by_body(nodes.body[ends[0, crossing]], meshes)
    rows = np.zeros((places.max(initial=0) + 1, 4), np.int64)
    rows[places] = np.column_stack(
        [*numbers[np.searchsorted(links, [fine[crossing], coarse])], *ends[:, crossing]]
    )
    tables = {
        matrix.LINKS.ranges: Range(first, -(-last // TILE)),
        matrix.LINK: np.zeros((TILE + last.max(), 3, 3)),
        matrix.CROSSINGS.ranges: ranges,
        matrix.CROSSING: matrix.Crossing(rows[:, 0], rows[:, 1], rows[:, 2:]),
    }
    return links, numbers, tables | _pattern(nodes.count, np.stack(np.divmod(links, nodes.count)), numbers)


def _pattern(count: int, ends: np.ndarray, numbers: np.ndarray) -> Tables:
    rows, columns = np.concatenate([ends, ends[::-1]], axis=1)
    order = np.argsort(rows * count + columns)
    rows, columns, links = rows[order], columns[order], np.tile(numbers, 2)[order]
    outside, slot = rows // TILE != columns // TILE, columns % TILE
    slot[outside] = TILE + np.arange(outside.sum()) - np.searchsorted(rows[outside], rows[outside])
    widths = np.zeros(count // TILE, np.int64)
    np.maximum.at(widths, rows // TILE, np.maximum(slot + 1, TILE))
    widths[widths == 0] = TILE
    first = np.cumsum(widths) - widths
    # A slot without a link has the node itself as its column.
    column = (TILE * np.repeat(np.arange(len(widths)), widths)[:, None] + np.arange(TILE)).ravel()
    link, places = np.full(len(column), ABSENT), TILE * (first[rows // TILE] + slot) + rows % TILE
    column[places], link[places] = columns, links
    return {matrix.SLOTS_OF: Range(first, first + widths), matrix.COLUMN: column, matrix.SLOT_LINK: link}
