"""The air round the bodies."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.scene import WORLD
from cubicsim.engine.vectors import ratio
from cubicsim.kernel.loops import repeat
from cubicsim.kernel.tables import Space, real, whole


class Air(NamedTuple):
    density: Array  # kg/m³
    pressure: Array  # Pa


AIR = WORLD.table("air", Air(real(), real()), varies=True)
GUSTS = WORLD.table("gusts", whole())  # how many keys the wind has
GUST_TIMES, WIND = Space("gusts").table("times", real()), Space("gusts").table("wind", real(3), varies=True)


def wind_at(time: Array) -> Array:
    """Linear between the keys, and steady before and after them."""

    def bisect(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) >> 1
        passed = GUST_TIMES[middle] <= time
        return jnp.where(passed, middle, ends[0]), jnp.where(passed, ends[1], middle)

    key, following = repeat(lambda ends: ends[1] - ends[0] > 1, bisect, (jnp.int32(0), GUSTS[0] - 1))
    fraction = jnp.clip(ratio(time - GUST_TIMES[key], GUST_TIMES[following] - GUST_TIMES[key]), 0, 1)
    return WIND[key] + fraction * (WIND[following] - WIND[key])
