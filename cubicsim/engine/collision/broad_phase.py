"""The broad phase: new tubes where they are needed, their candidate pairs, and then new islands.

A search that fills a list changes nothing that it depends on, so it can be made again with a longer one.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import candidates, islands, pairs, planes, tree, tubes
from cubicsim.engine.collision.candidates import FOUND, FRESH, NEW, NEWS, exception
from cubicsim.engine.collision.distance import closest, heights, polygon_of, size_of
from cubicsim.engine.collision.pairs import EDGE_EDGE, ON_PLANE, PAIRS, POINT_TRIANGLE, Pair
from cubicsim.engine.collision.tree import CHILDREN, LABELS, LEAF, QUEUE, QUEUED, TOP
from cubicsim.engine.collision.tubes import COVER, IS_NEW, TUBE
from cubicsim.engine.dofs.vertices import ALL, IS_BALL, IS_USED, NODES, gathered
from cubicsim.engine.scene import GRAIN, OPTIONS, ROLE, SETTINGS, WORLD, each_mesh
from cubicsim.engine.vectors import choose, dot, epsilon
from cubicsim.kernel.loops import Hook, append, count, each, either, when
from cubicsim.kernel.tables import TILE, Space, whole

NEIGHBOURS, OVERLAPS = Space("neighbours"), Space("overlaps")  # pairs of bodies, and pairs of leaves
LISTS = NEIGHBOURS, QUEUE, OVERLAPS, FOUND, PAIRS
NEEDED = WORLD.table("needed", whole(len(LISTS)))  # their lengths, in a search that filled one; or zeros

EXCUSED = Space("excuses").table(
    "body", whole()
)  # for each node, those that its elements pass through; or -1

SEAM = NODES.table("seam", whole())  # the same for nodes that a weak seam has not let come apart
SEARCH = Hook("search")  # (whether only to rebuild what follows from the tubes and the pairs)


class Neighbours(NamedTuple):
    first: Array
    second: Array
    comparable: Array


_NEIGHBOUR = NEIGHBOURS.table("pair", Neighbours(*[whole()] * 3))
_FIRST_LEAF, _SECOND_LEAF = OVERLAPS.table("first", whole()), OVERLAPS.table("second", whole())
_NEIGHBOURS, _OVERLAPS = WORLD.table("neighbours", whole()), WORLD.table("overlaps", whole())


def search(rebuild: Array) -> None:
    def refit(body: Array) -> None:
        is_posed = (CLOCK.size[body] > 0) | (ROLE.is_fixed[body] > 0)
        FRESH[body] = is_fresh = (COVER.stale[body] | COVER.lapsed[body] > 0) & is_posed & (rebuild == 0)
        when(is_fresh, lambda: tubes.refit(body))
        when(is_fresh | (rebuild > 0), lambda: tree.fit(body))

    each_mesh(refit)
    tree.fit_bodies()
    queued = _find_neighbours()
    _find_overlaps()
    NEWS[0] = 0
    each(OVERLAPS, 0, _OVERLAPS[0], _cull, grain=GRAIN.tests)
    each_mesh(lambda body: when(FRESH[body] > ROLE.is_collider[body], lambda: _against_planes(body)))
    rows = pairs.LENGTH[0] + NEWS[0] + TILE * OPTIONS.meshes[0]
    needed = jnp.stack([_NEIGHBOURS[0], jnp.maximum(queued, QUEUED[0]), _OVERLAPS[0], NEWS[0], rows])
    fits = (needed <= jnp.stack([space.capacity() for space in LISTS])).all()
    NEEDED[0] = jnp.where(fits, 0, needed)
    when(fits, _commit)


def _find_neighbours() -> Array:
    """The bodies that have come near a fresh one at any time in the step. Returns the queue's length."""
    QUEUED[0], _NEIGHBOURS[0] = 0, 0
    top = TOP[OPTIONS.bodies[0]]
    each_mesh(lambda body: tree.enqueue(FRESH[body] > 0, tree.BODY_LEAF[body], top))

    def found(meets: Array, leaf: Array, other: Array) -> None:
        def note() -> None:
            a, b = LEAF.body[leaf], LEAF.body[other]
            both = FRESH[b] > 0
            wanted = jnp.where(a == b, ROLE.self_contact[a] > 0, ~both | (a < b))
            wanted &= (ROLE.is_collider[a] & ROLE.is_collider[b] == 0) & (exception(a, b).collide > 0)
            comparable = tubes.comparable(a, b) & (~both | tubes.comparable(b, a))
            comparable |= ~(islands.can_tie(a) & islands.can_tie(b))  # one of them stands still throughout
            append(wanted, _NEIGHBOURS, 0, 0, (_NEIGHBOUR, Neighbours(a, b, comparable)))

        when(meets & (LEAF.body[other] >= 0), note)

    tree.descend(found, among_elements=False)
    return QUEUED[0]


