"""Joints between rigid bodies: stiff springs between a frame on each, with limits and a motor.

An element is the four nodes of each body. Every constraint is the product of two vectors that are
linear in those nodes.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.energy.element import Given, Response, corner_pairs
from cubicsim.linalg.fusion import stored
from cubicsim.linalg.vectors import dot, outer, ratio

_FIRMNESS = 1e3  # a joint's stiffness over the inertia of its heavier body
# Vectors: the origins' difference, then axes x, y, z of each frame in turn. z is the joint's axis.
_PRODUCTS = np.array([(0, 4), (0, 5), (0, 6), (3, 4), (3, 5), (1, 5), (1, 4)])
_SLIDE, _SINE, _COSINE = 2, 5, 6
HELD = {
    "ball": (1, 1, 1, 0, 0, 0),
    "hinge": (1, 1, 1, 1, 1, 0),
    "slider": (1, 1, 0, 1, 1, 1),
    "weld": (1, 1, 1, 1, 1, 1),
}


class JointShape(NamedTuple):
    weights: Array  # (8 nodes, 7 vectors, joints)
    constants: Array  # (3, 7, joints): the world's axes
    held: Array  # (6, joints)
    turns: Array  # whether its position is an angle
    lever: Array  # the bodies' size
    bodies: Array  # (2, joints)
    volumes: Array  # (2, joints)
    limits: Array  # (2, joints)
    by_speed: Array


class Drive(NamedTuple):
    """A joint's shape, and what the step asks of it."""

    shape: JointShape
    mass: Array
    position: Array  # when the step began
    goal: Array
    max_force: Array


def _products(shape: JointShape, offsets: Array) -> tuple[Array, Array]:
    """The products (7, joints), and their slopes (3, 8 corners, 7, joints)."""
    vectors = stored(shape.constants + jnp.sum(shape.weights[1:, None] * offsets[:, :, None], axis=0))
    left, right = _PRODUCTS.T
    slopes = (
        shape.weights[:, left] * vectors[:, None, right] + shape.weights[:, right] * vectors[:, None, left]
    )
    return stored(dot(vectors[:, left], vectors[:, right])), stored(slopes)


def position(shape: JointShape, offsets: Array, before: Array) -> Array:
    """Metres or radians; an angle goes on from `before`, past whole turns."""
    products = _products(shape, offsets)[0]
    turned = jnp.arctan2(products[_SINE], jnp.where(shape.turns, products[_COSINE], 1))
    turned += 2 * np.pi * jnp.round((before - turned) / (2 * np.pi))
    return jnp.where(shape.turns, turned, products[_SLIDE] * (1 - shape.held[_SLIDE]))


def firmness(drive: Drive, dt: Array) -> tuple[Array, Array]:
    """A joint's stiffness against a pull, and that of its limits and its motor."""
    firm = _FIRMNESS * drive.mass / dt**2
    return firm, jnp.where(drive.shape.turns, firm * drive.shape.lever**2, firm)


def joints(given: Given, offsets: Array) -> Response:
    drive: Drive = given.shape
    shape = drive.shape
    products, slopes = _products(shape, offsets)
    here = stored(position(shape, offsets, drive.position))
    sine, cosine = products[_SINE], products[_COSINE]
    turning = ratio(cosine * slopes[:, :, _SINE] - sine * slopes[:, :, _COSINE], sine**2 + cosine**2)
    free = jnp.where(shape.turns, turning, slopes[:, :, _SLIDE])
    firm, along = firmness(drive, given.dt)
    lever = jnp.where(shape.turns, shape.lever, 1)
    stiffness = firm * shape.held * jnp.where(np.arange(6)[:, None] >= 3, shape.lever**2, 1)

    beyond = here - jnp.clip(here, *shape.limits)
    # The motor is a spring that yields at its largest force, and is linearised as friction is.
    wanted = along * (here - drive.goal)
    yielding = abs(wanted) > drive.max_force
    motor = jnp.clip(wanted, -drive.max_force, drive.max_force)
    last = motor if given.dual is None else given.dual[0]
    motor_stiffness = along * jnp.where(yielding, ratio(abs(motor - last), abs(wanted)), drive.max_force > 0)
    free_stiffness = motor_stiffness + jnp.where(beyond != 0, along, 0)

    rows = stored(jnp.concatenate([slopes[:, :, :6], free[:, :, None]], axis=2))
    a, b = np.array(corner_pairs(8)).T
    weighted = rows * stored(jnp.concatenate([stiffness, free_stiffness[None]]))
    blocks = jnp.sum(outer(weighted[:, a], rows[:, b]), axis=3)

    def revise(step: Array) -> tuple[Array, Array]:
        moved = jnp.sum(dot(free[:, 1:], step.swapaxes(0, 1)), axis=0)
        predicted = motor + motor_stiffness * moved
        true = jnp.clip(wanted + along * moved, -drive.max_force, drive.max_force)
        pulled_in = jnp.maximum(-along * (beyond + moved) * jnp.sign(beyond), 0)
        wrong = jnp.where(abs(true) < drive.max_force, 0, abs(predicted - true)) + pulled_in
        return jnp.clip(predicted, -drive.max_force, drive.max_force)[None], jnp.max(
            wrong * lever * _FIRMNESS / along
        )

    forces = stored(jnp.concatenate([stiffness * products[:6], (motor + along * beyond)[None]]))
    gradient = jnp.sum(rows[:, 1:] * forces, axis=2).swapaxes(0, 1)
    return Response(jnp.zeros_like(here), list(gradient), blocks, revise)
