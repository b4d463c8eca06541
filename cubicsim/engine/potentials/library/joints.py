"""Joints between rigid bodies: constraints between a frame on each, with limits, a motor and a brake.

An element is the four nodes of each body. Every constraint is the product of two vectors that are
linear in those nodes, and has a multiplier λ. It gives by δ·asinh(λ/kδ): as a spring of stiffness k
under a light load, and only by another 2.3 δ for each tenfold load after that, whatever body the load
comes from. Newton linearises that law at the multiplier, as it does a barrier.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from cubicsim.engine.potentials.potential import Energy, Family, Given, Response, corner_pairs
from cubicsim.linalg.vectors import dot, outer, ratio
from cubicsim.model.skeleton import PUT_ELSEWHERE
from cubicsim.xla.fusion import stored

_FIRMNESS = 1e3  # k over the inertia of the joint's heavier body
_GIVE = 1e-4  # δ, in radians or in the bodies' size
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
LIMIT, MOTOR, FRICTION = 6, 7, 8  # the rows after the six that may be held
_ROW: Any = np.arange(9)[:, None]
_LINEAR = 1e6  # a give so large that the law is a plain spring's


class JointShape(NamedTuple):
    """Positions are measured from the starting pose."""

    weights: Array  # (8 nodes, 7 vectors, joints)
    constants: Array  # (3, 7, joints): the world's axes
    held: Array  # (6, joints)
    turns: Array  # whether its position is an angle
    lever: Array  # the bodies' size
    bodies: Array  # (2, joints)
    volumes: Array  # (2, joints)
    limits: Array  # (2, joints)
    start: Array  # (joints,): the position that users know the starting pose by
    by_speed: Array  # (joints,), bool: whether its motor's goal is a speed
    by_force: Array  # (joints,), bool: or a force
    moved: Array  # (2, joints): the range of `RigidBodies.rank` that it moves
    lifts: Array  # (joints,): 1 or -1, where it alone carries those as its first body's side or its second's


class Drive(NamedTuple):
    """What the substep asks of each joint. Each is (joints,), and travels are from `position`."""

    mass: Array  # kg: of its heavier body
    position: Array  # when the substep began, in float64
    goal: Array  # the travel at which the motor has no force
    fraction: Array  # of how far a rigid motor lags, that it makes up in this substep
    gain: Array  # the motor's force for each unit of travel, or 0 if it is rigid
    max_force: Array  # N or N·m: of a motor with a speed or a target
    friction: Array
    # A spring, a damper, an armature and a motor's plain force resist with preload + stiffness·travel.
    preload: Array
    stiffness: Array


def _vectors(shape: JointShape, offsets: Array) -> Array:
    weights = shape.weights.at[4].set(0).at[4, 0].set(-1)  # that first corner moves an origin, and no axis
    return stored(shape.constants + jnp.sum(weights[1:, None] * offsets[:, :, None], axis=0))


def axes(shape: JointShape, offsets: Array) -> Array:
    """(3, 6, joints): x, y and z of the first body's frame, and then of the second's."""
    return _vectors(shape, offsets)[:, 1:].astype(shape.lever.dtype)


class Measure(NamedTuple):
    """Offsets come in float64: an armature's force divides a small travel by the step's square."""

    products: Array  # (7, joints)
    slopes: Array  # (3, 8 corners, 7, joints)
    position: Array  # in float64: metres or radians
    slope: Array  # (3, 8 corners, joints): of the position

    @staticmethod
    def of(shape: JointShape, offsets: Array, before: Array) -> "Measure":
        """An angle goes on from `before`, past whole turns."""
        vectors, (left, right), weights = _vectors(shape, offsets), _PRODUCTS.T, shape.weights
        products = stored(dot(vectors[:, left], vectors[:, right]))
        sine, cosine = products[_SINE], products[_COSINE]
        # The padding has no extent, and its angle would make every gradient NaN.
        turned = jnp.arctan2(sine, jnp.where(shape.turns & ((sine != 0) | (cosine != 0)), cosine, 1))
        turned += 2 * np.pi * jnp.round((before - turned) / (2 * np.pi))
        position = stored(jnp.where(shape.turns, turned, products[_SLIDE] * (1 - shape.held[_SLIDE])))

        vectors, products = vectors.astype(weights.dtype), products.astype(weights.dtype)
        slopes = stored(
            weights[:, left] * vectors[:, None, right] + weights[:, right] * vectors[:, None, left]
        )
        sine, cosine = products[_SINE], products[_COSINE]
        turning = ratio(cosine * slopes[:, :, _SINE] - sine * slopes[:, :, _COSINE], sine**2 + cosine**2)
        sliding = slopes[:, :, _SLIDE] * (1 - shape.held[_SLIDE])
        return Measure(products, slopes, position, jnp.where(shape.turns, turning, sliding))


def placed_anew(shape: JointShape, found: Array, left_at: Array) -> Array:
    """A hinge that was placed anew has no turns to count, and is read nearest to its limits' middle, or 0."""
    middle = jnp.where(jnp.isfinite(shape.limits).all(axis=0), shape.limits, 0).mean(axis=0)
    anew = shape.turns & (abs(found - left_at) > PUT_ELSEWHERE)
    return found + jnp.where(anew, 2 * np.pi * jnp.round((middle - found) / (2 * np.pi)), 0)


