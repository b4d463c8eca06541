"""The compiled loop of a sweep: the step under `vmap`, with the worlds sharded over the devices."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from cubicsim.linalg.worlds import choose, only_if
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, State
from cubicsim.model.values import Values
from cubicsim.run.recording import Record, record_of, stateless, steps_a_call, succeeded
from cubicsim.solver.controller import Outcome, attempt, blank_outcome

AXIS = "worlds"


class Stretch(NamedTuple):
    """Each leaf has a row for each world."""

    state: State  # after the last step that succeeded
    left: Array  # steps still to take
    last: Outcome  # without its state


def sharded_loop(
    mesh: Mesh, one_model: bool, model: Model, values: Values, start: Stretch
) -> tuple[Stretch, Record]:
    """Each device loops on its own, so none waits for another's iterations.

    With `one_model` the worlds differ only in their values and states, and share the model's other arrays.
    """
    each = PartitionSpec(AXIS)
    return jax.shard_map(
        partial(_record_batch, one_model=one_model),
        mesh=mesh,
        in_specs=(PartitionSpec() if one_model else each, each, each),
        out_specs=(each, PartitionSpec(None, AXIS)),
        check_vma=False,
    )(model, values, start)


def blank_last(model: Model, state: State) -> Outcome:
    return stateless(blank_outcome(model, state))


def is_going(stretch: Stretch) -> Array:
    """A world that fails or stalls stands still from then on. Float64 is not in this loop at all."""
    return (stretch.left > 0) & succeeded(stretch.last)


def _record_batch(model: Model, values: Values, start: Stretch, one_model: bool) -> tuple[Stretch, Record]:
    """Takes as many steps as the records have rows. The first index of a record is the step."""
    axis = None if one_model else 0
    first = model if one_model else jax.tree.map(lambda a: a[0], model)

    def step_all(now: Stretch) -> tuple[Stretch, Record]:
        if len(now.left) > 1:
            return jax.vmap(_step, (axis, 0, 0))(model, values, now)
        # Under vmap a branch that is taken copies all that it carries.
        return jax.tree.map(lambda a: a[None], _step(first, *jax.tree.map(lambda a: a[0], (values, now))))

    def turn(loop: tuple[Array, Stretch, Record]) -> tuple[Array, Stretch, Record]:
        row, now, records = loop
        now, record = step_all(now)
        return (
            row + 1,
            now,
            jax.tree.map(lambda a, b: lax.dynamic_update_index_in_dim(a, b, row, 0), records, record),
        )

    rows, state = steps_a_call(first), jax.tree.map(lambda a: a[0], start.state)
    like = jax.eval_shape(record_of, first, blank_outcome(first, state))
    records = jax.tree.map(lambda a: jnp.zeros((rows, len(start.left), *a.shape), a.dtype), like)
    return lax.while_loop(
        lambda loop: (loop[0] < rows) & jnp.any(is_going(loop[1])), turn, (jnp.int32(0), start, records)
    )[1:]


def _step(model: Model, values: Values, now: Stretch) -> tuple[Stretch, Record]:
    model, going = replace(model, values=values), is_going(now)
    outcome = attempt(model, now.state, Inputs(), going)
    good = succeeded(outcome)
    state = only_if(~good, lambda _: now.state, outcome.state)
    last = choose(going, stateless(outcome), now.last)
    return Stretch(state, now.left - (good & going), last), record_of(model, outcome)
