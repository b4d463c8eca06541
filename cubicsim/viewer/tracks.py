"""A run as the viewer sees it, whether it is stored or still going."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal, suggestion
from cubicsim.description.surface import Surface
from cubicsim.scene.clashes import Marks
from cubicsim.store import layout
from cubicsim.store.chunk import FrameData
from cubicsim.store.fields import VECTORS, Fields
from cubicsim.store.run import Run, read_run
from cubicsim.store.salvage import RunSource, open_whole
from cubicsim.viewer.looks import Look

_SAMPLES = 24  # frames that are read to set the camera and the scales
_GEOMETRY = ("points", "triangles", "lines", "offset")


@dataclass
class Track:
    label: str
    surface: Surface
    frames: FrameData
    stats: dict[str, np.ndarray]  # (steps,) by name
    marks: Marks | None
    folder: Path | None
    version: tuple  # changes whenever the folder gains frames or is replaced

    @classmethod
    def of(cls, run: Run, label: str) -> "Track":
        return cls(label, run._surface, run._frames, run.stats, run._marks, run.folder, _version(run.summary))

    @property
    def is_unfinished(self) -> bool:
        return self.version[0] == "unfinished"

    def renewed(self) -> "Track":
        """The run as its folder has it now: this very track if nothing has changed or can be read."""
        with suppress(SceneError, KeyError, TypeError):
            record = layout.read_record(self.folder) if self.folder and self.version[0] != "damaged" else None
            if self.folder and record and _version(record["summary"]) != self.version:
                run = read_run(self.folder, record)
                return Track.of(run, self.label) if len(run.times) else self
        return self

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.surface)

    @property
    def usual_fields(self) -> tuple[str, ...]:
        """Those that are quick to find, and that the run has."""
        material = ("plastic_strain", "twist") if self.frames.material.size else ()
        return "speed", "strain", "force", "gap", *material, *VECTORS

    def sizes(self, name: str, frame: int) -> np.ndarray:
        """A field as it is drawn, where a twist has no sign."""
        values = self.fields.values(name, self.frames, frame)
        return np.abs(values) if name == "twist" else values

    def continues(self, earlier: "Track") -> bool:
        """Whether it is that run with more frames, and not another in the same folder."""
        new, old = self.surface, earlier.surface
        return (
            len(self.frames.times) >= len(earlier.frames.times)
            and new.names == old.names
            and all(np.array_equal(getattr(new, each), getattr(old, each)) for each in _GEOMETRY)
        )

    def frame_at(self, time: float) -> int:
        """The nearest stored frame. A run that has ended rests on its last."""
        times = self.frames.times
        after = min(int(np.searchsorted(times, time)), len(times) - 1)
        return after - 1 if after and time - times[after - 1] < times[after] - time else after

    def samples(self, most: int = _SAMPLES) -> np.ndarray:
        return np.unique(np.linspace(0, len(self.frames.times) - 1, most).round().astype(int))

    def vertices_of(self, name: str) -> np.ndarray:
        """Those that its elements use. A plane has none, nor has a body of another run."""
        surface = self.surface
        if (number := surface.number_of.get(name, len(surface.bodies))) >= len(surface.bodies):
            return np.zeros(0, dtype=int)
        return surface.starts[number] + np.flatnonzero(surface.used[surface.span(number)])

    def middle_of(self, name: str, frame: int) -> np.ndarray | None:
        """The mean of a body's vertices."""
        vertices = self.vertices_of(name)
        return self.frames.positions[frame, vertices].mean(axis=0) if len(vertices) else None


def _version(summary: dict) -> tuple:
    return summary["status"], summary["steps"], summary["run_seconds"]


def open_tracks(sources: RunSource | Sequence[RunSource], labels: Sequence[str] | None) -> list[Track]:
    runs = [open_whole(each) for each in (sources if isinstance(sources, list | tuple) else [sources])]  # type: ignore[arg-type]
    if not runs:
        raise SceneError("give at least one run")
    if labels is None:
        labels = _labels(runs)
    elif not isinstance(labels, list | tuple) or len(labels) != len(runs):
        raise refusal("labels", f"a list of {len(runs)}, one for each run", labels)
    return [Track.of(run, " ".join(str(label).split())) for run, label in zip(runs, labels, strict=True)]


def with_names_checked(look: Look, tracks: list[Track]) -> Look:
    """The look, with each pattern in `hide` replaced by the names that it matches."""
    names = list(dict.fromkeys(name for track in tracks for name in track.surface.names))
    hidden: list[str] = []
    for pattern in look.hide:
        if not (
            found := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        ):
            raise SceneError(f"there is no body {pattern!r} to hide. {suggestion(pattern, names)}")
        hidden += found
    bodies = [body.name for track in tracks for body in track.surface.bodies]
    if isinstance(aim := look.look_at, str) and aim not in bodies:
        hint = "It is a plane, which has no middle." if aim in names else suggestion(aim, bodies)
        raise SceneError(f"cannot look at {aim!r}: give a body's name, or a point X,Y,Z. {hint}")
    return replace(look, hide=tuple(hidden))


def _labels(runs: list[Run]) -> list[str]:
    """The shortest kind of name that tells the runs apart."""
    short = [run.folder.resolve().name if run.folder else run.name for run in runs]
    for labels in (
        short,
        [str(run.folder or run.name) for run in runs],
        [f"{name} ({run.settings.barrier})" for name, run in zip(short, runs, strict=True)],
    ):
        if len(set(labels)) == len(runs):
            return labels
    return [f"{name} ({number})" for number, name in enumerate(short, 1)]
