"""Plane vectors whose first axis is (x, y), which keeps the long axis last."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def dot(a: Array, b: Array) -> Array:
    return a[0] * b[0] + a[1] * b[1]


def cross(a: Array, b: Array) -> Array:
    return a[0] * b[1] - a[1] * b[0]


def left_of(a: Array) -> Array:
    """Turned a quarter anticlockwise."""
    return jnp.stack([-a[1], a[0]])


def turned(a: Array | np.ndarray, by: Array) -> Array:
    """Turned by the angle of the unit vector `by`."""
    return jnp.stack([a[0] * by[0] - a[1] * by[1], a[0] * by[1] + a[1] * by[0]])


def heading(angle: Array | np.ndarray) -> Array:
    # Without the barrier, XLA evaluates the sine and cosine again for every element that uses them.
    return jax.lax.optimization_barrier(jnp.stack([jnp.cos(angle), jnp.sin(angle)]))
