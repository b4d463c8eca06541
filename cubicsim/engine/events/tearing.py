"""Tearing. A substep that overloads something is solved again without it, until nothing is overloaded.

The worst goes first, and each solve shows where its load has gone. So a tear runs as a crack, where taking
all that is overloaded at once would wipe out an evenly loaded sheet.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine import report, substeps
from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import pairs, tree
from cubicsim.engine.collision.pairs import EDGE_EDGE, PAIR, POINT_TRIANGLE
from cubicsim.engine.collision.tubes import COVER
from cubicsim.engine.dofs.vertices import NODES, gathered
from cubicsim.engine.events.tears import (
    AREA,
    FRESH,
    HOLE,
    ITEM,
    ITEMS,
    LOAD,
    OLD,
    TORN,
    WHOLE,
    Hole,
    is_whole,
)
from cubicsim.engine.memory import SETTLE, Settling
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import BODIES, FRAMES, OPTIONS, ROLE, each_member
from cubicsim.kernel.loops import Hook, when
from cubicsim.kernel.tables import Space, real, whole

_TOGETHER = 0.8  # of the worst overload: the tips of other cracks that go on in the same solve


class _Worst(NamedTuple):
    """The highest load among some items, and the last item that has it."""

    load: Any
    item: Any

    @staticmethod
    def of(space: Space) -> "_Worst":
        return _Worst(space.table("worst_load", real()), space.table("worst_item", whole()))


class _Shed(NamedTuple):
    """The mean forces of a step's pairs that have gone with their triangles. A collider keeps no such row."""

    own: Array  # (3,), N
    on_collider: Array


_SHED = BODIES.table("shed", _Shed(real(3), real(3)))
_TORN_FROM = BODIES.table("torn_from", whole())  # the source of the last such collider
_OF_ASSEMBLY, _AT_NODE = _Worst.of(BODIES), _Worst.of(NODES)
_IS_ON_A_CRACK, _LOST = NODES.table("is_on_a_crack", whole()), NODES.table("lost_triangle", whole())


def judge(island: Array) -> None:
    def each_item(item: Callable[[Array, Array], Any], *reductions: str) -> Any:
        return each_member(
            island, lambda body: ITEMS.of_body(body, lambda k: item(body, k), *reductions), *reductions
        )

    def places(body: Array, k: Array) -> list[tuple[_Worst, Array, Array]]:
        own = ITEM[k]
        return [(_OF_ASSEMBLY, ROLE.assembly[body], is_whole(k))] + [
            (_AT_NODE, node, is_whole(k) & (own.seam < 0)) for node in own.corners
        ]

    def clear(body: Array, k: Array) -> None:
        for worst, place, _ in places(body, k):
            worst.load[place], worst.item[place] = 0, -1
        for node in ITEM.corners[k]:
            _IS_ON_A_CRACK[node], _LOST[node] = 0, 0

    def find_loads(body: Array, k: Array) -> None:
        for worst, place, counts in places(body, k):
            worst.load.lift(place, jnp.where(counts, LOAD[k], 0))
        for node in ITEM.corners[k]:
            _IS_ON_A_CRACK.lift(node, ~is_whole(k) & (ITEM.seam[k] < 0))

    def find_items(body: Array, k: Array) -> None:
        for worst, place, counts in places(body, k):
            worst.item.lift(place, jnp.where(counts & (LOAD[k] == worst.load[place]), k, -1))

    def tear(body: Array, k: Array) -> None:
        def give_way() -> None:
            TORN.latest[k] = TORN.carried[k] = FRESH  # type: ignore[assignment]
            for node in own.corners:
                _LOST.lift(node, jnp.where(own.seam < 0, k + 1, 0))

        own, assembly = ITEM[k], ROLE.assembly[body]
        worst, is_tip = _OF_ASSEMBLY.item[assembly], (gathered(_IS_ON_A_CRACK, own.corners) > 0).any()
        is_tip &= (gathered(_AT_NODE.item, own.corners) == k).all()
        is_tip &= LOAD[k] >= _TOGETHER * _OF_ASSEMBLY.load[assembly]
        goes = jnp.where(own.seam < 0, (worst == k) | is_tip, own.seam == ITEM.seam[jnp.maximum(worst, 0)])
        when(goes & (LOAD[k] > 1) & is_whole(k), give_way)

    def overloaded() -> None:
        for turn in clear, find_loads, find_items, tear:
            each_item(turn)
        pairs.each_pair(island, _forget)
        each_member(island, _change)
        substeps.AGAIN[island] = CLOCK.size[island]

    each_item(lambda _, k: LOAD.__setitem__(k, 0))
    each_member(island, elements.OVERLOAD)
    when(each_item(lambda _, k: jnp.where(is_whole(k), LOAD[k], 0), "max") > 1, overloaded)


