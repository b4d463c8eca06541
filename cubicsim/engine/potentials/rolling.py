"""Resistance to rolling and twisting, which sticks and slips as friction does.

A sphere is the first side of its pairs. A pair rolls by R·(θ₁ − θ₂), where 1/R is the sum of the curvatures.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.clocks import SUBSTEP, is_jump
from cubicsim.engine.collision import planes
from cubicsim.engine.collision.narrow_phase import CONTACT, each_contact, polygon_at
from cubicsim.engine.collision.pairs import DUAL, ON_PLANE, PAIR, PAIRS, ROLL, ROLL_ANCHOR, Pair
from cubicsim.engine.dofs import rigid, rounds
from cubicsim.engine.dofs.rounds import TURN
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, REMAINDER, gathered
from cubicsim.engine.linear import matrix, subspace
from cubicsim.engine.potentials import contact, friction
from cubicsim.engine.scene import MATERIAL, SETTINGS
from cubicsim.engine.vectors import cross, dot, packed, ratio, unit, unpacked
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook
from cubicsim.kernel.tables import real, whole


class Levers(NamedTuple):
    """How eight nodes' moves roll a pair: the sphere's frame, and the frame or the element under it."""

    slopes: Array  # (8, 3): Σ slope × move is the roll
    face: Array  # (3,): a triangle's normal, about which that sum counts its turn twice

    def roll(self, moves: Array) -> Array:
        turns = cross(self.slopes.T, moves.T)
        return turns[:, :4].sum(1) + self._halved(turns[:, 4:].sum(1))

    def loads(self, force: Array) -> Array:
        """The transpose of `roll`."""
        forces = jnp.stack([force] * 4 + [self._halved(force)] * 4, 1)
        return cross(forces, self.slopes.T).T

    def _halved(self, vector: Array) -> Array:
        return vector - 0.5 * dot(vector, self.face) * self.face


class _Spring(NamedTuple):
    roll: Array  # (3,), m
    force: Array  # (3,), N
    mu: Array


_NODES = PAIRS.table("rolling_nodes", whole(8), tiled=True)
_LEVERS = PAIRS.table("rolling_levers", Levers(real(8, 3), real(3)), tiled=True)
_STIFFNESS = PAIRS.table("rolling_stiffness", real(6), tiled=True)
_SPRING = PAIRS.table("rolling_spring", _Spring(real(3), real(3), real()), tiled=True)


def _geometry(p: Array, pair: Pair) -> tuple[Array, Levers, Array, Array]:
    """The nodes, their levers, R, and the roll in this substep."""
    first, second = rounds.radii_of(pair)
    radius = jnp.where(second > 0, ratio(first * second, first + second), first)
    frames = [rigid.FIRST_NODE[body] for body in (pair.first, pair.second)]
    own, other = TURN[pair.first], TURN[pair.second]
    is_element = (frames[1] < 0) & (pair.kind != ON_PLANE)
    _, a, b = -polygon_at(pair, REMAINDER)
    is_triangle = is_element & (pair.nodes[2] != pair.nodes[3])
    face = jnp.where(is_triangle, cross(a, b), 0)
    scale = ratio(1, jnp.where(is_triangle, dot(face, face), dot(a, a)))
    to_a, to_b = scale * jnp.where(is_triangle, cross(b, face), a), scale * cross(face, a)
    element = jnp.where(is_element, jnp.stack([0 * to_a, -to_a - to_b, to_a, to_b]), 0)
    by_element = Levers(jnp.concatenate([0 * element, element]), unit(face))
    moves = gathered(DISPLACEMENT, pair.nodes)
    under = other.rotation + by_element.roll(jnp.concatenate([moves, moves]))
    under += jnp.where(pair.kind == ON_PLANE, planes.HEIGHTS.turn[p], 0)
    four = np.arange(4, dtype=np.int32)
    nodes = jnp.concatenate([jnp.where(frame < 0, pair.nodes, frame + four) for frame in frames])
    slopes = radius * jnp.concatenate([0.5 * own.slopes, -(0.5 * other.slopes + element)])
    return nodes, Levers(slopes, by_element.face), radius, radius * (own.rotation - under)


def linearise(island: Array) -> None:
    give = friction.ROUND_GIVE * SETTINGS.gap[0]

    def rolling(c: Array) -> None:
        pair = PAIR[p := CONTACT[c]]
        first, second = (MATERIAL.rolling_resistance[body] for body in (pair.first, pair.second))
        mu = jnp.maximum(
            jnp.where((first >= 0) & (second >= 0), jnp.minimum(first, second), jnp.maximum(first, second)), 0
        )
        mu = jnp.where(is_jump(island), 0, mu)
        nodes, levers, radius, roll = _geometry(p, pair)
        roll, solved = roll + give * ROLL_ANCHOR[p], lax.stop_gradient(ROLL[p])
        if is_differentiating():
            ROLL[p] = traction = friction.converged(
                roll, give, solved, SETTINGS.tolerance[0] * SUBSTEP.dt[island]
            )
            force = -mu * DUAL.multiplier[p] * traction
        else:
            limit = jnp.where(radius > 0, mu * contact.BEFORE.multiplier[c], 0)
            force, grip = friction.linearised(roll, limit, give, solved, jnp.zeros_like(roll))
            moves = (gathered(INERTIA.mass, nodes) > 0)[:, None]
            _NODES[c], _STIFFNESS[c], _SPRING[c] = nodes, packed(grip), _Spring(roll, force, mu)
            _LEVERS[c] = levers._replace(slopes=jnp.where(moves, levers.slopes, 0))
            for body in pair.first, pair.second:
                subspace.RESISTANCE.add(body, jnp.where(rigid.FIRST_NODE[body] < 0, 0, radius**2 * grip))
        for node, load in zip(nodes, levers.loads(force), strict=True):
            matrix.FORCE.add(node, load)

    each_contact(island, rolling)


def multiply(island: Array) -> None:
    def rolling(c: Array) -> Array:
        nodes, levers = _NODES[c], _LEVERS[c]
        roll = levers.roll(matrix.vectors_at(nodes))
        force = dot(unpacked(_STIFFNESS[c]), roll)
        for node, load in zip(nodes, levers.loads(force), strict=True):
            matrix.SPRING_IMAGE.add(node, load)
        return dot(force, roll)

    matrix.PRODUCT.add(island, each_contact(island, rolling, "add"))


def revise(island: Array) -> None:
    """After the contacts' own."""
    negligible = SETTINGS.tolerance[0] * SUBSTEP.dt[island]

    def rolling(c: Array) -> Array:
        p, spring, model = CONTACT[c], _SPRING[c], contact.MODEL[c]
        steps, lengths = map(jnp.stack, zip(*(matrix.NEWTON_STEP[node] for node in _NODES[c]), strict=True))
        rolled, multiplier = _LEVERS[c].roll(steps), DUAL.multiplier[p]
        predicted = spring.force - dot(unpacked(_STIFFNESS[c]), rolled)
        traction, missed = friction.revised(
            predicted, spring.roll + rolled, spring.mu * multiplier, jnp.maximum(negligible, model.give)
        )
        ROLL[p] = jnp.where(multiplier > 0, ROLL[p] + lengths[0] * (traction - ROLL[p]), 0)
        return ratio(missed - contact.SETTLED * multiplier, model.inertia)

    contact.ERROR.lift(island, each_contact(island, rolling, "max"))


ROUTINES: dict[Hook, Callable[[Array], None]] = {
    contact.LINEARISE: linearise,
    matrix.MULTIPLY: multiply,
    contact.REVISE: revise,
}
