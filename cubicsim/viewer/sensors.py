"""A run's sensors as things to draw: vectors over time, and an image for each frame."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cubicsim.description.description import Sensor
from cubicsim.description.readings import unpacked
from cubicsim.viewer.tracks import Track

_UNITS = {"force": "N", "torque": "N·m", "acceleration": "m/s²", "spin": "degrees/s"}
_MOST_SIDE = 128  # cells that are drawn along an image, since each is a rectangle of its own


class Image(NamedTuple):
    cells: np.ndarray  # from the top left
    low: float
    high: float
    aspect: float  # its width over its height


def vectors(track: Track) -> dict[str, np.ndarray]:
    """By caption, each (frames, ..., 3)."""
    return {
        f"{sensor.name}: {field} ({_UNITS[field]})": rows
        for sensor in track.surface.description.sensors
        if sensor.kind != "camera"
        for field, rows in _reading(track, sensor, slice(None))._asdict().items()
        if field in _UNITS
    }


def images(track: Track) -> dict[str, Callable[[int], Image]]:
    """By caption, each a function of the frame's number."""
    found: dict[str, Callable[[int], Image]] = {}
    for sensor in track.surface.description.sensors:
        if sensor.kind == "camera":
            found[f"{sensor.name}: depth (m)"] = partial(_seen, track, sensor, "depth")
            found[f"{sensor.name}: body"] = partial(_seen, track, sensor, "body")
        elif sensor.kind == "tactile":
            found[f"{sensor.name}: normal force (N)"] = partial(_felt, track, sensor, slice(2, 3))
            found[f"{sensor.name}: shear force (N)"] = partial(_felt, track, sensor, slice(2))
    return found


def _reading(track: Track, sensor: Sensor, frames: int | slice) -> Any:
    return unpacked(track.surface.description.sensors, sensor.name, track.frames.sensors[frames])


def _seen(track: Track, sensor: Sensor, field: str, frame: int) -> Image:
    """The scale of depths spans the meshes in sight, if there are any, since a plane goes on for ever."""
    description, reading = track.surface.description, _reading(track, sensor, frame)
    meshes = [description.order.index(body.name) for body in description.bodies]
    is_shown = next((own for own in (np.isin(reading.body, meshes), reading.body >= 0) if own.any()), ...)
    depths, stride = np.nan_to_num(reading.depth[is_shown]), -(-max(sensor.grid) // _MOST_SIDE)
    low, high = (depths.min(), 1.2 * depths.max()) if field == "depth" else (-1, len(description.order) - 1)
    cells = np.nan_to_num(getattr(reading, field)[::stride, ::stride]).astype(float)
    return Image(cells, float(low), float(high) or 1.0, sensor.grid[1] / sensor.grid[0])


def _felt(track: Track, sensor: Sensor, parts: slice, frame: int) -> Image:
    """As the pad's face is seen, with its y up."""
    cells = np.linalg.norm(np.nan_to_num(_reading(track, sensor, frame).force[::-1, :, parts]), axis=-1)
    return Image(cells.astype(float), 0.0, float(cells.max()) or 1.0, sensor.size[0] / sensor.size[1])
