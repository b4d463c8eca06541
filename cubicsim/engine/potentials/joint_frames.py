"""The geometry of a joint: a frame on each of its two bodies, which is linear in their nodes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.vectors import blend, cross, dot, ratio

# Vectors: the origins' difference, then axes x, y, z of each frame in turn. z is the joint's axis.
_PRODUCTS = (0, 4), (0, 5), (0, 6), (3, 4), (3, 5), (1, 5), (1, 4)
_SLIDE, _SINE, _COSINE = 2, 5, 6
# A slider may carry its bodies far apart, and the second's axes must not be read from differences of such
# distances. So its other corners are measured from its own first.
BASES = (0, 0, 0, 0, 4, 4, 4)
HELD = {
    "ball": (1, 1, 1, 0, 0, 0),
    "hinge": (1, 1, 1, 1, 1, 0),
    "slider": (1, 1, 0, 1, 1, 1),
    "weld": (1, 1, 1, 1, 1, 1),
}
LIMIT, MOTOR, FRICTION = 6, 7, 8  # the multipliers after the six that may be held
PUT_ELSEWHERE = 0.1  # radians: a hinge that is found this far from where it was left has been placed anew


class JointShape(NamedTuple):
    """Positions are measured from the starting pose."""

    weights: Array  # (8 nodes, 7 vectors)
    constants: Array  # (7, 3): the world's axes
    held: Array  # (6,)
    turns: Array  # whether its position is an angle
    lever: Array  # the bodies' size
    limits: Array  # (2,)
    start: Array  # the position that users know the starting pose by
    by_speed: Array  # whether its motor's goal is a speed
    by_force: Array  # or a force
    moved: Array  # (2,): the range of `motors.RANKED` that it moves
    lifts: Array  # 1 or -1, where it alone carries those as its first body's side or its second's
    column: Array  # its place among the scene's joints
    forces: Array  # (2,): the least and the most that its motor exerts, whatever its max_force


def vectors(shape: JointShape, offsets: Array) -> Array:
    # The second body's first corner moves an origin, and no axis.
    weights = jnp.where((np.arange(1, 8) == 4)[:, None], -np.eye(7, dtype=np.float32)[0], shape.weights[1:])
    return shape.constants + (weights[:, :, None] * offsets[:, None]).sum(0)


def axes(shape: JointShape, offsets: Array) -> Array:
    """(6, 3): x, y and z of the first body's frame, and then of the second's."""
    return vectors(shape, offsets)[1:].astype(shape.lever.dtype)


class Measure(NamedTuple):
    """Offsets come in float64: an armature's force divides a small travel by the step's square."""

    products: Array  # (7,)
    slopes: Array  # (7, 8 corners, 3)
    position: Array  # in float64: metres or radians
    slope: Array  # (8 corners, 3): of the position

    @staticmethod
    def of(shape: JointShape, offsets: Array, before: Array) -> "Measure":
        """An angle goes on from `before`, past whole turns."""

        def sides(rows: Array) -> list[Array]:
            return [jnp.stack([rows[k] for k in side]) for side in zip(*_PRODUCTS, strict=True)]

        left, right = sides(vectors(shape, offsets))
        products = dot(left, right)
        turned = jnp.arctan2(products[_SINE], jnp.where(shape.turns, products[_COSINE], 1))
        turned += 2 * np.pi * jnp.round((before - turned) / (2 * np.pi))
        position = jnp.where(shape.turns, turned, products[_SLIDE] * (1 - shape.held[_SLIDE]))

        left, right, products = (each.astype(shape.lever.dtype) for each in (left, right, products))
        of_left, of_right = sides(shape.weights.T)
        slopes = of_left[:, :, None] * right[:, None] + of_right[:, :, None] * left[:, None]
        sine, cosine = products[_SINE], products[_COSINE]
        turning = (cosine * slopes[_SINE] - sine * slopes[_COSINE]) * ratio(1, sine**2 + cosine**2)
        sliding = slopes[_SLIDE] * (1 - shape.held[_SLIDE])
        return Measure(products, slopes, position, jnp.where(shape.turns, turning, sliding))


def placed_anew(shape: JointShape, found: Array, left_at: Array) -> Array:
    """A hinge that was placed anew has no turns to count, and is read nearest to its limits' middle, or 0."""
    middle = jnp.where(jnp.isfinite(shape.limits).all(), shape.limits, 0).mean()
    anew = shape.turns & (abs(found - left_at) > PUT_ELSEWHERE)
    return found + jnp.where(anew, 2 * np.pi * jnp.round((middle - found) / (2 * np.pi)), 0)


def wrench(shape: JointShape, offsets: Array, held: Array, along: Array) -> Array:
    """The force and the torque on the first body, from the six multipliers and the load along the joint."""
    (x, _, z), other = (own := axes(shape, offsets))[:3], own[3:]
    force = blend(held[:3], other) + jnp.where(shape.turns, 0, along) * other[2]
    torque = cross(z, blend(held[3:5], other[:2])) + held[5] * cross(x, other[1])
    return -jnp.concatenate([force, torque + jnp.where(shape.turns, along, 0) * other[2]])
