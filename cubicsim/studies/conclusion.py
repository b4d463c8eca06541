"""What a comparison's figures say: which barrier, by how much, and where each artifact appears."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from cubicsim.base.text import listed
from cubicsim.studies.artifacts import ARTIFACTS, Event, worst_of
from cubicsim.studies.claim import on_the_claim
from cubicsim.studies.measures import Measure, measures_of, number
from cubicsim.studies.outcomes import separation
from cubicsim.studies.study import Study, Trial, setting_name

OPENING = 3  # sentences: the verdict, the motions, and the claim


def conclude(study: Study) -> list[str]:
    """The opening, and then a sentence or two for each thing that it rests on."""
    ranked = study.finished
    measures = measures_of(study) if ranked else []
    verdict = _verdict(ranked, measures, study.repeats)
    if stopped := [barrier for barrier in study.barriers if barrier not in ranked]:
        verdict += f" (not ranked, because a run stopped early: {listed(stopped)})"
    return [
        f"{verdict}.",
        _motions(study, measures),
        on_the_claim(study),
        *_convergence(study, ranked),
        *map(_standing, measures),
        *(_sightings(study, name) for name in ARTIFACTS),
    ]


def _verdict(barriers: list[str], measures: list[Measure], repeats: int) -> str:
    if len(barriers) < 2:
        return f"Only {barriers[0]} ran to the end" if barriers else "No barrier ran to the end"
    leads = {barrier: sum(barrier in measure.leaders for measure in measures) for barrier in barriers}
    most = max(leads.values())
    best = [barrier for barrier in barriers if leads[barrier] == most]
    opening = f"The {best[0]} barrier wins" if len(best) == 1 else f"The {listed(best)} barriers tie"
    basis = f"over {repeats} repeats" if repeats > 1 else "with no repeat to check it,"
    if min(leads.values()) == len(measures):
        return f"{opening}: {basis} none is clearly better on any of the {len(measures)} measures"
    others = "".join(f", {barrier} on {leads[barrier]}" for barrier in barriers if barrier not in best)
    who = "it" if len(best) == 1 else "each"
    return f"{opening}: {basis} {who} is best or level on {most} of {len(measures)} measures{others}"


def _motions(study: Study, measures: list[Measure]) -> str:
    barriers, runs = study.finished, study.converged.runs
    if not barriers:
        return "There is no whole motion to measure."
    cost = measures[0]
    error = next(each for each in measures if each.caption.startswith("distance from the converged"))
    apart = [separation(runs[one], runs[other]) for one, other in combinations(barriers, 2)]
    agree = f", for motions that differ by at most {number(1e3 * max(apart))} mm" if apart else ""
    costs = listed(f"{cost.figure(barrier)} under the {barrier}" for barrier in barriers)
    errors = listed(map(error.figure, barriers))
    return (
        f"Converged, a step's Newton iterations are {costs}{agree}; "
        f"on a budget of {study.budgeted.budget} a solve, those motions are missed by {errors}."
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
    yield text
    missed = counts(study.budgeted, "unconverged_steps")
    yield f"Unconverged steps, {study.budgeted.name}: {missed or 'none'}."
    if stopped := Counter(
        f"{each.barrier} ({setting_name(each.budget)})" for each in study.further if each.status != "ok"
    ):
        yield f"Further runs that stopped early: {listed(f'{n} of {name}' for name, n in stopped.items())}."


def _standing(measure: Measure) -> str:
    leaders, order = measure.leaders, sorted(measure.values, key=measure.median)
    best, parts = measure.median(order[0]), []
    for barrier in order:
        # A ratio to a figure that is lost in the noise would mean nothing.
        behind = barrier not in leaders and measure.resolution < best < measure.median(barrier) < float("inf")
        ratio = f" ({measure.median(barrier) / best:.3g}×)" if behind else ""
        parts.append(f"{barrier} {measure.figure(barrier)}{ratio}")
    level = f" Level: {listed(leaders)}." if len(leaders) > 1 else ""
    return f"{measure.caption[0].upper()}{measure.caption[1:]}: {', '.join(parts)}.{level}"


def _sightings(study: Study, artifact: str) -> str:
    def sighting(barrier: str, events: list[Event]) -> str:
        worst, count = worst_of(events), len(events)
        size = f"{number(worst.size)} {ARTIFACTS[artifact].unit}".replace(" %", "%")
        times = f"{count:,} times, up to " if count > 1 else ""
        return f"{barrier} {times}{size} ({worst.body}, {worst.start:.4g} to {worst.end:.4g} s)"

    found = {
        name: [sighting(barrier, own[artifact]) for barrier, own in events.items() if own[artifact]]
        for name, events in study.events.items()
    }
    if not any(found.values()):
        return f"{artifact.capitalize()}: in no run of the scene as given."
    return " ".join(
        f"{artifact.capitalize()}, {name}: {'; '.join(own) or 'none'}." for name, own in found.items()
    )
