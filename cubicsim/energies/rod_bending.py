"""A rod's bending, EI/2ℓ·(|t₂ − t₁| − its value at rest)² at each joint of two segments. Twist is free."""

import jax.numpy as jnp
from jax import Array

from cubicsim.energies.element import Given, Response
from cubicsim.linalg.vectors import apply, identity, norm, outer, total, unit

_STRAIGHT = 1e-4  # a rest angle below this is rounding
_LEAST_SIDEWAYS = 0.1  # keeps Newton from overshooting where a bend can turn freely about the rod


def rod_bending(given: Given, offsets: Array) -> Response:
    """The corners are the joint and its two neighbours. `shape` is the length ℓ that it stands for."""
    material = given.material
    stiffness = material.young * material.section * material.radius**2 / (4 * given.shape)
    at_rest = norm(unit(given.rest[0]) + unit(given.rest[1]))
    at_rest = jnp.where(at_rest > _STRAIGHT, at_rest, 0)
    tangents = [unit(side) for side in offsets]
    bend = tangents[0] + tangents[1]
    size = norm(bend)
    share = 1 - at_rest / size

    turning = [
        (identity(jnp.ones_like(size)) - outer(t, t)) / norm(side)
        for t, side in zip(tangents, offsets, strict=True)
    ]
    slopes = [-turning[0] - turning[1], *turning]
    sideways = jnp.maximum(share, _LEAST_SIDEWAYS)
    along = [apply(slope, bend / size) for slope in slopes]

    def block(a: int, b: int) -> Array:
        product = total(outer(slopes[a][k], slopes[b][k]) for k in range(3))
        return stiffness * (sideways * product + (1 - sideways) * outer(along[a], along[b]))

    gradient = [apply(slope, stiffness * share * bend) for slope in turning]
    return Response(0.5 * stiffness * (size - at_rest) ** 2, gradient, block)
