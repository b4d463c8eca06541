"""Springs: nets of them, a rod's stretch, and the seams that pull shut."""

import jax.numpy as jnp
from jax import Array

from cubicsim.energy.element import Given, Response
from cubicsim.linalg.vectors import dot, identity, norm, outer

_SEAM_SPEED = 10  # in barrier ranges a step: 1 m/s at the defaults
_SEAM_FIRMNESS = 100  # times the stiffness of what the seam holds


def springs(given: Given, offsets: Array) -> Response:
    """`shape` is the spring's share of its body's measure: k·L² = young·section·share."""
    material, rest = given.material, given.rest[0]
    derived = material.young * material.section * given.shape / dot(rest, rest)
    return _spring(offsets[0], norm(rest), jnp.where(material.stiffness > 0, material.stiffness, derived))


def stitches(given: Given, offsets: Array) -> Response:
    """Springs that shorten at a steady speed, to nothing. `shape` is a vertex's measure and its spacing."""
    material, (measure, spacing) = given.material, given.shape
    held = material.section * measure * (material.density / given.dt**2 + material.young / spacing**2)
    length = jnp.maximum(norm(given.start[0]) - _SEAM_SPEED * given.gap, 0)
    return _spring(offsets[0], length, _SEAM_FIRMNESS * held)


def _spring(side: Array, rest_length: Array, stiffness: Array) -> Response:
    length = norm(side)
    tension = stiffness * ((length - rest_length) / length)
    tension = jnp.where(rest_length > 0, tension, stiffness)

    def block(a: int, b: int) -> Array:
        sideways, direction = jnp.maximum(tension, 0), side / length
        return -identity(sideways) - outer((stiffness - sideways) * direction, direction)

    return Response(0.5 * stiffness * (length - rest_length) ** 2, [tension * side], block)
