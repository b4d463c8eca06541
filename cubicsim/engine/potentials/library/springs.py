"""Springs: nets of them, and a rod's stretch."""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.vectors import identity, norm, outer


def springs(given: Given, offsets: Array) -> Response:
    """`shape` is the spring's share of its body's measure: k·L² = young·section·share."""
    material, rest, side = given.material, given.rest[0], offsets[0]
    derived = material.young * material.section * given.shape / rest**2
    stiffness, length = jnp.where(material.stiffness > 0, material.stiffness, derived), norm(side)
    per_length = 1 / length
    tension = stiffness * (length - rest) * per_length
    block = taut_block(side * per_length, stiffness, jnp.maximum(tension, 0))
    return Response(0.5 * stiffness * (length - rest) ** 2, tension * offsets, lambda a, b: block)


def taut_block(direction: Array, along: Array, sideways: Array) -> Array:
    return outer((sideways - along) * direction, direction) + identity(-sideways)


def length_at_rest(offsets: Array) -> Array:
    return norm(offsets[0])[None]


SPRINGS = Potential("springs", 2, springs, length_at_rest, 1)
