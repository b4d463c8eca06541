"""What a report says of the barriers' stiffness: their curvature, at the gaps that the runs really had."""

from typing import TYPE_CHECKING

import numpy as np

from cubicsim.engine.potentials.barrier import energy_of
from cubicsim.plot.figures import new_figure, style
from cubicsim.store.run import Run
from cubicsim.studies.measures import number
from cubicsim.studies.page import Page
from cubicsim.studies.solver_section import Runs, color_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHALLOWEST = 1e-5  # of the range; float32 gaps cannot tell much less from none
_EDGES = np.geomspace(_SHALLOWEST, 1, 61)
_MOST_FRAMES = 500  # that are read from a run


def curvatures(barrier: str, gaps: np.ndarray, gap_range: float) -> np.ndarray:
    """ψ″ over κ, by differentiating the energy that the solver uses."""
    import jax

    energy = energy_of(barrier)
    with jax.enable_x64(True):
        return np.asarray(
            jax.jit(jax.vmap(jax.grad(jax.grad(lambda gap: energy(gap, gap_range, 1.0)))))(gaps)
        )


def depths(run: Run) -> np.ndarray:
    """1 − g/ĝ, for each vertex in contact in each frame."""
    gaps = run._frames.gaps[:: max(1, len(run.times) // _MOST_FRAMES)]
    within = gaps[gaps < (1 - 1e-6) * run.settings.gap].astype(float)  # the others are ĝ, as rounded
    return (1 - within / run.settings.gap).clip(_SHALLOWEST, 1 - _SHALLOWEST)


def typical_contacts(runs: Runs) -> dict[str, dict[str, str]]:
    """For each barrier whose run has a contact: the median and the middle 90%."""
    columns = {}
    for barrier, run in runs.items():
        if len(own := depths(run)):
            marks, gap_range = np.quantile(own, [0.5, 0.05, 0.95]), run.settings.gap
            rows = {
                "depth in the barrier, 1 − g/ĝ (%)": 100 * marks,
                "curvature there, ψ″/κ": curvatures(barrier, gap_range * (1 - marks), gap_range),
            }
            columns[barrier] = {name: "{} ({} to {})".format(*map(number, row)) for name, row in rows.items()}
    return columns


def curvature_plot(runs: Runs) -> "Figure":
    figure, ((above,), (below,)) = new_figure(2, size=(7, 5), sharex=True, height_ratios=(3, 2))
    with style():
        for barrier, run in runs.items():
            gap_range, color, own = run.settings.gap, color_of(barrier), depths(run)
            along = np.geomspace(_SHALLOWEST, own.max(initial=0.9), 300)  # the log's has no bound at 1
            curve = curvatures(barrier, gap_range * (1 - along), gap_range)
            above.loglog(along, curve, color=color, linewidth=1, label=barrier)
            if len(own):
                low, middle, high = np.quantile(own, [0.05, 0.5, 0.95])
                had = (along >= low) & (along <= high)
                above.plot(along[had], curve[had], color=color, linewidth=6, alpha=0.45)
                above.plot(middle, np.interp(middle, along, curve), "o", color=color)
                shares = 100 * np.histogram(own, _EDGES)[0] / len(own)
                below.stairs(shares, _EDGES, color=color, fill=True, alpha=0.45)
        above.set(ylabel="curvature over stiffness, ψ″ / κ")
        above.legend(loc="lower right")
        below.set(xlabel="depth in the barrier, 1 − g/ĝ: light contact is to the left", ylabel="contacts (%)")
        below.set_xlim(_SHALLOWEST, 1)
    return figure


def add_curvature(page: Page, runs: Runs) -> None:
    page.heading("Stiffness where the contacts are")
    page.figure(
        "curvature",
        curvature_plot(runs),
        "Each barrier's second derivative, by automatic differentiation of its energy, over the gaps of its "
        "converged run. The dot is the median contact, and the thick stretch holds the middle 90%. "
        "A contact is one vertex in one frame.",
    )
    if columns := typical_contacts(runs):
        page.table(columns)
    gap_range = next(iter(runs.values())).settings.gap
    gaps = gap_range * (np.arange(250) + 0.5) / 200
    curves = [curvatures(barrier, gaps, gap_range) for barrier in runs]
    page.numbers("curvature", ["gap", *runs], np.column_stack([gaps, *curves]).tolist())
    counts = [np.histogram(depths(run), _EDGES)[0].tolist() for run in runs.values()]
    rows = zip(_EDGES[:-1].tolist(), _EDGES[1:].tolist(), *counts, strict=True)
    page.numbers("depths", ["from_depth", "to_depth", *runs], rows)
