"""Finding the impacts in a solved substep, so that each has its own time and normal.

A contact that is new and approaching is an impact, unless it only passes an edge, or stops so little of a
deformable body that the step resolves it. If it is to rebound, the substep is cut to end just short of
the barrier, and there `rebounds.py` makes the velocities jump.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import substeps
from cubicsim.engine.clocks import CLOCK, SUBSTEP, seconds
from cubicsim.engine.collision import accd, pairs, planes
from cubicsim.engine.collision.candidates import agreed, exception
from cubicsim.engine.collision.distance import polygon_of
from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, each_contact, measured, polygon_at
from cubicsim.engine.collision.pairs import ANCHOR, DUAL, EDGE_EDGE, LAW, ON_PLANE, PAIR, PAIRS, Pair
from cubicsim.engine.dofs import rigid
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, MASS, MOTION, REMAINDER, SOLVED, gathered
from cubicsim.engine.linear.matrix import OWN
from cubicsim.engine.memory import Settling
from cubicsim.engine.potentials.contact import weights_of
from cubicsim.engine.scene import BODIES, MATERIAL, OPTIONS, SETTINGS, TICKS, each_member
from cubicsim.engine.substeps import TALLY
from cubicsim.engine.vectors import blend, dot, norm, ratio
from cubicsim.kernel.loops import Hook, count, either, when
from cubicsim.kernel.tables import real, whole

SLOWEST = 3  # tolerances: a slower approach is no impact
_SHORTEST_HOP = 2  # steps on the way up. A lower bounce is none, so that bouncing ends.
_SUDDEN = 0.25  # of a deformable body's mass. Contacts that stop less are resolved by the step.
_MOST = 1024  # events in an island's step, after which impacts have no rebound
_AT_ONCE = 24  # likewise, jumps with no time between them
# In ranges of the barrier: the gap within which a pair rebounds, that which a cut aims for, and that which
# a pair keeps if it only passes by.
_WINDOW, _AIM, _GRAZING = 1.5, 1.1, 0.25
_ACCD_LIMIT = 64

REBOUND = Hook("rebound")  # (island)
IDLE, HOLDS, REBOUNDS = range(3)
PART = PAIRS.table("part_in_jump", whole())  # one of those
IS_FIRST = BODIES.table("is_first_jump", whole())  # of the island's step
_APPROACH = PAIRS.table("approach", real())  # m/s, of an impact; or 0
_IN_A_ROW = BODIES.table("jumps_in_a_row", whole())
_STOPPED = BODIES.table("stopped", real())  # kg, and then as a fraction of its mass


def restitution(pair: Pair) -> Array:
    """A pair that adheres has none, unless it gives its own."""
    own = exception(pair.first, pair.second)
    special = jnp.where((own.restitution < 0) & (own.adhesion > 0), 0, own.restitution)
    return agreed(
        MATERIAL.restitution[pair.first], MATERIAL.restitution[pair.second], special, SETTINGS.restitution[0]
    )


def velocity_of(i: Array, dt: Array) -> Array:
    """As the substep begins. What follows a script has the script's."""
    return jnp.where(OWN.mass[i] > 0, MOTION.velocity[i], DISPLACEMENT[i] / dt)


def falling(pair: Pair, weights: Array, normal: Array) -> Array:
    """The acceleration with which a pair was closing, as far as gravity can account for it."""
    gravity = norm(SETTINGS.gravity[0])
    accelerations = jnp.stack([jnp.where(OWN.mass[i] > 0, MOTION.acceleration[i], 0) for i in pair.nodes])
    return jnp.clip(-dot(normal, blend(weights, accelerations)), -gravity, gravity)


def judge(island: Array) -> None:
    substep, slowest = SUBSTEP[island], SLOWEST * SETTINGS.tolerance[0]

    def find(c: Array) -> Array:
        def new() -> Array:
            pair, touch, start = PAIR[p], TOUCH[c], measured(p, at_end=False)
            moves = jnp.stack([substep.dt * velocity_of(i, substep.dt) for i in pair.nodes])
            closing, closed = (
                -dot(touch.normal, blend(weights_of(pair, touch), own) - touch.travel)
                for own in (moves, gathered(DISPLACEMENT, pair.nodes))
            )
            approach = -dot(start.normal, blend(weights_of(pair, start), moves) - start.travel)
            approach = jnp.maximum(approach, closing) / substep.dt
            far = 1 + 2 * ratio(SETTINGS.gap[0], approach * substep.dt)
            hits = (approach > slowest) & (_time_to(p, far * moves, far, 0.0, _GRAZING) < 1)
            stopped = DUAL.multiplier[p] * substep.h**2 / jnp.maximum(closing - closed, slowest * substep.dt)
            for body in pair.first, pair.second:
                _STOPPED.add(body, jnp.where(hits, stopped, 0))
            return jnp.where(hits, approach, 0)

        p = CONTACT[c]
        _APPROACH[p] = approach = either(
            (DUAL.multiplier[p] > 0) & (ANCHOR.multiplier[p] <= 0), new, lambda: 0.0
        )
        return approach

    each_member(island, lambda body: _STOPPED.__setitem__(body, 0))
    when(
        substeps.AGAIN[island] == 0,
        lambda: when(each_contact(island, find, "max") > 0, lambda: _meet(island)),
    )


