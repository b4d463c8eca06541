"""The result of a simulation."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.description.description import Description, Settings
from cubicsim.description.surface import Surface
from cubicsim.description.tears import has_weak_seams
from cubicsim.mesh.topology import unique_edges, used_vertices
from cubicsim.scene.clashes import Marks
from cubicsim.scene.scripts import plane_at
from cubicsim.store import layout
from cubicsim.store.chunk import FrameData, Waypoints
from cubicsim.store.fields import Fields, field_name, material_field
from cubicsim.store.migrations import completed_description
from cubicsim.store.poses import Poses, poses
from cubicsim.store.records import check_record

_COUNTS = (
    "newton_iterations",
    "cg_iterations",
    "contacts",
    "float64_fallbacks",
    "pair_fallbacks",
    "substeps",
)
_STAT_TYPES = dict.fromkeys(_COUNTS, np.int64) | {"converged": np.bool_}


class Run:
    """Frames and figures, from `simulate` or `open_run`. A long run's arrays are read as they are used."""

    def __init__(
        self,
        description: Description,
        record: layout.Record,
        frames: FrameData,
        steps: dict[str, np.ndarray],
        folder: Path | None = None,
        marks: Marks | None = None,
        waypoints: Waypoints | None = None,
    ) -> None:
        self._description = description
        self._surface = Surface(description)
        self._frames = frames
        self._steps = steps
        self._marks = marks  # what `check` found at fault
        self._waypoints = waypoints or Waypoints(frames.times[:0], frames.positions[:0])
        self.folder = folder
        self.name: str = record["scene"]
        self.parameters: dict[str, Any] = record["parameters"]
        self.summary: dict[str, Any] = record["summary"]
        self.settings: Settings = description.settings
        self.bodies = tuple(self._surface.names)
        self.times, self.positions, self.velocities = frames.times, frames.positions, frames.velocities
        self.joints = tuple(joint.name or str(row) for row, joint in enumerate(description.joints))
        self.joint_positions = frames.joint_positions
        self.triangles = self._surface.triangles
        self.sensors = tuple(sensor.name for sensor in description.sensors)

    @property
    def status(self) -> str:
        """The name of what ended the run, or "ok"."""
        return self.summary["status"]

    @property
    def metrics(self) -> dict[str, Any]:
        """The scene's own figures."""
        return self.summary["metrics"]

    @cached_property
    def edges(self) -> np.ndarray:
        """The line elements, and then each side of the triangles once."""
        lines = self._surface.lines
        return np.concatenate([lines[lines[:, 0] != lines[:, 1]], unique_edges(self.triangles)])

    @cached_property
    def tets(self) -> np.ndarray:
        """(tetrahedra, 4), into the run's vertices. Each has a positive volume at the start."""
        return self._surface.joined("tets")

    @cached_property
    def torn(self) -> np.ndarray:
        """(frames, triangles), bool: those of `triangles` that a tear has taken away."""
        return self._surface.torn(self._frames.torn)

    @cached_property
    def parted(self) -> np.ndarray:
        """(frames, stitches), bool: the pairs of vertices that have parted, one seam after another."""
        count, torn = sum(len(seam.vertices) for seam in self._description.stitches), self._frames.torn
        return torn[:, -count:] if has_weak_seams(self._description) else np.zeros((len(torn), count), bool)

    @cached_property
    def stats(self) -> dict[str, np.ndarray]:
        """One value a step, by name."""
        return {name: np.array(column, _STAT_TYPES.get(name, float)) for name, column in self._steps.items()}

    def body(self, name: str) -> "RunBody":
        if name not in self._surface.number_of:
            raise SceneError(f"the run has no body {name!r}. {suggestion(name, self.bodies)}")
        return RunBody(self, self._surface.number_of[name])

    def sensor(self, name: str) -> Any:
        """What `model.sense` gives, with a row for each frame."""
        from cubicsim.description.readings import unpacked

        return unpacked(self._description.sensors, name, self._frames.sensors)

    def field(self, name: str, frame: int) -> np.ndarray:
        """(vertices,), or (vertices, 3) for `velocity` and `contact_force`. Frame -1 is the last."""
        name = field_name(name, "the field")
        return np.array(
            self._field_reader.values(name, self._frames, frame_number(frame, self._frames)), float
        )

    @cached_property
    def _field_reader(self) -> Fields:
        return Fields(self._surface)

    @cached_property
    def _masses(self) -> list[np.ndarray]:
        from cubicsim.description.masses import vertex_masses

        return vertex_masses(self._description)

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {self.status}, {len(self.times)} frames>"


