"""`step`, `rollout` and `grow`."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.errors import SceneError
from cubicsim.linalg.ragged import only_if
from cubicsim.model import Model, Report, State, Trajectory
from cubicsim.solver.attempts import attempt, choose, redo_in_float64
from cubicsim.solver.memory import resized, rounded_capacity
from cubicsim.solver.problem import Inputs
from cubicsim.status import Status


def step(
    model: Model, state: State, forces: Any = None, controls: Mapping[str, Any] | None = None
) -> tuple[State, Report]:
    with jax.enable_x64(True):
        return _step(model, state, Inputs(forces, controls or {}))


@jax.jit
def _step(model, state, inputs):
    outcome = attempt(model, state, inputs)
    if state.positions.dtype == jnp.float32:
        outcome = only_if(
            outcome.stalled, lambda stalled: redo_in_float64(model, state, inputs, stalled), outcome
        )
    return only_if(outcome.report.status != Status.OK, lambda _: state, outcome.state), outcome.report


def grow(model: Model, state: State, report: Report) -> tuple[Model, State]:
    """Makes room after `Status.PAIRS_FULL`, outside `jit`. The report may be a trajectory's or a batch's."""
    needed = np.asarray(report.room_needed).reshape(-1, 3).max(axis=0).tolist()
    had = model.layout.capacity
    if all(need <= size for need, size in zip(needed, had, strict=True)):
        return model, state
    # Every growth compiles, so the lists that are nearly full grow too.
    wanted = [
        max(size, 3 * need) if 2 * need > size else size for need, size in zip(needed, had, strict=True)
    ]
    return resized(model, state, rounded_capacity(*wanted))
