"""How far each body has got in the step, and the substep that its island is solving."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.scene import BODIES, TICKS, WORLD
from cubicsim.kernel.tables import real, real_type, whole


class Clock(NamedTuple):
    """All but the last are in ticks."""

    left: Array  # of the step
    size: Array  # of the substep that its trial pose is for; 0 if it has none
    wanted: Array  # the size to ask of the next substep
    before: Array  # the size of the last one; 0 where the integrator must start afresh
    exact: Array  # the size that an event asks of the next one, or 0
    plain: Array  # how many more substeps are to be backward Euler's, after an impact


class Substep(NamedTuple):
    dt: Array  # s
    h: Array  # s: the integrator's, which is dt under backward Euler
    past: Array  # BDF2's weight of the substep before; 0 where this one is backward Euler's
    end: Array  # s: the time when it ends
    fraction: Array  # of what is left of the step
    share: Array  # of the whole step


CLOCK = BODIES.table("clock", Clock(*[whole()] * 6))
SUBSTEP = BODIES.table("substep", Substep(*[real()] * 6), varies=True)  # of each island
# Double-floats, in s: the scene's step, and the time at which the present one began.
DT, TIME = WORLD.table("dt", real(2), varies=True), WORLD.table("time", real(2), varies=True)


def seconds(ticks: Any) -> Array:
    with jax.enable_x64(True):
        return (DT[0].astype(np.float64).sum() * (ticks / np.float64(TICKS))).astype(real_type())


def is_jump(island: Array) -> Array:
    """Whether it is solving for an impact, which takes no time and leaves the pose as it is."""
    return SUBSTEP.share[island] == 0


def time_with(left: Any) -> Array:
    """In float64, when so many ticks of the step are left."""
    with jax.enable_x64(True):
        began, dt = (table[0].astype(np.float64).sum() for table in (TIME, DT))
        return began + dt * ((TICKS - left) / np.float64(TICKS))


@jax.enable_x64(True)
def end_step() -> None:
    rounded = (time := time_with(0)).astype(real_type())
    TIME[0] = jnp.stack([rounded, (time - rounded).astype(real_type())])
