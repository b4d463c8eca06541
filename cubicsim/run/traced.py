"""A rollout as part of a user's program."""

from functools import partial
from math import isqrt
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from cubicsim.base.status import Status
from cubicsim.linalg.worlds import choose
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, Report, State, Trajectory
from cubicsim.solver.controller import blank_report
from cubicsim.solver.differentiable import differentiable_step

KEPT_BYTES = 1 << 28  # of a world's states, up to which all are kept: checkpoints cost another compile


@partial(jax.jit, static_argnums=0)
def rollout(steps: int, model: Model, state: State, steady: Inputs, rows: Inputs) -> tuple[State, Trajectory]:
    def advance(carry: tuple[State, Report], given: Any) -> tuple[tuple[State, Report], Trajectory]:
        index, row = given
        going = (carry[1].status == Status.OK) & (index < steps)
        after, report = differentiable_step(model, carry[0], steady.with_row(row), going)
        report = choose(going, report, carry[1])
        return (after, lax.stop_gradient(report)), Trajectory(
            after.time, after.positions, after.velocities, report
        )

    start = state, blank_report(model, state)
    if steps * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)) <= KEPT_BYTES:
        (end, _), trajectory = lax.scan(advance, start, (jnp.arange(steps), rows))
        return end, trajectory
    stride = isqrt(steps)
    indices = jnp.arange(-(-steps // stride) * stride).reshape(-1, stride)
    given = indices, jax.tree.map(lambda each: each[jnp.minimum(indices, steps - 1)], rows)
    (end, _), stretches = lax.scan(
        jax.checkpoint(partial(lax.scan, advance), prevent_cse=False), start, given
    )
    return end, jax.tree.map(lambda each: each.reshape(indices.size, *each.shape[2:])[:steps], stretches)
