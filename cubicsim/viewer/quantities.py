"""What a run has logged over time, as curves to plot."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cubicsim.viewer.tracks import Track

_MOST_POINTS = 2000
_MOST_FRAMES_READ = 400  # for a curve that needs a body's vertices
_CAPTIONS = {
    "newton_iterations": "Newton iterations",
    "cg_iterations": "CG iterations",
    "min_gap": "smallest gap (m)",
    "condition": "condition number",
}


class Curve(NamedTuple):
    name: str  # among the quantity's others, such as "x"
    times: np.ndarray
    values: np.ndarray
    are_points: bool = False


def quantities(track: Track, body: str | None) -> dict[str, Callable[[], list[Curve]]]:
    """By caption: each step's figures, the joints' positions, sensors, and one body's motion and force."""
    surface, frames = track.surface, track.frames
    steps = (1.0 + np.arange(len(track.stats["converged"]))) * surface.description.settings.dt
    found: dict[str, Callable[[], list[Curve]]] = {}
    energies = {
        name.removesuffix("_energy"): each for name, each in track.stats.items() if name.endswith("_energy")
    }
    for name, values in track.stats.items():
        caption = _CAPTIONS.get(name, name.replace("_", " ") + " (J)" * name.endswith("_energy"))
        found[caption] = partial(_by_step, steps, values, track.stats["converged"] == 0)
    found["all energies (J)"] = lambda: [
        _thinned(name, steps, values)
        for name, values in (energies | {"total": np.sum([*energies.values()], axis=0)}).items()
    ]
    for number, joint in enumerate(surface.description.joints):
        caption = f"joint {joint.name or number} ({'m' if joint.kind == 'slider' else 'degrees'})"
        found[caption] = partial(_columns, [""], frames.times, frames.joint_positions[:, number, None])
    if surface.description.sensors:
        from cubicsim.viewer.sensors import vectors

        for caption, rows in vectors(track).items():
            found[caption] = partial(_sensed, frames.times, rows)
    if body in surface.number_of:
        forces = frames.body_forces[:, surface.number_of[body]]
        found["its contact force (N)"] = partial(_columns, "xyz", frames.times, forces)
        if len(vertices := track.vertices_of(body)):
            found["its position (m)"] = partial(_mean, track, frames.positions, vertices)
            found["its velocity (m/s)"] = partial(_mean, track, frames.velocities, vertices)
    return found


def _by_step(times: np.ndarray, values: np.ndarray, is_missed: np.ndarray) -> list[Curve]:
    missed = _thinned("unconverged", times[is_missed], values[is_missed])._replace(are_points=True)
    return [_thinned("", times, values), missed][: 1 + is_missed.any()]


def _sensed(times: np.ndarray, rows: np.ndarray) -> list[Curve]:
    """A pad's taxels are summed."""
    return _columns("xyz", times, rows.sum(axis=tuple(range(1, rows.ndim - 1))))


def _mean(track: Track, rows: np.ndarray, vertices: np.ndarray) -> list[Curve]:
    read = track.samples(_MOST_FRAMES_READ)
    return _columns("xyz", track.frames.times[read], np.array([rows[n, vertices].mean(axis=0) for n in read]))


def _columns(names: str | list[str], times: np.ndarray, rows: np.ndarray) -> list[Curve]:
    return [_thinned(name, times, column) for name, column in zip(names, rows.T, strict=True)]


def _thinned(name: str, times: np.ndarray, values: np.ndarray) -> Curve:
    """A long curve keeps the least and the most of each stretch, so that no spike is lost."""
    times, values = np.array(times, dtype=float), np.array(values, dtype=float)
    if len(times) <= _MOST_POINTS:
        return Curve(name, times, values)
    starts = np.arange(0, len(times), -(-2 * len(times) // _MOST_POINTS))
    ends = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    return Curve(name, np.repeat(times[starts], 2), ends.ravel())
