"""Seams: springs that shorten at a steady speed, to nothing."""

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from cubicsim.engine.potentials.barrier import RESPONSE_TIME
from cubicsim.engine.potentials.potential import Energy, Family, Given, Response
from cubicsim.engine.potentials.library.springs import spring
from cubicsim.linalg.vectors import norm

_FIRMNESS = 100  # times the stiffness of what the seam holds


def stitches(given: Given, offsets: Array) -> Response:
    """`shape` is a vertex's measure and its spacing.

    The duals are how far each is stretched, and its tension. A substep carries on from that stretch,
    and no seam lags by more than it closes in a step.
    """
    assert given.dual is not None and given.carried is not None
    material, (measure, spacing) = given.material, given.shape
    held = material.section * measure * (material.density / given.step**2 + material.young / spacing**2)
    speed, stiffness = given.gap / RESPONSE_TIME, _FIRMNESS * held
    lag = jnp.clip(given.carried[0], 0, speed * (given.step - given.dt))
    length = jnp.maximum(norm(given.start[0]) - lag - speed * given.dt, 0)
    revise = Partial(_revise, offsets[0], length, stiffness)
    return spring(offsets[0], length, stiffness)._replace(
        revise=revise, work=abs(given.dual[1]) * speed * given.dt, duals=revise(jnp.zeros_like(offsets))[0]
    )


def _revise(side: Array, length: Array, stiffness: Array, step: Array) -> tuple[Array, Array]:
    stretch = norm(side + step[0]) - length
    return jnp.stack([stretch, stiffness * stretch]), jnp.zeros_like(stretch)


STITCHES = Energy("stitches", Family.SHEETS, stitches, None, per_node=1, duals=2)
