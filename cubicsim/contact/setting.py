"""What contact needs to know of a step."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.collision.accd import Move
from cubicsim.collision.distance import Polygon, polygon_of
from cubicsim.linalg.double_float import Wide
from cubicsim.linalg.indexing import take, take_rows, vector_rows, vectors_in
from cubicsim.linalg.ragged import WORD
from cubicsim.linalg.vectors import largest, total
from cubicsim.model.model import Model, Pairs
from cubicsim.xla.fusion import stored


class PlaneStep(NamedTuple):
    """A slot for each plane and vertex, padded to whole words of bits."""

    gap: Array  # when the step begins
    end_gap: Array  # of the same point, over the plane as it will stand at the end
    normal: Array  # (3, planes), at the end
    carry: Array | None  # (3, slots): how the plane's own points move, where any does


class Pose(NamedTuple):
    """Displacements since the step began, and the share of their motion that the planes have made."""

    nodes: Array
    vertices: Array
    planes: Array

    def towards(self, end: "Pose", share: Array) -> "Pose":
        return Pose(*(jnp.where(share < 1, a + share * (b - a), b) for a, b in zip(self, end, strict=True)))


class Setting(NamedTuple):
    model: Model
    positions: Wide  # (3, vertices), when the step began
    room: Array  # half the thickness at each vertex
    mass: Array  # 0 where the vertex can't be moved
    planes: PlaneStep
    dt: Array
    opened: Array  # how far the barrier's range has opened at each vertex

    @property
    def reach(self) -> Array:
        """Two vertices interact within the sum of theirs."""
        return self.room + 0.5 * self.model.values.gap

    def polygon(self, pairs: Pairs, displacement: Array) -> Polygon:
        return polygon_of(self.positions.shifted(displacement).take(pairs.vertices), pairs.edges)

    def room_of(self, pairs: Pairs) -> Array:
        return pairs.scale * total(take(self.room, pairs.vertices[:2]))

    def paths(self, start: Array, end: Array) -> "Paths":
        # The sums are rounded first, as they will be when stored: what is proved safe is what is kept.
        value, remainder = self.positions
        travel = largest(remainder) + jnp.maximum(largest(start), largest(end))
        return Paths(
            vector_rows(value, self.room),
            vector_rows(self.positions.shifted(start).remainder, stored(travel)),
            vector_rows(self.positions.shifted(end).remainder),
        )


class Paths(NamedTuple):
    """A straight move of all the vertices, as `vector_rows`."""

    value: Array  # and the room
    start: Array  # the remainder, and the size of what the remainders were rounded from
    end: Array

    def move(self, pairs: Pairs, gap: Array, dtype: Any) -> Move:
        value, start, end = (take_rows(rows, pairs.vertices).astype(dtype) for rows in self)
        before, after = (
            polygon_of(Wide(vectors_in(value), vectors_in(rows)), pairs.edges) for rows in (start, end)
        )
        room, travel = (stored(rows[0, :, 3] + rows[1, :, 3]) for rows in (value, start))
        room = (pairs.scale * room.astype(gap.dtype)).astype(dtype)  # rounded alike in both precisions
        return Move(before, after, pairs.edges, room, (pairs.scale * gap).astype(dtype), travel)


def plane_slots(model: Model) -> int:
    return -(-model.planes.body.shape[-1] * model.surface.body.shape[-1] // WORD) * WORD


def exception(model: Model, first: Array, second: Array) -> Array:
    """The entry of `Surface.exceptions` for pairs of bodies."""
    table, group = model.surface.exceptions, model.surface.group
    if table.size == 1:
        return jnp.zeros_like(first + second)
    return take(table.ravel(), take(group, first) * len(table) + take(group, second))