class RunBody:
    """One body of a run. A collider has no mass, and a plane no vertices."""

    def __init__(self, run: Run, number: int) -> None:
        self._run, self._number = run, number
        self._is_plane = number >= len(run._description.bodies)
        span = slice(0, 0) if self._is_plane else run._surface.span(number)
        self.name = run.bodies[number]
        self.kind = "collider" if self._is_plane else run._description.bodies[number].kind
        self.vertices = np.arange(span.start, span.stop)
        self.positions = run.positions[:, span]
        self.velocities = run.velocities[:, span]
        self.contact_force = run._frames.body_forces[:, number]
        self.plastic_strain = material_field(run._frames, "plastic_strain")[:, span]
        self.twist = material_field(run._frames, "twist")[:, span]

    @property
    def mass(self) -> float:
        return 0.0 if self.kind == "collider" else float(self._run._masses[self._number].sum())

    @cached_property
    def center_of_mass(self) -> np.ndarray:
        """For each frame. For a collider it is the mean of its vertices, and for a plane its point."""
        description = self._run._description
        if self._is_plane:
            plane = description.planes[self._number - len(description.bodies)]
            return np.array([plane_at(plane, time)[0] for time in self._run.times]).reshape(-1, 3)
        return self._mean(self.positions)

    @cached_property
    def pose(self) -> Poses:
        """Of a rigid body's own frame: a `position` and a `rotation` matrix for each frame."""
        body = None if self._is_plane else self._run._description.bodies[self._number]
        if body is None or not (body.kind == "rigid" or body.landmarks):
            raise SceneError(f"{self.name!r} is not a rigid body, so it has no pose. Read its positions.")
        return poses(body, self.positions)

    def _mean(self, at_vertices: np.ndarray) -> np.ndarray:
        mesh = self._run._description.bodies[self._number].mesh
        weights = used_vertices(mesh) if self.kind == "collider" else self._run._masses[self._number]
        return np.einsum("v,fvi->fi", weights / weights.sum(), at_vertices)


def frame_number(frame: int, frames: FrameData) -> int:
    """A user's index of a frame, which may count from the end."""
    count = len(frames.times)
    return values.integer_in(-count, count - 1)(frame, "the frame") % count


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Opens a run folder: one that is finished, was stopped, or is still being written."""
    folder = Path(folder)
    record = layout.read_record(folder)
    if record is None:
        layout.check_record_is_there(folder)
        why = f"it has no {layout.RECORD} of cubicsim's" if os.path.exists(folder) else "it does not exist"
        raise SceneError(f"{folder} is not a run folder: {why}")
    return read_run(folder, record)


def read_run(folder: Path, record: layout.Record) -> Run:
    description, marks = completed_description(layout.read_description(folder)), None
    check_record(record, description, folder)
    frames = layout.read_frames(folder, description, record["summary"]["frames"])
    if record["summary"]["status"] == "check":
        with layout.reading(folder / layout.MARKS):
            marks = Marks(**layout.read_arrays(folder / layout.MARKS))
    waypoints = layout.read_waypoints(folder, description, record)
    return Run(description, record, frames, layout.read_steps(folder, record), folder, marks, waypoints)
