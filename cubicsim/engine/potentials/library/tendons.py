"""Tendons: straight runs between points of rigid bodies, whose length has a spring, a damper and limits.

An element is the four nodes of each body on the way.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import MASS, MOTION, gathered
from cubicsim.engine.potentials.library.joints import Law
from cubicsim.engine.potentials.passive import Past, Stop, resistance
from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.vectors import identity, outer, ratio, root


class TendonShape(NamedTuple):
    """A run is a constant plus a weighted sum of the corners. Spare runs have no share."""

    weights: Array  # (corners, runs)
    constants: Array  # (runs, 3)
    shares: Array  # (runs,): of each run's length in the tendon's
    slack: Array  # (2,): the lengths between which the spring does nothing
    limits: Array  # (2,)
    stiffness: Array
    damping: Array
    size: Array  # m: of its bodies
    body: Array  # one that moves


def _measured(shape: TendonShape, offsets: Array) -> tuple[Array, Array]:
    runs = shape.constants + (shape.weights[1:, :, None] * offsets[:, None]).sum(0)
    return runs, root((runs * runs).sum(1))


def tendons(given: Given, offsets: Array) -> Response:
    shape, dtype = given.shape, given.latest.dtype
    runs, lengths = _measured(shape, offsets)
    travel = (shape.shares * (lengths - _measured(shape, given.start())[1])).sum().astype(dtype)
    length, directions = (shape.shares * lengths).sum().astype(dtype), (runs / lengths[:, None]).astype(dtype)
    slope = ((shape.weights * shape.shares)[:, :, None] * directions).sum(1)

    velocities = gathered(MOTION.velocity, given.nodes)
    speed = (slope * (velocities - velocities[0])).sum()
    resisted = resistance(shape.body, given.carried[1:], travel[None], speed[None], shape.damping, 0)
    law = Law.rigid(4 * gathered(MASS, given.nodes).max(), shape.size, jnp.bool_(False), given.step)
    stop = Stop.of(law, shape.limits, length, given.latest[0], given.converged)
    stretch = length - jnp.clip(length, *shape.slack)
    is_slack = (length > shape.slack[0]) & (length < shape.slack[1])
    passive = shape.stiffness * stretch + resisted.force[0]
    along = jnp.where(is_slack, 0, shape.stiffness) + resisted.stiffness + stop.stiffness

    # A taut run resists a sideways move too.
    sideways = jnp.maximum(passive + given.latest[0], 0) * ratio(shape.shares, lengths.astype(dtype))
    across = jnp.stack([k * (identity(1.0) - outer(u, u)) for k, u in zip(sideways, directions, strict=True)])
    slopes, weights = [*slope], [*shape.weights]

    def block(a: int, b: int) -> Array:
        bending = ((weights[a] * weights[b])[:, None, None] * across.astype(dtype)).sum(0)
        return outer(along * slopes[a], slopes[b]) + bending

    return Response(
        jnp.zeros_like(length),
        (passive + stop.force) * slope[1:],
        block,
        revise=lambda step: stop.revised((slope[1:] * step).sum()),
        multipliers=stop.force[None],
        state=resisted.state,
        work=jnp.maximum(-passive * travel, 0),
    )


TENDONS = Potential(
    "tendons",
    tendons,
    rest=lambda offsets: 0 * offsets[0, :1],
    multipliers=1,
    state=len(Past._fields),
    exact=True,
)
