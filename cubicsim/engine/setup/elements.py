"""The elements of each potential, and the pattern of the matrix that they make."""

from typing import Any

import numpy as np

from cubicsim.building.elements import elastic_part, group_of
from cubicsim.energies.element import Group
from cubicsim.energies.registry import ENERGIES
from cubicsim.engine.linear import matrix
from cubicsim.engine.linear.matrix import ABSENT, UNLINKED
from cubicsim.engine.potentials.elements import Topology, elements_of
from cubicsim.engine.potentials.membrane import MEMBRANE
from cubicsim.engine.potentials.potential import Potential, corner_pairs
from cubicsim.engine.potentials.rod_bending import ROD_BENDING
from cubicsim.engine.potentials.shell_bending import SHELL_BENDING
from cubicsim.engine.potentials.solid import SOLID
from cubicsim.engine.potentials.springs import SPRINGS
from cubicsim.engine.potentials.strain_limits import ROD_LIMIT, SHELL_LIMIT
from cubicsim.engine.scene import Range
from cubicsim.engine.setup.levels import Tables
from cubicsim.engine.setup.nodes import Nodes
from cubicsim.kernel.tables import TILE

POTENTIALS = SPRINGS, SOLID, MEMBRANE, SHELL_BENDING, ROD_BENDING, SHELL_LIMIT, ROD_LIMIT


def assemble(nodes: Nodes) -> tuple[list[Potential], Tables, np.ndarray]:
    """The potentials that the scene has, their tables, and the size of each mesh's largest element."""
    bodies, sizes = nodes.description.bodies, np.zeros(len(nodes.description.bodies))
    groups: dict[Potential, list[tuple[int, Group]]] = {potential: [] for potential in POTENTIALS}
    for row in np.flatnonzero(~nodes.is_collider):
        part = elastic_part(bodies[row], nodes.description, nodes.numbering)
        for potential, found in groups.items():
            if (group := group_of(ENERGIES[potential.name], part, bodies[row].name)) and len(group.corners):
                found.append((row, group))
                sizes[row] = max(sizes[row], abs(np.diff(part.points[group.corners], axis=1)).max())

    joined = {potential: _joined(nodes, found) for potential, found in groups.items() if found}
    keys = {
        potential: _link_keys(corners, stand_in, nodes.count)
        for potential, (corners, _, stand_in) in joined.items()
    }
    links = np.unique(np.concatenate([[-1], *(key.ravel() for key, _ in keys.values())]))[1:]
    links, numbers, tables = _matrix(nodes, links)
    for potential, (corners, shape, stand_in) in joined.items():
        (key, flipped), elements = keys[potential], elements_of(potential)
        own = np.where(key < 0, 2 * UNLINKED, 2 * numbers[np.searchsorted(links, key)] + flipped)
        places, tables[elements.parts.ranges] = by_body(nodes.body[corners[:, 0]], len(bodies))
        source = np.zeros(places[-1] + 1, np.int64)
        source[places] = np.argsort(corners.min(axis=1), kind="stable")  # neighbours share cache lines
        tables[elements.topology] = Topology(corners[source], own[source], stand_in[source])
        tables[elements.shape] = shape[source]
    return list(joined), tables, sizes


def _joined(nodes: Nodes, groups: list[tuple[int, Group]]) -> list[Any]:
    """The corners, the shape and whether it takes the stand-in, with a row for each element."""

    def rows(body: int, group: Group) -> tuple[np.ndarray, ...]:
        count = len(group.corners)
        shape = np.zeros(count) if group.shape is None else np.moveaxis(group.shape, -1, 0)
        return (
            nodes.of_vertex[nodes.surface.starts[body] + group.corners],
            shape,
            np.full(count, group.stand_in),
        )

    return [np.concatenate(parts) for parts in zip(*(rows(*each) for each in groups), strict=True)]


def _link_keys(corners: np.ndarray, stand_in: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of corners, a number for its two nodes or -1, and whether the higher comes first."""
    first, second = np.array(corner_pairs(corners.shape[1])).T
    a, b = corners[:, first], corners[:, second]
    linked = (a != b) & ~(stand_in[:, None] & (second > 2))
    return np.where(linked, np.minimum(a, b) * count + np.maximum(a, b), -1), a > b


def by_body(owners: np.ndarray, bodies: int, first_tile: int = 0) -> tuple[np.ndarray, Any]:
    """Places for items that are sorted by body, and the ranges of an unpadded `Parts`."""
    counts = np.bincount(owners, minlength=bodies)
    tiles = -(-counts // TILE)
    first = first_tile + np.cumsum(tiles) - tiles
    places = TILE * first[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
    return places, Range(first, TILE * first + counts)


def _matrix(nodes: Nodes, fine: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tables]:
    """The keys of all links, with the preconditioner's coarse ones; the row of each; and the tables."""
    meshes, parents = len(nodes.description.bodies), np.array(nodes.levels.parents)
    ends = np.stack(np.divmod(fine, nodes.count))
    crossing = np.flatnonzero(ends[0] // TILE != ends[1] // TILE)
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
