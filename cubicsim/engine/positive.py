"""The positive part of a small symmetric matrix, without an eigendecomposition."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.vectors import dot


@jax.jit
def _times(a: Array, b: Array) -> Array:
    return dot(a[:, None], b.T)


def positive_part(matrix: Array, rounds: int) -> Array:
    """By Newton and Schulz's iteration for its sign. It is never indefinite.

    Eigenvalues below about 1.5^−rounds of the largest come out too small.
    """
    size = abs(matrix).sum(1).max()
    scaled = matrix / jnp.where(size > 0, size, 1)

    def turn(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        done, x = loop
        return done + 1, 1.5 * x - 0.5 * _times(x, _times(x, x))

    # A `fori_loop` of known length would be a scan, which no kernel can hold.
    _, sign = lax.while_loop(lambda loop: loop[0] < rounds, turn, (jnp.int32(0), scaled))
    keep = 0.5 * (sign + np.eye(len(matrix), dtype=size.dtype))
    return size * _times(_times(keep, keep), _times(scaled, sign))
