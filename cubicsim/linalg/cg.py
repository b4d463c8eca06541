"""Preconditioned conjugate gradients."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.ragged import write_at
from cubicsim.linalg.vectors import ratio
from cubicsim.xla.fusion import once

Operator = Callable[[Array], Array]
RECORDED = 48


class Solution(NamedTuple):
    x: Array  # shaped as the right-hand side
    iterations: Array  # ()
    converged: Array  # (), bool
    broke_down: Array  # rounding made the matrix or the preconditioner indefinite
    coefficients: Array  # (2, RECORDED): the first α and β, from which the condition number follows


class _Loop(NamedTuple):
    x: Array
    residual: Array
    direction: Array
    product: Array
    enough: Array
    close: Array
    iterations: Array
    coefficients: Array


class Goal(NamedTuple):
    """When to stop. All are lengths or ratios of lengths, so no heavy body can hide a light one's error."""

    relative: float  # of the preconditioned residual
    negligible: Array | float = 0.0  # a preconditioned residual that is small enough anyway
    # That residual misses a stiff body's soft motions. So while no node has moved further than
    # `decisive`, the plain residual times `compliance`, which bounds the error, must be below 1 too.
    decisive: Array | float = 0.0
    compliance: Array | float = 0.0


def solve(matrix: Operator, precondition: Operator, rhs: Array, goal: Goal, limit: Array | int) -> Solution:
    """The vectors may have any shape. A flat one gives the fastest kernels.

    It starts from zero, since Newton's last direction is no better a guess.
    """

    def close(x: Array, residual: Array, error: Array, enough: Array) -> Array:
        moved, bound = jnp.max(abs(x)), jnp.max(abs(residual) * goal.compliance)
        return (error <= enough) & ((moved > goal.decisive) | (bound <= 1))

    def unfinished(loop: _Loop) -> Array:
        return ~loop.close & (loop.product > 0) & (loop.iterations < limit)

    def iterate(loop: _Loop) -> _Loop:
        """Turn −1 only preconditions, so that the preconditioner is compiled once."""
        begun = loop.iterations >= 0
        image = once(matrix(loop.direction))
        curvature = jnp.sum(loop.direction * image)
        alpha = once(ratio(loop.product, curvature))
        x, residual = once((loop.x + alpha * loop.direction, loop.residual - alpha * image))
        preconditioned = once(precondition(residual))
        product, error = jnp.sum(residual * preconditioned), jnp.max(abs(preconditioned))
        beta = product / loop.product
        wanted = jnp.maximum(goal.relative * error, jnp.minimum(goal.negligible, 0.1 * error))
        enough = jnp.where(begun, loop.enough, wanted)
        return _Loop(
            x=x,
            residual=residual,
            direction=preconditioned + beta * loop.direction,
            product=jnp.where(curvature < 0, -1, jnp.where((alpha > 0) | ~begun, product, 0)),
            enough=enough,
            close=begun & close(x, residual, error, enough),
            iterations=loop.iterations + 1,
            coefficients=write_at(loop.coefficients, jnp.stack([alpha, beta])[:, None], loop.iterations + 1),
        )

    record = jnp.zeros((2, RECORDED + 2), rhs.dtype)  # the last column takes what comes later
    zeros, one = jnp.zeros_like(rhs), jnp.ones((), rhs.dtype)
    start = _Loop(zeros, rhs, zeros, one, one, jnp.bool_(False), jnp.int32(-1), record)
    end = lax.while_loop(unfinished, iterate, start)
    converged = end.close | (end.product == 0)
    return Solution(
        end.x, end.iterations, converged, ~converged & ~(end.product > 0), end.coefficients[:, 1:-1]
    )


def condition_number(coefficients: np.ndarray) -> float:
    """A lower bound for the preconditioned matrix: that of the Lanczos matrix of a solve's α and β."""
    alpha, beta = coefficients[:, : int(np.argmin(np.append(coefficients[0], 0) > 0))].astype(np.float64)
    if len(alpha) < 2:
        return 1.0
    lanczos = np.diag(1 / alpha + np.append(0, beta / alpha)[:-1]) + np.diag(
        (np.sqrt(abs(beta)) / alpha)[:-1], -1
    )
    values = np.linalg.eigvalsh(lanczos)
    return float(values[-1] / values[0]) if values[0] > 0 else float(np.finfo(np.float32).max)
