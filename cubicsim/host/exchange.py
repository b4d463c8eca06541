"""Moving a scene, a state and inputs into a machine's tables, and a state out of them.

The arrays are NumPy's, or traced ones where the machine is part of a user's program.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from cubicsim.building.setup import Setup
from cubicsim.engine import entering, inputs, report, scene, step, trail
from cubicsim.engine.clocks import TIME
from cubicsim.engine.collision import broad_phase
from cubicsim.engine.collision.tubes import COVER, Cover
from cubicsim.engine.dofs.vertices import REMAINDER, VALUE
from cubicsim.kernel.machines import Machine
from cubicsim.kernel.tables import Space, Table
from cubicsim.model.state import Arrays, Inputs, State, name_of
from cubicsim.xla.calling import namespace

GIVEN: tuple[Table, ...] = entering.POSITION, entering.ROUNDING, entering.VELOCITY, entering.EDITS
INPUTS = inputs.FORCES, inputs.TARGETS, inputs.GOALS
_ZERO = np.zeros((1, 1), np.int32)


def frame_rows(setup: Setup) -> dict[Space, int]:
    """How many a frame takes of each space."""
    nodes = setup.nodes
    tables: dict[Table, int] = {
        report.BODY_FORCES: len(nodes.surface.names),
        report.STARTS: nodes.meshes,
        report.POSITIONS: len(nodes.of_vertex),
        report.JOINT_POSITIONS: len(setup.description.joints),
        report.TORN: setup.tears.count,
    }
    return {Space(table.place.layout.space): rows for table, rows in tables.items()}


def set_up(machine: Machine, setup: Setup, lists: Sequence[int], steps: int, frames: int) -> None:
    """With room for the broad phase's lists, and for a report of so many steps and frames."""
    lengths = dict(zip(broad_phase.LISTS, lists, strict=True)) | {report.STEPS: steps}
    lengths |= {space: rows * frames for space, rows in frame_rows(setup).items()}
    lengths |= {Space(table.place.layout.space): len(rows) for table, rows in setup.start.items()}
    for space, length in lengths.items():
        machine.reserve(space, length)
    for table, rows in setup.tables.items():
        machine.write(table, rows)


def arrays_of(state: State) -> Arrays:
    given = state.positions, state._remainder, state.velocities, state._edits[None]
    time = namespace(state.time).stack([state.time, state._time_remainder])[None]
    return state._tables | dict(zip(map(name_of, (*GIVEN, TIME)), (*given, time), strict=True))


def put_state(machine: Machine, setup: Setup, state: Arrays, pairs: int | None) -> None:
    """With the first so many rows of its pairs. Without the tables of GIVEN, it is taken as it is."""
    for table in (*setup.start, TIME):
        machine.put(table, state[name_of(table)])
    for table in setup.of_pairs:
        machine.put(table, state[name_of(table)][:pairs])
    for table in GIVEN:
        machine.put(table, state.get(name_of(table), np.zeros((1, table.place.size))))


def get_state(machine: Machine, setup: Setup, pairs: int, capacity: int | None = None) -> Arrays:
    state = {name_of(table): machine.get(table, len(rows)).copy() for table, rows in setup.start.items()}
    for table in setup.of_pairs:
        rows = machine.get(table, pairs).copy()
        state[name_of(table)] = rows if capacity is None else _padded(rows, capacity)
    return state | {name_of(TIME): machine.get(TIME, 1).copy()}


def _padded(rows: Any, capacity: int) -> Any:
    return namespace(rows).pad(rows, ((0, capacity - len(rows)), (0, 0)))


def narrowed(state: Arrays, real: Any) -> Arrays:
    """A state that may have been reached in float64, for steps in the scene's own precision."""
    value, remainder, time, cover = map(name_of, (VALUE, REMAINDER, TIME, COVER))
    if state[value].dtype == real:
        return state
    xp, exact, then = (
        namespace(state),
        state[value] + state[remainder],
        state[time].sum(axis=1, keepdims=True),
    )
    rounded, now = exact.astype(real), then.astype(real)
    if xp is not np:  # or XLA may take the rounding for nothing
        rounded, now = jax.lax.optimization_barrier((rounded, now))
    # Tubes that were made in float64 allow nothing for float32's rounding.
    stale = state[cover] | (np.array(Cover._fields) == "stale")
    return state | {
        value: rounded,
        remainder: exact - rounded,
        time: xp.hstack([now, then - now]),
        cover: stale,
    }


def put_inputs(machine: Machine, given: Inputs, first: int, steps: int) -> None:
    for table, (values, is_given) in zip(INPUTS, given.pairs, strict=True):
        machine.put(table.is_given, is_given[:, None])
        if values is not None:
            machine.put(table.values, rows_for(values, first, steps))
            machine.put(table.stride, _ZERO + (len(values) > 1) * len(is_given))


def rows_for(values: Any, first: int, steps: int) -> Any:
    """Of an input, for some steps."""
    own = values[first : first + steps] if len(values) > 1 else values
    return own.reshape(-1, values.shape[-1])


def begin_report(machine: Machine, steps: int) -> None:
    machine.put(step.WANTED, _ZERO + steps)
    for table in scene.ROWS, scene.FRAMES, trail.LENGTH:
        machine.put(table, _ZERO)
