"""What contact needs to know of a step."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.geometry.accd import Move
from cubicsim.geometry.distance import Polygon, polygon_of
from cubicsim.linalg.fusion import stored
from cubicsim.linalg.indexing import take
from cubicsim.linalg.ragged import WORD
from cubicsim.linalg.vectors import largest, total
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
        return polygon_of(self.positions.shifted(displacement).take(pairs.vertices), pairs.edges)

    def room_of(self, pairs: Pairs) -> Array:
        return pairs.scale * total(take(self.room, pairs.vertices[:2]))

    def paths(self, start: Array, end: Array) -> "Paths":
        # The sums are rounded first, as they will be when stored: what is proved safe is what is kept.
        value, remainder = self.positions
        travel = largest(remainder) + jnp.maximum(largest(start), largest(end))
        points, lengths = (
            jnp.stack([value, remainder + start, remainder + end]),
            jnp.stack([self.room, travel]),
        )
        return Paths(stored(points), stored(lengths))


class Paths(NamedTuple):
    """A straight move of all the vertices, or of some pairs' corners, packed to be gathered at once."""

    points: Array  # (3, 3, ...): the value of each position, and its remainders at the start and the end
    lengths: Array  # (2, ...): the room, and the size of what the remainders were rounded from

    def of(self, pairs: Pairs) -> "Paths":
        return Paths(take(self.points, pairs.vertices), take(self.lengths, pairs.vertices[:2]))

    def move(self, pairs: Pairs, gap: Array, dtype: Any) -> Move:
        value, *remainders = self.points.astype(dtype)
        start, end = (polygon_of(Wide(value, remainder), pairs.edges) for remainder in remainders)
        room, travel = self.lengths[:, 0] + self.lengths[:, 1]
        lengths = pairs.scale * room, pairs.scale * gap, travel
        return Move(start, end, pairs.edges, *(length.astype(dtype) for length in lengths))


def plane_slots(model: Model) -> int:
    return -(-model.planes.body.shape[-1] * model.surface.body.shape[-1] // WORD) * WORD


def exception(model: Model, first: Array, second: Array) -> Array:
    """The entry of `Surface.exceptions` for pairs of bodies."""
    table, group = model.surface.exceptions, model.surface.group
    if table.size == 1:
        return jnp.zeros_like(first + second)
    return take(table.ravel(), take(group, first) * len(table) + take(group, second))
