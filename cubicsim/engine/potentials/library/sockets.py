"""What resists the turning of a ball joint: a spring, a damper, an armature and a largest angle.

An element is the four nodes of each body. Turns and torques are vectors in the second body's axes.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs.vertices import MOTION, gathered
from cubicsim.engine.potentials import elements, motors
from cubicsim.engine.potentials.joint_frames import BASES, JointShape, vectors
from cubicsim.engine.potentials.library.joints import Law
from cubicsim.engine.potentials.passive import Past, Stop, resistance
from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.scene import ISLAND
from cubicsim.engine.vectors import blend, dot, norm, unit


class SocketShape(NamedTuple):
    joint: JointShape  # whose two frames coincide where the spring is slack
    body: Array  # one of the two that moves


def _crossed(a: Array, b: Array) -> Array:
    """Over the last axis."""
    (ax, ay, az), (bx, by, bz) = jnp.moveaxis(a, -1, 0), jnp.moveaxis(b, -1, 0)
    return jnp.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -1)


def _attitude(shape: JointShape, offsets: Array) -> Array:
    """The first body's axes as rows, in the second's."""
    axes = vectors(shape, offsets)[1:]
    return dot(axes[:3, None], axes[3:])


def _turn(old: Array, new: Array) -> Array:
    """From one set of axes to another, as an axis scaled by its angle."""
    sine, cosine = _crossed(old, new).sum(0) / 2, ((old * new).sum() - 1) / 2
    is_small = (dot(sine, sine) < 1e-12) & (cosine > 0)
    size = norm(jnp.where(is_small, 1, sine))
    return sine * jnp.where(is_small, 1, jnp.arctan2(size, cosine) / size)


class _Load(NamedTuple):
    slopes: Array  # (3, 8 corners, 3): of the turn
    axis: Array  # that it has turned about
    stop: Stop
    torque: Array  # against the turn
    stiffness: Array  # about every axis
    state: Array


def _load(given: Given, offsets: Array) -> _Load:
    (shape, body), dtype = given.shape, given.latest.dtype
    stiffness, damping, armature = (getattr(given.material, name) for name in _ENTRIES)
    now = _attitude(shape, offsets)
    turn, travel = (_turn(old, now).astype(dtype) for old in (jnp.eye(3), _attitude(shape, given.start())))
    # A rigid body turns by half the sum of each axis crossed with its change.
    axes, signs = vectors(shape, offsets)[1:].astype(dtype), np.array([1, 1, 1, -1, -1, -1], np.float32) / 2
    arms = ((shape.weights[:, 1:] * signs)[:, :, None] * axes).sum(1)
    slopes = _crossed(axes[3:, None], arms[None])

    velocities = gathered(MOTION.velocity, given.nodes)
    speed = (slopes * (velocities - velocities[0])).sum((1, 2))
    resisted = resistance(body, given.carried[1:], travel, speed, damping, armature)
    law = Law.rigid(given.drive.mass, shape.lever, jnp.bool_(True), given.step)
    stop, axis = Stop.of(law, shape.limits, norm(turn), given.latest[0], given.converged), unit(turn)
    torque = stiffness * turn + resisted.force + stop.force * axis
    return _Load(slopes, axis, stop, torque, stiffness + resisted.stiffness, resisted.state)


def sockets(given: Given, offsets: Array) -> Response:
    slopes, axis, stop, torque, stiffness, state = _load(given, offsets)
    along = blend(axis, slopes)
    rows = [*jnp.concatenate([slopes, along[None]]).swapaxes(0, 1)]
    weights = jnp.stack([stiffness, stiffness, stiffness, stop.stiffness])
    return Response(
        jnp.zeros_like(stiffness),
        blend(torque, slopes[:, 1:]),
        lambda a, b: ((weights[:, None] * rows[a])[:, :, None] * rows[b][:, None]).sum(0),
        revise=lambda step: stop.revised((along[1:] * step).sum()),
        multipliers=stop.force[None],
        state=state,
        work=jnp.maximum(-dot(torque, Past(*state.reshape(-1, 3)).travel), 0),
    )


def _conclude(balls: elements.Elements, body: Array) -> None:
    def ball(given: Given) -> None:
        shape, offsets = given.shape.joint, balls.trial(given)
        load = _load(given._replace(drive=motors.drive_of(shape.column)), offsets)
        held = balls.remember(given)[0] - load.stop.force
        axes = vectors(shape, offsets)[4:].astype(held.dtype)
        torque = -SUBSTEP.share[ISLAND[body]] * blend(load.torque + held * load.axis, axes)
        motors.BORNE.add(shape.column, jnp.pad(torque, (3, 1)))

    balls.each(body, ball)


_ENTRIES = "joint.stiffness", "joint.damping", "joint.armature"

SOCKETS = Potential(
    "sockets",
    sockets,
    rest=lambda offsets: 0 * offsets[0, :1],
    entries=_ENTRIES,
    multipliers=1,
    state=3 * len(Past._fields),
    exact=True,
    bases=BASES,
    drive=lambda given: motors.drive_of(given.shape.joint.column),
    routines={elements.CONCLUDE: _conclude},
)
