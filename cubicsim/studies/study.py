"""The runs of a comparison, and the figures that set one against another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cubicsim.store.run import Run
from cubicsim.studies.artifacts import Event, Events, find_artifacts
from cubicsim.studies.dominoes import SNAGS_BY, Chain, Touch, measure_chain, pieces_of
from cubicsim.studies.outcomes import Outcome, is_usable, outcome_of
from cubicsim.studies.solver_section import Runs


def setting_name(budget: int | None) -> str:
    return "converged" if budget is None else f"budget {budget}"


@dataclass(frozen=True)
class Trial:
    """Every barrier on the scene as given, under one setting of the solver."""

    budget: int | None
    runs: Runs
    slopes: Mapping[float, Runs] = field(default_factory=dict)  # by friction, where the scene is the slope

    @property
    def name(self) -> str:
        return setting_name(self.budget)

    @cached_property
    def chains(self) -> dict[str, Chain]:
        return {barrier: measure_chain(run) for barrier, run in self.runs.items() if pieces_of(run)}

    def all_runs(self, barrier: str) -> list[Run]:
        return [runs[barrier] for runs in self.slopes.values() or [self.runs]]


@dataclass(frozen=True)
class Study:
    converged: Trial
    budgeted: Trial
    further: tuple[Outcome, ...] = ()  # of the nudged runs and the other budgets, whose frames are not kept

    @property
    def trials(self) -> tuple[Trial, Trial]:
        return self.converged, self.budgeted

    @property
    def barriers(self) -> list[str]:
        return list(self.converged.runs)

    @property
    def first(self) -> Run:
        return self.converged.runs[self.barriers[0]]

    @property
    def finished(self) -> list[str]:
        """The barriers under which the scene as given ran to its end, both converged and on the budget."""
        return [
            barrier
            for barrier in self.barriers
            if all(is_usable(run) for trial in self.trials for run in trial.all_runs(barrier))
        ]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        given = [
            outcome_of(trial.all_runs(barrier), run if trial.budget else None, trial.budget, 0)
            for trial in self.trials
            for barrier, run in self.converged.runs.items()
        ]
        return [*given, *self.further]

    @property
    def repeats(self) -> int:
        return 1 + max(each.repeat for each in self.outcomes)

    @property
    def budgets(self) -> list[int]:
        return sorted({each.budget for each in self.outcomes if each.budget})

    def sample(self, barrier: str, budget: int | None) -> list[Outcome]:
        """Each repeat, the scene as given first."""
        return [each for each in self.outcomes if (each.barrier, each.budget) == (barrier, budget)]

    def clean_losses(self, repeat: int) -> dict[int, float]:
        """What each push costs in the converged motion.

        It is the least under any barrier, so that a barrier can also be caught snagging when converged.
        """
        least: dict[int, float] = {}
        for each in self.outcomes:
            if (each.budget, each.repeat, each.status) == (None, repeat, "ok"):
                least |= {piece: min(loss, least.get(piece, loss)) for piece, loss in each.losses.items()}
        return least

    def snags(self, outcome: Outcome) -> dict[int, float]:
        """The pieces that snag, each with the share of its speed that it loses beyond the clean loss."""
        clean = self.clean_losses(outcome.repeat)
        excess = {piece: loss - clean[piece] for piece, loss in outcome.losses.items() if piece in clean}
        return {piece: more for piece, more in excess.items() if more > SNAGS_BY}

    def snag_count(self, barrier: str, budget: int | None) -> tuple[int, int]:
        """The snags and the pushes, over all the repeats."""
        sample = self.sample(barrier, budget)
        return sum(len(self.snags(each)) for each in sample), sum(len(each.losses) for each in sample)

    def snagging(self, trial: Trial, barrier: str) -> list[tuple[Touch, float]]:
        """The snags in the scene as given."""
        snags = self.snags(self.sample(barrier, trial.budget)[0])
        touches = trial.chains[barrier].touches if snags else []
        return [(touch, snags[touch.pusher]) for touch in touches if touch.pusher in snags]

    @cached_property
    def events(self) -> dict[str, dict[str, Events]]:
        """By the trial's name, and then by barrier."""
        return {
            trial.name: {barrier: self._events(trial, barrier) for barrier in self.barriers}
            for trial in self.trials
        }

    def _events(self, trial: Trial, barrier: str) -> Events:
        snags = [
            Event(trial.chains[barrier].names[touch.pusher], touch.time, touch.slowest_time, 100 * touch.snag)
            for touch, _ in self.snagging(trial, barrier)
        ]
        return {"snag": snags} | find_artifacts(trial.runs[barrier])
