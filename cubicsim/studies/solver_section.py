"""What a report says of every scene: the solver's figures over time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.engine.potentials.barrier import names as barrier_names
from cubicsim.plot.figures import COLORS, new_figure, style
from cubicsim.store.chunk import STATS
from cubicsim.store.run import Run
from cubicsim.studies.page import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Runs = Mapping[str, Run]  # by barrier

_ENERGIES = ("kinetic_energy", "elastic_energy", "gravity_energy")
_PLOTS = {
    "min_gap": "smallest gap (m)",
    "condition": "condition number (estimate)",
    "newton_iterations": "Newton iterations a step",
    "cg_iterations": "CG iterations a step",
    "energy": "total energy (J)",
    "kinetic_energy": "kinetic energy (J)",
}


def color_of(barrier: str) -> str:
    return COLORS[barrier_names().index(barrier) % len(COLORS)]


def solver_figures(run: Run) -> dict[str, Any]:
    summary, steps = run.summary, max(1, run.summary["steps"])
    estimates = run.stats["condition"][run.stats["condition"] >= 1]
    return {
        "status": run.status,
        "steps": summary["steps"],
        "unconverged steps": summary["unconverged_steps"],
        "steps cut into substeps": summary["retried_steps"],
        "Newton iterations a step": summary["newton_iterations"] / steps,
        "most Newton iterations": int(run.stats["newton_iterations"].max(initial=0)),
        "CG iterations a step": summary["cg_iterations"] / steps,
        "median condition number": float(np.median(estimates)) if len(estimates) else None,
        "smallest gap (m)": summary["min_gap"],
        "steps redone in float64": summary["float64_fallbacks"],
        "run time (s)": summary["run_seconds"],
    }


def step_times(run: Run) -> np.ndarray:
    return np.arange(1, len(run.stats["converged"]) + 1) * run.settings.dt


def add_solver(page: Page, runs: Runs) -> None:
    page.heading("Over time")
    page.figure(
        "solver",
        _solver_plots(runs),
        "Crosses mark unconverged steps. The gap is capped at the barrier's range. The condition number "
        "is that of the preconditioned system, from CG's own coefficients: an estimate from below. "
        "The total energy is kinetic, elastic and of gravity.",
    )
    rows = (
        [barrier, *row]
        for barrier, run in runs.items()
        for row in zip(
            step_times(run).tolist(), *((run.stats[name] + 0).tolist() for name in STATS), strict=True
        )
    )
    page.numbers("steps", ["barrier", "time", *STATS], rows)


def _solver_plots(runs: Runs) -> "Figure":
    figure, grid = new_figure(3, 2, size=(10, 8.4), sharex=True)
    with style():
        for axes, (name, caption) in zip(grid.flat, _PLOTS.items(), strict=True):
            for order, (barrier, run) in enumerate(runs.items()):
                values = sum(run.stats[each] for each in _ENERGIES) if name == "energy" else run.stats[name]
                if name == "condition":
                    values = np.where(np.asarray(values) >= 1, values, np.nan)  # a step may need no CG
                times, missed, color = step_times(run), ~run.stats["converged"], color_of(barrier)
                axes.plot(times, values, color=color, linewidth=1.0 if order else 1.9, label=barrier)
                if missed.any():
                    label = f"{barrier}, unconverged"
                    axes.plot(
                        times[missed], np.asarray(values)[missed], "x", color=color, markersize=5, label=label
                    )
            drawn = np.concatenate([line.get_ydata() for line in axes.lines])
            if (
                name in ("min_gap", "condition")
                and (drawn > 0).any()
                and np.nanmax(drawn) > 10 * np.nanmin(drawn)
            ):
                axes.set_yscale("log")
            elif name != "energy":
                axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
            axes.set(xlabel="time (s)", ylabel=caption)
            axes.tick_params(labelbottom=True)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
