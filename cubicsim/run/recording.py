"""The driver's compiled loop: many steps, with their reports and frames written into buffers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.base.status import Status
from cubicsim.contact.readout import VertexContacts, vertex_contacts
from cubicsim.linalg.worlds import only_if
from cubicsim.model.model import Model, Report, State
from cubicsim.solver.controller import Outcome, attempt, blank_outcome, redo_in_float64
from cubicsim.solver.problem import Inputs, positions_of
from cubicsim.solver.trail import Trail

NO_INPUTS = Inputs(None, {})
_BUFFERED_VERTICES = 1 << 15
_MOST_STEPS = 64


class Record(NamedTuple):
    report: Report
    coefficients: Array
    positions: Array
    remainder: Array
    velocities: Array
    contacts: VertexContacts


class Recording(NamedTuple):
    state: State  # after the last step that succeeded
    done: Array
    records: Record  # a row for each step
    last: Outcome  # without its state; of the step that ended the loop
    trail: Trail


def steps_a_call(model: Model) -> int:
    return min(max(_BUFFERED_VERTICES // len(model.surface.body), 1), _MOST_STEPS)


def record_steps(model: Model, state: State, steps: Array, trail: Trail) -> Recording:
    """Stops at a step that fails or stalls. Most runs never need float64, so it is compiled apart."""

    def going(now: Recording) -> Array:
        has_room = 8 * now.trail.length < len(trail.times)  # for the next step that is cut
        return (now.done < steps) & succeeded(now.last) & has_room

    def step(now: Recording) -> Recording:
        return _recorded(model, now, attempt(model, now.state, NO_INPUTS, trail=now.trail))

    return lax.while_loop(going, step, _start(model, state, steps_a_call(model), trail))


def record_in_float64(model: Model, state: State, stalled: Outcome, trail: Trail) -> Recording:
    outcome = redo_in_float64(model, state, NO_INPUTS, stalled, trail)
    return _recorded(model, _start(model, state, 1, trail), outcome)


def succeeded(outcome: Outcome) -> Array:
    return (outcome.report.status == Status.OK) & ~outcome.stalled


def record_of(model: Model, outcome: Outcome) -> Record:
    state = outcome.state
    contacts = vertex_contacts(model, state._memory, positions_of(state))
    return Record(
        outcome.report, outcome.coefficients, state.positions, state._remainder, state.velocities, contacts
    )


def stateless(outcome: Outcome) -> Outcome:
    nothing: Any = None
    return outcome._replace(state=nothing, trail=None)


def _start(model: Model, state: State, rows: int, trail: Trail) -> Recording:
    blank = blank_outcome(model, state)
    records = jax.tree.map(
        lambda a: jnp.zeros((rows, *a.shape), a.dtype), jax.eval_shape(record_of, model, blank)
    )
    return Recording(state, jnp.int32(0), records, stateless(blank), trail)


def _recorded(model: Model, now: Recording, outcome: Outcome) -> Recording:
    def write(rows: Array, row: Array) -> Array:
        return lax.dynamic_update_index_in_dim(rows, row, now.done, 0)

    assert outcome.trail is not None
    good = succeeded(outcome)
    state = only_if(~good, lambda _: now.state, outcome.state)
    return Recording(
        state,
        now.done + good,
        jax.tree.map(write, now.records, record_of(model, outcome)),
        stateless(outcome),
        outcome.trail._replace(step=now.done + 1),
    )
