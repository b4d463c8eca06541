"""Backward Euler and BDF2. Each moves a vertex by d = drift + h·v′, with the new velocity v′ = v + h·a′.

Backward Euler has h = dt, no drift, and the old velocity for v. BDF2 begins with a substep of it.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import Substep
from cubicsim.engine.vectors import dot, ratio

_STABLE_GROWTH = 2.4  # of a substep over the last; past 1 + √2 BDF2 must start afresh


class Motion(NamedTuple):
    """Of a vertex. Each is (3,)."""

    velocity: Array  # m/s
    displacement: Array  # m: in the last substep
    velocity_before: Array
    acceleration: Array  # m/s²: in the last substep
    acceleration_before: Array


def scheme(dt: Array, size: Array, before: Array) -> tuple[Array, Array]:
    """h and `Substep.past`, from the sizes of this substep and the last."""
    growth = ratio(size.astype(dt.dtype), before.astype(dt.dtype))
    growth = jnp.where(growth < _STABLE_GROWTH, growth, 0)
    return dt * (1 + growth) / (1 + 2 * growth), growth**2 / (1 + 2 * growth)


def flight(motion: Motion, substep: Substep) -> Array:
    """The displacement under inertia alone."""
    velocity = motion.velocity + substep.past * (motion.velocity - motion.velocity_before)
    return substep.past * motion.displacement + substep.h * velocity


def first_guess(motion: Motion, substep: Substep) -> Array:
    """With as much of the last acceleration as the one before bears out, so that no impact is repeated."""
    last = motion.acceleration
    steady = jnp.clip(ratio(dot(last, motion.acceleration_before), dot(last, last)), 0, 1)
    return flight(motion, substep) + substep.h**2 * steady * last


def advanced(motion: Motion, substep: Substep, displacement: Array, is_free: Array) -> Motion:
    """What follows a script has the script's speed, whatever the integrator."""
    own = (displacement - substep.past * motion.displacement) / substep.h
    velocity = jnp.where(is_free, own, displacement / substep.dt)
    acceleration = (displacement - flight(motion, substep)) / substep.h**2
    return Motion(velocity, displacement, motion.velocity, acceleration, motion.acceleration)
