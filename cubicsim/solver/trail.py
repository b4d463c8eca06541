"""The poses that cut steps pass through, which let their paths be checked afterwards."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.double_float import DoubleFloat
from cubicsim.model.model import Model
from cubicsim.model.state import State

_FEWEST, _MOST = 4, 8192  # poses


class Trail(NamedTuple):
    """Poses lie end to end, each over the padding of the one before. Those that don't fit are left out."""

    positions: Array  # (rows, 3), float64, m
    times: Array  # (poses,), float64: in steps since the trail was begun
    length: Array  # (), of `times`
    capacity: Array  # (), poses. There is scratch space for one more.
    vertices: Array  # (), rows for each pose
    step: Array  # (): the one being taken

    @staticmethod
    def empty(model: Model, rows: int) -> "Trail":
        size, vertices, zero = len(model.surface.body), model.lengths.vertices, jnp.int32(0)
        rows = max(rows, _FEWEST * size)
        positions, times = jnp.zeros((rows + size, 3), jnp.float64), jnp.zeros(_MOST + 1, jnp.float64)
        return Trail(positions, times, zero, jnp.minimum(rows // vertices, _MOST), vertices, zero)

    def with_pose(self, state: State, fraction: Array, wanted: Array) -> "Trail":
        pose = DoubleFloat(state.positions, state._remainder).float64()
        return self._replace(
            positions=lax.dynamic_update_slice_in_dim(self.positions, pose, self.length * self.vertices, 0),
            times=lax.dynamic_update_index_in_dim(self.times, self.step + fraction, self.length, 0),
            length=jnp.minimum(self.length + wanted, self.capacity),
        )