def _find_overlaps() -> None:
    QUEUED[0], _OVERLAPS[0] = 0, 0

    def seed(k: Array) -> None:
        a, b, comparable = _NEIGHBOUR[k]
        own, other, apart = TILE * TOP[a], TILE * TOP[b], (comparable > 0) & (a != b)
        tree.enqueue(comparable > 0, own + tree.POINTS, CHILDREN[other + tree.TRIANGLES])
        tree.enqueue(apart, other + tree.POINTS, CHILDREN[own + tree.TRIANGLES])
        tree.enqueue(apart, own + tree.EDGES, CHILDREN[other + tree.EDGES])

    def seed_own_edges(body: Array) -> None:
        touches_itself = (FRESH[body] & ROLE.self_contact[body] > 0) & (exception(body, body).collide > 0)
        when(
            touches_itself,
            lambda: tree.ALL.of_body(body, lambda i: tree.enqueue(tree.ROOT[i] == tree.EDGES, i, i >> 3)),
        )

    def found(meets: Array, leaf: Array, other: Array) -> None:
        adjacent = (LABELS[leaf][:, None] == LABELS[other]).any()
        append(meets & ~adjacent, _OVERLAPS, 0, 0, (_FIRST_LEAF, leaf), (_SECOND_LEAF, other))

    each(NEIGHBOURS, 0, _NEIGHBOURS[0], seed)
    each_mesh(seed_own_edges)
    tree.descend(found, among_elements=True)


def _cull(k: Array) -> None:
    """Keeps two leaves whose boxes meet, unless one direction parts their tubes throughout."""
    one, other = _FIRST_LEAF[k], _SECOND_LEAF[k]
    a, b = LEAF[one], LEAF[other]
    edges = tree.ROOT[one] == tree.EDGES
    a, b = choose(jnp.where(edges, one < other, tree.ROOT[one] == tree.POINTS), (a, b), (b, a))
    (a0, a1, _), (b0, b1, b2) = a.corners, b.corners
    nodes = jnp.stack([a0, b0, jnp.where(edges, a1, b1), b2])
    own = jax.tree.map(lambda *fields: jnp.stack(fields), *(TUBE[node] for node in nodes))
    before, path = polygon_of(own.start, edges), polygon_of(own.path, edges)
    first, second, third, fourth = own.radius
    within = jnp.maximum(first, jnp.where(edges, third, 0))
    within += jnp.maximum(jnp.maximum(second, fourth), jnp.where(edges, 0, third))
    within += 4 * epsilon(within) * size_of(before)
    _, direction = closest(before + 0.5 * path, edges)
    apart = (heights(before, direction, edges) > within) & (heights(before + path, direction, edges) > within)
    pair = Pair(nodes, a.body, b.body, jnp.where(edges, EDGE_EDGE, POINT_TRIANGLE))
    # A sphere is among the triangles only for other spheres to meet, once.
    is_repeat = (b0 == b1) & ~((IS_BALL[a0] > 0) & (a0 < b0))
    is_sewn = either(OPTIONS.weak_seams[0] > 0, lambda: _meet_at_a_seam(nodes, edges), lambda: False)
    append(~(apart.all() | is_repeat | is_sewn | _is_excused(nodes, a.body, b.body)), NEWS, 0, 0, (NEW, pair))


def _meet_at_a_seam(nodes: Array, edges: Array) -> Array:
    a, b, c, d = gathered(SEAM, nodes)
    return (a == b) | (a == d) | jnp.where(edges, (c == b) | (c == d), a == c)


def _is_excused(nodes: Any, *bodies: Array) -> Array:
    def level(k: Array, found: Array) -> Array:
        excused = jnp.stack([EXCUSED[OPTIONS.excuses[0] * node + k] for node in nodes])
        return found | (excused[:, None] == jnp.stack(bodies)).any()

    return count(0, OPTIONS.excuses[0], level, jnp.bool_(False))


def _against_planes(body: Array) -> None:
    """Inner vertices too: a crushed body's may come out through its own surface."""

    def against(plane: Array) -> None:
        own, moves = planes.PLANE[plane], planes.SCRIPT[plane] >= 0

        def node(i: Array) -> None:
            tube = TUBE[i]
            with jax.enable_x64(True):
                height = dot(own.normal, tube.start.astype(np.float64) - own.point)
                near = (
                    height + jnp.minimum(dot(own.normal, tube.path), 0) < tube.radius + 0.5 * SETTINGS.gap[0]
                )
            append(
                (IS_USED[i] > 0) & (IS_NEW[i] > 0) & (near | moves) & ~_is_excused([i], plane),
                NEWS,
                0,
                0,
                (NEW, Pair(i, body, plane, ON_PLANE)),  # type: ignore[arg-type]
            )

        when(exception(body, plane).collide > 0, lambda: ALL.of_body(body, node))

    count(OPTIONS.meshes[0], OPTIONS.bodies[0], against)


def _commit() -> None:
    def settle(body: Array) -> None:
        COVER.stale[body], COVER.lapsed[body] = 0, 0
        ALL.of_body(body, lambda i: IS_NEW.__setitem__(i, 0))
        tree.ALL.of_body(body, lambda i: tree.HAS_NEWS.__setitem__(i, 0))

    def join(k: Array) -> None:
        """Bodies whose tubes are for different times are solved together, and then searched again."""
        a, b, comparable = _NEIGHBOUR[k]

        def tie() -> None:
            islands.tie(a, b)
            COVER.stale[a], COVER.stale[b] = 1, 1

        when(comparable == 0, tie)

    candidates.replace_stale()
    each_mesh(lambda body: when(FRESH[body] > 0, lambda: settle(body)))
    islands.split(FRESH)
    each(NEIGHBOURS, 0, _NEIGHBOURS[0], join)
    islands.regroup()
