"""What is kept of each run in a comparison: the few figures that are set against the others'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cubicsim.run.endings import GAINED_ENERGY
from cubicsim.store.run import Run
from cubicsim.studies.artifacts import find_artifacts
from cubicsim.studies.dominoes import measure_chain, pieces_of
from cubicsim.studies.slope_section import exact_travel, is_slope, travel


@dataclass(frozen=True)
class Outcome:
    barrier: str
    budget: int | None  # None where the run is converged
    repeat: int  # 0 is the scene as given, and the others are nudged
    status: str
    newton: float  # iterations a step
    cg: float
    unconverged: float  # share of the steps
    distance: float | None  # m, from the converged run of this repeat, or for that one from repeat 0's
    closed_form: float | None  # m, on the slope
    jitters: int
    losses: dict[int, float]  # the share of its speed that each domino loses at its push


def is_usable(run: Run) -> bool:
    """A run on a budget is there to show what goes wrong, and one that gains energy takes all its steps."""
    return run.status == "ok" or (run.status == GAINED_ENERGY and not run.settings.retry)


def outcome_of(runs: Sequence[Run], reference: Run | None, budget: int | None, repeat: int) -> Outcome:
    """`runs` are the run itself, and then on the slope its twins at other frictions."""
    run = runs[0]
    summary, steps = run.summary, max(1, run.summary["steps"])
    misses = [abs(travel(each) - exact_travel(each, each.times)).max() for each in runs if is_slope(each)]
    touches = measure_chain(run).touches if pieces_of(run) else []
    return Outcome(
        run.settings.barrier,
        budget,
        repeat,
        next((each.status for each in runs if not is_usable(each)), "ok"),
        summary["newton_iterations"] / steps,
        summary["cg_iterations"] / steps,
        summary["unconverged_steps"] / steps,
        separation(run, reference) if reference else None,
        float(max(misses)) if misses else None,
        len(find_artifacts(run)["jitter"]),
        {touch.pusher: touch.snag for touch in touches},
    )


def separation(one: Run, other: Run) -> float:
    """The RMS distance between two runs' vertices, without colliders, in the frame where it is largest."""
    moving = np.zeros(one.positions.shape[1], bool)
    for body in map(one.body, one.bodies):
        moving[body.vertices] = body.kind != "collider"
    frames = zip(one.positions, other.positions, strict=False)  # one may have stopped early
    return max(float(np.linalg.norm((a - b)[moving])) for a, b in frames) / max(1, int(moving.sum())) ** 0.5
