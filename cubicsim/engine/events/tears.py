"""What can tear, and what has. The items are the triangles of some shells, and the stitches of weak seams.

A triangle that tears is gone, and its corners keep its mass. So no new surface ever appears.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.memory import Memory
from cubicsim.engine.scene import BODIES, Parts
from cubicsim.kernel.tables import Space, real, whole

WHOLE, FRESH, OLD = 0, 1, 2  # an item is fresh in the substep in which it tears


class Item(NamedTuple):
    corners: Array  # (3,): nodes. A stitch has its second twice.
    leaves: Array  # (4,): of a triangle and its sides, in the broad phase's tree
    seam: Array  # of a stitch, or -1
    column: Array  # its place in a frame


class Hole(NamedTuple):
    area: Array  # m²
    is_old: Array  # whether any of it was there before this substep


ITEMS = Parts(Space("tears"), "tears")
ITEM = ITEMS.space.table("item", Item(whole(3), whole(4), whole(), whole()), tiled=True)
AREA = ITEMS.space.table("area", real())  # 0 for a stitch
TORN = Memory(ITEMS.space, 1, varies=False)
LOAD = ITEMS.space.table("load", real())  # over what it can bear
HOLE = BODIES.table("hole", Hole(real(), real()))


def is_whole(item: Array) -> Array:
    """-1 stands for nothing that can tear."""
    return (item < 0) | (TORN.latest[jnp.maximum(item, 0)][0] == WHOLE)
