"""An element's forces and Hessian from its energy alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.potential import Corner, Response, corner_pairs
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.positive import positive_part
from cubicsim.xla.fusion import stored

_ROUNDS = 20


def differentiated(energy: Callable[[Array, Any], Array], offsets: Array, data: Any) -> Response:
    """`energy` takes one element's (corners - 1, 3) offsets, and its part of `data`."""

    def one(offsets: Array, data: Any) -> tuple[Array, Array, Array]:
        def slope(offsets: Array) -> tuple[Array, tuple[Array, Array]]:
            value, gradient = jax.value_and_grad(energy)(offsets, data)
            return gradient, (value.astype(offsets.dtype), gradient)

        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(offsets)
        return value, gradient, hessian

    with jax.default_matmul_precision("highest"):
        value, gradient, hessian = jax.vmap(one, -1, -1)(offsets, data)
    others = len(offsets)
    # A kink, as of a length at zero, has a force and no curvature. Newton's matrix need not be exact.
    matrix = stored(jnp.where(jnp.isfinite(hessian), hessian, 0)).reshape(3 * others, 3 * others, -1)
    matrix = positive_part(0.5 * (matrix + matrix.swapaxes(0, 1)), _ROUNDS).reshape(hessian.shape)
    pairs = corner_pairs(others + 1)
    blocks = stored(
        jnp.stack([matrix[a - 1, :, b - 1] if a else -matrix[:, :, b - 1].sum(0) for a, b in pairs])
    )

    def block(a: Corner, b: Corner) -> Array:
        return pick(blocks, b * (b - 1) // 2 + a)

    return Response(value, gradient, block)
