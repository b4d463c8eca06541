"""Pictures of bodies on a line: the phase plane, the energy and the moving spring."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.lowdim.integrators import TITLES
from cubicsim.lowdim.ode.record import Record
from cubicsim.plot.animation import Film
from cubicsim.plot.figures import COLORS, GREY, new_figure, save_figure, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COIL = np.array([0, 0, *[1, -1] * 8, 0, 0]) * 0.25


def _color(record: Record) -> str:
    return COLORS[list(TITLES).index(record.integrator)]


def _phase_plane(axes: Axes, record: Record, body: int, alpha: float = 1.0) -> None:
    x, v = record.positions[:, body], record.velocities[:, body]
    axes.plot(x, v, color=_color(record), linewidth=1.1, alpha=alpha)
    axes.plot(x[0], v[0], "o", color=GREY, markersize=4)
    axes.set(xlabel="position (m)", ylabel="velocity (m/s)")


def plot_records(records: Sequence[Record], body: int, path: str | os.PathLike[str]) -> Path:
    """A column for each record: the phase plane above the energy."""
    figure, grid = new_figure(2, len(records), size=(max(5.5, 3.6 * len(records)), 6.6), height_ratios=(3, 2))
    with style():
        for record, (phase, energy) in zip(records, grid.T, strict=True):
            _phase_plane(phase, record, body)
            phase.set_title(TITLES[record.integrator])
            values = record.energy
            if values.min() > 0 and values.max() > 1e3 * values[0]:
                # matplotlib's own log axis overflows on the energies of a run that blew up.
                values = np.log10(values)
                energy.set(xlabel="time (s)", ylabel="log10 of the energy (J)")
            else:
                energy.set(xlabel="time (s)", ylabel="energy (J)", ylim=(0, 1.15 * values.max() or 1))
            energy.plot(record.times, values, color=_color(record))
    return save_figure(figure, path)


def spring_film(records: Sequence[Record], body: int) -> Film:
    """A column for each record: the body on its spring, above its phase plane."""

    def set_up(figure: Figure) -> Callable[[int], None]:
        grid = figure.subplots(2, len(records), squeeze=False, height_ratios=(1, 4), sharex="col")
        columns = [
            _spring_column(axes[0], axes[1], record, body)
            for record, axes in zip(records, grid.T, strict=True)
        ]

        def show(row: int) -> None:
            for column in columns:
                column(row)

        return show

    times = max((record.times for record in records), key=len)
    return Film((max(6.0, 3.6 * len(records)), 5.6), len(times), max(times[-1], 5.0), set_up)


def _spring_column(scene: Axes, phase: Axes, record: Record, body: int) -> Callable[[int], None]:
    x, v, color = record.positions[:, body], record.velocities[:, body], _color(record)
    span = np.ptp(x) or 1.0
    wall = x.min() - 0.3 * span
    _phase_plane(phase, record, body, alpha=0.15)
    phase.set_xlim(wall - 0.02 * span, x.max() + 0.12 * span)
    scene.set_ylim(-1, 1)
    scene.set_axis_off()
    scene.plot([wall, wall], [-0.7, 0.7], color=GREY, linewidth=5)
    (coil,) = scene.plot([], [], color=GREY, linewidth=1.2)
    (block,) = scene.plot([], [], "s", color=color, markersize=22)
    (trace,) = phase.plot([], [], "-o", color=color, markevery=[-1])

    def show(row: int) -> None:
        row = min(row, len(x) - 1)
        coil.set_data(np.linspace(wall, x[row], len(_COIL)), _COIL)
        block.set_data([x[row]], [0])
        trace.set_data(x[: row + 1], v[: row + 1])
        scene.set_title(f"{TITLES[record.integrator]}, t = {record.times[row]:.2f} s")

    return show
