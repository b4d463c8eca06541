"""What a comparison's figures say: which barrier, by how much, and where each artifact appears."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from cubicsim.base.text import listed
from cubicsim.studies.artifacts import ARTIFACTS, Event, worst_of
from cubicsim.studies.solver_section import solver_figures
from cubicsim.studies.study import Study, Trial, separation

_MARGIN = 0.1  # of the best figure, within which another is level with it
_RESOLUTION = 0.1  # of the barrier's range, within which two lengths are level

RULE = (
    f"A barrier leads on a measure if it is within {_MARGIN:.0%} of the lowest figure, or for a length "
    f"within {_RESOLUTION:g} ĝ of it. The one that leads on the most measures wins. "
    "Artifacts are not scored, since a scene may snag or bounce by its own physics."
)


class Measure(NamedTuple):
    caption: str
    values: dict[str, float]  # by barrier; the lower the better
    unit: str = ""
    resolution: float = 0.0

    @property
    def leaders(self) -> list[str]:
        best = min(self.values.values())
        level = best + max(_MARGIN * best, self.resolution)
        return [barrier for barrier, value in self.values.items() if value <= level]

    def figure(self, barrier: str) -> str:
        return f"{barrier} {_number(self.values[barrier])}{self.unit}"


def conclude(study: Study) -> list[str]:
    """The verdict, and then a sentence or two for each thing that it rests on."""
    stopped = [
        barrier
        for barrier in study.barriers
        if any(run.status != "ok" for trial in study.trials for run in trial.all_runs(barrier))
    ]
    ranked = [barrier for barrier in study.barriers if barrier not in stopped]
    measures = _measures(study, ranked) if ranked else []
    verdict = _verdict(ranked, measures)
    if stopped:
        verdict += f" Not ranked, because a run stopped early: {listed(stopped)}."
    return [
        verdict,
        *_convergence(study, ranked),
        *map(_standing, measures),
        *(_sightings(study, name) for name in ARTIFACTS),
    ]


def _measures(study: Study, barriers: list[str]) -> list[Measure]:
    def cost(trial: Trial, figure: str) -> Measure:
        values = {barrier: solver_figures(trial.runs[barrier])[figure] for barrier in barriers}
        return Measure(f"{figure}, {trial.name}", values)

    def length(caption: str, metres: dict[str, float]) -> Measure:
        values = {barrier: 1e3 * metres[barrier] for barrier in barriers}
        return Measure(caption, values, " mm", 1e3 * _RESOLUTION * study.first.settings.gap)

    return [
        *(cost(trial, f"{kind} iterations a step") for trial in study.trials for kind in ("Newton", "CG")),
        length(f"distance from the converged motion, {study.budgeted.name}", study.budget_errors),
        *(
            length(f"distance from the closed form, {trial.name}", trial.closed_form_errors)
            for trial in study.trials
            if trial.slopes
        ),
    ]


def _verdict(barriers: list[str], measures: list[Measure]) -> str:
    if len(barriers) < 2:
        return f"Only {barriers[0]} ran to the end." if barriers else "No barrier ran to the end."
    leads = {barrier: sum(barrier in measure.leaders for measure in measures) for barrier in barriers}
    most = max(leads.values())
    best = [barrier for barrier in barriers if leads[barrier] == most]
    others = "".join(f", {barrier} on {leads[barrier]}" for barrier in barriers if barrier not in best)
    opening = (
        f"The {best[0]} barrier wins: it" if len(best) == 1 else f"The {listed(best)} barriers tie: each"
    )
    return f"{opening} leads on {most} of {len(measures)} measures{others}.{_widest_margin(best, measures)}"


def _widest_margin(winners: list[str], measures: list[Measure]) -> str:
    """Over a barrier that did not win."""
    margins = [
        (value / max(measure.values[winner], measure.resolution, 1e-9), measure, winner, loser)
        for measure in measures
        for winner in measure.leaders
        for loser, value in measure.values.items()
        if winner in winners and loser not in winners + measure.leaders
    ]
    if not margins:
        return ""
    _, measure, winner, loser = max(margins, key=lambda margin: margin[0])
    return (
        f" The widest margin is {measure.figure(winner)} against {measure.figure(loser)} ({measure.caption})."
    )


def _convergence(study: Study, barriers: list[str]) -> Iterator[str]:
    def counts(trial: Trial, key: str) -> str:
        found = []
        for barrier in barriers:
            summaries = [run.summary for run in trial.all_runs(barrier)]
            count, steps = (sum(summary[name] for summary in summaries) for name in (key, "steps"))
            found += [f"{barrier} {count:,} of {steps:,}"] if count else []
        return ", ".join(found)

    if not barriers:
        return
    if missed := counts(study.converged, "unconverged_steps"):
        text = f"Not all the runs called converged are, so read them with care. Unconverged steps: {missed}."
    else:
        text = "The converged runs have no unconverged step."
    if cut := counts(study.converged, "retried_steps"):
        text += f" Steps cut into substeps: {cut}."
    runs = study.converged.runs
    if apart := [(separation(runs[a], runs[b]), a, b) for a, b in combinations(barriers, 2)]:
        distance, one, other = max(apart)
        text += f" Their motions differ by at most {_number(1e3 * distance)} mm ({one} from {other})."
    yield text
    missed = counts(study.budgeted, "unconverged_steps")
    yield f"Unconverged steps, {study.budgeted.name}: {missed or 'none'}."


def _standing(measure: Measure) -> str:
    leaders, best = measure.leaders, min(measure.values.values())
    parts = []
    for barrier, value in sorted(measure.values.items(), key=lambda each: each[1]):
        # A ratio to a figure that is lost in the noise would mean nothing.
        behind = barrier not in leaders and best > measure.resolution
        parts.append(measure.figure(barrier) + (f" ({value / best:.3g}×)" if behind else ""))
    level = f" Level: {listed(leaders)}." if len(leaders) > 1 else ""
    return f"{measure.caption[0].upper()}{measure.caption[1:]}: {', '.join(parts)}.{level}"


def _sightings(study: Study, artifact: str) -> str:
    def sighting(barrier: str, events: list[Event]) -> str:
        worst, count = worst_of(events), len(events)
        size = f"{_number(worst.size)} {ARTIFACTS[artifact].unit}"
        times = f"{count:,} times, up to " if count > 1 else ""
        return f"{barrier} {times}{size} ({worst.body}, {worst.start:.4g} to {worst.end:.4g} s)"

    found = {
        trial.name: [
            sighting(barrier, own[artifact]) for barrier, own in trial.events.items() if own[artifact]
        ]
        for trial in study.trials
    }
    if not any(found.values()):
        return f"{artifact.capitalize()}: in no run."
    return " ".join(
        f"{artifact.capitalize()}, {name}: {'; '.join(own) or 'none'}." for name, own in found.items()
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
