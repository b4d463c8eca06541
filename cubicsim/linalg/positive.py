"""The positive part of small symmetric matrices, without an eigendecomposition."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.vectors import outer, total
from cubicsim.xla.fusion import stored


def positive_part(matrix: Array, rounds: int) -> Array:
    """Of (k, k, n), by Newton and Schulz's iteration for their sign. It is never indefinite.

    Eigenvalues below about 1.5^−rounds of the largest come out too small.
    """

    def times(a: Array, b: Array) -> Array:
        return stored(total(outer(a[:, k], b[k]) for k in range(len(matrix))))

    size = jnp.max(total(abs(matrix[:, k]) for k in range(len(matrix))), axis=0)
    scaled = stored(matrix / jnp.where(size > 0, size, 1))
    sign = lax.fori_loop(0, rounds, lambda _, x: 1.5 * x - 0.5 * times(x, times(x, x)), scaled)
    keep = 0.5 * (sign + np.eye(len(matrix), dtype=size.dtype)[..., None])
    return size * times(times(keep, keep), times(scaled, sign))
