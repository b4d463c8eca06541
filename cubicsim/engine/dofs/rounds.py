"""Spheres and capsules: a point or an edge on a rigid frame, whose contacts act a radius away from it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, Touch, each_contact
from cubicsim.engine.collision.pairs import LEVER, ON_PLANE, PAIR, Pair
from cubicsim.engine.dofs import rigid
from cubicsim.engine.dofs.frames import at_nodes
from cubicsim.engine.dofs.vertices import NODES
from cubicsim.engine.scene import BODIES, SETTINGS
from cubicsim.engine.vectors import cross, dot, ratio
from cubicsim.kernel.tables import real


class Turn(NamedTuple):
    """Of a body in the trial pose. It is zero for one that is not rigid."""

    rotation: Array  # (3,), radians: in this substep
    slopes: Array  # (4, 3), 1/m: of the weights of its frame's nodes


RADIUS = NODES.table("radius", real())  # of the sphere or the capsule that a node carries, or 0
TURN = BODIES.table("turn", Turn(real(3), real(4, 3)), varies=True)


class Rims(NamedTuple):
    """What it adds to a contact that it acts on its bodies' surfaces."""

    radii: Array  # (2,), m: of each side
    weights: Array  # (2, 4): of each side's frame's nodes
    moved: Array  # (3,), m: to its slip

    @property
    def any(self) -> Array:
        return self.radii.max() > 0


def measure_turn(body: Array) -> None:
    frame, rotation = rigid.trial_frame(body)
    TURN[body] = Turn(rotation, 0.25 * at_nodes(frame.axes * (1 / frame.extents**2)[:, None]))


def radii_of(pair: Pair) -> Array:
    return jnp.stack([RADIUS[pair.nodes[0]], jnp.where(pair.kind == ON_PLANE, 0, RADIUS[pair.nodes[1]])])


def rims_of(pair: Pair, touch: Touch) -> Rims:
    """Two round sides reach across the gap, so that friction's two forces act at one point."""
    radii, turns = radii_of(pair), (TURN[pair.first], TURN[pair.second])
    across = jnp.where(radii.min() > 0, jnp.clip(touch.gap, 0, SETTINGS.gap[0]), 0)
    # The second side's weights are negative, and its arm points the other way.
    arms = [-radius * (1 + ratio(across, radii.sum())) * touch.normal for radius in radii]
    return Rims(
        radii,
        jnp.stack([dot(turn.slopes, arm) for turn, arm in zip(turns, arms, strict=True)]),
        cross(turns[0].rotation, arms[0]) + cross(turns[1].rotation, arms[1]),
    )


def place_contacts(island: Array) -> None:
    """For those who read them."""

    def contact(c: Array) -> None:
        pair = PAIR[p := CONTACT[c]]
        first, second = radii_of(pair)
        LEVER[p] = jnp.where(pair.kind == ON_PLANE, -first, 0.5 * (second - first)) * TOUCH.normal[c]

    each_contact(island, contact)