def _forget(p: Array) -> None:
    """A pair on a triangle that has just torn has no force. The next search finds it again if it stands."""
    pair = PAIR[p]
    a, b, c, d = (jnp.where(is_whole(own - 1), 0, own) for own in gathered(_LOST, pair.nodes))
    on_face = (pair.kind == POINT_TRIANGLE) & (b > 0) & (b == c) & (b == d)
    on_side = (pair.kind == EDGE_EDGE) & (((a > 0) & (a == c)) | ((b > 0) & (b == d)))

    def shed(body: Array, other: Array, force: Array) -> None:
        is_collider = ROLE.is_collider[body] > 0
        _SHED.own.add(body, jnp.where(is_collider, 0, force))
        _SHED.on_collider.add(other, jnp.where(is_collider, force, 0))
        when(is_collider, lambda: _TORN_FROM.__setitem__(other, ROLE.source[body]))

    def release() -> None:
        shed(pair.first, pair.second, pairs.MEAN_FORCE[p])
        shed(pair.second, pair.first, -pairs.MEAN_FORCE[p])
        pairs.release(p)

    when(on_face | on_side, release)


def _remove(body: Array) -> None:
    """Takes the torn triangles from the tree, and the edges that only those had. A lone vertex stays."""

    def mark(k: Array, is_gone: int) -> None:
        def leaves() -> None:
            for leaf in ITEM.leaves[k]:
                tree.IS_GONE[leaf] = is_gone  # type: ignore[assignment]

        when((ITEM.seam[k] < 0) & (is_whole(k) | (is_gone > 0)), leaves)

    def hole(k: Array) -> tuple[Array, Array]:
        torn = TORN.latest[k][0]
        return jnp.where(torn == WHOLE, 0, AREA[k]), jnp.where(torn == OLD, AREA[k], 0)

    ITEMS.of_body(body, lambda k: mark(k, 1))
    ITEMS.of_body(body, lambda k: mark(k, 0))
    HOLE[body] = Hole(*ITEMS.of_body(body, hole, "add", "add"))


def _change(body: Array) -> None:
    before = HOLE.area[body]
    _remove(body)
    COVER.stale.lift(body, HOLE.area[body] != before)


def _settle(body: Array, event: Array) -> None:
    def item(k: Array) -> Array:
        before = TORN.latest[k][0]
        TORN.latest[k] = jnp.where((event == Settling.KEEP) & (before == FRESH), OLD, before)
        TORN.settle(k, event)
        return TORN.latest[k][0] != before

    when(ITEMS.of_body(body, item, "max") > 0, lambda: _change(body))
    when((event != Settling.KEEP) & (event != Settling.DROP), lambda: _SHED.__setitem__(body, 0))


def _show(body: Array) -> None:
    first = FRAMES[0] * OPTIONS.tears[0]
    ITEMS.of_body(body, lambda k: report.TORN.__setitem__(first + ITEM.column[k], ~is_whole(k)))
    shed, row = _SHED[body], FRAMES[0] * OPTIONS.sources[0]
    report.BODY_FORCES.add(row + ROLE.source[body], shed.own)
    report.BODY_FORCES.add(row + _TORN_FROM[body], shed.on_collider)


ROUTINES: dict[Hook, Callable[..., None]] = {
    substeps.JUDGE: judge,
    elements.AT_REST: _remove,
    SETTLE: _settle,
    elements.SHOW: _show,
}
