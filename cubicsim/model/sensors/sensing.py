"""A model's sensors by name."""

from functools import partial
from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building.levels import Tables
from cubicsim.building.setup import Setup
from cubicsim.description.readings import number_of, packed
from cubicsim.engine.scene import SETTINGS
from cubicsim.model.sensors.camera import Camera
from cubicsim.model.sensors.force import ForceSensor
from cubicsim.model.sensors.imu import Imu
from cubicsim.model.sensors.tactile import Pad
from cubicsim.model.state import State
from cubicsim.xla.calling import namespace

_KINDS: dict[str, Any] = {"camera": Camera, "tactile": Pad, "force": ForceSensor, "imu": Imu}


class Sensors:
    """`values` are the tables that follow from a model's numbers."""

    def __init__(self, setup: Setup) -> None:
        self._described, self._real = setup.description.sensors, setup.real
        self._sensors = [_KINDS[sensor.kind](setup, sensor) for sensor in self._described]

    def read(self, name: str, state: State, values: Tables) -> Any:
        """The state may be a batch, and the values the same batch."""
        sensor, xp = self._sensors[number_of(self._described, name)], namespace(state, [*values.values()])
        if (batch := values[SETTINGS].shape[:-2]) != state.time.shape[: len(batch)]:
            raise SceneError(f"the model is a batch of shape {batch}, and the state is not")

        # A user's program has float64 only if they have turned it on.
        real = self._real if xp is np else jax.dtypes.canonicalize_dtype(self._real)

        def typed(own: Any) -> Any:
            return xp.asarray(own, real if own.dtype.kind == "f" else None)

        state, rows = jax.tree.map(typed, (state, [*values.values()]))
        return _read(sensor, [*values], xp, state, rows, len(batch))

    def row(self, state: State, values: Tables, device: Any = None) -> np.ndarray:
        """All of them, as a run stores a frame's. Cameras take the XLA form if they are given a `device`."""
        return packed(
            [own.read(state, values, np, *[device] * isinstance(own, Camera)) for own in self._sensors]
        )


def _read(sensor: Any, tables: list[Any], xp: Any, state: State, rows: list[Any], axes: int) -> Any:
    """The rows have so many axes of the batch."""
    if state.positions.ndim == 2:
        return sensor.read(state, dict(zip(tables, rows, strict=True)), xp)
    one = partial(_read, sensor, tables, xp, axes=max(axes - 1, 0))
    if xp is not np:
        return jax.vmap(one, (0, 0 if axes else None))(state, rows)
    worlds = [
        one(jax.tree.map(lambda own, k=k: own[k], state), [own[k] for own in rows] if axes else rows)
        for k in range(len(state.positions))
    ]
    return jax.tree.map(lambda *own: np.stack(own), *worlds)
