"""Vectors and matrices of one item. Each function is jitted, so that JAX traces it only once."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_DIAGONAL = np.eye(3, dtype=bool)
_SYMMETRIC = (0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (2, 0)


def epsilon(like: Array) -> float:
    return float(jnp.finfo(like.dtype).eps)


def tiny(like: Array) -> float:
    return float(jnp.finfo(like.dtype).tiny)


@jax.jit
def dot(a: Any, b: Any) -> Array:
    """Over the last axis. A matrix product would have only three digits on a GPU."""
    return (a * b).sum(-1)


@jax.jit
def cross(a: Array, b: Array) -> Array:
    (ax, ay, az), (bx, by, bz) = a, b
    return jnp.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


@jax.jit
def root(square: Array) -> Array:
    """A square root that is never zero, so that it can be divided by."""
    return jnp.sqrt(jnp.where(square < tiny(square), tiny(square), square))


@jax.jit
def norm(a: Array) -> Array:
    return root(dot(a, a))


@jax.jit
def unit(a: Array) -> Array:
    return a * (1 / norm(a))


@jax.jit
def ratio(top: Any, bottom: Array) -> Array:
    """top / bottom, and 0 where bottom is not positive."""
    usable = bottom > tiny(bottom)
    return jnp.where(usable, top, 0) / jnp.where(usable, bottom, 1)


@jax.jit
def largest(a: Array) -> Array:
    return abs(a).max()


@jax.jit
def tangential(a: Array, normal: Array) -> Array:
    return a - dot(a, normal) * normal


@jax.jit
def outer(a: Array, b: Array) -> Array:
    return a[:, None] * b


@jax.jit
def blend(weights: Array, values: Array) -> Array:
    """The weighted sum over the first axis."""
    return (weights.reshape(-1, *[1] * (values.ndim - 1)) * values).sum(0)


@jax.jit
def identity(scale: Array) -> Array:
    return jnp.where(_DIAGONAL, scale, 0)


@jax.jit
def skew(a: Array) -> Array:
    """The matrix ε_ijk·a_k."""
    x, y, z = a
    return jnp.array([[0, z, -y], [-z, 0, x], [y, -x, 0]], a.dtype)


@jax.jit
def packed(matrix: Array) -> Array:
    """The six numbers of a symmetric matrix."""
    return jnp.stack([matrix[place] for place in _SYMMETRIC])


@jax.jit
def unpacked(six: Array) -> Array:
    xx, yy, zz, xy, yz, zx = six
    return jnp.array([[xx, xy, zx], [xy, yy, yz], [zx, yz, zz]])


def choose(condition: Any, a: Any, b: Any) -> Any:
    """`jnp.where` on two trees."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), a, b)


def inverse_inertia(spread: Array, padding: float = 0) -> tuple[Array, Array]:
    """From the second moments of a mass, as a matrix and its divisor. `padding` is of their trace."""
    size = spread[0, 0] + spread[1, 1] + spread[2, 2]
    a, b, c = identity(jnp.full_like(size, 1 + padding)) - ratio(spread, size)
    adjugate = jnp.stack([cross(b, c), cross(c, a), cross(a, b)])
    return adjugate, size * dot(a, adjugate[0])
