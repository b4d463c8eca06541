"""When the sides of a seam that has parted collide again.

They lie within each other's thickness as it parts. So what is still sewn together leaves its other mates only
once a plane parts its elements from theirs by the barrier's whole range.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import substeps
from cubicsim.engine.collision.broad_phase import SEAM
from cubicsim.engine.collision.islands import root_of, unite
from cubicsim.engine.collision.tubes import COVER
from cubicsim.engine.dofs.vertices import NODES, OFFSET, TRIAL, VALUE
from cubicsim.engine.events.tears import ITEM, ITEMS, is_whole
from cubicsim.engine.memory import SETTLE, Memory
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import SETTINGS, Parts
from cubicsim.engine.vectors import dot, unit
from cubicsim.kernel.loops import Hook, count, when
from cubicsim.kernel.tables import Space, whole


class Mates(NamedTuple):
    """Two nodes that a chain of stitches ties. Each field has both, the lower first."""

    nodes: Array
    bodies: Array
    first: Array  # with `last`, the range of AROUND that has each node and its neighbours
    last: Array


MATES = Parts(Space("mates"), "mates")  # all of an assembly's are its first body's
MATE = MATES.space.table("mates", Mates(*[whole(2)] * 4), tiled=True)
AROUND = Space("around").table("node", whole())
APART = Memory(MATES.space, 1, varies=False)
_IS_LABELLED = MATES.space.table("is_labelled", whole())  # as apart, in SEAM
_KNOT, _IS_CAUGHT = NODES.table("knot", whole()), NODES.table("is_caught", whole())


def _come_apart(island: Array) -> None:
    def untie(k: Array) -> None:
        for node in MATE.nodes[k]:
            _KNOT[node], _IS_CAUGHT[node] = node, 0

    def tie(k: Array) -> None:
        own = ITEM[k]
        when((own.seam >= 0) & is_whole(k), lambda: unite(_KNOT, own.corners[0], own.corners[1]))

    def if_parted(k: Array, then: Callable[[Array, Array], None]) -> None:
        a, b = (root_of(_KNOT, node) for node in MATE.nodes[k])
        when((a != b) & (APART.latest[k][0] == 0), lambda: then(a, b))

    def catch(k: Array) -> None:
        def knots(a: Array, b: Array) -> None:
            is_caught = ~_is_clear(MATE[k])
            _IS_CAUGHT.lift(a, is_caught)
            _IS_CAUGHT.lift(b, is_caught)

        if_parted(k, knots)

    def free(k: Array) -> None:
        if_parted(k, lambda a, b: APART.latest.__setitem__(k, _IS_CAUGHT[a] & _IS_CAUGHT[b] == 0))

    MATES.of_island(island, untie)
    ITEMS.of_island(island, tie)
    MATES.of_island(island, catch)
    MATES.of_island(island, free)


def _is_clear(mates: Mates) -> Array:
    def arm(node: Array) -> Array:
        return (VALUE[node] - VALUE[mates.nodes[0]]) + (TRIAL[node] - TRIAL[mates.nodes[0]])

    def middle(side: int) -> Array:
        total = count(
            mates.first[side], mates.last[side], lambda k, total: total + arm(AROUND[k]), 0 * direct
        )
        return total / jnp.maximum(mates.last[side] - mates.first[side], 1).astype(total.dtype)

    def reach(side: int, towards: Array) -> Array:
        def further(k: Array, so_far: Array) -> Array:
            return jnp.maximum(so_far, dot(towards, arm(AROUND[k])) + OFFSET[AROUND[k]])

        return count(mates.first[side], mates.last[side], further, jnp.full(2, -np.inf, direct.dtype))

    direct = arm(mates.nodes[1])
    across = jnp.stack([unit(direct), unit(middle(1) - middle(0))])
    return (reach(0, across) + reach(1, -across) + SETTINGS.gap[0] < 0).any()


def _label(body: Array) -> None:
    def own(k: Array) -> None:
        _IS_LABELLED[k] = APART.latest[k][0]
        for node in MATE.nodes[k]:
            SEAM[node] = node

    def shared(k: Array) -> None:
        low, high = MATE.nodes[k]
        SEAM.lower(high, jnp.where(_IS_LABELLED[k] > 0, high, low))

    MATES.of_body(body, own)
    MATES.of_body(body, shared)


def _settle(body: Array, event: Array) -> None:
    def mates(k: Array) -> Array:
        APART.settle(k, event)
        has_changed = (APART.latest[k][0] > 0) != (_IS_LABELLED[k] > 0)
        for own in MATE.bodies[k]:
            COVER.stale.lift(own, has_changed)
        return has_changed

    when(MATES.of_body(body, mates, "max") > 0, lambda: _label(body))


ROUTINES: dict[Hook, Callable[..., None]] = {
    substeps.CONCLUDE: _come_apart,
    elements.AT_REST: _label,
    SETTLE: _settle,
}
