"""Coulomb friction.

A contact that sticks gives way like a stiff spring, by a thousandth of the barrier's range at most,
and is as far stretched at the start of a step as it was at the end of the last. So nothing creeps.
"""

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine.vectors import dot, identity, norm, outer, ratio, tangential

GIVE = 1e-3
# That of a sphere or a capsule. It makes one that sticks about as stiff sideways as along the normal, as an
# elastic sphere is. With less, the linear solves of a heap take far longer.
ROUND_GIVE = 0.05


def linearised(slip: Array, limit: Array, give: Array, traction: Array, normal: Array) -> tuple[Array, Array]:
    """The force, and the primal-dual Hessian, which is exact once `traction` is along the slip.

    While that is zero it is the lagged one. A steady slide so meets no false resistance, and one that is
    about to stop doesn't overshoot.
    """
    length = norm(slip)
    grip = limit / jnp.maximum(length, give)
    turning = outer(tangential(traction, normal), slip * jnp.where(length > give, 0.5 / length, 0))
    return -grip * slip, grip * (identity(jnp.ones_like(grip)) - outer(normal, normal) - turning - turning.T)


def converged(slip: Array, give: Array, traction: Array, error: Array) -> Array:
    """The law's traction to differentiate, where the solve's lies on it but for an `error` in m."""
    sticks = (dot(traction, traction) < 0.99) & (norm(slip) < give + error)
    slip += lax.stop_gradient(jnp.where(sticks, give * traction - slip, 0))
    return slip / jnp.maximum(norm(slip), give)


def revised(predicted: Array, slip: Array, limit: Array, negligible: Array) -> tuple[Array, Array]:
    """The traction for a force that a solve predicted, and how far that force is from Coulomb's law."""
    size, length = norm(predicted), norm(slip)
    missed = jnp.where(
        length > negligible, norm(predicted + slip * (limit / length)), jnp.maximum(size - limit, 0)
    )
    return predicted * -ratio(1, jnp.maximum(size, limit)), missed
