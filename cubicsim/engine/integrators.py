"""Backward Euler, BDF2 and generalised-α. Each moves a point by d = drift + h·v′, with v′ = coasting + h·a′.

Backward Euler has h = dt, no drift, and coasts at the old velocity. The others begin with a substep of it.
"""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import Substep
from cubicsim.engine.scene import OPTIONS
from cubicsim.engine.vectors import dot, ratio
from cubicsim.kernel.loops import either

_STABLE_GROWTH = 2.4  # of a substep over the last; past 1 + √2 BDF2 must start afresh
# Generalised-α for first-order systems (Jansen, Whiting and Hulbert), on positions and velocities alike.
# A step leaves this much of a mode far too fast for it. At 0 that is BDF2, and at 1 the trapezoidal rule,
# under which joints and sticking contacts would ring for ever.
_RADIUS = 0.5
_ALPHA_M, _ALPHA_F = (3 - _RADIUS) / (2 + 2 * _RADIUS), 1 / (1 + _RADIUS)


class Integrator(IntEnum):
    BACKWARD_EULER = 0
    BDF2 = 1
    GENERALIZED_ALPHA = 2


class Motion(NamedTuple):
    """Of a point. Each is (3,)."""

    velocity: Array  # m/s
    # BDF2's last displacement, and the velocity before it. Generalised-α's own rates, which lag behind.
    position_history: Array
    velocity_history: Array
    acceleration: Array  # m/s²: in the last substep
    acceleration_before: Array


def scheme(dt: Array, size: Array, before: Array) -> tuple[Array, Array]:
    """h and `Substep.past`, from the sizes of this substep and the last."""
    growth = ratio(size.astype(dt.dtype), before.astype(dt.dtype))
    growth = jnp.where(growth < _STABLE_GROWTH, growth, 0)
    past = growth**2 / (1 + 2 * growth)
    return dt * jnp.where(
        _is_alpha() & (past > 0), _ALPHA_F**2 / _ALPHA_M, (1 + growth) / (1 + 2 * growth)
    ), past


def bdf_h(substep: Substep) -> Array:
    """BDF2's h, which a joint's own damper and armature take under generalised-α too."""
    growth = _growth(substep)
    return substep.dt * (1 + growth) / (1 + 2 * growth)


def flight(motion: Motion, substep: Substep) -> Array:
    """The displacement under inertia alone."""
    drift, coasting = _known(motion, substep)
    return drift + substep.h * coasting


def first_guess(motion: Motion, substep: Substep, flown: Array) -> Array:
    """With as much of the last acceleration as the one before bears out, so that no impact is repeated."""
    last = motion.acceleration
    steady = jnp.clip(ratio(dot(last, motion.acceleration_before), dot(last, last)), 0, 1)
    return flown + substep.h**2 * steady * last


def advanced(
    motion: Motion, substep: Substep, displacement: Array, is_free: Array | bool, error: Array | float = 0
) -> Motion:
    """What follows a script has the script's speed, whatever the integrator. `error` is the velocity's."""
    drift, coasting = _known(motion, substep)
    velocity = jnp.where(is_free, (displacement - drift) / substep.h, displacement / substep.dt) - error
    acceleration = (displacement - (drift + substep.h * coasting)) / substep.h**2 - error / substep.h

    def lagging() -> tuple[Array, Array]:
        lags = _lags(motion, substep)
        starting = velocity - (_ALPHA_M - _ALPHA_F) * substep.h * acceleration
        return (
            jnp.where(substep.past > 0, _lag(lags[0], motion.velocity, velocity), starting),
            jnp.where(
                substep.past > 0,
                _lag(lags[1], motion.acceleration, acceleration),
                acceleration,
            ),
        )

    history = either(_is_alpha(), lagging, lambda: (displacement, motion.velocity))
    return Motion(velocity, *history, acceleration, motion.acceleration)


def _is_alpha() -> Array:
    return OPTIONS.integrator[0] == Integrator.GENERALIZED_ALPHA


def _known(motion: Motion, substep: Substep) -> tuple[Array, Array]:
    """The drift, and the velocity at which the point coasts."""
    velocity, past = motion.velocity, substep.past

    def by_alpha() -> tuple[Array, Array]:
        drift, gained = (
            substep.dt * ((1 - _ALPHA_F) * lagging + _ALPHA_F * _lag(lagging, rate, 0))
            for lagging, rate in zip(_lags(motion, substep), (velocity, motion.acceleration), strict=True)
        )
        return drift, velocity + gained

    return either(
        _is_alpha() & (past > 0),
        by_alpha,
        lambda: (past * motion.position_history, velocity + past * (velocity - motion.velocity_history)),
    )


def _lags(motion: Motion, substep: Substep) -> tuple[Array, Array]:
    """The method's own rates differ from the true ones in proportion to the substep, which may change."""
    growth = _growth(substep)
    return (
        motion.velocity + growth * (motion.position_history - motion.velocity),
        motion.acceleration + growth * (motion.velocity_history - motion.acceleration),
    )


def _growth(substep: Substep) -> Array:
    past = substep.past
    return past + jnp.sqrt(jnp.where(past > 0, past**2 + past, 1)) * (past > 0)


def _lag(lagging: Array, before: Array, after: Array | float) -> Array:
    """The method's own rate after a substep, from the true ones at its two ends."""
    return ((1 - _ALPHA_F) * before + _ALPHA_F * after - (1 - _ALPHA_M) * lagging) * (1 / _ALPHA_M)
