"""One scene under several barriers, each converged and under a small budget of iterations."""

import glob
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.files import output_path, refuse_link, replacing
from cubicsim.base.messages import refusal
from cubicsim.base.values import choice, integer_in
from cubicsim.description.description import Settings
from cubicsim.engine.potentials.barrier import names as barrier_names
from cubicsim.run.devices import choose_device
from cubicsim.run.driver import Watcher
from cubicsim.run.endings import INTERRUPTED
from cubicsim.run.simulation import run_scene, stop_message
from cubicsim.scene.loading import load_scene
from cubicsim.scene.scene import Scene
from cubicsim.store.run import Run, open_run
from cubicsim.studies import report, slope_section
from cubicsim.studies.conclusion import conclude
from cubicsim.studies.outcomes import is_usable
from cubicsim.studies.repeats import Repeats
from cubicsim.studies.study import Study, Trial
from cubicsim.studies.variants import GENEROUS, variant
from cubicsim.sweeps.worlds import each_note_once

DEFAULT_BARRIERS = ("cubic", "quadratic")
DEFAULT_BUDGET = 8
DEFAULT_REPEATS = 5

_MARKER = "comparison.json"
_KIND = {"kind": "cubicsim comparison", "format": 1}

_log = logging.getLogger("cubicsim")


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, Run]  # the converged ones, by barrier
    table: dict[str, dict[str, Any]]  # each barrier's figures, by their captions
    report: Path
    budgeted: dict[str, Run]
    conclusion: list[str]  # the verdict, the motions and Ando's claim, and then what they rest on
    _study: Study = field(repr=False)


def compare(
    scene: Scene | str | os.PathLike[str],
    barriers: Sequence[str] = DEFAULT_BARRIERS,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    budget: int | None = None,
    repeats: int = DEFAULT_REPEATS,
    backend: str | None = None,
) -> Comparison:
    """Runs a scene under each barrier, and writes report.html and two runs of each into `out`.

    One run is converged. The other has retries off and `budget` Newton iterations a solve: by default 8,
    or the scene's own max_iterations where that is under the usual 100. Four more budgets are measured,
    and all of that `repeats` times: first as given, and then with a nudge.
    `out` is by default runs/NAME-compare. Where a run cannot go on, the others still run
    and the report is still written, and then SimulationError is raised.
    """
    scene = scene if isinstance(scene, Scene) else load_scene(scene)
    comparison, failures = run_comparison(
        scene, barriers, out, resume, overwrite, device, budget, repeats, backend
    )
    if failures:
        raise SimulationError("\n".join([*failures, f"The report is {comparison.report}."]))
    return comparison


@each_note_once()
def run_comparison(
    scene: Scene,
    barriers: Sequence[str],
    out: str | os.PathLike[str] | None,
    resume: bool,
    overwrite: bool,
    device: str,
    budget: int | None,
    repeats: int,
    backend: str | None,
    watching: Callable[[str], AbstractContextManager[Watcher | None]] = lambda label: nullcontext(),
) -> tuple[Comparison, list[str]]:
    """Also returns why each run that stopped early did."""
    barriers = _checked(barriers)
    folder = Path("runs", f"{scene._name}-compare") if out is None else output_path(out)
    if resume and overwrite:
        raise SceneError("give resume or overwrite, not both")
    _check_folder(folder, may_reuse=resume or overwrite)
    own = scene._describe().settings.max_iterations
    if budget is None:
        budget = own if own < Settings.max_iterations else DEFAULT_BUDGET
    budget = integer_in(1, 1_000_000)(budget, "budget")
    repeats = integer_in(1, 1000)(repeats, "repeats")
    choose_device(device, backend=backend)
    for barrier in barriers:
        for place in folder.glob(f"{glob.escape(barrier)}*"):
            if place.is_dir():
                refuse_link(place)
    with replacing(folder / _MARKER) as draft:
        draft.write_text(json.dumps(_KIND) + "\n")
    report.remove(folder)
    failures = []

    def simulate(changed: Scene, place: Path, label: str) -> Run:
        with watching(label) as watcher:
            goes_on = resume and place.is_dir() and any(place.iterdir())
            run = run_scene(
                changed,
                place,
                resume=goes_on,
                overwrite=overwrite,
                device=device,
                backend=backend,
                watcher=watcher,
            )
        if run.status == INTERRUPTED:
            _log.warning("the frames so far are in %s, and --resume goes on with them", folder)
            raise KeyboardInterrupt
        return run

    def run_all(suffix: str, retry: bool, iterations: int, mu: float | None = None) -> dict[str, Run]:
        runs = {}
        for barrier in barriers:
            name = barrier + suffix
            runs[barrier] = run = simulate(
                variant(scene, barrier, retry, iterations, mu), folder / name, name
            )
            if not is_usable(run):
                failures.append(f"{name}: {stop_message(run)}")
        return runs

    def run_trial(budget: int | None, suffix: str, retry: bool, iterations: int) -> Trial:
        runs, slopes = run_all(suffix, retry, iterations), {}
        if slope := next(filter(slope_section.is_slope, runs.values()), None):
            slopes[slope.settings.friction] = runs
            for mu in slope_section.other_frictions(slope):
                slopes[mu] = run_all(f"{suffix}-mu{mu:g}", retry, iterations, mu)
        return Trial(budget, runs, slopes)

    retry = not (resume and _began_without_retries(folder, barriers))
    study = Study(
        run_trial(None, "", retry, max(own, GENEROUS) if retry else own),
        run_trial(budget, f"-budget{budget}", False, budget),
    )
    study = replace(study, further=tuple(Repeats(study, folder, resume, simulate).outcomes(scene, repeats)))
    conclusion = conclude(study)
    table, page = report.write(folder, study, conclusion, failures)
    converged, budgeted = (dict(trial.runs) for trial in study.trials)
    return Comparison(converged, table, page, budgeted, conclusion, study), failures


def _began_without_retries(folder: Path, barriers: list[str]) -> bool:
    """A folder from an older version has converged runs without retries, and must resume that way."""
    for barrier in barriers:
        with suppress(SceneError):
            return not open_run(folder / barrier).settings.retry
    return False


def _checked(barriers: Sequence[str]) -> list[str]:
    names = barriers.split(",") if isinstance(barriers, str) else barriers
    if not isinstance(names, list | tuple) or not names:
        raise refusal("barriers", "a list of names", barriers)
    names = [
        choice(*barrier_names())(name.strip() if isinstance(name, str) else name, "barriers")
        for name in names
    ]
    if len(set(names)) < len(names):
        raise SceneError(f"barriers: name each only once, not {', '.join(names)}")
    return names


def _check_folder(folder: Path, may_reuse: bool) -> None:
    try:
        if not os.path.lexists(folder) or not any(folder.iterdir()):
            return
    except OSError as error:
        raise SceneError(f"cannot write to {folder}: {error.strerror or error}") from None
    try:
        is_ours = json.loads((folder / _MARKER).read_bytes()) == _KIND
    except (OSError, ValueError):
        is_ours = False
    if not is_ours:
        raise SceneError(f"{folder} is not a comparison's folder and is not empty, so it is never written to")
    if not may_reuse:
        raise SceneError(
            f"{folder} already holds a comparison. "
            "Add --resume to go on with it, or --overwrite to replace it."
        )
