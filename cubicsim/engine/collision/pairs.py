"""The candidate pairs: those that can touch while every vertex stays in its tube.

A pair keeps its row for as long as it is a candidate, and is one for as long as it has a force, so no
contact ever loses its history. Each island has a range of ORDER, and the same range of any other list
that holds some of its pairs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.scene import BODIES, PRE_ROLL, WORLD
from cubicsim.kernel.loops import each, when
from cubicsim.kernel.tables import Space, Table, real, whole

PAIRS = Space("pairs")
ON_PLANE, POINT_TRIANGLE, EDGE_EDGE = KINDS = range(3)
_OPENING = 10  # ranges a second


class Pair(NamedTuple):
    nodes: Array  # (4,), in the order of distance.py. On a plane, all are the one vertex.
    first: Array  # the body of the first node
    second: Array
    kind: Array


class Law(NamedTuple):
    offset: Array  # m: the distance that counts as touching
    d_hat: Array  # m: less than the scene's for close neighbours in one mesh
    start_gap: Array  # m: from which the range opens
    mu: Array

    def range_at(self, time: Array, gap: Array) -> Array:
        """A pair that starts within range at first has only its own gap for one, and so no energy."""
        return jnp.minimum(self.d_hat, self.start_gap + _OPENING * gap * jnp.maximum(time + PRE_ROLL[0], 0))


class Separation(NamedTuple):
    """A direction that is known to part the pair in the safe pose, or zero."""

    direction: Array
    reach: Array  # m: offset and range together; negated if it may not part the pair as the substep began


class Dual(NamedTuple):
    """What the last linear solve found."""

    multiplier: Array  # N: the normal force λ
    force: Array  # (3,), N: on the first element; what the bodies were balanced with
    traction: Array  # (3,): friction, as a fraction of its limit μλ
    gap: Array  # m
    weights: Array  # (4,): of the vertices


class Grip(NamedTuple):
    multiplier: Array
    traction: Array


class Ranges(NamedTuple):
    """Where an island's pairs of each kind begin, and where they end."""

    planes: Array
    points: Array
    edges: Array
    last: Array


PAIR_ROW = Pair(whole(4), whole(), whole(), whole())
PAIR = PAIRS.table("pair", PAIR_ROW)
LAW = PAIRS.table("law", Law(*[real()] * 4), varies=True)
SEPARATION = PAIRS.table("separation", Separation(real(3), real()))
LOADED = PAIRS.table("loaded", whole())  # whether it has had a force in this step. If not, the rest is zero.
DUAL = PAIRS.table("dual", Dual(real(), real(3), real(3), real(), real(4)), varies=True)
ANCHOR = PAIRS.table("anchor", Grip(real(), real(3)), varies=True)  # as the substep began
FIRST_ANCHOR = PAIRS.table("first_anchor", Grip(real(), real(3)))  # as the step began
MEAN_FORCE = PAIRS.table("mean_force", real(3), varies=True)  # N: over the step

# The torque against rolling over its limit: likewise now, as the substep began, and as the step did.
ROLL, ROLL_ANCHOR = (PAIRS.table(name, real(3), varies=True) for name in ("roll", "roll_anchor"))
FIRST_ROLL = PAIRS.table("first_roll", real(3))
LEVER = PAIRS.table("lever", real(3))  # m: from between its closest points to where its round surfaces meet
LISTED = PAIRS.table("listed", whole())  # the rows in use
LENGTH = WORLD.table("pairs", whole())  # of LISTED
ORDER = PAIRS.table("order", whole())  # the same, by island and kind
RANGES = BODIES.table("pair_ranges", Ranges(*[whole()] * 4))


def each_listed(body: Callable[[Array], Any], *reductions: str) -> Any:
    return each(PAIRS, 0, LENGTH[0], lambda k: body(LISTED[k]), *reductions)


def each_pair(island: Array, body: Callable[[Array], Any], *reductions: str) -> Any:
    ranges = RANGES[island]
    return each(PAIRS, ranges.planes, ranges.last, lambda k: body(ORDER[k]), *reductions)


def each_loaded(island: Array, body: Callable[[Array], None]) -> None:
    each_pair(island, lambda p: when(LOADED[p] > 0, lambda: body(p)))


def has_force(p: Array) -> Array:
    multiplier, force = DUAL[p][:2]
    return (multiplier > 0) | (force != 0).any()


def keep(island: Array, share: Array) -> None:
    """Friction's anchors move on, after a substep that was this share of the step."""

    def loaded(p: Array) -> None:
        dual = DUAL[p]
        ANCHOR[p] = Grip(dual.multiplier, jnp.where(dual.multiplier > 0, dual.traction, 0))
        ROLL_ANCHOR[p] = jnp.where(dual.multiplier > 0, ROLL[p], 0)
        MEAN_FORCE.add(p, share * dual.force)

    each_loaded(island, loaded)


def drop(island: Array) -> None:
    """Puts the duals back to where the substep began."""

    def loaded(p: Array) -> None:
        anchor, ROLL[p] = ANCHOR[p], ROLL_ANCHOR[p]
        DUAL[p], SEPARATION[p] = Dual(anchor.multiplier, 0, anchor.traction, 0, 0), 0  # type: ignore[arg-type]

    each_loaded(island, loaded)


def rewind(island: Array) -> None:
    """To where the step began."""

    def pair(p: Array) -> None:
        ANCHOR[p], MEAN_FORCE[p], SEPARATION[p] = FIRST_ANCHOR[p], 0, 0
        ROLL_ANCHOR[p] = FIRST_ROLL[p]

    each_pair(island, pair)
    drop(island)


def end_step(p: Array) -> None:
    """Of a loaded pair."""
    FIRST_ANCHOR[p], FIRST_ROLL[p], MEAN_FORCE[p] = ANCHOR[p], ROLL_ANCHOR[p], 0
    when(ANCHOR.multiplier[p] <= 0, lambda: release(p))


def release(p: Array) -> None:
    """Leaves a pair with no force and no history."""
    tables: tuple[Table, ...] = LOADED, DUAL, ANCHOR, FIRST_ANCHOR, ROLL, ROLL_ANCHOR, FIRST_ROLL, MEAN_FORCE
    for table in tables:
        table[p] = 0
