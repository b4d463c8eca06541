"""Pictures of bodies on a line: the phase plane, the energy and the moving spring."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cubicsim.lowdim.integrators import TITLES
from cubicsim.plot.animation import Film
from cubicsim.plot.figures import COLORS, GREY, new_figure, save_figure, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COIL = np.array([0, 0, *[1, -1] * 8, 0, 0]) * 0.25


class Trace(NamedTuple):
    """One body's motion under one integrator."""

    integrator: str
    times: np.ndarray  # (steps + 1,) s
    positions: np.ndarray  # (steps + 1,) m
    velocities: np.ndarray  # (steps + 1,) m/s
    energy: np.ndarray  # (steps + 1,) J, of the whole system


def _color(trace: Trace) -> str:
    return COLORS[list(TITLES).index(trace.integrator)]


def _phase_plane(axes: Axes, trace: Trace, alpha: float = 1.0) -> None:
    x, v = trace.positions, trace.velocities
    axes.plot(x, v, color=_color(trace), linewidth=1.1, alpha=alpha)
    axes.plot(x[0], v[0], "o", color=GREY, markersize=4)
    axes.set(xlabel="position (m)", ylabel="velocity (m/s)")


def plot_traces(traces: Sequence[Trace], path: str | os.PathLike[str]) -> Path:
    """A column for each trace: the phase plane above the energy."""
    figure, grid = new_figure(2, len(traces), size=(max(5.5, 3.6 * len(traces)), 6.6), height_ratios=(3, 2))
    with style():
        for trace, (phase, energy) in zip(traces, grid.T, strict=True):
            _phase_plane(phase, trace)
            phase.set_title(TITLES[trace.integrator])
            values = trace.energy
            if values.min() > 0 and values.max() > 1e3 * values[0]:
                # matplotlib's own log axis overflows on the energies of a run that blew up.
                values = np.log10(values)
                energy.set(xlabel="time (s)", ylabel="log10 of the energy (J)")
            else:
                energy.set(xlabel="time (s)", ylabel="energy (J)", ylim=(0, 1.15 * values.max() or 1))
            energy.plot(trace.times, values, color=_color(trace))
    return save_figure(figure, path)


def spring_film(traces: Sequence[Trace]) -> Film:
    """A column for each trace: the body on its spring, above its phase plane."""

    def set_up(figure: Figure) -> Callable[[int], None]:
        grid = figure.subplots(2, len(traces), squeeze=False, height_ratios=(1, 4), sharex="col")
        columns = [
            _spring_column(axes[0], axes[1], trace) for trace, axes in zip(traces, grid.T, strict=True)
        ]

        def show(row: int) -> None:
            for column in columns:
                column(row)

        return show

    times = max((trace.times for trace in traces), key=len)
    return Film((max(6.0, 3.6 * len(traces)), 5.6), len(times), max(times[-1], 5.0), set_up)


def _spring_column(scene: Axes, phase: Axes, trace: Trace) -> Callable[[int], None]:
    x, v, color = trace.positions, trace.velocities, _color(trace)
    span = np.ptp(x) or 1.0
    wall = x.min() - 0.3 * span
    _phase_plane(phase, trace, alpha=0.15)
    phase.set_xlim(wall - 0.02 * span, x.max() + 0.12 * span)
    scene.set_ylim(-1, 1)
    scene.set_axis_off()
    scene.plot([wall, wall], [-0.7, 0.7], color=GREY, linewidth=5)
    (coil,) = scene.plot([], [], color=GREY, linewidth=1.2)
    (block,) = scene.plot([], [], "s", color=color, markersize=22)
    (orbit,) = phase.plot([], [], "-o", color=color, markevery=[-1])

    def show(row: int) -> None:
        row = min(row, len(x) - 1)
        coil.set_data(np.linspace(wall, x[row], len(_COIL)), _COIL)
        block.set_data([x[row]], [0])
        orbit.set_data(x[: row + 1], v[: row + 1])
        scene.set_title(f"{TITLES[trace.integrator]}, t = {trace.times[row]:.2f} s")

    return show
