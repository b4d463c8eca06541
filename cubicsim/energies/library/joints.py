"""Joints between rigid bodies: constraints between a frame on each, with limits and a motor.

An element is the four nodes of each body. Every constraint is the product of two vectors that are
linear in those nodes, and has a multiplier λ. It gives by δ·asinh(λ/kδ): as a spring of stiffness k
under a light load, and only by another 2.3 δ for each tenfold load after that, whatever body the load
comes from. Newton linearises that law at the multiplier, as it does a barrier.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from cubicsim.energies.element import Energy, Family, Given, Response, corner_pairs
from cubicsim.linalg.vectors import dot, outer, ratio
from cubicsim.xla.fusion import stored

_FIRMNESS = 1e3  # k over the inertia of the joint's heavier body
_GIVE = 1e-4  # δ, in radians or in the bodies' size
_PUT_ELSEWHERE = 0.1  # radians: a hinge that is found this far from where it was left has been placed anew
# Vectors: the origins' difference, then axes x, y, z of each frame in turn. z is the joint's axis.
_PRODUCTS = np.array([(0, 4), (0, 5), (0, 6), (3, 4), (3, 5), (1, 5), (1, 4)])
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


class JointShape(NamedTuple):
    weights: Array  # (8 nodes, 7 vectors, joints)
    constants: Array  # (3, 7, joints): the world's axes
    held: Array  # (6, joints)
    turns: Array  # whether its position is an angle
    lever: Array  # the bodies' size
    bodies: Array  # (2, joints)
    volumes: Array  # (2, joints)
    limits: Array  # (2, joints)
    by_speed: Array  # (joints,), bool: whether its motor's goal is a speed


class Drive(NamedTuple):
    """What the substep asks of each joint."""

    mass: Array  # kg: of its heavier body
    position: Array  # when the substep began
    goal: Array  # a speed or a target
    fraction: Array  # of the way to a target that falls to this substep
    max_force: Array  # (joints,), N or N·m


def _products(shape: JointShape, offsets: Array) -> tuple[Array, Array]:
    """The products (7, joints), and their slopes (3, 8 corners, 7, joints)."""
    weights = shape.weights.at[4].set(0).at[4, 0].set(-1)  # that first corner moves an origin, and no axis
    vectors = stored(shape.constants + jnp.sum(weights[1:, None] * offsets[:, :, None], axis=0))
    left, right = _PRODUCTS.T
    slopes = (
        shape.weights[:, left] * vectors[:, None, right] + shape.weights[:, right] * vectors[:, None, left]
    )
    return stored(dot(vectors[:, left], vectors[:, right])), stored(slopes)


def position(shape: JointShape, offsets: Array, before: Array) -> Array:
    """Metres or radians; an angle goes on from `before`, past whole turns."""
    products = _products(shape, offsets)[0]
    sine, cosine = products[_SINE], products[_COSINE]
    # The padding of a scene without joints has no extent, and its angle would make every gradient NaN.
    turned = jnp.arctan2(sine, jnp.where(shape.turns & ((sine != 0) | (cosine != 0)), cosine, 1))
    turned += 2 * np.pi * jnp.round((before - turned) / (2 * np.pi))
    return jnp.where(shape.turns, turned, products[_SLIDE] * (1 - shape.held[_SLIDE]))


def starting_position(shape: JointShape, offsets: Array, left_at: Array) -> Array:
    """A hinge that was placed anew has no turns to count, and is read nearest to its limits' middle, or 0."""
    middle = jnp.where(jnp.isfinite(shape.limits).all(axis=0), shape.limits, 0).mean(axis=0)
    found = position(shape, offsets, left_at)
    anew = shape.turns & (abs(found - left_at) > _PUT_ELSEWHERE)
    return found + jnp.where(anew, 2 * np.pi * jnp.round((middle - found) / (2 * np.pi)), 0)


class _Law(NamedTuple):
    """Each is (8, joints): for the six directions that may be held, then the limits, then the motor."""

    stiffness: Array  # k, in N/m or N·m
    lever: Array  # the metres that a unit of the row's strain moves the bodies
    give: Array  # δ, in m or radians

    @staticmethod
    def of(shape: JointShape, drive: Drive, step: Array) -> "_Law":
        row = np.arange(8)[:, None]
        lever = jnp.where((row >= 3) & ((row < 6) | shape.turns), shape.lever, 1)
        return _Law(_FIRMNESS * drive.mass * (lever / step) ** 2, lever, _GIVE * shape.lever / lever)

    def strain(self, force: Array) -> Array:
        return self.give * jnp.arcsinh(force / (self.stiffness * self.give))

    def force(self, strain: Array) -> Array:
        return self.stiffness * self.give * jnp.sinh(strain / self.give)

    def tangent(self, force: Array) -> Array:
        return jnp.hypot(self.stiffness, force / self.give)


