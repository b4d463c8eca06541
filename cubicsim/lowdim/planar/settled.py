"""What solving a Sketch gives."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.lowdim.planar.drawing import sketch_film
from cubicsim.lowdim.tables import write_steps
from cubicsim.plot.animation import Film, play, save


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The whole state at every step, the start included. As an array it is (steps + 1, points, 6)."""

    times: np.ndarray  # (steps + 1,) s
    positions: np.ndarray  # (steps + 1, points, 2) m
    velocities: np.ndarray  # (steps + 1, points, 2) m/s
    accelerations: np.ndarray  # (steps + 1, points, 2) m/s²

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate([self.positions, self.velocities, self.accelerations], axis=2, dtype=dtype)


@dataclass(frozen=True, eq=False)
class SketchResult:
    points: np.ndarray  # (points, 2) m, where they ended
    converged: bool  # at rest in a stable equilibrium, which may leave constraints unmet
    residuals: np.ndarray  # (constraints,): actual minus wanted, in metres or radians
    unmet: tuple[str, ...]  # the names of the constraints whose residual exceeds the tolerance
    history: History
    _names: tuple[str, ...]
    _fixed: np.ndarray  # (points,) bool
    _lines: np.ndarray  # (lines, 2) indices of points
    _strained: np.ndarray  # (lines,) bool: part of an unmet constraint

    def __repr__(self) -> str:
        return f"SketchResult(converged={self.converged}, steps={len(self.history) - 1}, unmet={self.unmet})"

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Writes `time` and, for each point, `x_NAME`, `y_NAME`, `vx_`, `vy_`, `ax_` and `ay_NAME`."""
        columns = zip(
            ("x", "y", "vx", "vy", "ax", "ay"), np.moveaxis(np.asarray(self.history), 2, 0), strict=True
        )
        return write_steps(path, {"time": self.history.times}, self._names, dict(columns))

    def render(self, path: str | os.PathLike[str]) -> Path:
        """Writes the settling as a `.gif` or `.mp4`, or its end as a `.png`, `.svg` or `.pdf`."""
        return save(self._film(), path)

    def view(self) -> None:
        """Plays the settling in a window."""
        play(self._film())

    def _film(self) -> Film:
        positions, unmet = self.history.positions, len(self.unmet)
        return sketch_film(positions, self._names, self._fixed, self._lines, self._strained, unmet)
