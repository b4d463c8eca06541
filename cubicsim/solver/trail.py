"""The poses that cut steps pass through, which let their paths be checked afterwards."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.double_float import Wide
from cubicsim.model.model import State


class Trail(NamedTuple):
    """Poses that don't fit are left out. The last row is scratch."""

    positions: Array  # (rows, vertices, 3), float64
    times: Array  # (rows,), float64: in steps since the trail was begun
    length: Array
    step: Array  # the one being taken

    @staticmethod
    def empty(rows: int, vertices: int) -> "Trail":
        fields: list[Any] = [np.zeros((rows + 1, vertices, 3)), np.zeros(rows + 1), np.int32(0), np.int32(0)]
        return Trail(*fields)

    def with_pose(self, state: State, share: Array, wanted: Array) -> "Trail":
        def write(rows: Array, row: Array) -> Array:
            return lax.dynamic_update_index_in_dim(rows, row, self.length, 0)

        return self._replace(
            positions=write(self.positions, Wide(state.positions, state._remainder).float64()),
            times=write(self.times, self.step + share),
            length=jnp.minimum(self.length + wanted, len(self.times) - 1),
        )
