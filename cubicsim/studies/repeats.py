"""The further runs of a comparison: other budgets, and every run again with a nudge.

There are many, so only their outcomes are kept. Those are saved as they come, for `resume`.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cubicsim.base.errors import SimulationError
from cubicsim.base.files import replacing
from cubicsim.run.endings import RECURRING
from cubicsim.scene.scene import Scene
from cubicsim.store.encoding import encode
from cubicsim.store.run import Run
from cubicsim.studies.nudging import nudged
from cubicsim.studies.outcomes import Outcome, outcome_of
from cubicsim.studies.study import Study, setting_name
from cubicsim.studies.variants import GENEROUS, variant

_JOURNAL = "repeats.json"
_SCRATCH = ".repeat-"

Simulate = Callable[[Scene, Path, str], Run]  # into a folder, under a label


def ladder(budget: int) -> list[int]:
    """The budgets of the plot against the budget."""
    others = {budget // 4, budget // 2, 2 * budget, 4 * budget}
    return sorted({budget, *(each for each in others if 0 < each < GENEROUS)})


class Repeats:
    def __init__(self, study: Study, folder: Path, resume: bool, simulate: Simulate) -> None:
        self._study, self._folder, self._simulate = study, folder, simulate
        self._known: dict[str, Outcome] = {}
        if resume:
            with suppress(OSError, ValueError):  # what cannot be read is run again
                self._known = TypeAdapter(dict[str, Outcome]).validate_json((folder / _JOURNAL).read_bytes())
        self._save()
        for left in folder.glob(f"{_SCRATCH}*"):  # by a kill
            shutil.rmtree(left, ignore_errors=True)

    def outcomes(self, scene: Scene, count: int) -> Iterator[Outcome]:
        for repeat in range(count):
            start = nudged(scene, repeat)
            digest = hashlib.sha256(b"".join(each.tobytes() for each in encode(start._describe()).values()))
            for barrier in self._study.finished:
                with ExitStack() as scratch:
                    yield from self._of_barrier(start, digest.hexdigest()[:32], barrier, repeat, scratch)

    def _of_barrier(
        self, start: Scene, fingerprint: str, barrier: str, repeat: int, scratch: ExitStack
    ) -> Iterator[Outcome]:
        given, main = self._study.converged.runs[barrier], self._study.budgeted.budget
        assert main is not None
        keys = {
            budget: f"{barrier} {budget or 'converged'} of {main}, {repeat} {fingerprint}"
            for budget in (None, *ladder(main))
            if repeat or budget not in (None, main)
        }

        def runs_at(budget: int | None, stack: ExitStack) -> list[Run]:
            solver = (False, budget) if budget else (given.settings.retry, given.settings.max_iterations)
            twins = list(self._study.converged.slopes)[1:] if budget in (None, main) else []
            label = f"{barrier}, {setting_name(budget)}" + f", nudge {repeat}" * bool(repeat)
            return [self._run(variant(start, barrier, *solver, mu), label, stack) for mu in (None, *twins)]

        if missing := [budget for budget, key in keys.items() if key not in self._known]:
            converged = runs_at(None, scratch) if repeat else [given]
            reference = converged[0] if converged[0].status == "ok" else None
            for budget in missing:
                with ExitStack() as own:
                    runs, other = (runs_at(budget, own), reference) if budget else (converged, given)
                    self._known[keys[budget]] = outcome_of(runs, other, budget, repeat)
                self._save()
        return (self._known[key] for key in keys.values())

    def _run(self, scene: Scene, label: str, stack: ExitStack) -> Run:
        """On disk until the stack is closed, since a run need not fit in memory."""
        place = tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=self._folder, ignore_cleanup_errors=True)
        run = self._simulate(scene, Path(stack.enter_context(place)), label)
        if run.status not in ("ok", *RECURRING):  # a full disk says nothing about a barrier
            raise SimulationError(
                f"{label}: {run.status.upper()}: {run.summary['message']} Then go on with --resume."
            )
        return run

    def _save(self) -> None:
        rows: dict[str, Any] = {key: asdict(outcome) for key, outcome in self._known.items()}
        with replacing(self._folder / _JOURNAL) as draft:
            draft.write_text(json.dumps(rows) + "\n")
