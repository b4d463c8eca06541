"""The poses that cut steps pass through, which let their paths be checked afterwards."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from cubicsim.engine.dofs.vertices import ALL, REMAINDER, VALUE, VERTEX
from cubicsim.engine.scene import BODIES, STEP, TICKS, WORLD
from cubicsim.kernel.loops import append, claim
from cubicsim.kernel.tables import Space, whole, wide

TRAIL = Space("trail")


class Mark(NamedTuple):
    step: Array
    tick: Array
    vertex: Array
    start: Array  # which of its body's starts of the step it belongs to. Only the last counts.


MARK, POSITION = TRAIL.table("mark", Mark(*[whole()] * 4)), TRAIL.table("position", wide(3))
LENGTH = WORLD.table("trail", whole())
_ADDED = BODIES.table("marks_added", whole())
STARTS = BODIES.table("attempts", whole())


def add(body: Array, left: Array) -> None:
    def node(i: Array) -> None:
        with jax.enable_x64(True):
            position = VALUE[i].astype(np.float64) + REMAINDER[i]
        mark = Mark(STEP[0], TICKS - left, VERTEX[i], STARTS[body])
        append(VERTEX[i] >= 0, _ADDED, body, first, (MARK, mark), (POSITION, position))

    first, _ADDED[body] = claim(LENGTH, 0, ALL.of_body(body, lambda i: VERTEX[i] >= 0, "add")), 0
    ALL.of_body(body, node)


def rewind(body: Array) -> None:
    STARTS.add(body, 1)
