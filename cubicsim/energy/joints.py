"""Joints between rigid bodies: stiff springs between a frame on each, with limits and a motor.

An element is the four nodes of each body. Every constraint is the product of two vectors that are
linear in those nodes.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.energy.element import Given, Response
from cubicsim.linalg.vectors import dot, outer, ratio, total

_FIRMNESS = 1e3  # a joint's stiffness over the inertia of its heavier body
# Vectors: the origins' difference, then axes x, y, z of the first frame and of the second. z is the joint's axis.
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


def _products(shape: JointShape, offsets: Array) -> tuple[Array, list[Array]]:
    """The products (7, joints), and their slopes (3, 7, joints) at each of the eight corners."""
    vectors = shape.constants + total(w * x[:, None] for w, x in zip(shape.weights[1:], offsets, strict=True))
    left, right = _PRODUCTS.T
    slopes = [w[left] * vectors[:, right] + w[right] * vectors[:, left] for w in shape.weights]
    return dot(vectors[:, left], vectors[:, right]), slopes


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
    here = position(shape, offsets, drive.position)
    sine, cosine = products[_SINE], products[_COSINE]
    free = [
        jnp.where(
            shape.turns, ratio(cosine * s[:, _SINE] - sine * s[:, _COSINE], sine**2 + cosine**2), s[:, _SLIDE]
        )
        for s in slopes
    ]
    firm, along = firmness(drive, given.dt)
    lever = jnp.where(shape.turns, shape.lever, 1)
    stiffness = [firm * shape.held[k] * (shape.lever**2 if k >= 3 else 1) for k in range(6)]

    beyond = here - jnp.clip(here, *shape.limits)
    # The motor is a spring that yields at its largest force, and is linearised as friction is.
    wanted = along * (here - drive.goal)
    yielding = abs(wanted) > drive.max_force
    motor = jnp.clip(wanted, -drive.max_force, drive.max_force)
    last = motor if given.dual is None else given.dual[0]
    motor_stiffness = along * jnp.where(yielding, ratio(abs(motor - last), abs(wanted)), drive.max_force > 0)
    free_stiffness = motor_stiffness + jnp.where(beyond != 0, along, 0)

    def block(a: int, b: int) -> Array:
        held = total(outer(stiffness[k] * slopes[a][:, k], slopes[b][:, k]) for k in range(6))
        return held + outer(free_stiffness * free[a], free[b])

    def revise(step: Array) -> tuple[Array, Array]:
        moved = total(dot(slope, x) for slope, x in zip(free[1:], step, strict=True))
        predicted = motor + motor_stiffness * moved
        true = jnp.clip(wanted + along * moved, -drive.max_force, drive.max_force)
        pulled_in = jnp.maximum(-along * (beyond + moved) * jnp.sign(beyond), 0)
        wrong = jnp.where(abs(true) < drive.max_force, 0, abs(predicted - true)) + pulled_in
        return jnp.clip(predicted, -drive.max_force, drive.max_force)[None], jnp.max(
            wrong * lever * _FIRMNESS / along
        )

    gradient = [
        total(stiffness[k] * products[k] * slopes[a][:, k] for k in range(6))
        + (motor + along * beyond) * free[a]
        for a in range(1, 8)
    ]
    energy = 0.5 * (total(stiffness[k] * products[k] ** 2 for k in range(6)) + along * beyond**2)
    return Response(energy, gradient, block, revise)
