"""Eight-way trees of moving boxes: over each body's points, triangles and edges, and over the bodies.

A box is given at both ends of a substep. Two are apart if one is beyond the other along the same axis at
both ends, so elements that travel together are not swept into each other. The trees' order is fixed at
the start. A search is a queue of (node, tile of nodes), which is worked through a level at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.collision.tubes import IS_NEW, SWEPT, TUBE
from cubicsim.engine.scene import BODIES, GRAIN, OPTIONS, WORLD, Hierarchy, Parts
from cubicsim.kernel.loops import across_tile, any_in_tile, append, each, either, repeat, when
from cubicsim.kernel.tables import TILE, Space, real, whole

TREE, QUEUE = Space("tree"), Space("queue")
LEVELS = Hierarchy(TREE)  # the tree over the bodies is that of the number after the last body
ALL = Parts(TREE, "tree", padded=True)
POINTS, TRIANGLES, EDGES = range(3)  # their roots' places in a body's top tile


class Box(NamedTuple):
    low: Array  # (2, 3), m
    high: Array


class Leaf(NamedTuple):
    corners: Array  # (3,): nodes, of which the last is repeated to fill them
    body: Array  # -1 for padding


BOX = TREE.table("box", Box(real(2, 3), real(2, 3)), tiled=True)
CHILDREN = TREE.table("children", whole())  # their tile; -1 for a leaf
ROOT = TREE.table("root", whole())  # which of those it lies under, or -1
IS_GONE = TREE.table("is_gone", whole())  # whether a tear has taken a leaf away
HAS_NEWS = TREE.table("has_news", whole())  # whether any tube under it is new
LEAF = TREE.table("leaf", Leaf(whole(3), whole()))
LABELS = TREE.table("labels", whole(3), tiled=True)  # of its corners. Leaves that share one do not collide.
TOP = BODIES.table("top", whole())  # each tree's top tile
BODY_LEAF = BODIES.table("leaf", whole())
_NODE, _TILE = QUEUE.table("node", whole()), QUEUE.table("tile", whole())
QUEUED = WORLD.table("queued", whole())


def fit(body: Array) -> None:
    """To the tubes."""

    def leaf(i: Array) -> None:
        corners, owner = LEAF[i]
        tubes, is_used = [TUBE[corner] for corner in corners], (owner >= 0) & (IS_GONE[i] == 0)
        ends = jnp.stack([jnp.stack([tube.start, tube.start + tube.path]) for tube in tubes])
        radii = jnp.stack([tube.radius for tube in tubes])[:, None, None]
        BOX[i] = Box(
            jnp.where(is_used, (ends - radii).min(0), np.inf),
            jnp.where(is_used, (ends + radii).max(0), -np.inf),
        )
        HAS_NEWS[i] = jnp.stack([IS_NEW[corner] for corner in corners]).max()

    LEVELS.of_level(body, 0, leaf)
    LEVELS.upwards(body, 0, _enclose)
    BOX[BODY_LEAF[body]] = Box(*SWEPT[body])


def fit_bodies() -> None:
    LEVELS.upwards(OPTIONS.bodies[0], 0, _enclose)


def _enclose(i: Array) -> None:
    def tell_parent() -> None:
        low, high = BOX[i]
        BOX[parent] = Box(across_tile(low, "min"), across_tile(high, "max"))
        HAS_NEWS[parent] = any_in_tile(HAS_NEWS[i] > 0)

    parent = LEVELS.parent(i)
    when(parent >= 0, tell_parent)


def enqueue(condition: Any, node: Array, tile: Array) -> None:
    append(condition, QUEUED, 0, 0, (_NODE, node), (_TILE, tile))


def descend(found: Callable[[Array, Array, Array], None], among_elements: bool) -> None:
    """Works off the queue. `found(whether they meet, leaf, leaf)` is called for a tile of leaves at a time.

    Among elements, one of two must have a new tube, and in its own tile a node meets only those after it.
    """

    def test(k: Array) -> None:
        node, child = _NODE[k >> 3], TILE * _TILE[k >> 3] + (k & 7)
        a, b, below = BOX[node], BOX[child], CHILDREN[node]
        meets = ~((a.low > b.high).all(0) | (b.low > a.high).all(0)).any()
        if among_elements:
            meets &= ((child > node) | (child >> 3 != node >> 3)) & (HAS_NEWS[node] | HAS_NEWS[child] > 0)

        def go_down() -> None:
            is_leaf = below < 0  # the two sides take turns for as long as both can
            enqueue(meets, jnp.where(is_leaf, node, child), jnp.where(is_leaf, CHILDREN[child], below))

        either((below < 0) & (CHILDREN[child & -TILE] < 0), lambda: found(meets, node, child), go_down)

    def level(first: Array) -> Array:
        last = QUEUED[0]
        each(QUEUE.times(TILE), TILE * first, TILE * last, test, grain=TILE * GRAIN.tests)
        return last

    repeat(lambda first: (first < QUEUED[0]) & (QUEUED[0] <= QUEUE.capacity()), level, jnp.int32(0))
