"""Generalised conjugate residuals: for an unsymmetric matrix, and a preconditioner that is a solve."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.vectors import ratio, root

Operator = Callable[[Array], Array]
_KEPT = 24  # directions; the oldest makes way


def solve(
    matrix: Operator,
    precondition: Operator,
    project: Operator,
    rhs: Array,
    relative: Array | float,
    limit: int,
) -> tuple[Array, Array]:
    """The solution, and whether it converged. `project` is onto the matrix's range, in which `rhs` lies."""
    Loop = tuple[Array, Array, Array, Array, Array, Array]

    def length(x: Array) -> Array:
        return root(jnp.sum(x * x))

    def iterate(loop: Loop) -> Loop:
        count, x, residual, directions, images, source = loop
        direction = precondition(source)
        image = matrix(direction)
        for _ in range(2):  # one pass leaves too much rounding
            overlaps = jnp.sum(images * image, axis=range(1, images.ndim), keepdims=True)
            direction, image = (
                direction - jnp.sum(overlaps * directions, 0),
                image - jnp.sum(overlaps * images, 0),
            )
        # Cancellation magnifies the rounding outside the range, which no later direction could take back.
        image = project(image)
        direction, image = ratio(direction, length(image)), ratio(image, length(image))
        along, slot = jnp.sum(image * residual), count % _KEPT
        after = residual - along * image
        # A residual that hardly changed would give the same direction again; the image gives a new one.
        source = jnp.where(length(after) < 0.9 * length(residual), after, image)
        return (
            count + 1,
            x + along * direction,
            after,
            directions.at[slot].set(direction),
            images.at[slot].set(image),
            source,
        )

    def solved(loop: Loop) -> Array:
        return jnp.sum(loop[2] ** 2) <= relative**2 * jnp.sum(rhs**2)

    kept = jnp.zeros((_KEPT, *rhs.shape), rhs.dtype)
    start = jnp.int32(0), jnp.zeros_like(rhs), rhs, kept, kept, rhs
    end = lax.while_loop(
        lambda loop: ~solved(loop) & (loop[0] < limit) & jnp.isfinite(loop[2]).all(), iterate, start
    )
    return end[1], solved(end)
