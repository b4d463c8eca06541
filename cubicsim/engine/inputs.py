"""What a caller gives the steps: forces on vertices, and goals for pins, colliders and motors."""

from collections.abc import Callable
from typing import Any

from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs import rigid
from cubicsim.engine.dofs.vertices import ALL, VERTEX
from cubicsim.engine.scene import ISLAND, ROWS, WORLD
from cubicsim.kernel.loops import either, when
from cubicsim.kernel.tables import Space, real, whole, wide


class Input:
    """A value for each of some items, which is the same at every step or has a row for each."""

    def __init__(self, name: str, value: Any) -> None:
        self.values = Space(name).table("values", value, padded=False, varies=True)
        self.is_given = Space(f"{name}_items").table("is_given", whole())
        self.stride = WORLD.table(f"{name}_stride", whole())  # from one step's rows to the next's

    def of(self, item: Array, use: Callable[[Array], Any], otherwise: Callable[[], Any]) -> Any:
        return either(
            self.is_given[item] > 0, lambda: use(self.values[ROWS[0] * self.stride[0] + item]), otherwise
        )


FORCES = Input("forces", real(3))  # N
TARGETS = Input("targets", wide(3))  # m: where a vertex ends the step
GOALS = Input("goals", real())  # of a joint's motor


def push(body: Array, _: Array) -> None:
    h = SUBSTEP.h[ISLAND[body]]

    def node(i: Array) -> None:
        when(
            VERTEX[i] >= 0,
            lambda: FORCES.of(VERTEX[i], lambda force: rigid.push(body, i, force, h), lambda: None),
        )

    when(FORCES.is_given[0] > 0, lambda: ALL.of_body(body, node))
