"""Gears: one joint travels a multiple of another's travel. An element is the eight nodes of each."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.potentials import elements, motors
from cubicsim.engine.potentials.joint_frames import BASES, JointShape, Measure, wrench
from cubicsim.engine.potentials.library.joints import Law
from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.scene import ISLAND
from cubicsim.engine.vectors import outer


class MimicShape(NamedTuple):
    follower: JointShape
    leader: JointShape
    multiplier: Array


def mimics(given: Given, offsets: Array) -> Response:
    """`drive` is the two joints' own."""
    shape, last, drives = given.shape, given.latest[0], given.drive
    own, other = (
        Measure.of(joint, part, drive.position)
        for joint, part, drive in zip(shape, (offsets[:7], offsets[8:]), drives, strict=False)
    )
    mass = jnp.maximum(drives[0].mass, drives[1].mass)
    law = Law.rigid(mass, shape.follower.lever, shape.follower.turns, given.step)
    strain = own.position - shape.multiplier * other.position
    turns = jnp.where(shape.follower.turns, jnp.round(strain / (2 * np.pi)), 0)  # lost in a reset
    strain = (strain - 2 * np.pi * turns).astype(last.dtype)
    slope, tangent = jnp.concatenate([own.slope, -shape.multiplier * other.slope]), law.tangent(last)
    force = last + tangent * (strain - law.strain(last))
    if given.converged:
        force += lax.stop_gradient(last - force)

    def revise(step: Array) -> tuple[Array, Array]:
        moved = (slope[1:] * step).sum()
        dual = force + tangent * moved
        return law.steadied(dual, last, strain + moved)[None], abs(
            strain + moved - law.strain(dual)
        ) * law.lever

    slopes, stiffened = [*slope], [*(tangent * slope)]
    return Response(
        jnp.zeros_like(force),
        slope[1:] * force,
        lambda a, b: outer(stiffened[a], slopes[b]),
        revise=revise,
        multipliers=force[None],
    )


def _conclude(gears: elements.Elements, body: Array) -> None:
    def gear(given: Given) -> None:
        shape, offsets = given.shape, gears.trial(given)
        force = SUBSTEP.share[ISLAND[body]] * (gears.remember(given) if given.converged else given.latest)[0]
        for joint, part, along in zip(
            shape, (offsets[:7], offsets[8:]), (force, -shape.multiplier * force), strict=False
        ):
            motors.BORNE.add(
                joint.column, jnp.pad(wrench(joint, part, jnp.zeros(6, force.dtype), along), (0, 1))
            )

    gears.each(body, gear)


MIMICS = Potential(
    "mimics",
    mimics,
    rest=lambda offsets: 0 * offsets[0, :1],
    multipliers=1,
    exact=True,
    bases=(*BASES, 0, *(8 + base for base in BASES)),
    drive=lambda given: [motors.drive_of(joint.column) for joint in given.shape[:2]],
    routines={elements.CONCLUDE: _conclude},
)
