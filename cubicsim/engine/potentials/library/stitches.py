"""Seams: springs that shorten at a steady speed, to nothing."""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.barrier import RESPONSE_TIME
from cubicsim.engine.potentials.library.attachments import no_rest
from cubicsim.engine.potentials.library.springs import taut_block
from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.vectors import dot, norm, ratio, unit

_FIRMNESS = 100  # times the stiffness of what the seam holds
_LIMITS = "seam.strength", "seam.tear_stress"  # N and Pa; negative if not given


def stitches(given: Given, offsets: Array) -> Response:
    """`shape` is a vertex's measure, its spacing, and the measure of the section that the stitch holds.

    The multipliers are how far it is stretched, and its tension. A substep carries on from that stretch,
    and no seam lags by more than it closes in a step.
    """
    material, (measure, spacing, _), side = given.material, given.shape, offsets[0]
    held = material.section * measure * (material.density / given.step**2 + material.young / spacing**2)
    speed, stiffness = given.gap / RESPONSE_TIME, _FIRMNESS * held
    lag = jnp.clip(given.carried[0], 0, speed * (given.step - given.dt))
    wanted = jnp.maximum(norm(given.start()[0]) - lag - speed * given.dt, 0)

    def multipliers(step: Array) -> Array:
        """A step may be less than the rounding of the length, and yet change the tension by all of it."""
        after = stretch + ratio(dot(2 * side + step, step), norm(side + step) + norm(side))
        return jnp.stack([after, stiffness * after])

    stretch = norm(side) - wanted
    tension = stiffness * stretch
    # Once it has closed it is a linear spring, even where it has no length to divide by.
    per_length = jnp.where(wanted > 0, tension / norm(side), stiffness)
    block = taut_block(unit(side), stiffness, jnp.maximum(per_length, 0))
    return Response(
        0.5 * tension * stretch,
        per_length * offsets,
        lambda a, b: block,
        revise=lambda step: (multipliers(step[0]), jnp.zeros_like(stretch)),
        multipliers=jnp.stack([stretch, tension]),
        work=abs(given.latest[1]) * speed * given.dt
        + jnp.maximum(0.5 * given.carried[0] * given.carried[1], 0),
    )


def _overload(given: Given, offsets: Array) -> Array:
    tension, (strength, stress) = given.latest[1], (getattr(given.material, name) for name in _LIMITS)
    section = given.material.section * given.shape[2]
    return jnp.maximum(ratio(tension, strength), ratio(tension, stress * section))


STITCHES = Potential("stitches", stitches, rest=no_rest, entries=_LIMITS, multipliers=2, overload=_overload)
