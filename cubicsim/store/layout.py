"""The files of a run folder, and reading them. docs/run-format.md describes the format."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.description.description import Description
from cubicsim.description.tears import tearing_count
from cubicsim.store.chunk import FrameData, Waypoints
from cubicsim.store.encoding import decode

FORMAT = 1
KIND = "cubicsim run"

RECORD = "run.json"
SCENE = "scene.npz"
MARKS = "marks.npz"
STEPS = "steps.bin"
WAYPOINTS = "waypoints.bin"
LOCK = ".cubicsim.lock"
PARTIAL = ".cubicsim.partial"  # the lock's holder drafts every file here, so kills leave at most one behind

Record = dict[str, Any]  # what run.json holds

_READ_WHOLE = 2**22  # bytes; a longer file is mapped, and read as it is used


class Damaged(SceneError):
    """`fault` is a phrase that names the file."""

    def __init__(self, fault: str, folder: Path | None = None) -> None:
        super().__init__(f"the run{f' in {folder}' if folder else ''} is damaged: {fault}")
        self.fault = fault


def frame_fields(description: Description) -> dict[str, tuple[np.dtype, tuple[int, ...]]]:
    """The type and shape of one frame's row, for each field of FrameData."""
    float64, float32 = np.dtype("<f8"), np.dtype("<f4")
    vertices = sum(len(body.mesh.points) for body in description.bodies)
    return {
        "times": (float64, ()),
        "positions": (float64, (vertices, 3)),
        "velocities": (float64, (vertices, 3)),
        "body_forces": (float64, (len(description.bodies) + len(description.planes), 3)),
        "vertex_forces": (float32, (vertices, 3)),
        "contact_offsets": (float32, (vertices, 3)),
        "gaps": (float32, (vertices,)),
        "joint_positions": (float64, (len(description.joints),)),
        "torn": (np.dtype(bool), (tearing_count(description),)),
        "material": (float32, (vertices * any(body.remembers for body in description.bodies), 3)),
        "sensors": (float32, (sum(sensor.width for sensor in description.sensors),)),
    }


def row_bytes(description: Description) -> dict[str, int]:
    return {
        name: dtype.itemsize * math.prod(shape) for name, (dtype, shape) in frame_fields(description).items()
    }


def waypoint_row(description: Description) -> np.dtype:
    """Named as the fields of Waypoints."""
    fields = frame_fields(description)
    return np.dtype([(name, *fields[name]) for name in ("times", "positions")])


def waypoint_count(record: Record) -> int:
    return record.get("waypoints", 0)


def read_record(folder: Path) -> Record | None:
    """None where the folder is not a run."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or record.get("kind") != KIND:
        return None
    if record.get("format", FORMAT) != FORMAT:
        raise SceneError(
            f"{folder} has run format {record.get('format')!r}, but this cubicsim knows only up to {FORMAT}. "
            "Upgrade cubicsim."
        )
    return record


def check_record_is_there(folder: Path) -> None:
    """For a folder without a record: raises if its other files are a run's."""
    if os.path.isfile(folder / SCENE) and os.path.isfile(folder / "positions.bin"):
        with reading(folder / RECORD):
            (folder / RECORD).read_bytes()
        raise Damaged(f"{RECORD} is cut short or garbled", folder)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong in the block is this file's fault."""
    try:
        yield
    except (SceneError, MemoryError):
        raise
    except FileNotFoundError:
        raise Damaged(f"{path.name} is missing", path.parent) from None
    except (PermissionError, IsADirectoryError) as error:
        raise Damaged(f"{path.name} cannot be read ({error.strerror})", path.parent) from None
    except Exception as error:  # zipfile and NumPy raise a dozen kinds on spoilt bytes
        raise Damaged(f"{path.name} is cut short or garbled", path.parent) from error


def read_description(folder: Path) -> Description:
    with reading(folder / SCENE):
        return decode(read_arrays(folder / SCENE))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path), path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))


def read_frames(folder: Path, description: Description, count: int) -> FrameData:
    fields = frame_fields(description).items()
    return FrameData(
        **{name: _rows(folder / f"{name}.bin", dtype, (count, *shape)) for name, (dtype, shape) in fields}
    )


def read_waypoints(folder: Path, description: Description, record: Record) -> Waypoints:
    rows = _rows(folder / WAYPOINTS, waypoint_row(description), (waypoint_count(record),))
    return Waypoints(rows["times"], rows["positions"])


def read_steps(folder: Path, record: Record) -> dict[str, np.ndarray]:
    rows = _rows(folder / STEPS, np.dtype("<f8"), (record["summary"]["steps"], len(record["stats"])))
    return dict(zip(record["stats"], rows.T, strict=True))


def _rows(path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """The first rows of a file. Any that follow were never committed."""
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.zeros(shape, dtype)
    with reading(path):
        if (rows := path.stat().st_size * shape[0] // size) < shape[0]:
            raise Damaged(f"{path.name} is cut short, at {rows:,} of {shape[0]:,} rows", path.parent)
        if size <= _READ_WHOLE:
            return np.fromfile(path, dtype, math.prod(shape)).reshape(shape)
        return np.asarray(np.memmap(path, dtype, "r", shape=shape))