class Law(NamedTuple):
    """Each is (rows, joints)."""

    stiffness: Array  # k, in N/m or N·m
    inertia: Array  # in the same unit: the bodies', over the step's square
    lever: Array  # the metres that a unit of the row's strain moves the bodies
    give: Array  # δ, in m or radians

    @staticmethod
    def rigid(mass: Array, size: Array, turns: Array, step: Array) -> "Law":
        lever = jnp.where(turns, size, 1)
        inertia = mass * (lever / step) ** 2
        return Law(_FIRMNESS * inertia, inertia, lever, _GIVE * size / lever)

    def strain(self, force: Array) -> Array:
        return self.give * jnp.arcsinh(force / (self.stiffness * self.give))

    def force(self, strain: Array) -> Array:
        return self.stiffness * self.give * jnp.sinh(strain / self.give)

    def tangent(self, force: Array) -> Array:
        return jnp.hypot(self.stiffness, force / self.give)

    def steadied(self, force: Array, last: Array, strain: Array) -> Array:
        """From a large force, the tangent overshoots to a larger one of the other sign, and so on for ever.

        So a force that reverses goes no further past zero than its strain bears out.
        """
        borne = self.force(strain)
        return jnp.where(
            force * jnp.sign(last) < 0, jnp.clip(force, jnp.minimum(borne, 0), jnp.maximum(borne, 0)), force
        )


def _law(shape: JointShape, drive: Drive, step: Array) -> Law:
    law = Law.rigid(drive.mass, shape.lever, (_ROW >= 3) & ((_ROW < LIMIT) | shape.turns), step)
    soft = (_ROW == MOTOR) & (drive.gain > 0)
    return law._replace(
        stiffness=jnp.where(soft, drive.gain, law.stiffness), give=jnp.where(soft, _LINEAR, law.give)
    )


def joints(given: Given, offsets: Array) -> Response:
    shape, drive, last = given.shape, given.drive, given.dual
    law = _law(shape, drive, given.step)
    assert last is not None and given.carried is not None
    measure = Measure.of(shape, offsets, drive.position)
    here, travel = (each.astype(last.dtype) for each in (measure.position, measure.position - drive.position))

    # A rigid motor or a brake that holds a load starts as far behind as it ended, or it would creep.
    lag = law.strain(given.carried)
    driven = travel - drive.goal + jnp.where(drive.gain > 0, 0, (1 - drive.fraction) * lag[MOTOR])
    side = jnp.sign(jnp.where(last[LIMIT] != 0, last[LIMIT], here - jnp.clip(here, *shape.limits)))
    limit = jnp.where(side > 0, shape.limits[1], jnp.where(side < 0, shape.limits[0], here))
    along = jnp.stack([here - limit, driven, travel + lag[FRICTION]])
    strain = stored(jnp.concatenate([measure.products[:LIMIT], along]))
    acts = jnp.concatenate([shape.held > 0, jnp.stack([side != 0, drive.max_force > 0, drive.friction > 0])])
    tangent = stored(jnp.where(acts, law.tangent(last), 0))
    wanted = stored(jnp.where(acts, last + tangent * (strain - law.strain(last)), 0))

    # A motor and a brake yield at their largest force, and are linearised as a contact's friction is.
    most = jnp.where(_ROW == MOTOR, drive.max_force, jnp.where(_ROW == FRICTION, drive.friction, jnp.inf))
    force = jnp.clip(wanted, -most, most)
    stiffness = stored(tangent * jnp.where(abs(wanted) > most, ratio(abs(force - last), abs(wanted)), 1))
    passive = drive.preload + drive.stiffness * travel

    def merged(by_row: Array, more: Array) -> Array:
        return stored(jnp.concatenate([by_row[:LIMIT], (jnp.sum(by_row[LIMIT:], axis=0) + more)[None]]))

    rows = stored(jnp.concatenate([measure.slopes[:, :, :LIMIT], measure.slope[:, :, None]], axis=2))
    a, b = np.array(corner_pairs(8)).T
    blocks = jnp.sum(outer((rows * merged(stiffness, drive.stiffness))[:, a], rows[:, b]), axis=3)
    gradient = jnp.sum(rows[:, 1:] * merged(force, passive), axis=2).swapaxes(0, 1)
    model = _Model(
        law, rows, force, stiffness, wanted, tangent, strain, most, acts, side, here, shape.limits, last
    )
    work = abs(last[MOTOR] * travel) + jnp.maximum(-passive * travel, 0)
    return Response(jnp.zeros_like(here), gradient, blocks, Partial(_revise, model), work=work, duals=force)


class _Model(NamedTuple):
    """Newton's model of the joints, in the names that `joints` gives its parts."""

    law: Law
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
    moved = stored(jnp.concatenate([moved, moved[LIMIT:], moved[LIMIT:]]))
    predicted = force + stiffness * moved
    pulls = (_ROW == LIMIT) & (predicted * side < 0)
    dual = stored(jnp.where(pulls, 0, jnp.clip(predicted, -most, most)))
    # The force that the solve counted on and that is not there, and the strain that the law won't allow.
    true = jnp.clip(wanted + tangent * moved, -most, most)
    missing = jnp.where(abs(true) < most, predicted - dual, predicted - true) / law.inertia
    holds = acts & ~pulls & (abs(true) < most)
    excess = jnp.where(holds, abs(strain + moved - law.strain(dual)), 0)
    end = here + moved[LIMIT]
    overrun = jnp.where(side == 0, abs(end - jnp.clip(end, *limits)), 0)
    error = jnp.maximum(jnp.max((abs(missing) + excess) * law.lever, axis=0), overrun * law.lever[LIMIT])
    return law.steadied(dual, last, strain + moved), error


JOINTS = Energy("joints", Family.MECHANISMS, joints, None, per_node=1 / 16, duals=9, bases=BASES, exact=True)
