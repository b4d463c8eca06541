"""Attachments and soft pins: a vertex is held to a place that four other nodes carry.

They are a rigid body's, a tetrahedron's, a triangle's or a segment's, or for a pin the world's. The force
acts on all five, so it changes neither momentum nor spin. A tether is a spring of no length. A rigid
attachment has a multiplier λ, and gives by δ·asinh(|λ|/kδ), as a joint does.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.dofs import scripts
from cubicsim.engine.dofs.vertices import INERTIA, gathered
from cubicsim.engine.potentials.potential import Block, Given, Potential, Response, with_first
from cubicsim.engine.vectors import blend, cross, dot, identity, norm, outer, ratio, tangential, unit

_OF_INERTIA, _OF_ELASTICITY = 100, 10  # k over the vertex's own stiffness. The law sees to heavy loads.
GIVE = 3e-3  # δ, of the contact barrier's range
_INNERMOST = 0.1  # of a ring's radius: nearer its middle, its slopes grow no further
_BEARING = 1e-3  # the least weight with which a node counts as carrying a place
_AXES = np.eye(3, dtype=np.float32)


class Place(NamedTuple):
    """Where an element's first corner belongs."""

    weights: Array  # (4,): of the other corners
    height: Array  # m: over the triangle of the first three of those
    ring: Array  # m: its distance from the line of the first two
    measure: Array  # the vertex's volume, area or length
    spacing: Array  # m: to its neighbours
    pinned: Array  # bool: whether it pulls towards its vertex's script
    until: Array  # s


class Pull(NamedTuple):
    """What a substep asks of a tether."""

    holds: Array  # bool: false once it has let go
    target: Array  # (3,), float64, m: a pin's


class _Tie(NamedTuple):
    stretch: Array  # (3,), m: from its place to the vertex
    slopes: Array  # (corners, 3, 3): of that
    arm: Array  # (3,), m: from the carrier's plane or line to the place
    turns: Array  # (corners, 3, 3): the part of the slopes that comes of its turning

    @staticmethod
    @jax.jit
    def of(place: Place, offsets: Array, target: Array | float = 0.0) -> "_Tie":
        """Offsets are in float64."""
        apart = (-blend(place.weights, offsets) - target).astype(place.height.dtype)
        over, tilts = _over_a_triangle(place, offsets)
        beside, swings = _beside_a_line(place, offsets, apart)
        turns = jnp.stack([tilts[0] + swings[0], tilts[1] + swings[1], tilts[2], jnp.zeros_like(tilts[2])])
        slopes, arm = turns - identity(place.weights[:, None, None]), over + beside
        return _Tie(apart - arm, with_first(slopes), arm, with_first(turns))

    def forces(self, force: Array) -> Array:
        return dot(self.slopes[1:].mT, force)

    def blocks(self, stiffness: Array, force: Array) -> Block:
        """A load that hangs from the arm resists its turning, as a pendulum's does."""
        righting = ratio(jnp.maximum(dot(force, self.arm), 0), dot(self.arm, self.arm))
        slopes, turns = [*self.slopes.mT], [*self.turns.mT]

        def block(a: int, b: int) -> Array:
            pulled = dot(slopes[b][:, None], stiffness)
            return dot(slopes[a][:, None], pulled) + righting * dot(turns[a][:, None], turns[b])

        return block


def _over_a_triangle(place: Place, offsets: Array) -> tuple[Array, list[Array]]:
    """The arm, and minus its slopes."""
    a, b, c = jnp.where(place.height != 0, offsets[:3], _AXES)  # the others may span no triangle
    sides = [side.astype(place.height.dtype) for side in (c - b, a - c, b - a)]
    spanned = cross(sides[0], sides[1])
    normal, lever = unit(spanned), place.height / norm(spanned)
    return place.height * normal, [outer(lever * cross(normal, side), normal) for side in sides]


