"""What a report says of the budget: how far each barrier strays, and how often it snags, on each."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.plot.figures import new_figure, style
from cubicsim.studies.measures import spread
from cubicsim.studies.outcomes import Outcome
from cubicsim.studies.page import Page
from cubicsim.studies.solver_section import color_of
from cubicsim.studies.study import Study, setting_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FIELDS = ("barrier", "budget", "repeat", "status", "newton", "cg", "unconverged", "distance", "closed_form")

Reading = Callable[[Outcome], float | None]


def add_budgets(page: Page, study: Study) -> None:
    page.heading("Error against the budget")
    page.figure(
        "budgets",
        budget_plots(study),
        "A dot is one repeat. The lines join the medians, and for snags the means. The distance of a "
        "converged run is from the one without a nudge, so it shows what the nudge alone does. A run that "
        "stopped early is left out.",
    )
    page.table(budget_table(study))
    rows = (
        [*(getattr(each, name) for name in _FIELDS), each.jitters, len(each.losses), len(study.snags(each))]
        for each in study.outcomes
    )
    page.numbers("repeats", [*_FIELDS, "jitters", "pushes", "snags"], rows)


def budget_table(study: Study) -> dict[str, dict[str, str]]:
    distances: dict[str, dict[str, str]] = {}
    snags: dict[str, dict[str, str]] = {}
    for barrier in study.finished:
        for budget in (*study.budgets, None):
            row = setting_name(budget) if budget else "converged (the nudge alone)"
            own = _figures(study, barrier, budget, _millimetres)
            distances.setdefault(f"{barrier}, distance (mm)", {})[row] = spread(own) if len(own) else "-"
            if study.converged.chains:
                count, pushes = study.snag_count(barrier, budget)
                snags.setdefault(f"{barrier}, snags", {})[row] = f"{count:,} of {pushes:,}"
    return distances | snags


def budget_plots(study: Study) -> "Figure":
    """The error, the snags or else the jitters, and the work."""
    figure, (row,) = new_figure(1, 3, size=(10, 3.6))
    errors, artifacts, work = row
    with style():
        _draw(errors, study, _millimetres, np.median)
        errors.set_ylabel("distance from converged (mm)")
        # Linear below a tenth of the range, since a run may not stray at all.
        errors.set_yscale("symlog", linthresh=100 * study.first.settings.gap, linscale=0.4)
        errors.yaxis.set_major_formatter("{x:g}")
        if study.converged.chains:
            _draw(
                artifacts, study, lambda run: 100 * len(study.snags(run)) / max(1, len(run.losses)), np.mean
            )
            artifacts.set_ylabel("pushes that snag (%)")
        else:
            _draw(artifacts, study, lambda run: run.jitters, np.median)
            artifacts.set_ylabel("jitters")
        _draw(work, study, lambda run: run.newton, np.median)
        work.set_ylabel("Newton iterations spent, a step")
        for axes, least in zip(row, (1e3 * study.first.settings.gap, 1, 1), strict=True):
            axes.set_ylim(0, max(least, (1.5 if axes is errors else 1.08) * axes.dataLim.y1))
        figure.legend(*errors.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _draw(axes: "Axes", study: Study, read: Reading, middle: Callable[[np.ndarray], float]) -> None:
    settings = [*study.budgets, None]
    for order, barrier in enumerate(study.finished):
        places = np.arange(len(settings)) + 0.12 * (order - (len(study.finished) - 1) / 2)
        samples, color = [_figures(study, barrier, budget, read) for budget in settings], color_of(barrier)
        for place, own in zip(places, samples, strict=True):
            axes.plot(np.full(len(own), place), own, ".", color=color, alpha=0.45, clip_on=False)
        line = [middle(own) if len(own) else np.nan for own in samples]
        axes.plot(places[:-1], line[:-1], color=color, label=barrier, clip_on=False)
        axes.plot(places[-1], line[-1], "_", color=color, markersize=12, markeredgewidth=2, clip_on=False)
    axes.set_xticks(range(len(settings)), [*map(str, study.budgets), "converged"], fontsize=8)
    axes.set_xlabel("budget: Newton iterations a solve")


def _figures(study: Study, barrier: str, budget: int | None, read: Reading) -> np.ndarray:
    found = (read(each) for each in study.sample(barrier, budget) if each.status == "ok")
    return np.array([value for value in found if value is not None])


def _millimetres(outcome: Outcome) -> float | None:
    return None if outcome.distance is None else 1e3 * outcome.distance
