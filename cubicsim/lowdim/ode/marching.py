"""Many steps as a compiled loop, and `integrate`, which runs that loop on any function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.lowdim import inputs
from cubicsim.lowdim.functions import UserFunction, adopt
from cubicsim.lowdim.integrators import STEPS, known_integrator
from cubicsim.lowdim.ode.stability import explain_failure, linearised_limit
from cubicsim.xla.options import small_jit

# Far beyond any real value, yet small enough that squares and energies of the record stay finite.
_OVERFLOW = 1e140

Step = Callable[[Any, str, Array, Array, Array], Array]


@partial(small_jit, static=("step", "integrator", "rows"))
def _chunk(
    step: Step, integrator: str, rows: int, model: Any, y: Array, dt: Array, first: Array, count: Array
) -> tuple[Array, Array]:
    def advance(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        done, y, states = carry
        y = step(model, integrator, (first + done) * dt, y, dt)
        return done + 1, y, states.at[done].set(y)

    def going(carry: tuple[Array, Array, Array]) -> Array:
        return (carry[0] < count) & (jnp.abs(carry[1]) < _OVERFLOW).all()

    done, y, states = jax.lax.while_loop(going, advance, (jnp.array(0), y, jnp.zeros((rows, *y.shape))))
    return states, jnp.where((jnp.abs(y) < _OVERFLOW).all(), done, jnp.maximum(done - 1, 0))


def march(step: Step, integrator: str, model: Any, start: np.ndarray, dt: float, steps: int) -> np.ndarray:
    """The start and the state after each step, cut short before the first that overflows or is NaN.

    Chunks of one size make the compiled code fit any duration, and let Ctrl-C through.
    """
    rows = int(np.clip(2**20 // start.size, 1, 4096))
    states = np.empty((steps + 1, *start.shape))
    states[0] = start
    model = jax.device_put(model)
    for first in range(0, steps, rows):
        count = min(rows, steps - first)
        chunk, good = jax.device_get(_chunk(step, integrator, rows, model, states[first], dt, first, count))
        states[first + 1 : first + 1 + good] = chunk[:good]
        if good < count:
            return states[: first + 1 + good]
    return states


@dataclass(frozen=True, eq=False)
class Solution:
    times: np.ndarray  # (steps + 1,) s
    states: np.ndarray  # (steps + 1, *shape of the start), in the start's units


def _step_function(f: UserFunction, integrator: str, t: Array, y: Array, dt: Array) -> Array:
    return STEPS[integrator](f.call, t, y, dt)


def integrate(
    f: Callable[[Any, Any], Any], start: Any, dt: float, duration: float, integrator: str = "rk"
) -> Solution:
    """Solves y' = f(t, y) from y(0) = start, a number or an array, and gives `.times` and `.states`.

    For "se" the first half of y holds positions and the second half their velocities.
    """
    integrator, dt = known_integrator(integrator), inputs.positive(dt, "dt")
    try:
        y = np.array(start, float) if not np.iscomplexobj(start) else np.array(np.nan)
    except (TypeError, ValueError):
        y = np.array(np.nan)
    if y.size == 0 or not np.isfinite(y).all():
        raise SceneError(f"the start must be a finite real number or an array of them, not {start!r}")
    if integrator == "se" and (y.ndim == 0 or len(y) % 2):
        raise SceneError("symplectic Euler needs a state of two equal halves: positions, then velocities")
    steps = inputs.count_steps(dt, duration, y.size)
    with jax.enable_x64(True):
        rate = adopt(f, "f(t, y)", 0.0, y)
        if rate.shape != y.shape:
            raise SceneError(f"f(t, y) must have the shape of y, {y.shape}, but has {rate.shape}")
        states = march(_step_function, integrator, rate, y, dt, steps)
        if len(states) <= steps:
            limit = partial(linearised_limit, rate.call, integrator, states, dt)
            raise SimulationError(explain_failure(rate.call, integrator, states, dt, limit))
    return Solution(dt * np.arange(steps + 1), states)
