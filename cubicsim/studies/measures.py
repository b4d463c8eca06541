"""The measures that rank the barriers, each with its spread over the repeats."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cubicsim.studies.outcomes import Outcome
from cubicsim.studies.study import Study, Trial

_MARGIN = 0.1  # of a figure, within which another is level with it
_MOSTLY = 0.9  # of the pairs of repeats

RULE = (
    f"One barrier beats another on a measure if its figure is lower in at least {_MOSTLY:.0%} of all pairs "
    f"of their repeats, by over {_MARGIN:.0%}, and for a length also by over ĝ, which is as closely as "
    "contact places a body. A barrier leads where none beats it. The one that leads on the most measures "
    "wins, and equal counts are a tie."
)


class Measure(NamedTuple):
    caption: str
    values: dict[str, np.ndarray]  # by barrier, one a repeat; lower is better, and inf is a run that stopped
    unit: str = ""
    resolution: float = 0.0

    def beats(self, one: str, other: str) -> bool:
        own = self.values[one]
        level = own + np.maximum(_MARGIN * own, self.resolution)
        return bool(np.mean(level[:, None] < self.values[other]) >= _MOSTLY)

    @property
    def leaders(self) -> list[str]:
        return [each for each in self.values if not any(self.beats(rival, each) for rival in self.values)]

    def median(self, barrier: str) -> float:
        return float(np.median(self.values[barrier]))

    def figure(self, barrier: str) -> str:
        return number(self.median(barrier)) + self.unit


def measures_of(study: Study) -> list[Measure]:
    def cost(trial: Trial, kind: str, read: Callable[[Outcome], float]) -> Measure:
        return Measure(f"{kind} iterations a step, {trial.name}", _values(study, trial, read))

    def length(trial: Trial, reference: str, read: Callable[[Outcome], float | None]) -> Measure:
        values = {barrier: 1e3 * own for barrier, own in _values(study, trial, read).items()}
        resolution = 1e3 * study.first.settings.gap
        return Measure(f"distance from {reference}, {trial.name}", values, " mm", resolution)

    found = []
    for trial in study.trials:
        found += [cost(trial, "Newton", lambda each: each.newton), cost(trial, "CG", lambda each: each.cg)]
        if trial.budget:
            found.append(length(trial, "the converged motion", lambda each: each.distance))
        if trial.slopes:
            found.append(length(trial, "the closed form", lambda each: each.closed_form))
    return found


def _values(study: Study, trial: Trial, read: Callable[[Outcome], float | None]) -> dict[str, np.ndarray]:
    def figure(outcome: Outcome) -> float:
        value = read(outcome)
        return np.inf if value is None or outcome.status != "ok" else value

    return {name: np.array([*map(figure, study.sample(name, trial.budget))]) for name in study.finished}


def headline_table(study: Study) -> dict[str, dict[str, str]]:
    """A column for each barrier that is ranked, and one for which of them lead."""
    columns: dict[str, dict[str, str]] = {name: {} for name in (*study.finished, "leads")}
    for measure in measures_of(study):
        caption = measure.caption + (f" ({measure.unit.strip()})" if measure.unit else "")
        for barrier, values in measure.values.items():
            columns[barrier][caption] = spread(values)
        leaders = measure.leaders
        columns["leads"][caption] = "tie" if len(leaders) == len(measure.values) else ", ".join(leaders)
    for barrier in study.finished:
        own, budgeted = columns[barrier], study.budgeted
        for trial in study.trials if study.converged.chains else ():
            snags, pushes = study.snag_count(barrier, trial.budget)
            own[f"pushes that snag, {trial.name}"] = f"{snags:,} of {pushes:,}"
        for trial in study.trials:
            own[f"jitters, {trial.name}"] = spread(_values(study, trial, lambda each: each.jitters)[barrier])
        shares = _values(study, budgeted, lambda each: each.unconverged)[barrier]
        own[f"unconverged steps, {budgeted.name} (%)"] = spread(100 * shares)
    return columns


def spread(values: np.ndarray) -> str:
    """The median, and the range where that shows."""
    low, middle, high = map(number, (values.min(), float(np.median(values)), values.max()))
    return middle if low == high else f"{middle} ({low} to {high})"


def number(value: float) -> str:
    if np.isinf(value):
        return "stopped"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
