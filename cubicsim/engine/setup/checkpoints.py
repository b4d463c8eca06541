"""The engine's state between two steps as named arrays, from which a run goes on bit for bit.

Native code trusts its indices, so each that a checkpoint holds is tested before it is used.
"""

from typing import Any

import numpy as np

from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import candidates, pairs, tubes
from cubicsim.engine.dofs import vertices
from cubicsim.engine.potentials.elements import elements_of
from cubicsim.engine.scene import ISLAND, ROLE, STEP, TICKS
from cubicsim.engine.setup.levels import Tables
from cubicsim.engine.setup.tables import Setup
from cubicsim.kernel.machines import Machine
from cubicsim.kernel.tables import Table
from cubicsim.store.layout import Damaged

Arrays = dict[str, np.ndarray]

MARK = "nodes.vertex"  # that only this engine's checkpoints have
_OF_NODES: tuple[Table, ...] = (
    vertices.VERTEX,
    vertices.VALUE,
    vertices.REMAINDER,
    vertices.MOTION,
    tubes.TUBE,
)
_OF_MESHES: tuple[Table, ...] = ISLAND, CLOCK, tubes.COVER, tubes.SWEPT
_OF_PAIRS: tuple[Table, ...] = pairs.PAIR, pairs.LAW, pairs.SEPARATION, pairs.LOADED, pairs.DUAL, pairs.ANCHOR


def _lengths(setup: Setup, listed: int) -> dict[Table, int]:
    lengths = dict.fromkeys(_OF_NODES, setup.nodes.count) | dict.fromkeys(_OF_PAIRS, listed)
    for elements in map(elements_of, setup.potentials):
        lengths |= dict.fromkeys(elements.memory[:1], len(setup.tables[elements.shape]))
    return lengths | dict.fromkeys(_OF_MESHES, len(setup.nodes.description.bodies))


def _names(table: Table) -> list[str]:
    name = table.place.layout.name
    return [f"{name}.{field}" for field in table.fields] or [name]


def checkpoint_of(setup: Setup, machine: Machine) -> Arrays:
    listed = machine.read(pairs.LISTED, int(machine.read(pairs.LENGTH)[0]))
    arrays = {"steps_done": np.array(machine.read(STEP)[0], np.int64)}
    for table, length in _lengths(setup, int(listed.max(initial=0)) + 1).items():
        rows = machine.read(table, length)
        for name, part in zip(_names(table), table.parts(rows), strict=True):
            arrays[name] = part[listed] if table in _OF_PAIRS else part.copy()
    return arrays


def restored(setup: Setup, checkpoint: Arrays) -> Tables:
    """The tables to write over those of the scene's start."""
    listed = np.size(checkpoint.get(_names(pairs.LOADED)[0], ()))
    tables: dict[Table, Any] = {}
    for table, length in _lengths(setup, listed).items():
        for name, shape in zip(_names(table), table.place.shapes, strict=True):
            kind = "i" if table.place.layout.kind == "whole" else "f"
            if name not in checkpoint or (checkpoint[name].shape, checkpoint[name].dtype.kind) != (
                (length, *shape),
                kind,
            ):
                raise Damaged(f"the checkpoint's {name!r} is missing or does not fit the scene")
        tables[table] = table.joined([checkpoint[name] for name in _names(table)])
    if fault := _fault(setup, tables):
        raise Damaged(f"the checkpoint's {fault} do not fit the scene")
    return tables | {
        STEP: checkpoint["steps_done"],
        pairs.FIRST_ANCHOR: tables[pairs.ANCHOR],
        pairs.LISTED: np.arange(listed),
        pairs.LENGTH: listed,
        candidates.ROWS_USED: listed,
    }


def _fault(setup: Setup, tables: Tables) -> str | None:
    nodes, pair, island, clock = setup.nodes, tables[pairs.PAIR], tables[ISLAND], tables[CLOCK]
    meshes, bodies = len(nodes.description.bodies), len(nodes.surface.names)
    is_fixed = np.asarray(setup.tables[ROLE].is_fixed[:meshes], bool)

    def within(numbers: np.ndarray, first: int, last: Any) -> bool:
        return bool(((numbers >= first) & (numbers < last)).all())

    if not np.array_equal(tables[vertices.VERTEX], setup.tables[vertices.VERTEX]):
        return "nodes"
    own = np.arange(meshes)
    if (
        not within(island, 0, own + 1)
        or (island[island] != island).any()
        or ((is_fixed | is_fixed[island]) & (island != own)).any()
    ):
        return "islands"
    if not (
        within(clock.wanted, 1, TICKS + 1)
        and within(clock.before, 0, TICKS + 1)
        and within(clock.size, 0, TICKS + 1)
    ):
        return "substeps"
    if not (
        within(pair.nodes, 0, nodes.count)
        and within(pair.kind, 0, len(pairs.KINDS))
        and within(pair.second, 0, bodies)
    ):
        return "pairs"
    owners, on_plane = nodes.body[pair.nodes], pair.kind == pairs.ON_PLANE
    sides = (owners[:, 0] == pair.first) & np.where(
        on_plane, pair.second >= meshes, owners[:, 1] == pair.second
    )
    return None if (owners >= 0).all() and sides.all() else "pairs"
