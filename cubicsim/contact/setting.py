"""What contact needs to know of a step."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.geometry.accd import Move
from cubicsim.geometry.distance import Polygon, polygon_of
from cubicsim.linalg.ragged import WORD
from cubicsim.linalg.vectors import largest, take
from cubicsim.linalg.wide import Wide
from cubicsim.model import Model, Pairs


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

    @property
    def reach(self) -> Array:
        """Two vertices interact within the sum of theirs."""
        return self.room + 0.5 * self.model.values.gap

    def polygon(self, pairs: Pairs, displacement: Array) -> Polygon:
        moved = self.positions.shifted(displacement)
        return polygon_of([moved.take(corner) for corner in pairs.vertices], pairs.edges)

    def room_of(self, pairs: Pairs) -> Array:
        return pairs.scale * (take(self.room, pairs.vertices[0]) + take(self.room, pairs.vertices[1]))

    def move(self, pairs: Pairs, start: Array, end: Array, float64: bool = False) -> Move:
        dtype = jnp.float64 if float64 else start.dtype

        def polygon(displacement: Array) -> Polygon:
            # The sum is rounded first, as it will be when stored: what is proved safe is what is kept.
            moved = self.positions.shifted(displacement)
            corners = [
                Wide(*(part.astype(dtype) for part in moved.take(corner))) for corner in pairs.vertices
            ]
            return polygon_of(corners, pairs.edges)

        travel = largest(self.positions.remainder) + jnp.maximum(largest(start), largest(end))
        travel = take(travel, pairs.vertices[0]) + take(travel, pairs.vertices[1])
        lengths = self.room_of(pairs), pairs.scale * self.model.values.gap, travel
        return Move(polygon(start), polygon(end), pairs.edges, *(length.astype(dtype) for length in lengths))


def plane_slots(model: Model) -> int:
    return -(-model.planes.body.shape[-1] * model.surface.body.shape[-1] // WORD) * WORD


def exception(model: Model, first: Array, second: Array) -> Array:
    """The entry of `Surface.exceptions` for pairs of bodies."""
    table, group = model.surface.exceptions, model.surface.group
    return take(table.ravel(), take(group, first) * len(table) + take(group, second))
