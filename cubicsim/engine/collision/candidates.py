"""Puts the pairs that a search has found in the place of the new tubes' old ones."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.collision import pairs, tubes
from cubicsim.engine.collision.distance import closest, polygon_of
from cubicsim.engine.collision.pairs import (
    EDGE_EDGE,
    LAW,
    LENGTH,
    LISTED,
    LOADED,
    ON_PLANE,
    PAIR,
    PAIR_ROW,
    PAIRS,
    SEPARATION,
    Law,
    Pair,
)
from cubicsim.engine.dofs.vertices import NODES, OFFSET, gathered
from cubicsim.engine.scene import BODIES, MATERIAL, ROLE, SETTINGS, WORLD, Range
from cubicsim.engine.vectors import choose
from cubicsim.kernel.loops import append, count, each, repeat, when
from cubicsim.kernel.tables import Space, real, whole

_NEIGHBOURS = 0.8  # of their distance at rest: the most offset and range that two elements of a mesh have
_MIXER = -1640531535  # 2³² over the golden ratio


class Agreement(NamedTuple):
    collide: Array
    friction: Array  # this and the next are negative if the pair of bodies gives none
    restitution: Array
    adhesion: Array  # Pa
    bonded: Array  # the source of the body whose vertices bond, or -1


class Group(NamedTuple):
    """The exception of two bodies is at the first's row plus the second's column."""

    row: Array
    column: Array


FOUND = Space("found")
NEW = FOUND.table("pair", PAIR_ROW)
NEWS = WORLD.table("found", whole())
FRESH = BODIES.table("fresh", whole())  # whether a body has new tubes in this search
START_GAP = NODES.table("start_gap", real())  # of a vertex's closest pair at time 0, if that is within d̂
# For each body, those that it keeps a range of its own with, since they started so close.
CLOSE_TO = BODIES.table("close_to", Range(whole(), whole()))
CLOSE_BODY, CLOSE_RANGE = Space("close").table("body", whole()), Space("close").table("range", real())
SHAPES = NODES.times(2).table("shapes", real(3))  # where the scene has each at rest, and then at the start
GROUP = BODIES.table("group", Group(whole(), whole()))
EXCEPTIONS = Space("exceptions").table("entry", Agreement(*[real()] * 5), varies=True)
ROWS_USED = WORLD.table("rows_used", whole())  # of PAIRS, ever

FREE, FREES = PAIRS.table("free", whole()), WORLD.table("frees", whole())  # the rows among those not in use
_STAYING, _HELD = PAIRS.table("staying", whole()), PAIRS.table("held", whole())
_ADDED = FOUND.table("added", whole())
_STAYERS, _HOLDS, _ADDS = (WORLD.table(name, whole()) for name in ("stayers", "holds", "adds"))
_HASHED = PAIRS.times(4).table("hashed", whole())  # the held pairs by their nodes, or -1


def exception(a: Array, b: Array) -> Agreement:
    return EXCEPTIONS[GROUP.row[a] + GROUP.column[b]]


def agreed(first: Array, second: Array, special: Array, usual: Array) -> Array:
    """A coefficient is the pair's, or else the smaller of the bodies', or else the scene's."""
    own = jnp.where((first >= 0) & (second >= 0), jnp.minimum(first, second), jnp.maximum(first, second))
    return jnp.where(special >= 0, special, jnp.where(own >= 0, own, usual))


def friction_of(pair: Pair, first_factor: Any, second_factor: Any) -> Array:
    """The factors are on the two bodies' own coefficients."""
    first, second = (
        MATERIAL.friction[pair.first] * first_factor,
        MATERIAL.friction[pair.second] * second_factor,
    )
    return agreed(first, second, exception(pair.first, pair.second).friction, SETTINGS.friction[0])