def joints(given: Given, offsets: Array) -> Response:
    shape, drive, last = given.shape, given.drive, given.dual
    law = _Law.of(shape, drive, given.step)
    assert last is not None and given.carried is not None
    products, slopes = _products(shape, offsets)
    here = stored(position(shape, offsets, drive.position))
    sine, cosine = products[_SINE], products[_COSINE]
    turning = ratio(cosine * slopes[:, :, _SINE] - sine * slopes[:, :, _COSINE], sine**2 + cosine**2)
    free = jnp.where(shape.turns, turning, slopes[:, :, _SLIDE])

    # A motor that holds a load starts as far behind as it ended, or it would creep.
    reached = drive.position - lax.stop_gradient(law.strain(given.carried)[7])
    goal = reached + jnp.where(shape.by_speed, drive.goal * given.dt, drive.fraction * (drive.goal - reached))
    side = jnp.sign(jnp.where(last[6] != 0, last[6], here - jnp.clip(here, *shape.limits)))
    limit = jnp.where(side > 0, shape.limits[1], jnp.where(side < 0, shape.limits[0], here))
    strain = stored(jnp.concatenate([products[:6], jnp.stack([here - limit, here - goal])]))
    acts = jnp.concatenate([shape.held > 0, jnp.stack([side != 0, drive.max_force > 0])])
    tangent = stored(jnp.where(acts, law.tangent(last), 0))
    wanted = stored(jnp.where(acts, last + tangent * (strain - law.strain(last)), 0))

    # The motor yields at its largest force, and is linearised as friction is.
    is_motor = np.arange(8)[:, None] == 7
    most = jnp.where(is_motor, drive.max_force, jnp.inf)
    force = jnp.clip(wanted, -most, most)
    stiffness = stored(tangent * jnp.where(abs(wanted) > most, ratio(abs(force - last), abs(wanted)), 1))

    rows = stored(jnp.concatenate([slopes[:, :, :6], free[:, :, None], free[:, :, None]], axis=2))
    a, b = np.array(corner_pairs(8)).T
    blocks = jnp.sum(outer((rows * stiffness)[:, a], rows[:, b]), axis=3)

    gradient = jnp.sum(rows[:, 1:] * stored(force), axis=2).swapaxes(0, 1)
    model = _Model(
        law, rows, force, stiffness, wanted, tangent, strain, most, acts, side, here, shape.limits, last
    )
    work = abs(last[7] * (here - drive.position))
    return Response(jnp.zeros_like(here), gradient, blocks, Partial(_revise, model), work=work)


class _Model(NamedTuple):
    """Newton's model of the joints, in the names that `joints` gives its parts."""

    law: _Law
    rows: Array
    force: Array
    stiffness: Array
    wanted: Array
    tangent: Array
    strain: Array
    most: Array
    acts: Array
    side: Array
    here: Array
    limits: Array
    last: Array


def _revise(model: _Model, step: Array) -> tuple[Array, Array]:
    law, rows, force, stiffness, wanted, tangent, strain, most, acts, side, here, limits, last = model
    moved = stored(jnp.sum(dot(rows[:, 1:], step.swapaxes(0, 1)[:, :, None]), axis=0))
    predicted = force + stiffness * moved
    pulls = (np.arange(8)[:, None] == 6) & (predicted * side < 0)
    dual = stored(jnp.where(pulls, 0, jnp.clip(predicted, -most, most)))
    # The force that the solve counted on and that is not there, and the strain that the law won't allow.
    true = jnp.clip(wanted + tangent * moved, -most, most)
    missing = jnp.where(abs(true) < most, predicted - dual, predicted - true) * _FIRMNESS / law.stiffness
    holds = acts & ~pulls & (abs(true) < most)
    excess = jnp.where(holds, abs(strain + moved - law.strain(dual)), 0)
    end = here + moved[6]
    overrun = jnp.where(side == 0, abs(end - jnp.clip(end, *limits)), 0)
    # From a large force, the law's tangent overshoots to a larger one of the other sign, and so on for ever.
    # So a force that reverses goes no further past zero than its strain bears out.
    borne = law.force(strain + moved)
    dual = jnp.where(
        dual * jnp.sign(last) < 0, jnp.clip(dual, jnp.minimum(borne, 0), jnp.maximum(borne, 0)), dual
    )
    return dual, jnp.maximum(jnp.max((abs(missing) + excess) * law.lever, axis=0), overrun * law.lever[6])


JOINTS = Energy("joints", Family.MECHANISMS, joints, None, per_node=1 / 16, duals=8, bases=BASES)
