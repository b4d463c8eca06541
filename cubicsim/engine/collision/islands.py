"""Islands: the bodies that candidate pairs tie together. What can't move ties nothing."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import DT, TIME
from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.pairs import KINDS, LISTED, ORDER, PAIR, PAIRS, RANGES, Pair, Ranges
from cubicsim.engine.dofs.vertices import SOLVED
from cubicsim.engine.scene import (
    BODIES,
    GRAIN,
    ISLAND,
    MEMBERS,
    MEMBERS_A_NODE,
    MEMBERS_OF,
    MOVES_UNTIL,
    ROLE,
    STEP,
    WORLD,
    Range,
    each_mesh,
)
from cubicsim.kernel.loops import claim, each, repeat, when
from cubicsim.kernel.tables import TILE, Table, whole

_SETTLING = 3.5  # steps
REGROUPED = BODIES.table("regrouped", whole())  # whether an island has changed since it last looked
_BEFORE, _PLACE, _SIZE, _NODES, _SPLITS = (
    BODIES.table(name, whole()) for name in ("before", "place", "size", "island_nodes", "splits")
)
SEARCHED_IN = BODIES.table("searched_in", whole())  # 1 more than the step of a body's last search
_COUNTS, _STARTS = (BODIES.times(len(KINDS)).table(name, whole()) for name in ("counts", "starts"))
_KEY, _RANK = PAIRS.table("key", whole()), PAIRS.table("rank", whole())
_TAKEN = WORLD.times(2).table("taken", whole())


def root_of(labels: Table[Array], item: Array) -> Array:
    return repeat(lambda at: labels[at] != at, lambda at: labels[at], labels[item])


def unite(labels: Table[Array], a: Array, b: Array, condition: Any = True) -> None:
    """Union–find, in which each item's label leads to the lowest of its set.

    Of items that link one root at once only one prevails, so each tries until its own ends are united.
    """

    def link(_: Array) -> Array:
        first, second = root_of(labels, a), root_of(labels, b)
        lowest = jnp.minimum(first, second)
        labels.lower(jnp.maximum(first, second), lowest)
        for end, own in ((a, first), (b, second)):
            labels.lower(end, own)
        return first != second

    repeat(lambda apart: apart, link, condition & (labels[a] != labels[b]))


def can_tie(body: Array) -> Array:
    """A collider takes a step to come to rest, and one more to get tubes that stand still."""
    return TIME[0][0] < MOVES_UNTIL[body] + _SETTLING * DT[0][0]


def split(is_fresh: Table[Array]) -> None:
    """Undoes the islands in which a body has its first search of the step.

    Later searches only join islands, so the starts again that their meetings cause come to an end.
    """

    def clear(body: Array) -> None:
        _BEFORE[body], _SPLITS[body] = ISLAND[body], 0

    def mark(body: Array) -> None:
        def first_search() -> None:
            _SPLITS[ISLAND[body]], SEARCHED_IN[body] = 1, STEP[0] + 1

        when((is_fresh[body] > 0) & (SEARCHED_IN[body] <= STEP[0]), first_search)

    def undo(body: Array) -> None:
        ISLAND[body] = jnp.where(_SPLITS[ISLAND[body]] > 0, body, ISLAND[body])

    for turn in (clear, mark, undo):
        each_mesh(turn)


def tie(a: Array, b: Array) -> None:
    unite(ISLAND, a, b, can_tie(a) & can_tie(b))


def regroup() -> None:
    """Lists each island's members and its pairs, in the order that they had: a counting sort."""
    _TAKEN[0], _TAKEN[1] = 0, 0
    each_mesh(lambda body: unite(ISLAND, body, ROLE.assembly[body], ROLE.is_fixed[body] == 0))
    pairs.each_listed(lambda p: tie(*PAIR[p][1:3]))

    def find(body: Array) -> None:
        _PLACE[body], _SIZE[body], _NODES[body] = root_of(ISLAND, body), 0, 0
        for kind in KINDS:
            _COUNTS[len(KINDS) * body + kind] = 0

    def count_member(body: Array) -> None:
        ISLAND[body] = island = _PLACE[body]
        _PLACE[body] = claim(_SIZE, island, 1 - ROLE.is_fixed[body])
        _NODES.add(island, TILE * (SOLVED.ranges.last[body] - SOLVED.ranges.first[body]))
        when(island != _BEFORE[body], lambda: REGROUPED.lift(island, 1))

    def count_pair(k: Array) -> None:
        _KEY[k] = key = _key(PAIR[LISTED[k]])
        _RANK[k] = claim(_COUNTS, key)

    def make_room(island: Array) -> None:
        first = claim(_TAKEN, 0, size := _SIZE[island])
        MEMBERS_OF[island] = Range(first, first + size)
        MEMBERS_A_NODE[island] = size / jnp.maximum(_NODES[island] + GRAIN.body * size, 1)
        counts = [_COUNTS[len(KINDS) * island + kind] for kind in KINDS]
        starts = [claim(_TAKEN, 1, (sum(counts) + TILE - 1) & -TILE)]
        for kind, own in enumerate(counts):
            _STARTS[len(KINDS) * island + kind] = starts[-1]
            starts.append(starts[-1] + own)
        RANGES[island] = Ranges(*starts)

    def place_member(body: Array) -> None:
        def put() -> None:
            MEMBERS[MEMBERS_OF.first[ISLAND[body]] + _PLACE[body]] = body

        when(ROLE.is_fixed[body] == 0, put)

    def place_pair(k: Array) -> None:
        ORDER[_STARTS[_KEY[k]] + _RANK[k]] = LISTED[k]

    each_mesh(find)
    each_mesh(count_member)
    each(PAIRS, 0, pairs.LENGTH[0], count_pair)
    each_mesh(make_room)
    each_mesh(place_member)
    each(PAIRS, 0, pairs.LENGTH[0], place_pair)


def _key(pair: Pair) -> Array:
    body = jnp.where(ROLE.is_collider[pair.first] > 0, pair.second, pair.first)
    return len(KINDS) * ISLAND[body] + pair.kind