def replace_stale() -> None:
    _STAYERS[0], _HOLDS[0], _ADDS[0] = 0, 0, 0

    def sort_out(p: Array) -> None:
        pair = PAIR[p]
        is_stale = (FRESH[pair.first] | FRESH[pair.second]) & gathered(tubes.IS_NEW, pair.nodes).max() > 0
        is_loaded = LOADED[p] > 0
        append(~is_stale | is_loaded, _STAYERS, 0, 0, (_STAYING, p))
        append(is_stale & is_loaded, _HOLDS, 0, 0, (_HELD, p))
        append(is_stale & ~is_loaded, FREES, 0, 0, (FREE, p))

    pairs.each_listed(sort_out)
    size = _hash_held()
    each(FOUND, 0, NEWS[0], lambda k: append(~_is_held(NEW[k], size), _ADDS, 0, 0, (_ADDED, k)))
    staying, added, free, used = _STAYERS[0], _ADDS[0], FREES[0], ROWS_USED[0]

    def stay(k: Array) -> None:
        LISTED[k] = _STAYING[k]

    def add(k: Array) -> None:
        LISTED[staying + k] = p = jnp.where(k < free, FREE[jnp.maximum(free - 1 - k, 0)], used + k - free)
        PAIR[p] = pair = NEW[_ADDED[k]]
        LAW[p], SEPARATION[p] = law_of(pair), 0
        pairs.release(p)

    each(PAIRS, 0, staying, stay)
    each(FOUND, 0, added, add)
    LENGTH[0], FREES[0] = staying + added, jnp.maximum(free - added, 0)
    ROWS_USED[0] = used + jnp.maximum(added - free, 0)


def _hash(pair: Pair) -> Array:
    mixed = pair.second
    for node in pair.nodes:
        mixed = (mixed + node) * _MIXER
    return mixed ^ (mixed >> 15)


def _hash_held() -> Array:
    """By linear probing, so none is ever lost. Returns the table's size."""
    size = repeat(lambda size: size < 2 * _HOLDS[0], lambda size: 2 * size, jnp.int32(8))
    each(PAIRS.times(4), 0, size, lambda k: _HASHED.__setitem__(k, -1))

    def enter(k: Array) -> None:
        def probe(at: Array) -> Array:
            when(_HASHED[at] < 0, lambda: _HASHED.__setitem__(at, p))
            return jnp.where(_HASHED[at] == p, -1, (at + 1) & (size - 1))

        p = _HELD[k]
        repeat(lambda at: at >= 0, probe, _hash(PAIR[p]) & (size - 1))

    each(PAIRS, 0, _HOLDS[0], enter)
    return size


def _is_held(pair: Pair, size: Array) -> Array:
    def probe(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        other, at = PAIR[loop[1]], (loop[0] + 1) & (size - 1)
        same = (other.nodes == pair.nodes).all() & (other.kind == pair.kind) & (other.second == pair.second)
        return at, jnp.where(same, -1, _HASHED[at]), same

    first = _hash(pair) & (size - 1)
    return repeat(lambda loop: loop[1] >= 0, probe, (first, _HASHED[first], jnp.bool_(False)))[2]


def law_of(pair: Pair) -> Law:
    settings = SETTINGS[0]
    (a, b, c, d), edges = gathered(OFFSET, pair.nodes), pair.kind == EDGE_EDGE
    # An element is as thick as its thickest corner.
    other = jnp.maximum(jnp.maximum(b, d), jnp.where(edges, 0, c))
    offset = jnp.maximum(a, jnp.where(edges, c, 0)) + jnp.where(pair.kind == ON_PLANE, 0, other)

    def in_shape(shape: Array, scale: Array) -> Array:
        """Neighbours that lie closer at rest than their thickness and range must not inflate their mesh."""
        corners = gathered(SHAPES, 2 * pair.nodes + shape)
        distance = closest(polygon_of(corners, edges), edges)[0].distance
        return jnp.minimum(scale, jnp.maximum(_NEIGHBOURS * distance / (offset + settings.gap), 1e-3))

    shapes = jnp.where((pair.first == pair.second) & (pair.kind != ON_PLANE), ROLE.shapes[pair.first], 0)
    scale = count(0, shapes, in_shape, jnp.ones_like(offset))
    mu = friction_of(pair, 1, 1)
    # A collider may be close to very many.
    own, other = choose(
        ROLE.is_collider[pair.first] > 0, (pair.second, pair.first), (pair.first, pair.second)
    )

    def narrowed(k: Array, d_hat: Array) -> Array:
        return jnp.where(CLOSE_BODY[k] == other, jnp.minimum(d_hat, CLOSE_RANGE[k]), d_hat)

    d_hat = count(*CLOSE_TO[own], narrowed, scale * settings.gap)
    return Law(scale * offset, d_hat, gathered(START_GAP, pair.nodes).max(), mu)
