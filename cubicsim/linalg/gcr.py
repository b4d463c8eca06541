"""Generalised conjugate residuals: for a matrix that isn't symmetric, and a preconditioner that is itself a solve."""

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.cg import Operator
from cubicsim.linalg.vectors import ratio, root

_KEPT = 24  # directions; the oldest makes way


def solve(
    matrix: Operator, precondition: Operator, rhs: Array, relative: float, limit: int
) -> tuple[Array, Array]:
    """The solution, and whether it converged.

    The preconditioned residual is what is made small: it is close to the error itself, however stiff the matrix.
    """
    Loop = tuple[Array, Array, Array, Array, Array, Array]

    def length(x: Array) -> Array:
        return root(jnp.sum(x * x))

    def iterate(loop: Loop) -> Loop:
        count, x, residual, directions, images, goal = loop
        # The first turn only preconditions the right-hand side, so that this is compiled once.
        first = count == 0
        image = precondition(jnp.where(first, rhs, matrix(residual)))
        overlaps = jnp.sum(images * image, axis=(1, 2), keepdims=True)
        direction, across = (
            residual - jnp.sum(overlaps * directions, 0),
            image - jnp.sum(overlaps * images, 0),
        )
        scale = jnp.where(first, 0, ratio(jnp.ones_like(goal), length(across)))
        direction, across = scale * direction, scale * across
        along = jnp.sum(across * residual)
        return (
            count + 1,
            x + along * direction,
            jnp.where(first, image, residual - along * across),
            directions.at[count % _KEPT].set(direction),
            images.at[count % _KEPT].set(across),
            jnp.where(first, relative * length(image), goal),
        )

    def unfinished(loop: Loop) -> Array:
        return (loop[0] == 0) | (jnp.any(loop[2] != 0) & (length(loop[2]) > loop[5]))

    zero, kept = jnp.zeros_like(rhs), jnp.zeros((_KEPT, *rhs.shape), rhs.dtype)
    start = jnp.int32(0), zero, zero, kept, kept, jnp.zeros((), rhs.dtype)
    end = lax.while_loop(lambda loop: unfinished(loop) & (loop[0] < limit), iterate, start)
    return end[1], ~unfinished(end)
