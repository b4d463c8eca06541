"""The contacts' part of Newton's linear system, and the forces that its solution gives them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.collision.distance import vertex_weights
from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, each_contact
from cubicsim.engine.collision.pairs import ANCHOR, DUAL, EDGE_EDGE, LAW, LOADED, ON_PLANE, PAIR, PAIRS, Dual
from cubicsim.engine.dofs.vertices import DISPLACEMENT, gathered
from cubicsim.engine.linear import matrix
from cubicsim.engine.linear.matrix import NEWTON_STEP, OWN, SPRING, SPRING_NODES, Spring
from cubicsim.engine.potentials import friction
from cubicsim.engine.potentials.barrier import Barrier
from cubicsim.engine.scene import SETTINGS
from cubicsim.engine.vectors import blend, dot, outer, packed, ratio, tangential, unpacked
from cubicsim.kernel.loops import Hook
from cubicsim.kernel.tables import real

LINEARISE = Hook("linearise")  # (island)

_SETTLED = 0.02  # the fraction of a contact's multiplier by which its predicted force may miss the law
# In ranges a second. A pair that starts within the barrier's range has at first only its own gap for a
# range, so that the barrier holds no energy that nothing put there.
_OPENING = 10


class Model(NamedTuple):
    """Newton's, of a contact."""

    normal: Array
    slip: Array  # (3,), m
    mu: Array
    inertia: Array  # N/m: the pair's mass, over dt²


_MODEL = PAIRS.table("model", Model(real(3), real(3), real(), real()), tiled=True)
_BEFORE = PAIRS.table("before", Dual(real(), real(3), real(3), real(), real(4)), tiled=True)  # the step


def linearise(energy: Callable[..., Array], island: Array) -> None:
    """Makes each contact a spring on its nodes, under the barrier that has this energy."""
    substep, gap = SUBSTEP[island], SETTINGS.gap[0]
    give, opened = friction.GIVE * gap, _OPENING * gap * jnp.maximum(substep.end, 0)

    def contact(c: Array) -> None:
        p, touch = CONTACT[c], TOUCH[c]
        pair, law, dual, normal = PAIR[p], LAW[p], DUAL[p], touch.normal
        weights = vertex_weights(touch.s, touch.t, pair.kind == EDGE_EDGE)
        weights = jnp.where((pair.kind == ON_PLANE) & (np.arange(4) > 0), 0, weights)
        blocks, masses = map(jnp.stack, zip(*(OWN[node] for node in pair.nodes), strict=True))

        # κ = ŵᵀ(H + M/g²)ŵ, in which a vertex that can't move borrows the pair's largest mass. The mean
        # is harmonic, as of the mass that an impulse moves: a barrier as stiff as the heavier side would
        # hold, within the tolerance, more energy than the lighter has.
        fractions = weights**2 * (1 / dot(weights, weights))
        mass = ratio(1, ratio(fractions, jnp.where(masses > 0, masses, masses.max())).sum())
        elastic = jnp.maximum(dot(normal, dot(unpacked(blend(fractions, blocks)), normal)), 0)
        d_hat = jnp.minimum(law.d_hat, law.start_gap + opened)
        barrier = Barrier(energy, d_hat, touch.strength * elastic, touch.strength * mass)
        pushing, firmness, multiplier = barrier.linearised(touch.gap, dual.multiplier, substep.dt)

        moved = blend(weights, gathered(DISPLACEMENT, pair.nodes)) - touch.travel
        slip = tangential(moved + give * ANCHOR.traction[p], normal)
        rubbing, grip = friction.linearised(slip, law.mu * multiplier, give, dual.traction, normal)
        force = jnp.where(mass > 0, pushing * normal + rubbing, 0)
        stiffness = jnp.where(mass > 0, packed(outer(firmness * normal, normal) + grip), 0)
        _MODEL[c] = Model(normal, slip, law.mu, mass * (1 / substep.dt**2))
        _BEFORE[c] = Dual(multiplier, force, dual.traction, touch.gap, weights)
        matrix.add_spring(c, pair.nodes, Spring(jnp.where(masses > 0, weights, 0), stiffness), force)

    each_contact(island, contact)


def revise(island: Array, negligible: Array) -> Array:
    """Moves the duals by their nodes' step lengths towards the predicted forces, made admissible.

    Returns how far they were from that, in metres: a small step alone proves nothing while a contact
    pulls, or holds more than Coulomb allows.
    """
    stuck = jnp.maximum(negligible, friction.GIVE * SETTINGS.gap[0])  # a slip that is no slide

    def contact(c: Array) -> Array:
        spring, model, before, p = SPRING[c], _MODEL[c], _BEFORE[c], CONTACT[c]
        steps, lengths = map(jnp.stack, zip(*(NEWTON_STEP[node] for node in SPRING_NODES[c]), strict=True))
        moved = blend(spring.weights, steps)
        predicted = before.force - dot(unpacked(spring.stiffness), moved)
        pushing, opened = dot(predicted, model.normal), dot(moved, model.normal)
        admissible, slip = jnp.maximum(pushing, 0), model.slip + moved - opened * model.normal
        traction, missed = friction.revised(
            predicted - pushing * model.normal, slip, model.mu * admissible, stuck
        )
        sizes = abs(spring.weights)
        fraction = 1 - ratio(dot(sizes, 1 - lengths), sizes.sum())
        multiplier = jnp.maximum(before.multiplier + fraction * (pushing - before.multiplier), 0)
        traction = jnp.where(multiplier > 0, before.traction + fraction * (traction - before.traction), 0)
        DUAL[p] = Dual(multiplier, predicted, traction, before.gap + fraction * opened, before.weights)
        LOADED[p] = 1
        return ratio(missed + admissible - pushing - _SETTLED * admissible, model.inertia)

    return each_contact(island, contact, "max")
