"""Springs: nets of them, a rod's stretch, and the seams that pull shut."""

import jax.numpy as jnp
from jax import Array

from cubicsim.energies.barrier import RESPONSE_TIME
from cubicsim.energies.element import Given, Response
from cubicsim.linalg.vectors import dot, identity, norm, outer

_SEAM_FIRMNESS = 100  # times the stiffness of what the seam holds


def springs(given: Given, offsets: Array) -> Response:
    """`shape` is the spring's share of its body's measure: k·L² = young·section·share."""
    material, rest = given.material, given.rest[0]
    derived = material.young * material.section * given.shape / dot(rest, rest)
    return _spring(offsets[0], norm(rest), jnp.where(material.stiffness > 0, material.stiffness, derived))


def seam_speed(gap: Array) -> Array:
    return gap / RESPONSE_TIME


def stitches(given: Given, offsets: Array) -> Response:
    """Springs that shorten at a steady speed, to nothing. `shape` is a vertex's measure and its spacing.

    The duals are how far each is stretched, and its tension. A substep carries on from that stretch,
    and no seam lags by more than it closes in a step.
    """
    material, (measure, spacing) = given.material, given.shape
    held = material.section * measure * (material.density / given.step**2 + material.young / spacing**2)
    speed, stiffness = seam_speed(given.gap), _SEAM_FIRMNESS * held
    lag = 0 if given.carried is None else jnp.clip(given.carried[0], 0, speed * (given.step - given.dt))
    length = jnp.maximum(norm(given.start[0]) - lag - speed * given.dt, 0)

    def revise(step: Array) -> tuple[Array, Array]:
        stretch = norm(offsets[0] + step[0]) - length
        return jnp.stack([stretch, stiffness * stretch]), jnp.zeros((), step.dtype)

    return _spring(offsets[0], length, stiffness)._replace(revise=revise)


def _spring(side: Array, rest_length: Array, stiffness: Array) -> Response:
    length = norm(side)
    tension = stiffness * ((length - rest_length) / length)
    tension = jnp.where(rest_length > 0, tension, stiffness)

    def block(a: int, b: int) -> Array:
        sideways, direction = jnp.maximum(tension, 0), side / length
        return -identity(sideways) - outer((stiffness - sideways) * direction, direction)

    return Response(0.5 * stiffness * (length - rest_length) ** 2, [tension * side], block)
