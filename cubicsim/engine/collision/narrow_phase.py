"""The narrow phase: how much of an island's move is safe, and which pairs it presses on.

Each pair is linearised at the furthest point that is safe for it alone. So one that the move would
carry through is met where it would hit, and pushes back in the very next solve.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.collision import accd, planes
from cubicsim.engine.collision.distance import closest, heights, point_at, polygon_of
from cubicsim.engine.collision.pairs import (
    EDGE_EDGE,
    LAW,
    ON_PLANE,
    ORDER,
    PAIR,
    PAIRS,
    RANGES,
    SEPARATION,
    Pair,
    Separation,
    each_pair,
    has_force,
)
from cubicsim.engine.dofs.vertices import REMAINDER, ROUNDED, SAFE, TRIAL, VALUE, gathered
from cubicsim.engine.scene import BODIES, GRAIN, SETTINGS
from cubicsim.engine.vectors import cross, dot, epsilon, largest, ratio, unit
from cubicsim.kernel.loops import append, each, either, when
from cubicsim.kernel.tables import Table, real, whole

_ACCD_LIMIT = 64
_PARALLEL = 1e-2  # sin² of the angle below which two edges leave their contact to their ends
_WEAKEST = 1e-6


class Touch(NamedTuple):
    s: Any  # with `t`, the closest point in the polygon
    t: Any
    gap: Array  # at the end of the move, along `normal`: negative if the pair went through
    strength: Any  # from 1, down to nothing for parallel edges
    normal: Array
    travel: Any  # (3,), m: of a plane


class Impact(NamedTuple):
    toi: Array  # the fraction of the move that is safe for all
    blocker: Array  # a pair that stops it, or a negative number
    min_gap: Array  # m, with each pair as far along as is safe for it
    stuck: Array  # pairs that stopped where they began, at a gap that is mostly rounding


_REDUCTIONS = "min", "max", "min", "add"
CONTACT = PAIRS.table("contact", whole())  # the pairs that are pressed, in each island's range
TOUCH = PAIRS.table("touch", Touch(real(), real(), real(), real(), real(3), real(3)), varies=True)
_CONTACTS = BODIES.table("contacts", whole())
_NEAR = PAIRS.table("near", whole())  # twice each pair, plus 1 if it is two edges
_NEARS = BODIES.table("nears", whole())


def each_contact(island: Array, body: Callable[[Array], Any], *reductions: str, grain: Any = None) -> Any:
    first = contacts_start(island)
    return each(PAIRS, first, first + _CONTACTS[island], body, *reductions, grain=grain)


def contacts_start(island: Array) -> Array:
    return RANGES.planes[island] & -8  # as it is; this tells the emitter


def detect(island: Array, slack: Array, planes_safe: Array, from_start: Array) -> Impact:
    """Tests the straight move from the safe pose to the trial, and lists the contacts.

    A gap may shrink to `slack` of what it was. `planes_safe` is how much of their motion the planes have
    made in the safe pose, and `from_start` whether that is the pose in which the substep began.
    """
    ranges, first, d_hat = RANGES[island], contacts_start(island), SETTINGS.gap[0]
    _CONTACTS[island], _NEARS[island] = 0, 0

    def noted(p: Array, touch: Touch, in_range: Array, toi: Array, nearest: Array, stuck: Any) -> Impact:
        append(in_range | has_force(p), _CONTACTS, island, first, (CONTACT, p), (TOUCH, touch))
        return Impact(toi, jnp.where(toi >= 1, -1, p), jnp.where(in_range, nearest, d_hat), stuck)

    def against_plane(p: Array, node: Array, _: Array) -> Impact:
        own, safe, trial = planes.HEIGHTS[p], SAFE[node], TRIAL[node]
        gap = own.end + dot(own.normal, trial)
        before = own.start + planes_safe * (own.end - own.start) + dot(own.normal, safe)
        error = 4 * epsilon(gap) * (largest(safe) + largest(trial) + abs(own.start))
        floor = slack * jnp.minimum(before, d_hat) + error
        clear = (gap > floor) | ((gap >= before) & (before > 0))
        toi = jnp.where(clear, 1, ratio(jnp.maximum(before - floor, 0), before - gap))
        nearest = jnp.where(clear, gap, jnp.minimum(floor, before))
        return noted(p, Touch(0, 0, gap, 1, own.normal, own.travel), gap < d_hat, toi, nearest, 0)

    def sift(k: Array) -> None:
        """A direction that parts a pair in two poses does so all the way between them."""
        p, edges = ORDER[k], k >= ranges.edges
        known, corners = SEPARATION[p], [ROUNDED[node] for node in PAIR.nodes[p]]
        polygon = polygon_of(jnp.stack([corner.position for corner in corners]), edges)
        wanted = abs(known.reach) + sum(corner.error for corner in corners)
        apart = (heights(polygon, known.direction, edges) > wanted).all() & ((known.reach > 0) | ~from_start)
        append(~apart, _NEARS, island, first, (_NEAR, 2 * p + edges))

    def between_elements(k: Array) -> Impact:
        near = _NEAR[k]
        p, edges = near >> 1, near & 1 > 0
        nodes, law = PAIR.nodes[p], LAW[p]
        value, safe, trial = (gathered(table, nodes) for table in (VALUE, SAFE, TRIAL))
        coarse, travel = polygon_of(value, edges), 2 * jnp.maximum(largest(safe[:2]), largest(trial[:2]))
        start, end = coarse + polygon_of(safe, edges), coarse + polygon_of(trial, edges)
        move = accd.Move(start, end, edges, law.offset, law.d_hat, travel)
        toi, points, separating, clearance, _, stuck = accd.advance(move, slack, _ACCD_LIMIT, move.error())
        gap = dot(points.normal, point_at(end, points.s, points.t)) - law.offset
        reach = law.offset + law.d_hat
        direction = jnp.where((clearance > law.d_hat) & ~has_force(p), separating, 0)
        # Most have none before or after, and threads that write neighbouring rows hold each other up.
        when(
            (direction != 0).any() | (SEPARATION.direction[p] != 0).any(),
            lambda: SEPARATION.__setitem__(p, Separation(direction, jnp.where(from_start, reach, -reach))),
        )
        touch = Touch(points.s, points.t, gap, _strength(end, edges), points.normal, 0)
        return noted(p, touch, gap < law.d_hat, toi, points.distance - law.offset, stuck)

    a = Impact(*planes.each_pair(island, against_plane, *_REDUCTIONS))
    each(PAIRS, ranges.points, ranges.last, sift, grain=GRAIN.tests)
    b = Impact(
        *each(PAIRS, first, first + _NEARS[island], between_elements, *_REDUCTIONS, grain=GRAIN.contacts)
    )
    return Impact(
        jnp.minimum(jnp.minimum(a.toi, b.toi), 1),
        jnp.maximum(a.blocker, b.blocker),
        jnp.minimum(jnp.minimum(a.min_gap, b.min_gap), d_hat),
        a.stuck + b.stuck,
    )


def relist(island: Array, is_wanted: Callable[[Array], Array]) -> None:
    """Makes the contacts those of the island's pairs that are wanted. They are still to be measured."""
    _CONTACTS[island] = 0
    each_pair(island, lambda p: append(is_wanted(p), _CONTACTS, island, contacts_start(island), (CONTACT, p)))


