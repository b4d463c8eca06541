"""What sensors give, and how a frame's readings lie in one row of numbers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import shown, suggestion
from cubicsim.description.description import Sensor


class CameraImage(NamedTuple):
    """Each is (height, width), from the top left."""

    depth: Any  # m, along the camera's axis; its `far` where it sees nothing
    body: Any  # the `row` of the body under each pixel, or -1


class PadForces(NamedTuple):
    force: Any  # (rows, columns, 3), N: on the pad and in its axes. Rows go along its y, and columns along x.


class Wrench(NamedTuple):
    """What a joint exerts on the sensor's body, in the sensor's axes."""

    force: Any  # (3,), N
    torque: Any  # (3,), N·m, about the sensor


class Inertial(NamedTuple):
    acceleration: Any  # (3,), m/s², in the sensor's axes and less gravity: at rest it points up
    spin: Any  # (3,), degrees/s, in the sensor's axes
    rotation: Any  # (3, 3): those axes, as columns


_KINDS: dict[str, Any] = {"camera": CameraImage, "tactile": PadForces, "force": Wrench, "imu": Inertial}


def number_of(sensors: Sequence[Sensor], name: str) -> int:
    names = [sensor.name for sensor in sensors]
    if not isinstance(name, str) or name not in names:
        raise SceneError(f"there is no sensor {shown(name)}. {suggestion(name, names)}")
    return names.index(name)


def packed(readings: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(field) for reading in readings for field in reading], dtype=np.float32)


def unpacked(sensors: Sequence[Sensor], name: str, rows: np.ndarray) -> Any:
    """One sensor's part of `packed` rows, which may have more axes before them."""
    number, fields = number_of(sensors, name), []
    start = sum(sensor.width for sensor in sensors[:number])
    for shape in sensors[number].shapes:
        end = start + math.prod(shape)
        fields.append(rows[..., start:end].reshape(*rows.shape[:-1], *shape))
        start = end
    reading = _KINDS[sensors[number].kind](*fields)
    if isinstance(reading, CameraImage):  # a damaged run's lost frames are NaN
        return reading._replace(body=np.fmax(reading.body, -1).astype(np.int32))
    return reading