def _beside_a_line(place: Place, offsets: Array, apart: Array) -> tuple[Array, list[Array]]:
    """Likewise. A line has no sides, so the place is whichever point of a ring round it is nearest."""
    side = jnp.where(place.ring > 0, (offsets[1] - offsets[0]).astype(apart.dtype), _AXES[0])
    apart = jnp.where(place.ring > 0, apart, _AXES[1])
    length, axis = norm(side), unit(side)
    along, aside = dot(apart, axis), tangential(apart, axis)
    out, near = unit(aside), place.ring / jnp.maximum(norm(aside), _INNERMOST * place.ring)
    around = cross(axis, out)
    return place.ring * out, [
        outer(near * (weight + end * along / length) * around, around)
        + outer(end * place.ring / length * axis, out)
        for weight, end in zip(place.weights, (-1, 1), strict=False)
    ]


def tethers(given: Given, offsets: Array) -> Response:
    stiffness = jnp.where(given.drive.holds, getattr(given.material, "tether.stiffness"), 0)
    tie = _Tie.of(given.shape, offsets, given.drive.target)
    force = stiffness * tie.stretch
    return Response(0.5 * dot(force, tie.stretch), tie.forces(force), tie.blocks(identity(stiffness), force))


@jax.enable_x64(True)
def _pull(given: Given) -> Pull:
    holds = given.time < given.shape.until + scripts.PIN_SLACK * given.dt
    return Pull(holds, jnp.where(given.shape.pinned, scripts.TARGET[given.nodes[0]], 0))


class _Law(NamedTuple):
    stiffness: Array  # N/m: k
    give: Array  # m: δ

    @jax.jit
    def load(self, force: Array) -> tuple[Array, Array]:
        """|λ|/kδ, kept from where the law is a plain spring's, and its direction."""
        load = force / (self.stiffness * self.give)
        size = jnp.maximum(norm(load), 1e-4)
        return size, load / size

    def stretch(self, force: Array) -> Array:
        size, direction = self.load(force)
        return self.give * jnp.arcsinh(size) * direction

    def tangent(self, force: Array) -> Array:
        size, direction = self.load(force)
        across, along = self.stiffness * size / jnp.arcsinh(size), self.stiffness * jnp.hypot(1, size)
        return identity(across) + outer((along - across) * direction, direction)


def attachments(given: Given, offsets: Array) -> Response:
    """`drive` is false where pins hold both sides, and so have the last word."""
    material, place, last = given.material, given.shape, given.latest
    own = _OF_INERTIA * material.density / given.step**2 + _OF_ELASTICITY * material.young / place.spacing**2
    law, tie = _Law(material.section * place.measure * own, GIVE * given.gap), _Tie.of(place, offsets)
    stretch = jnp.where(given.drive, tie.stretch, 0)
    excess, tangent = stretch - law.stretch(last), law.tangent(last)
    if given.converged:  # the solve's force lies on the law, which its error in metres would miss
        excess, tangent = excess - lax.stop_gradient(excess), lax.stop_gradient(tangent)
    force = last + dot(tangent, excess)

    def revise(step: Array) -> tuple[Array, Array]:
        moved = dot(tie.slopes[1:], step[:, None]).sum(0)
        predicted, reached = force + dot(tangent, moved), stretch + moved
        # From a large force the tangent overshoots. One that reverses goes only as far as its stretch bears.
        size, direction = law.load(predicted)
        borne = jnp.sinh(jnp.maximum(dot(reached, direction), 0) / law.give)
        kept = jnp.where(dot(direction, last) < 0, jnp.minimum(borne / size, 1), 1)
        return kept * predicted, norm(reached - law.stretch(predicted))

    # It stiffens with its load. In κ, a contact that pushed against it would feed on that without bound.
    blocks = tie.blocks(tangent, last)
    return Response(
        jnp.zeros_like(own), tie.forces(force), None, tangent=blocks, revise=revise, multipliers=force
    )


def _can_yield(given: Given) -> Array:
    """Whether the solver moves the vertex or its place."""
    moves = gathered(INERTIA.mass, given.nodes) > 0
    return moves[0] | (moves[1:] & (abs(given.shape.weights) > _BEARING)).any()


def no_rest(offsets: Array) -> Array:
    """For a potential that has no rest shape."""
    return jnp.zeros(1, offsets.dtype)


TETHERS = Potential(
    "tethers", tethers, rest=no_rest, entries=("tether.stiffness",), damped=False, exact=True, drive=_pull
)
ATTACHMENTS = Potential(
    "attachments",
    attachments,
    rest=no_rest,
    multipliers=3,
    damped=False,
    exact=True,
    relieved=True,
    drive=_can_yield,
)