def polygon_at(pair: Pair, remainders: Table[Array]) -> Array:
    edges = pair.kind == EDGE_EDGE
    return polygon_of(gathered(VALUE, pair.nodes), edges) + polygon_of(
        gathered(remainders, pair.nodes), edges
    )


def measured(p: Array, at_end: bool) -> Touch:
    """A pair in the trial pose, or else as the substep began."""
    pair, remainders = PAIR[p], TRIAL if at_end else REMAINDER

    def against_plane() -> Touch:
        own = planes.HEIGHTS[p]
        gap = (own.end if at_end else own.start) + dot(own.normal, remainders[pair.nodes[0]])
        return Touch(0.0, 0.0, gap, 1.0, own.normal, own.travel)

    def between_elements() -> Touch:
        polygon, edges = polygon_at(pair, remainders), pair.kind == EDGE_EDGE
        s, t, normal, distance = closest(polygon, edges)[0]
        return Touch(s, t, distance - LAW.offset[p], _strength(polygon, edges), normal, 0 * normal)

    return either(pair.kind == ON_PLANE, against_plane, between_elements)


def _strength(polygon: Array, edges: Array) -> Array:
    """The closest points of parallel edges jump from end to end, so their force fades out."""
    crossing = cross(unit(polygon[1]), unit(polygon[2]))
    skew = jnp.minimum(dot(crossing, crossing) * (1 / _PARALLEL), 1)
    return jnp.where(edges, jnp.maximum((skew * (2 - skew)) ** 2, _WEAKEST), 1)
