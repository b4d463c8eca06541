"""Vertices against planes. Their heights are taken in float64 once a substep, and then rounded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from cubicsim.engine.collision.pairs import LAW, ORDER, PAIR, PAIRS, RANGES
from cubicsim.engine.dofs.vertices import REMAINDER, VALUE
from cubicsim.engine.scene import BODIES
from cubicsim.engine.vectors import dot
from cubicsim.kernel.loops import Hook, each
from cubicsim.kernel.tables import real, whole, wide


class Plane(NamedTuple):
    point: Array  # (3,), m
    normal: Array  # (3,)


class Heights(NamedTuple):
    """A pose's gap is one of the first two, plus its remainder along the normal."""

    start: Array  # m: with the plane where the substep begins
    end: Array  # m
    normal: Array  # at the end
    travel: Array  # (3,), m: of the plane under the vertex
    turn: Array  # (3,), radians: likewise


PLANE = BODIES.table("plane", Plane(wide(3), wide(3)))
SCRIPT = BODIES.table("plane_script", whole())  # or -1
HEIGHTS = PAIRS.table("heights", Heights(real(), real(), *[real(3)] * 3), varies=True)

MOVE_PLANES = Hook("move planes")  # (island): measures again against those that have a script


def each_pair(island: Array, body: Callable[[Array, Array, Array], Any], *reductions: str) -> Any:
    """`body` is given the pair, its node and the plane."""

    def pair(k: Array) -> Any:
        own = PAIR[p := ORDER[k]]
        return body(p, own.nodes[0], own.second)

    return each(PAIRS, *RANGES[island][:2], pair, *reductions)


@jax.enable_x64(True)
def measure(p: Array, node: Array, start: Plane, end: Plane, travel: Any, turn: Any) -> None:
    remainder = REMAINDER[node].astype(np.float64)
    position, level = VALUE[node] + remainder, LAW.offset[p] + dot(end.normal, remainder)
    first, last = (dot(plane.normal, position - plane.point) - level for plane in (start, end))
    HEIGHTS[p] = Heights(first, last, end.normal, travel, turn)


def pose(island: Array) -> None:
    def still(p: Array, node: Array, plane: Array) -> None:
        own = PLANE[plane]
        measure(p, node, own, own, 0, 0)

    each_pair(island, still)
    MOVE_PLANES(island)
