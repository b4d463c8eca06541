"""An arctangent that is vectorised. XLA's own calls the C library for each number."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.vectors import ratio

_TERMS = 9  # of the series, which then has float32's precision up to tan(π/8)


@jax.custom_jvp
def arctan2(y: Array, x: Array) -> Array:
    if x.dtype != jnp.float32:
        return jnp.arctan2(y, x)
    small, large = jnp.minimum(abs(x), abs(y)), jnp.maximum(abs(x), abs(y))
    past = small > float(np.tan(np.pi / 8)) * large  # then the angle is measured from the diagonal
    tangent = ratio(jnp.where(past, small - large, small), jnp.where(past, small + large, large))
    series = jnp.zeros_like(tangent)
    for term in reversed(range(_TERMS)):
        series = 1 / (2 * term + 1) - tangent**2 * series
    angle = jnp.where(past, np.pi / 4 + tangent * series, tangent * series)
    angle = jnp.where(abs(y) > abs(x), np.pi / 2 - angle, angle)
    angle = jnp.where(x < 0, np.pi - angle, angle)
    return jnp.where(y < 0, -angle, angle)


@arctan2.defjvp
def _slope(point: tuple[Array, Array], change: tuple[Array, Array]) -> tuple[Array, Array]:
    (y, x), (dy, dx) = point, change
    return arctan2(y, x), (x * dy - y * dx) / (x**2 + y**2)
