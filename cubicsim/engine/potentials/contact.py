"""The contacts' part of Newton's linear system, and the forces that its solution gives them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.collision.candidates import friction_of
from cubicsim.engine.collision.distance import vertex_weights
from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, Touch, each_contact
from cubicsim.engine.collision.pairs import (
    ANCHOR,
    DUAL,
    EDGE_EDGE,
    LAW,
    LOADED,
    ON_PLANE,
    PAIR,
    PAIRS,
    Dual,
    Pair,
)
from cubicsim.engine.dofs import rigid, rounds
from cubicsim.engine.dofs.vertices import DISPLACEMENT, NODES, gathered
from cubicsim.engine.linear import matrix
from cubicsim.engine.linear.matrix import NEWTON_STEP, OWN, STIFFNESS, Quad
from cubicsim.engine.potentials import friction
from cubicsim.engine.potentials.barrier import Barrier
from cubicsim.engine.scene import BODIES, GRAIN, SETTINGS
from cubicsim.engine.vectors import blend, choose, dot, outer, packed, ratio, tangential, unpacked
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook
from cubicsim.kernel.tables import real

LINEARISE, REVISE = Hook("linearise"), Hook("revise contacts")  # (island)
ERROR = BODIES.table("contact_error", real())
FRICTION_FACTOR = NODES.table("friction_factor", real(), varies=True)  # on its body's coefficient
SETTLED = 0.02  # the fraction of a contact's multiplier by which its predicted force may miss the law


class Model(NamedTuple):
    """Newton's, of a contact."""

    normal: Array
    slip: Array  # (3,), m
    mu: Array
    inertia: Array  # N/m: the pair's mass, over dt²
    give: Array  # m: the slip at which friction reaches its limit


MODEL = PAIRS.table("model", Model(real(3), real(3), real(), real(), real()), tiled=True)
BEFORE = PAIRS.table("before", Dual(real(), real(3), real(3), real(), real(4)), tiled=True)  # Newton's step


class Contact(NamedTuple):
    """What the compiled code of a scene's contacts depends on."""

    barrier: Callable[..., Array]  # its energy
    has_rigid_bodies: bool
    has_rounds: bool
    varies_friction: bool

    @property
    def quads(self) -> int:
        return 1 + self.has_rigid_bodies


def weights_of(pair: Pair, touch: Touch) -> Array:
    weights = vertex_weights(touch.s, touch.t, pair.kind == EDGE_EDGE)
    return jnp.where((pair.kind == ON_PLANE) & (np.arange(4) > 0), 0, weights)


def linearise(kind: Contact, island: Array) -> None:
    """Makes each contact a spring on its nodes."""
    substep, settings = SUBSTEP[island], SETTINGS[0]

    def contact(c: Array) -> None:
        p, touch = CONTACT[c], TOUCH[c]
        pair, law, dual, normal = PAIR[p], LAW[p], lax.stop_gradient(DUAL[p]), touch.normal
        weights = weights_of(pair, touch)
        blocks, masses = map(jnp.stack, zip(*(OWN[node] for node in pair.nodes), strict=True))
        # κ = ŵᵀ(H + M/g²)ŵ, in which a vertex that can't move borrows the pair's largest mass. The mean
        # is harmonic, as of the mass that an impulse moves: a barrier as stiff as the heavier side would
        # hold, within the tolerance, more energy than the lighter has.
        fractions = weights**2 * (1 / dot(weights, weights))
        mass = ratio(1, ratio(fractions, jnp.where(masses > 0, masses, masses.max())).sum())
        elastic = jnp.maximum(dot(normal, dot(unpacked(blend(fractions, blocks)), normal)), 0)
        d_hat = law.range_at(substep.end, settings.gap)
        barrier = Barrier(kind.barrier, d_hat, touch.strength * elastic, touch.strength * mass)

        rims = rounds.rims_of(pair, touch) if kind.has_rounds else None
        give = settings.gap * (
            jnp.where(rims.any, friction.ROUND_GIVE, friction.GIVE) if rims else friction.GIVE
        )
        moved = (
            blend(weights, gathered(DISPLACEMENT, pair.nodes)) - touch.travel + (rims.moved if rims else 0)
        )
        slip = tangential(moved + give * ANCHOR.traction[p], normal)
        mu = _varied_friction(pair, weights) if kind.varies_friction else law.mu
        quads = quads_of(kind, pair, jnp.where(masses > 0, weights, 0), rims)
        if is_differentiating():
            acts = (mass > 0) & (dual.multiplier > 0)
            multiplier = jnp.where(acts, barrier.converged(touch.gap, dual.multiplier), 0)
            traction = friction.converged(slip, give, dual.traction, settings.tolerance * substep.dt)
            force = multiplier * (normal - mu * traction)
            DUAL[p] = Dual(multiplier, force, jnp.where(acts, traction, 0), touch.gap, weights)
            for quad in quads:
                for node, weight in zip(*quad, strict=True):
                    matrix.FORCE.add(node, weight * force)
            return

        pushing, firmness, multiplier = barrier.linearised(touch.gap, dual.multiplier, substep.dt)
        rubbing, grip = friction.linearised(slip, mu * multiplier, give, dual.traction, normal)
        force = jnp.where(mass > 0, pushing * normal + rubbing, 0)
        stiffness = jnp.where(mass > 0, packed(outer(firmness * normal, normal) + grip), 0)
        MODEL[c] = Model(normal, slip, mu, mass * (1 / substep.dt**2), give)
        BEFORE[c] = Dual(multiplier, force, dual.traction, touch.gap, weights)
        matrix.set_spring(c, quads, stiffness)

    if is_differentiating():
        return each_contact(island, contact)
    each_contact(island, contact, grain=GRAIN.contacts)
    each_contact(island, lambda c: matrix.add_spring(c, kind.quads, BEFORE.force[c]))


