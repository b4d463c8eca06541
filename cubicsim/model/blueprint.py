"""The part of a model that is never traced."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building.setup import Setup
from cubicsim.engine.clocks import TIME
from cubicsim.engine.dofs.vertices import MOTION, REMAINDER, VALUE
from cubicsim.engine.entering import Edits
from cubicsim.kernel.machines import rows_of
from cubicsim.kernel.tables import dtype_of
from cubicsim.model import rigging
from cubicsim.model.changes import Place, places_of
from cubicsim.model.controls import inputs_of
from cubicsim.model.state import Arrays, Inputs, State, name_of

if TYPE_CHECKING:
    from cubicsim.model.sensors.sensing import Sensors


class Blueprint:
    """Two are equal if their scenes differ at most in values. Those share what JAX compiles."""

    def __init__(self, setup: Setup) -> None:
        self.setup, description = setup, setup.description
        self.rig, self.skeleton = rigging.rig(description), rigging.skeleton(setup.nodes)
        self.sources = np.array(
            [setup.nodes.surface.number_of[name] for name in description.order]
        )  # of each row
        self.derived = tuple(setup.derivation.tables(setup.values))

    @cached_property
    def places(self) -> dict[str, Place]:
        return places_of(self.setup)

    @cached_property
    def sensors(self) -> "Sensors":
        from cubicsim.model.sensors.sensing import Sensors

        return Sensors(self.setup)

    @cached_property
    def _digest(self) -> str:
        setup = self.setup
        routines = [own.key for each in setup.hooks(True).values() for own in each]
        digest = hashlib.sha256(
            repr((self.rig, self.places, setup.real, routines, [*setup.handles.vertices])).encode()
        )
        digest.update(repr(setup.description.sensors).encode())
        tables = [rows_of(table, rows) for table, rows in setup.tables.items()]
        for array in jax.tree.leaves(
            (tables, self.skeleton, self.sources, setup.nodes.measures, setup.handles.followers)
        ):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blueprint) and self._digest == other._digest

    def inputs(self, forces: Any, controls: Mapping[str, Any] | None, steps: int | None) -> Inputs:
        return inputs_of(self.setup, self.rig, forces, controls, steps)

    def first_state(self, capacity: int) -> State:
        setup = self.setup
        blank = {table: (capacity, table.place.size) for table in setup.of_pairs} | {TIME: (1, 2)}
        tables = {
            table: np.zeros(shape, dtype_of(table.place.layout.kind, setup.real))
            for table, shape in blank.items()
        }
        return self.state_of({name_of(table): rows for table, rows in (setup.start | tables).items()})

    def state_of(self, arrays: Arrays) -> State:
        """From the engine's."""
        tables, nodes = dict(arrays), self.setup.nodes.of_vertex
        (time, remainder), edits = tables.pop(name_of(TIME))[0], np.zeros(len(Edits._fields), np.int32)
        positions, rounding, motion = (tables[name_of(table)][nodes] for table in (VALUE, REMAINDER, MOTION))
        return State(positions, motion[:, :3], time, rounding, remainder, edits, tables)  # type: ignore[arg-type]

    def check(self, state: Any) -> None:
        """It may be a batch."""
        start = self.setup.start
        if not isinstance(state, State) or state.positions.shape[-2:] != (len(self.setup.nodes.of_vertex), 3):
            raise SceneError("the state must be a state of this model")
        names = {name_of(table) for table in (*start, *self.setup.of_pairs)}
        if state._tables.keys() != names or any(
            state._tables[name_of(table)].shape[-2:] != own.shape for table, own in start.items()
        ):
            raise SceneError("the state must be a state of this model")
