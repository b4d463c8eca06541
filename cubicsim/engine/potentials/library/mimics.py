"""Gears: one joint travels a multiple of another's travel. An element is the eight nodes of each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from cubicsim.engine.potentials.potential import Energy, Family, Given, Response, corner_pairs
from cubicsim.engine.potentials.library.joints import BASES, JointShape, Law, Measure
from cubicsim.linalg.vectors import dot, outer
from cubicsim.xla.fusion import stored

_BASES = (*BASES, 0, *(8 + base for base in BASES))


class MimicShape(NamedTuple):
    joints: JointShape  # with a first axis: the one that follows, and the one that leads
    rows: Array  # (2, mimics): their places among the joints
    multiplier: Array  # (mimics,)


def mimics(given: Given, offsets: Array) -> Response:
    """The drive is the joints' masses and their positions when the substep began, both (2, mimics)."""
    shape, (mass, before), last = given.shape, given.drive, given.dual
    assert last is not None
    measure = jax.vmap(Measure.of)(shape.joints, jnp.stack([offsets[:7], offsets[8:]]), before)
    law = Law.rigid(jnp.max(mass, axis=0), shape.joints.lever[0], shape.joints.turns[0], given.step)
    strain = measure.position[0] - shape.multiplier * measure.position[1]
    turns = jnp.where(shape.joints.turns[0], jnp.round(strain / (2 * np.pi)), 0)  # lost in a reset
    strain = (strain - 2 * np.pi * turns).astype(last.dtype)
    slope = stored(jnp.concatenate([measure.slope[0], -shape.multiplier * measure.slope[1]], axis=1))
    tangent = stored(law.tangent(last[0]))
    force = stored(last[0] + tangent * (strain - law.strain(last[0])))
    a, b = np.array(corner_pairs(16)).T
    return Response(
        jnp.zeros_like(force),
        (slope[:, 1:] * force).swapaxes(0, 1),
        outer((slope * tangent)[:, a], slope[:, b]),
        Partial(_revise, law, slope, force, tangent, strain, last[0]),
        duals=force[None],
    )


def _revise(
    law: Law, slope: Array, force: Array, tangent: Array, strain: Array, last: Array, step: Array
) -> tuple[Array, Array]:
    moved = stored(jnp.sum(dot(slope[:, 1:], step.swapaxes(0, 1)), axis=0))
    dual = force + tangent * moved
    return law.steadied(dual, last, strain + moved)[None], abs(strain + moved - law.strain(dual)) * law.lever


MIMICS = Energy("mimics", Family.MECHANISMS, mimics, None, per_node=1 / 64, duals=1, bases=_BASES, exact=True)
