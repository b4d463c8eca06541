"""An element's forces and Hessian from its energy alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine.positive import positive_part
from cubicsim.engine.potentials.potential import Response

_ROUNDS = 20


def differentiated(energy: Callable[[Array], Array], offsets: Array) -> Response:
    """`energy` takes the (corners - 1, 3) offsets. The blocks have no derivative."""

    def slope(offsets: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(energy)(offsets)
        return gradient, (value.astype(offsets.dtype), gradient)

    with jax.default_matmul_precision("highest"):
        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(offsets)
    # A kink, as of a length at zero, has a force and no curvature. Newton's matrix need not be exact.
    matrix = lax.stop_gradient(hessian).reshape(offsets.size, offsets.size)
    matrix = jnp.where(jnp.isfinite(matrix), matrix, 0)
    matrix = positive_part(0.5 * (matrix + matrix.T), _ROUNDS).reshape(hessian.shape)

    def block(a: int, b: int) -> Array:
        return matrix[a - 1, :, b - 1] if a else -matrix[:, :, b - 1].sum(0)

    return Response(value, gradient, block)
