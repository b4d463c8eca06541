"""The result of running a Linkage."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim.inputs import finite, owned
from cubicsim.lowdim.planar.drawing import linkage_film
from cubicsim.lowdim.planar.parts import Link, Vertex
from cubicsim.lowdim.tables import write_steps
from cubicsim.plot.animation import Film, play, save


class Impact(NamedTuple):
    time: float  # s
    vertex: Vertex
    link: Link
    impulse: float  # N·s, along the normal


@dataclass(frozen=True, eq=False, repr=False)
class Motion:
    """Every step of a run, the start included."""

    times: np.ndarray  # (steps + 1,) s
    positions: np.ndarray  # (steps + 1, vertices, 2) m
    velocities: np.ndarray  # (steps + 1, vertices, 2) m/s
    kinetic_energy: np.ndarray  # (steps + 1,) J
    potential_energy: np.ndarray  # (steps + 1,) J: gravity's, from y = 0
    impacts: tuple[Impact, ...]
    substeps: np.ndarray  # (steps,): how many each step took
    _angles: np.ndarray  # (steps + 1, links) rad
    _vertices: tuple[Vertex, ...]
    _links: tuple[Link, ...]
    _owner: object

    @property
    def energy(self) -> np.ndarray:
        return self.kinetic_energy + self.potential_energy

    def position(self, part: Vertex | Link) -> np.ndarray:
        """(steps + 1, 2), of a vertex or of a link's centre."""
        return self.positions[:, self._ends(part, "position")].mean(axis=1)

    def velocity(self, part: Vertex | Link) -> np.ndarray:
        return self.velocities[:, self._ends(part, "velocity")].mean(axis=1)

    def angle(self, link: Link) -> np.ndarray:
        """In radians from the x axis, counting whole turns."""
        return self._angles[:, owned(link, Link, self._owner, "angle", len(self._links)).index]

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Writes `time`, `energy`, and `x_NAME`, `y_NAME`, `vx_NAME` and `vy_NAME` for each vertex."""
        (x, y), (vx, vy) = np.moveaxis(self.positions, 2, 0), np.moveaxis(self.velocities, 2, 0)
        totals, names = {"time": self.times, "energy": self.energy}, [v.name for v in self._vertices]
        return write_steps(path, totals, names, {"x": x, "y": y, "vx": vx, "vy": vy})

    def render(self, path: str | os.PathLike[str], time: float | None = None) -> Path:
        """Writes a `.gif` or `.mp4` in real time, or a `.png`, `.svg` or `.pdf` of `time` or of the end."""
        if time is None:
            return save(self._film(), path)
        if not 0 <= finite(time, "time") <= self.times[-1] * (1 + 1e-9):
            raise SceneError(f"the time {time:g} s is outside the motion, which lasts {self.times[-1]:g} s")
        return save(self._film(), path, int(np.abs(self.times - time).argmin()))

    def view(self) -> None:
        """Plays the motion in a window."""
        play(self._film())

    def _ends(self, part: Vertex | Link, what: str) -> list[int]:
        if isinstance(part, Link):
            owned(part, Link, self._owner, what, len(self._links))
            return [part.start.index, part.end.index]
        return [owned(part, Vertex, self._owner, what, len(self._vertices)).index]

    def _film(self) -> Film:
        return linkage_film(self.times, self.positions, self._links)
