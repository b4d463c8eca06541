"""Attachments and soft pins: a vertex is held to a place that four other nodes carry.

They are a rigid body's, a tetrahedron's, a triangle's or a segment's, or for a pin the world's. The force
acts on all five, so it changes neither momentum nor spin. A tether is a spring of no length. A rigid
attachment has a multiplier λ, and gives by δ·asinh(|λ|/kδ), as a joint does.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from cubicsim.engine.potentials.potential import Corner, Energy, Family, Given, Response, with_first
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.vectors import apply, cross, dot, identity, norm, outer, ratio, total, unit
from cubicsim.xla.fusion import once, stored

_OF_INERTIA, _OF_ELASTICITY = 100, 10  # k over the vertex's own stiffness. The law sees to heavy loads.
GIVE = 3e-3  # δ, of the contact barrier's range
_INNERMOST = 0.1  # of a ring's radius: nearer its middle, its slopes grow no further
_AXES = np.eye(3)[:, :, None]


class Place(NamedTuple):
    """Where each element's first corner belongs."""

    weights: Array  # (4, elements): of the other corners
    height: Array  # (elements,), m: over the triangle of the first three of those
    ring: Array  # (elements,), m: its distance from the line of the first two
    measure: Array  # (elements,): the vertex's volume, area or length
    spacing: Array  # (elements,), m: to its neighbours
    entry: Array  # (elements,): a tether's place in `Values.tether_stiffness`
    pinned: Array  # (elements,), bool: whether it pulls towards its vertex's script
    until: Array  # (elements,), s


class Pull(NamedTuple):
    """What a substep asks of the tethers."""

    stiffness: Array  # (elements,), N/m: 0 once it has let go
    target: Array  # (3, elements), float64, m: a pin's


class _Tie(NamedTuple):
    stretch: Array  # (3, n), m: from its place to the vertex
    slopes: Array  # (corners, 3, 3, n): of that
    arm: Array  # (3, n), m: from the carrier's plane or line to the place
    turns: Array  # (corners, 3, 3, n): the part of the slopes that comes of its turning

    @staticmethod
    def of(place: Place, offsets: Array, target: Array | float = 0.0) -> "_Tie":
        """Offsets are in float64."""
        apart = -total(weight * offset for weight, offset in zip(place.weights, offsets, strict=True))
        apart = once((apart - target).astype(place.height.dtype))
        (over, tilts), (beside, swings) = (
            _over_a_triangle(place, offsets),
            _beside_a_line(place, offsets, apart),
        )
        turns = [tilts[0] + swings[0], tilts[1] + swings[1], tilts[2], jnp.zeros_like(tilts[2])]
        slopes = [turn - identity(weight) for turn, weight in zip(turns, place.weights, strict=True)]
        arm, both = once(over + beside), (stored(jnp.stack(with_first(each))) for each in (slopes, turns))
        return _Tie(once(apart - arm), next(both), arm, next(both))

    def forces(self, force: Array) -> list[Array]:
        return [apply(slope.swapaxes(0, 1), force) for slope in self.slopes[1:]]

    def blocks(self, stiffness: Array, force: Array) -> Callable[[Corner, Corner], Array]:
        """A load that hangs from the arm resists its turning, as a pendulum's does."""
        righting = once(ratio(jnp.maximum(dot(force, self.arm), 0), dot(self.arm, self.arm)))

        def block(a: Corner, b: Corner) -> Array:
            first, second, turn, other = (pick(each, k) for each in (self.slopes, self.turns) for k in (a, b))
            pulled = once(total(outer(stiffness[:, k], second[k]) for k in range(3)))
            return total(outer(first[k], pulled[k]) + outer(turn[k], righting * other[k]) for k in range(3))

        return block


def _over_a_triangle(place: Place, offsets: Array) -> tuple[Array, list[Array]]:
    """The arm, and minus its slopes."""
    corners = jnp.where(place.height != 0, offsets[:3], _AXES)  # the others may span no triangle
    sides = once([(corners[(k + 2) % 3] - corners[(k + 1) % 3]).astype(place.height.dtype) for k in range(3)])
    spanned = once(cross(sides[0], sides[1]))
    normal, lever = once(unit(spanned)), once(place.height / norm(spanned))
    return place.height * normal, [outer(lever * cross(normal, side), normal) for side in sides]