def settle(body: Array, event: Array) -> None:
    _IN_A_ROW[body] = jnp.where(event == Settling.DROP, _IN_A_ROW[body], 0)


def forgo(island: Array) -> None:
    """The jump was not found, so the barrier stops the bodies instead."""
    each_member(island, lambda body: _IN_A_ROW.__setitem__(body, _AT_ONCE))


def _time_to(p: Array, moves: Array, planes_moved: Array | float, gap: float, within: float) -> Array:
    """The fraction of the straight moves that takes a pair to `gap` ranges, and at most `within` more."""
    pair, law = PAIR[p], LAW[p]

    def against_plane() -> Array:
        own = planes.HEIGHTS[p]
        height = own.start + dot(own.normal, REMAINDER[pair.nodes[0]]) - (gap + within / 2) * law.d_hat
        closing = planes_moved * (own.start - own.end) - dot(own.normal, moves[0])
        return jnp.where(closing > jnp.maximum(height, 0), ratio(jnp.maximum(height, 0), closing), 1)

    def between_elements() -> Array:
        start, edges = polygon_at(pair, REMAINDER), pair.kind == EDGE_EDGE
        end = start + polygon_of(moves, edges)
        move = accd.Move(start, end, edges, law.offset + gap * law.d_hat, 2 * within * law.d_hat, 0)
        return accd.advance(move, 0.5, _ACCD_LIMIT, move.error()).toi

    return either(pair.kind == ON_PLANE, against_plane, between_elements)


def _meet(island: Array) -> None:
    substep, size = SUBSTEP[island], CLOCK.size[island]
    events, in_a_row = each_member(island, lambda body: (TALLY.events[body], _IN_A_ROW[body]), "max", "max")
    may_rebound = (events < _MOST) & (in_a_row < _AT_ONCE)

    def weigh(body: Array) -> None:
        _STOPPED[body] = ratio(_STOPPED[body], SOLVED.of_body(body, lambda i: MASS[i], "add"))

    def sort(c: Array) -> Array:
        """The fraction of the substep after which it is to rebound."""
        pair, law, touch = PAIR[p := CONTACT[c]], LAW[p], measured(p, at_end=False)
        sides = (pair.first, pair.nodes[0], True), (pair.second, pair.nodes[1], pair.kind != ON_PLANE)
        is_soft = [
            is_node & (rigid.FIRST_NODE[body] < 0) & (INERTIA.mass[i] > 0) for body, i, is_node in sides
        ]
        is_stopped = [is_node & (OWN.mass[i] > 0) & (_STOPPED[body] > _SUDDEN) for body, i, is_node in sides]
        is_sudden = (_APPROACH[p] > 0) & (~(is_soft[0] | is_soft[1]) | is_stopped[0] | is_stopped[1])
        slowing = abs(falling(pair, weights_of(pair, touch), touch.normal))
        rebounds = (
            is_sudden
            & may_rebound
            & (restitution(pair) * _APPROACH[p] > _SHORTEST_HOP * slowing * seconds(TICKS))
        )
        is_near = touch.gap < _WINDOW * law.d_hat
        holds = is_near & ((ANCHOR.multiplier[p] > 0) | (_APPROACH[p] > 0))
        PART[p] = jnp.where(rebounds & is_near, REBOUNDS, jnp.where(holds, HOLDS, IDLE))
        return either(rebounds, lambda: jnp.where(is_near, 0, _cut(p, substep.dt)), lambda: 1.0)

    def cut() -> None:
        substeps.AGAIN[island] = jnp.maximum((fraction * size.astype(fraction.dtype)).astype(np.int32), 1)

    def jump() -> None:
        IS_FIRST[island] = (
            each_member(island, lambda body: TALLY.events[body] - TALLY.substeps[body], "max") <= 0
        )
        REBOUND(island)
        each_member(island, lambda body: _IN_A_ROW.add(body, 1))
        each_member(island, lambda body: CLOCK.before.__setitem__(body, 0))
        substeps.AGAIN[island] = TICKS
        when(_IN_A_ROW[island] <= _AT_ONCE, lambda: substeps.pause(island, substeps.JUMP))

    each_member(island, weigh)
    pairs.each_pair(island, lambda p: PART.__setitem__(p, IDLE))
    fraction = each_contact(island, sort, "min")
    when(fraction < 1, lambda: either(fraction > 0, cut, jump))


def _cut(p: Array, dt: Array) -> Array:
    """A path that curves is taken as its chord, and then as the chord of the part that is left."""

    def refine(_: Array, fraction: Array) -> Array:
        t = fraction * dt
        curve = jnp.where(OPTIONS.integrator[0] > 0, 0.5, 1) * t**2
        moves = jnp.stack(
            [
                t * velocity_of(i, dt) + jnp.where(OWN.mass[i] > 0, curve * MOTION.acceleration[i], 0)
                for i in PAIR.nodes[p]
            ]
        )
        return jnp.minimum(2 * fraction * _time_to(p, 2 * moves, 2 * fraction, _AIM, 0.1), 1)

    fraction = count(0, 2, refine, jnp.ones_like(dt))
    return jnp.where((fraction > 0) & (fraction < 1), fraction, 0.5)
