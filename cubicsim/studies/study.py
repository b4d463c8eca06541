"""The runs of a comparison, and the figures that set one against another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cubicsim.store.run import Run
from cubicsim.studies.artifacts import Events, find_artifacts
from cubicsim.studies.slope_section import exact_travel, travel
from cubicsim.studies.solver_section import Runs


@dataclass(frozen=True)
class Trial:
    """Every barrier under one setting of the solver."""

    name: str
    runs: Runs
    slopes: Mapping[float, Runs] = field(default_factory=dict)  # by friction, where the scene is the slope

    @cached_property
    def events(self) -> dict[str, Events]:
        return {barrier: find_artifacts(run) for barrier, run in self.runs.items()}

    def all_runs(self, barrier: str) -> list[Run]:
        return [runs[barrier] for runs in self.slopes.values() or [self.runs]]

    @cached_property
    def closed_form_errors(self) -> dict[str, float]:
        """The slope's largest miss of its exact travel, at any time and friction."""
        return {
            barrier: max(
                float(abs(travel(run) - exact_travel(run, run.times)).max()) for run in self.all_runs(barrier)
            )
            for barrier in (self.runs if self.slopes else ())
        }


@dataclass(frozen=True)
class Study:
    converged: Trial
    budgeted: Trial

    @property
    def trials(self) -> tuple[Trial, Trial]:
        return self.converged, self.budgeted

    @property
    def barriers(self) -> list[str]:
        return list(self.converged.runs)

    @property
    def first(self) -> Run:
        return self.converged.runs[self.barriers[0]]

    @cached_property
    def budget_errors(self) -> dict[str, float]:
        """How far each barrier's budgeted motion strays from its converged one."""
        return {name: separation(run, self.budgeted.runs[name]) for name, run in self.converged.runs.items()}


def separation(one: Run, other: Run) -> float:
    """The RMS distance between two runs' vertices, without colliders, in the frame where it is largest."""
    moving = np.zeros(one.positions.shape[1], bool)
    for body in map(one.body, one.bodies):
        moving[body.vertices] = body.kind != "collider"
    frames = zip(one.positions, other.positions, strict=False)  # one may have stopped early
    return max(float(np.linalg.norm((a - b)[moving])) for a, b in frames) / max(1, int(moving.sum())) ** 0.5
