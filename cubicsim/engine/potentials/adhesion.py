"""Adhesion: a constant traction across a short gap, as in Dugdale's cohesive zone.

Of a pair of bodies, one has its vertices bonded. Each that touches the other is pulled towards the closest
triangle or plane, by the adhesion times the area that the vertex turns to it. The barrier pushes back,
so the two hold any pull up to that. Bonds and their forces are found as a substep begins, and so its
solve stays convex.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import substeps
from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.candidates import exception
from cubicsim.engine.collision.narrow_phase import measured
from cubicsim.engine.collision.pairs import DUAL, EDGE_EDGE, LOADED, PAIR, PAIRS, POINT_TRIANGLE
from cubicsim.engine.dofs import rigid
from cubicsim.engine.dofs.vertices import ALL, IS_BALL, NODES, REMAINDER, VALUE, gathered, offsets_of
from cubicsim.engine.memory import SETTLE, Memory
from cubicsim.engine.potentials.contact import weights_of
from cubicsim.engine.scene import ROLE, SETTINGS, Range
from cubicsim.engine.vectors import cross, dot
from cubicsim.kernel.loops import Hook, count, when
from cubicsim.kernel.tables import Space, real, whole

_HOLDS, _ENDS = 1.5, 2  # ranges of the barrier: the gaps between which a bond fades

FANS = NODES.table("fans", Range(whole(), whole()))  # each one's range of the next
TRIANGLES = Space("fans").table("corners", whole(3))  # those round a vertex that can bond
ROUND_AREA = NODES.table("round_area", real())  # m²: that a sphere or a piece of a line shows from any side
BONDED = Memory(NODES, 1, forces=1, name="bonded.", varies=False)
_NEAREST, _CHOSEN = NODES.table("nearest_bond", real()), NODES.table("chosen_bond", whole())
_GAP = PAIRS.table("bond_gap", real())
_PULL = PAIRS.table("pull", real(3), varies=True)  # N: on the first element


def _each_bondable(island: Array, body: Callable[[Array, Array], None]) -> None:
    """`body` is given a pair, and its vertex."""

    def pair(p: Array) -> None:
        own = PAIR[p]
        bonded, are_balls = (
            exception(own.first, own.second).bonded,
            (own.kind == POINT_TRIANGLE) & (IS_BALL[own.nodes[1]] > 0),
        )
        when(
            (own.kind != EDGE_EDGE) & ((bonded == ROLE.source[own.first]) | (are_balls & (bonded >= 0))),
            lambda: body(p, own.nodes[0]),
        )

    pairs.each_pair(island, pair)


def _pull(island: Array) -> None:
    h, d_hat = SUBSTEP.h[island], SETTINGS.gap[0]

    def clear(_: Array, vertex: Array) -> None:
        _NEAREST[vertex], _CHOSEN[vertex] = np.inf, -1  # type: ignore[assignment]

    def measure(p: Array, vertex: Array) -> None:
        gap = measured(p, at_end=False).gap
        _GAP[p] = gap = jnp.where(
            gap < jnp.where(BONDED.carried[vertex][0] > 0, _ENDS * d_hat, d_hat), gap, np.inf
        )
        _NEAREST.lower(vertex, gap)

    def choose(p: Array, vertex: Array) -> None:
        _CHOSEN.lift(vertex, jnp.where((_GAP[p] == _NEAREST[vertex]) & jnp.isfinite(_GAP[p]), p, -1))

    def bond(p: Array, vertex: Array) -> None:
        pair, touch = PAIR[p], measured(p, at_end=False)
        strength = jnp.clip((_ENDS - touch.gap / d_hat) / (_ENDS - _HOLDS), 0, 1)
        area = abs(dot(_facing(vertex), touch.normal)) + ROUND_AREA[vertex]
        _PULL[p] = force = -exception(pair.first, pair.second).adhesion * strength * area * touch.normal
        for corner, (node, weight) in enumerate(zip(pair.nodes, weights_of(pair, touch), strict=True)):
            rigid.push(pair.second if corner else pair.first, node, weight * force, h)

    for turn in clear, measure, choose:
        _each_bondable(island, turn)
    _each_bondable(island, lambda p, vertex: when(_CHOSEN[vertex] == p, lambda: bond(p, vertex)))


def _facing(vertex: Array) -> Array:
    """m²: a third of the area vector of each triangle round it."""

    def add(k: Array, total: Array) -> Array:
        a, b = offsets_of(gathered(VALUE, TRIANGLES[k]), gathered(REMAINDER, TRIANGLES[k]))
        return total + cross(a, b) * (1 / 6)

    return count(*FANS[vertex], add, jnp.zeros(3))


def _conclude(island: Array) -> None:
    """A contact's force takes in its pull, for those who read it."""

    def bond(p: Array, vertex: Array) -> None:
        DUAL.force.add(p, _PULL[p])
        LOADED[p], BONDED.latest[vertex] = 1, 1  # type: ignore[assignment]

    ALL.of_island(island, lambda i: BONDED.latest.__setitem__(i, 0))
    _each_bondable(island, lambda p, vertex: when(_CHOSEN[vertex] == p, lambda: bond(p, vertex)))


def _settle(body: Array, event: Array) -> None:
    when(ROLE.adheres[body] > 0, lambda: ALL.of_body(body, lambda i: BONDED.settle(i, event)))


ROUTINES: dict[Hook, Callable[..., None]] = {
    substeps.LOAD: _pull,
    substeps.CONCLUDE: _conclude,
    SETTLE: _settle,
}
