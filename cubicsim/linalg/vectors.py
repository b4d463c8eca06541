"""Batches of 3-vectors, of shape (3, n).

The long axis is last and sums over the short one are written out: XLA then emits vector
instructions, ten times as fast as a reduction, and no product runs at reduced precision on a GPU.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def namespace(array: Array) -> Any:
    """NumPy for an array on the host, so that one formula serves there and in the step."""
    return np if isinstance(array, np.ndarray | np.generic) else jnp


def total(terms: Iterable[Array]) -> Array:
    return reduce(add, terms)


def dot(a: Array, b: Array) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Array, b: Array) -> Array:
    parts = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    return namespace(parts[0]).stack(parts)


def tiny(like: Array) -> float:
    return float(jnp.finfo(like.dtype).tiny)


def epsilon(like: Array) -> float:
    return float(jnp.finfo(like.dtype).eps)


def root(square: Array) -> Array:
    """A square root that is never zero, so that it can be divided by and differentiated."""
    xp = namespace(square)
    return xp.sqrt(xp.where(square > tiny(square), square, tiny(square)))


def norm(a: Array) -> Array:
    return root(dot(a, a))


def unit(a: Array) -> Array:
    return a / norm(a)


def ratio(top: Array, bottom: Array) -> Array:
    """top / bottom, and 0 where bottom is not positive."""
    xp, usable = namespace(bottom), bottom > tiny(bottom)
    return namespace(top).where(usable, top, 0) / xp.where(usable, bottom, 1)


def largest(a: Array) -> Array:
    return jnp.maximum(jnp.maximum(abs(a[0]), abs(a[1])), abs(a[2]))


def tangential(a: Array, normal: Array) -> Array:
    return a - dot(a, normal) * normal


def outer(a: Array, b: Array) -> Array:
    return a[:, None] * b[None]


def identity(scale: Array) -> Array:
    return jnp.eye(3, dtype=scale.dtype)[:, :, None] * scale


def skew(a: Array) -> Array:
    """The matrix ε_ijk·a_k."""
    signs = np.cross(np.eye(3)[:, None], np.eye(3)).astype(a.dtype)
    return total(signs[:, :, k, None] * a[k] for k in range(3))


def apply(matrix: Array, a: Array) -> Array:
    return matrix[:, 0] * a[0] + matrix[:, 1] * a[1] + matrix[:, 2] * a[2]


def least_with_label(values: Array, labels: Array) -> tuple[Array, Array]:
    """The least value, and the largest of its labels, which must not be negative."""
    least = jnp.min(values)
    return least, jnp.max(jnp.where(values == least, labels, 0))
