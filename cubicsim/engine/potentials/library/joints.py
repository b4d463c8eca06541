"""Joints between rigid bodies: constraints between a frame on each, with limits, a motor and a brake.

An element is the four nodes of each body. Every constraint is the product of two vectors that are
linear in those nodes, and has a multiplier λ. It gives by δ·asinh(λ/kδ): as a spring of stiffness k
under a light load, and only by another 2.3 δ for each tenfold load after that, whatever body the load
comes from. Newton linearises that law at the multiplier, as it does a barrier.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.potentials import motors
from cubicsim.engine.potentials.joint_frames import BASES, FRICTION, LIMIT, MOTOR, JointShape, Measure
from cubicsim.engine.potentials.motors import Drive
from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.vectors import blend, ratio

_FIRMNESS = 1e3  # k over the inertia of the joint's heavier body
_GIVE = 1e-4  # δ, in radians or in the bodies' size
_ROW = np.arange(9)
_LINEAR = 1e6  # a give so large that the law is a plain spring's


class Law(NamedTuple):
    """Of each row."""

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
        return lax.stop_gradient(jnp.hypot(self.stiffness, force / self.give))

    def steadied(self, force: Array, last: Array, strain: Array) -> Array:
        """From a large force, the tangent overshoots to a larger one of the other sign, and so on for ever.

        So a force that reverses goes no further past zero than its strain bears out.
        """
        borne = self.force(strain)
        return jnp.where(
            force * jnp.sign(last) < 0, jnp.clip(force, jnp.minimum(borne, 0), jnp.maximum(borne, 0)), force
        )


def _law(shape: JointShape, drive: Drive, step: Array) -> Law:
    law = Law.rigid(drive.mass, shape.lever, jnp.asarray((_ROW >= 3) & ((_ROW < LIMIT) | shape.turns)), step)
    soft = (_ROW == MOTOR) & (drive.gain > 0)
    return law._replace(
        stiffness=jnp.where(soft, drive.gain, law.stiffness), give=jnp.where(soft, _LINEAR, law.give)
    )


def joints(given: Given, offsets: Array) -> Response:
    shape, drive, last = given.shape, given.drive, given.latest
    law, measure = _law(shape, drive, given.step), Measure.of(shape, offsets, drive.position)
    here, travel = (each.astype(last.dtype) for each in (measure.position, measure.position - drive.position))

    # A rigid motor or a brake that holds a load starts as far behind as it ended, or it would creep.
    lag = law.strain(given.carried)
    driven = travel - drive.goal + jnp.where(drive.gain > 0, 0, (1 - drive.fraction) * lag[MOTOR])
    side = jnp.sign(jnp.where(last[LIMIT] != 0, last[LIMIT], here - jnp.clip(here, *shape.limits)))
    limit = jnp.where(side > 0, shape.limits[1], jnp.where(side < 0, shape.limits[0], here))
    strain = jnp.concatenate(
        [measure.products[:LIMIT], jnp.stack([here - limit, driven, travel + lag[FRICTION]])]
    )
    acts = jnp.concatenate([shape.held > 0, jnp.stack([side != 0, drive.max_force > 0, drive.friction > 0])])
    tangent = jnp.where(acts, law.tangent(last), 0)
    wanted = jnp.where(acts, last + tangent * (strain - law.strain(last)), 0)

    # A motor and a brake yield at their largest force, and are linearised as a contact's friction is.
    # A multiplier resists, so it is the opposite of the motor's force.
    high, low = jnp.clip(-shape.forces, -drive.max_force, drive.max_force)
    braked = jnp.where(_ROW == FRICTION, drive.friction, jnp.inf)
    least, most = jnp.where(_ROW == MOTOR, low, -braked), jnp.where(_ROW == MOTOR, high, braked)
    force, middle = jnp.clip(wanted, least, most), jnp.where(_ROW == MOTOR, (low + high) / 2, 0)
    stiffness = tangent * jnp.where(force != wanted, ratio(abs(force - last), abs(wanted - middle)), 1)
    if given.converged:
        force += lax.stop_gradient(last - force)
    passive = drive.preload + drive.stiffness * travel

    def merged(by_row: Array, more: Array) -> Array:
        return jnp.append(by_row[:LIMIT], by_row[LIMIT:].sum() + more)

    rows = jnp.concatenate([measure.slopes[:LIMIT], measure.slope[None]])
    by_corner = [*rows.swapaxes(0, 1)]
    stiffened = [merged(stiffness, drive.stiffness)[:, None] * own for own in by_corner]

    def block(a: int, b: int) -> Array:
        return (stiffened[a][:, :, None] * by_corner[b][:, None]).sum(0)

    def revise(step: Array) -> tuple[Array, Array]:
        moved = (rows[:, 1:] * step).sum((1, 2))
        moved = jnp.concatenate([moved, moved[LIMIT:], moved[LIMIT:]])
        predicted = force + stiffness * moved
        pulls = (_ROW == LIMIT) & (predicted * side < 0)
        dual = jnp.where(pulls, 0, jnp.clip(predicted, least, most))
        # The force that the solve counted on and that is not there, and the strain that the law won't allow.
        true = jnp.clip(wanted + tangent * moved, least, most)
        holds = (least < true) & (true < most)
        missing = jnp.where(holds, predicted - dual, predicted - true) / law.inertia
        excess = jnp.where(acts & ~pulls & holds, abs(strain + moved - law.strain(dual)), 0)
        end = here + moved[LIMIT]
        overrun = jnp.where(side == 0, abs(end - jnp.clip(end, *shape.limits)), 0)
        error = jnp.maximum(((abs(missing) + excess) * law.lever).max(), overrun * law.lever[LIMIT])
        return law.steadied(dual, last, strain + moved), error

    work = abs(last[MOTOR] * travel) + jnp.maximum(-passive * travel, 0)
    gradient = blend(merged(force, passive), rows[:, 1:])
    return Response(jnp.zeros_like(here), gradient, block, revise=revise, multipliers=force, work=work)


JOINTS = Potential(
    "joints",
    joints,
    rest=lambda offsets: 0 * offsets[0, :1],
    entries=motors.ENTRIES,
    multipliers=9,
    exact=True,
    bases=BASES,
    drive=lambda given: motors.drive_of(given.shape.column),
    routines=motors.ROUTINES,
)
