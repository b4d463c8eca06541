"""A rod's bending, EI/2ℓ·(|t₂ − t₁| − its value at rest)² at each joint of two segments. Twist is free."""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.potential import Given, Potential, Response, with_first
from cubicsim.engine.vectors import dot, identity, norm, outer, unit

_STRAIGHT = 1e-4  # a rest angle below this is rounding
_LEAST_SIDEWAYS = 0.1  # keeps Newton from overshooting where a bend can turn freely about the rod


def _bend(offsets: Array) -> Array:
    return unit(offsets[0]) + unit(offsets[1])


def rod_bending(given: Given, offsets: Array) -> Response:
    """The corners are the joint and its two neighbours. `shape` is the length ℓ that it stands for."""
    material, rest, bend = given.material, given.rest[0], _bend(offsets)
    stiffness = material.young * material.section * material.radius**2 / (4 * given.shape)
    # Damping resists a change from any bend, however slight: it would otherwise add to the stiffness.
    at_rest, size = jnp.where((rest > _STRAIGHT) | given.viscous, rest, 0), norm(bend)
    bent = 1 - at_rest / size
    turning = jnp.stack([identity(1 / norm(x)) - outer(unit(x) / norm(x), unit(x)) for x in offsets])
    slopes, sideways = with_first(turning), jnp.maximum(bent, _LEAST_SIDEWAYS)
    bending = dot(slopes, bend / size)

    def block(a: int, b: int) -> Array:
        product = dot(slopes[a][:, None], slopes[b])
        return stiffness * (sideways * product + (1 - sideways) * outer(bending[a], bending[b]))

    return Response(0.5 * stiffness * (size - at_rest) ** 2, dot(turning, stiffness * bent * bend), block)


ROD_BENDING = Potential("rod_bending", 3, rod_bending, lambda offsets: norm(_bend(offsets))[None], 1)
