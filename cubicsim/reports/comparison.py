"""One scene under several barriers, with all else equal."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cubicsim.errors import SceneError, SimulationError
from cubicsim.files import output_path, replacing
from cubicsim.reports import report, slope_section
from cubicsim.runs.devices import choose_device
from cubicsim.runs.driver import Watcher
from cubicsim.runs.endings import INTERRUPTED
from cubicsim.runs.run import Run
from cubicsim.runs.simulation import run_scene, stop_message
from cubicsim.scene.loading import load_scene
from cubicsim.scene.scene import Scene
from cubicsim.scene.schema import BARRIERS
from cubicsim.scene.values import choice, refusal

DEFAULT_BARRIERS = ("cubic", "quadratic")

_MARKER = "comparison.json"
_KIND = {"kind": "cubicsim comparison", "format": 1}

_log = logging.getLogger("cubicsim")


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, Run]  # by barrier
    table: dict[str, dict[str, Any]]  # each barrier's figures, by their captions
    report: Path


def compare(
    scene: Scene | str | os.PathLike[str],
    barriers: Sequence[str] = DEFAULT_BARRIERS,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
) -> Comparison:
    """Runs a scene under each barrier with retries off, and writes the runs and report.html into `out`.

    `out` is by default runs/NAME-compare. Where a run cannot go on, the others still run
    and the report is still written, and then SimulationError is raised.
    """
    scene = scene if isinstance(scene, Scene) else load_scene(scene)
    comparison, failures = run_comparison(scene, barriers, out, resume, overwrite, device)
    if failures:
        raise SimulationError("\n".join([*failures, f"The report is {comparison.report}."]))
    return comparison


def run_comparison(
    scene: Scene,
    barriers: Sequence[str],
    out: str | os.PathLike[str] | None,
    resume: bool,
    overwrite: bool,
    device: str,
    watching: Callable[[str], AbstractContextManager[Watcher | None]] = lambda label: nullcontext(),
) -> tuple[Comparison, list[str]]:
    """Also returns why each run that stopped early did."""
    barriers = _checked(barriers)
    folder = Path("runs", f"{scene._name}-compare") if out is None else output_path(out)
    if resume and overwrite:
        raise SceneError("give resume or overwrite, not both")
    _check_folder(folder, may_reuse=resume or overwrite)
    scene._describe()
    choose_device(device)
    with replacing(folder / _MARKER) as draft:
        draft.write_text(json.dumps(_KIND) + "\n")
    report.remove(folder)
    failures = []

    def run_all(suffix: str, values: dict[str, Any]) -> dict[str, Run]:
        runs = {}
        for barrier in barriers:
            variant = scene._with({"contact.barrier": barrier, "simulation.retry": False, **values})
            if values:
                variant._parameters = {
                    name: each for name, each in scene._parameters.items() if name != "mu"
                } | values
            place = folder / (barrier + suffix)
            with watching(place.name) as watcher:
                goes_on = resume and place.exists()
                run = run_scene(
                    variant, place, resume=goes_on, overwrite=overwrite, device=device, watcher=watcher
                )
            if run.status == INTERRUPTED:
                _log.warning("the frames so far are in %s, and --resume goes on with them", folder)
                raise KeyboardInterrupt
            if run.status != "ok":
                failures.append(f"{place.name}: {stop_message(run)}")
            runs[barrier] = run
        return runs

    runs = run_all("", {})
    slopes = {}
    if slope := next(filter(slope_section.is_slope, runs.values()), None):
        slopes[slope.settings.friction] = runs
        for mu in slope_section.other_frictions(slope):
            slopes[mu] = run_all(f"-mu{mu:g}", {"contact.friction": mu})
    table, page = report.write(folder, runs, slopes, failures)
    return Comparison(runs, table, page), failures


def _checked(barriers: Sequence[str]) -> list[str]:
    names = barriers.split(",") if isinstance(barriers, str) else barriers
    if not isinstance(names, list | tuple) or not names:
        raise refusal("barriers", "a list of names", barriers)
    names = [choice(*BARRIERS)(name.strip() if isinstance(name, str) else name, "barriers") for name in names]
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