def _varied_friction(pair: Pair, weights: Array) -> Array:
    """The first body's weights are positive. Rounding must not make a friction of 0 read as not given."""
    excess = weights * (gathered(FRICTION_FACTOR, pair.nodes) - 1)
    factors = 1 + jnp.where(weights > 0, excess, 0).sum(), 1 - jnp.where(weights < 0, excess, 0).sum()
    return friction_of(pair, *(jnp.where(factor < 0, 0, factor) for factor in factors))


def quads_of(kind: Contact, pair: Pair, weights: Array, rims: rounds.Rims | None) -> list[Quad]:
    """The nodes that move a pair's point of contact. A rigid side's weights go to its frame's.

    Not even a weight of 0 may be on another island's node, which another thread may be solving.
    """
    if not kind.has_rigid_bodies:
        return [Quad(pair.nodes, weights)]
    is_first = jnp.array([True, False, pair.kind == EDGE_EDGE, False])
    frames = [rigid.FIRST_NODE[body] for body in (pair.first, pair.second)]
    blends = gathered(rigid.WEIGHTS, pair.nodes)
    first, second = (
        Quad(
            jnp.where(node < 0, pair.nodes, node + np.arange(4, dtype=np.int32)),
            blend(jnp.where(side, weights, 0), blends) + more,
        )
        for node, side, more in zip(
            frames, (is_first, ~is_first), rims.weights if rims else (0, 0), strict=True
        )
    )
    loose = Quad(pair.nodes, jnp.where(jnp.where(is_first, frames[0], frames[1]) < 0, weights, 0))
    one, has_loose = choose(frames[0] >= 0, first, second), (loose.weights != 0).any()
    other = second._replace(weights=jnp.where(frames[0] >= 0, second.weights, 0))
    return [choose(has_loose, loose, one), choose(has_loose, one, other)]


def revise(quads: int, island: Array) -> None:
    """Moves the duals by their nodes' step lengths towards the predicted forces, made admissible.

    ERROR is how far they were from that, in metres: a small step alone proves nothing while a contact
    pulls, or holds more than Coulomb allows.
    """
    negligible = SETTINGS.tolerance[0] * SUBSTEP.dt[island]

    def contact(c: Array) -> Array:
        model, before, p = MODEL[c], BEFORE[c], CONTACT[c]
        nodes, weights = map(jnp.concatenate, zip(*matrix.quads_of(c, quads), strict=True))
        steps, lengths = map(jnp.stack, zip(*(NEWTON_STEP[node] for node in nodes), strict=True))
        moved = blend(weights, steps)
        predicted = before.force - dot(unpacked(STIFFNESS[c]), moved)
        pushing, opened = dot(predicted, model.normal), dot(moved, model.normal)
        admissible, slip = jnp.maximum(pushing, 0), model.slip + moved - opened * model.normal
        traction, missed = friction.revised(
            predicted - pushing * model.normal,
            slip,
            model.mu * admissible,
            jnp.maximum(negligible, model.give),
        )
        sizes = abs(weights)
        fraction = 1 - ratio(dot(sizes, 1 - lengths), sizes.sum())
        multiplier = jnp.maximum(before.multiplier + fraction * (pushing - before.multiplier), 0)
        traction = jnp.where(multiplier > 0, before.traction + fraction * (traction - before.traction), 0)
        DUAL[p] = Dual(multiplier, predicted, traction, before.gap + fraction * opened, before.weights)
        LOADED[p] = 1
        return ratio(missed + admissible - pushing - SETTLED * admissible, model.inertia)

    ERROR[island] = each_contact(island, contact, "max")
