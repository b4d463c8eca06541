"""Lagrange multipliers for equalities and unilateral contacts: a mixed linear complementarity problem."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

# Redundant rows, such as a box's four contacts with an equal box, would make the matrix singular.
_REGULARISATION = 1e-11
FEW = 32  # the most rows for Gauss–Jordan; LAPACK takes more, but keeps a step from being one kernel


class Response(NamedTuple):
    """The accelerations due to the force f and to a unit multiplier on each row of the Jacobian G."""

    free: Array  # (coordinates,): M⁻¹ f
    per_multiplier: Array  # (coordinates, rows): M⁻¹ Gᵀ
    coupling: Array  # (rows, rows): G M⁻¹ Gᵀ, the Delassus matrix


def solve_positive(matrix: Array, right_side: Array) -> Array:
    size = len(matrix)
    if not size:
        return right_side
    if size > FEW:
        return cho_solve((jax.lax.linalg.cholesky(matrix, symmetrize_input=False), True), right_side)

    def eliminate(pivot: Array, rows: Array) -> Array:
        row, column = (
            jax.lax.dynamic_slice_in_dim(rows, pivot, 1, axis, allow_negative_indices=False)
            for axis in (0, 1)
        )
        row = row / jax.lax.dynamic_slice_in_dim(row, pivot, 1, 1, allow_negative_indices=False)
        return jnp.where(jnp.arange(size)[:, None] == pivot, row, rows - column * row)

    solved = jax.lax.fori_loop(0, size, eliminate, jnp.column_stack([matrix, right_side]))
    return solved[:, size:].reshape(right_side.shape)


def respond(mass: Array, force: Array, jacobian: Array) -> Response:
    solved = solve_positive(mass, jnp.concatenate([force[None], jacobian]).T)
    return Response(solved[:, 0], solved[:, 1:], jacobian @ solved[:, 1:])


def solve_active(coupling: Array, values: Array, active: Array) -> Array:
    """The multipliers that bring the active rows' values to 0. The others' are 0."""
    diagonal = jnp.diag(coupling)
    active &= diagonal > 1e-24 * diagonal.max(initial=0.0)  # nothing can move such a row
    matrix = jnp.where(active & active[:, None], coupling, 0.0)
    matrix += jnp.diag(jnp.where(active, _REGULARISATION * diagonal, 1.0))
    return solve_positive(matrix, jnp.where(active, -values, 0.0))


def solve_lcp(
    coupling: Array, values: Array, equal: Array, one_sided: Array, guess: Array, slack: Array | float
) -> tuple[Array, Array]:
    """Multipliers that zero the `equal` rows and lift the `one_sided` to -slack or more, and the active rows.

    This is Murty's pivoting, which always ends for a positive definite matrix, and takes a single solve
    when `guess` already names the one-sided rows that are active.
    """
    if not len(values):
        return values, equal
    index = jnp.arange(len(values))

    def pivot(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        _, active, wrong, count = carry
        active ^= index == wrong
        multipliers = solve_active(coupling, values, active)
        pulls = multipliers * jnp.diag(coupling) < -slack
        violated = one_sided & jnp.where(active, pulls, values + coupling @ multipliers < -slack)
        return multipliers, active, jnp.where(violated, index, len(values)).min(), count + 1

    def unfinished(carry: tuple[Array, ...]) -> Array:
        return (carry[2] < len(values)) & (carry[3] < 20 * len(values))

    start: tuple[Array, ...] = (
        jnp.zeros_like(values),
        equal | (guess & one_sided),
        jnp.array(-1),
        jnp.array(0),
    )
    multipliers, active, *_ = jax.lax.while_loop(unfinished, pivot, start)
    return multipliers, active
