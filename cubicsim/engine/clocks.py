"""How far each body has got in the step, and the substep that its island is solving."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from cubicsim.engine.scene import BODIES, DT, STEP, TICKS
from cubicsim.kernel.tables import real, real_type, whole


class Clock(NamedTuple):
    """In ticks."""

    left: Array  # of the step
    size: Array  # of the substep that its trial pose is for; 0 if it has none
    wanted: Array  # the size to ask of the next substep
    before: Array  # the size of the last one; 0 where the integrator must start afresh


class Substep(NamedTuple):
    dt: Array  # s
    h: Array  # s: the integrator's, which is dt under backward Euler
    past: Array  # BDF2's weight of the substep before
    end: Array  # s: the time when it ends
    fraction: Array  # of what is left of the step


CLOCK = BODIES.table("clock", Clock(*[whole()] * 4))
SUBSTEP = BODIES.table("substep", Substep(*[real()] * 5))  # of each island


def seconds(ticks: Any) -> Array:
    with jax.enable_x64(True):
        return (DT[0] * (ticks / np.float64(TICKS))).astype(real_type())


def time_with(left: Any) -> Array:
    """In float64, when so many ticks of the step are left."""
    with jax.enable_x64(True):
        return DT[0] * (STEP[0] + (TICKS - left) / np.float64(TICKS))