def _beside_a_line(place: Place, offsets: Array, apart: Array) -> tuple[Array, list[Array]]:
    """Likewise. A line has no sides, so the place is whichever point of a ring round it is nearest."""
    side, apart = (
        jnp.where(place.ring > 0, each, axis).astype(apart.dtype)
        for each, axis in zip((offsets[1] - offsets[0], apart), _AXES, strict=False)
    )
    length, axis = once((norm(side), unit(side)))
    along = once(dot(apart, axis))
    aside = once(apart - along * axis)
    out, near = once((unit(aside), place.ring / jnp.maximum(norm(aside), _INNERMOST * place.ring)))
    around = once(cross(axis, out))
    return place.ring * out, [
        outer(near * (weight + end * along / length) * around, around)
        + outer(end * place.ring / length * axis, out)
        for weight, end in zip(place.weights, (-1, 1), strict=False)
    ]


def tethers(given: Given, offsets: Array) -> Response:
    stiffness, target = given.drive
    tie = _Tie.of(given.shape, offsets, target)
    force = once(stiffness * tie.stretch)
    return Response(0.5 * dot(force, tie.stretch), tie.forces(force), tie.blocks(identity(stiffness), force))


class _Law(NamedTuple):
    stiffness: Array  # (n,), N/m: k
    give: Array  # (n,), m: δ

    def _load(self, force: Array) -> tuple[Array, Array]:
        """|λ|/kδ, kept from where the law is a plain spring's, and its direction."""
        load = force / (self.stiffness * self.give)
        size = jnp.maximum(norm(load), 1e-4)
        return size, load / size

    def stretch(self, force: Array) -> Array:
        size, direction = self._load(force)
        return self.give * jnp.arcsinh(size) * direction

    def tangent(self, force: Array) -> Array:
        size, direction = once(self._load(force))
        across, along = once((self.stiffness * size / jnp.arcsinh(size), self.stiffness * jnp.hypot(1, size)))
        return stored(identity(across) + outer((along - across) * direction, direction))


def attachments(given: Given, offsets: Array) -> Response:
    """`drive` is false where pins hold both sides, and so have the last word."""
    material, place, last = given.material, given.shape, given.dual
    assert last is not None
    own = _OF_INERTIA * material.density / given.step**2 + _OF_ELASTICITY * material.young / place.spacing**2
    law = _Law(once(material.section * place.measure * own), jnp.full_like(own, GIVE) * given.gap)
    tie = _Tie.of(place, offsets)
    stretch = once(jnp.where(given.drive, tie.stretch, 0))
    excess, tangent = once(stretch - law.stretch(last)), law.tangent(last)
    if given.converged:  # the solve's force lies on the law, which its error in metres would miss
        excess, tangent = excess - lax.stop_gradient(excess), lax.stop_gradient(tangent)
    force = once(last + apply(tangent, excess))
    revise = Partial(_revise, law, tie.slopes, stretch, force, tangent, last)
    return Response(
        jnp.zeros_like(own), tie.forces(force), None, revise, duals=force, tangent=tie.blocks(tangent, last)
    )


def _revise(
    law: _Law, slopes: Array, stretch: Array, force: Array, tangent: Array, last: Array, step: Array
) -> tuple[Array, Array]:
    moved = once(total(apply(slope, own) for slope, own in zip(slopes[1:], step, strict=True)))
    dual, stretch = once(force + apply(tangent, moved)), stretch + moved
    # From a large force the tangent overshoots. One that reverses goes only as far as its stretch bears out.
    size, direction = law._load(dual)
    borne = jnp.sinh(jnp.maximum(dot(stretch, direction), 0) / law.give)
    kept = jnp.where(dot(direction, last) < 0, jnp.minimum(borne / size, 1), 1)
    return kept * dual, norm(stretch - law.stretch(dual))


def _no_rest(offsets: Array) -> Array:
    return 0 * offsets[0, :1]


_TIE = partial(Energy, elements=None, per_node=1 / 4, rest=_no_rest, exact=True, optional=True, damped=False)
TETHERS = _TIE("tethers", Family.VOLUMES, tethers)
# It stiffens with its load. In κ, a contact that pushed against it would feed on that without bound.
ATTACHMENTS = _TIE("attachments", Family.VOLUMES, attachments, duals=3, outside_kappa=True)
