"""Times the benchmark scenes on cubicsim and on each peer that is installed.

The engines take turns, each run in its own process, and each ratio is between runs of the same round.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import host
from benchmarks.engines.common import Result
from benchmarks.tables import figure, markdown, positive
from benchmarks.worker import code_cache, run_apart
from cubicsim.kernel.threads import usable_cores

SCENES: dict[str, tuple[str, dict[str, Any]]] = {
    "slope": ("slope", {}),
    "domino-row": ("domino-row", {}),
    "domino": ("domino", {}),
    "domino-rigid": ("domino", {"kind": "rigid"}),
    "pile": ("pile", {}),
    "drape": ("drape", {}),
    "drape-64": ("drape", {"cells": 64}),
}
_MODULES = {"cubicsim": "cubicsim", "mujoco": "mujoco", "stark": "pystark"}
_PATIENCE = 1.2  # times MuJoCo's best time so far, after which another of its choices has lost

Rounds = dict[str, list[Result]]  # by engine


def choose_options(
    scene: str, values: dict[str, Any], environment: dict[str, str]
) -> tuple[dict[str, Any], list[Result]]:
    """MuJoCo's fastest choices among those that end without warnings, and the trials, their own first."""
    run = partial(run_apart, "mujoco", scene, values, environment)
    likely, other = ("CG", "Newton") if scene == "drape" else ("Newton", "CG")  # the order only saves time
    trials: list[tuple[dict[str, Any], Result]] = [({"solver": likely}, run(solver=likely))]
    for change in {"solver": other}, {"threads": usable_cores() - 1}:
        options, best = trials[0]
        limit = float("inf") if best.failure or best.warnings else _PATIENCE * best.seconds
        trials.append((options | change, run(**options | change, limit=limit)))
        trials.sort(key=lambda it: (bool(it[1].failure), bool(it[1].warnings), it[1].seconds))
    return trials[0][0], [result for _, result in trials]


def measure(name: str, arguments: argparse.Namespace) -> tuple[Rounds, list[Result]]:
    """Each engine's runs, and MuJoCo's trials of the choices that lost."""
    scene, values = SCENES[name]
    rounds: Rounds = {engine: [] for engine in arguments.engines}
    options: dict[str, dict[str, Any]] = {"cubicsim": {"device": arguments.device}, "stark": {}}
    passed_over: list[Result] = []
    with code_cache(empty=not arguments.cached) as environment:
        for _ in range(arguments.repeats):
            for engine, results in rounds.items():
                if engine in options:
                    result = run_apart(engine, scene, values, environment, **options[engine])
                else:
                    options[engine], (result, *passed_over) = choose_options(scene, values, environment)
                results.append(result)
                print(
                    f"{name}, {result.engine}: {result.failure or f'{result.seconds:.3g} s'}", file=sys.stderr
                )
    return rounds, passed_over


def outcome(result: Result) -> str:
    metrics, words = result.metrics, []
    if metrics.get("acceleration") is not None:
        words.append(f"{metrics['acceleration']:+.4f} m/s² (exact {metrics['expected_acceleration']:+.4f})")
    if "fall_times" in metrics:
        last = max((time for time in metrics["fall_times"] if time is not None), default=0.0)
        words.append(f"{metrics['fallen']} of {metrics['count']} fall, the last at {last:.2f} s")
    if "mean_height" in metrics:
        words.append(f"mean height {metrics['mean_height']:.3f} m")
    return "; ".join([f"FAILED: {result.failure}"] if result.failure else words + result.warnings)


def spread(values: Sequence[float]) -> str:
    """The median, with the least and the most."""
    ends = f" ({figure(min(values))}–{figure(max(values))})" if len(values) > 1 else ""
    return figure(statistics.median(values)) + ends if values else ""


def table(measured: dict[str, Rounds]) -> str:
    rows = []
    for name, rounds in measured.items():
        for engine, results in rounds.items():
            shown = next((result for result in results if result.failure), results[0])
            pairs = zip(rounds.get("cubicsim", ()), results, strict=False) if engine != "cubicsim" else ()
            ratios = [b.seconds / a.seconds for a, b in pairs if not (a.failure or b.failure)]
            on_device = (
                f" + {shown.device_peak_bytes / 1e9:.2f} on the GPU" if shown.device_peak_bytes else ""
            )
            rows.append(
                (
                    name,
                    shown.engine,
                    spread([result.seconds for result in results if not result.failure]),
                    spread(ratios),
                    _first_and_later([result.compile_seconds for result in results]),
                    _first_and_later([result.peak_bytes / 1e9 for result in results]) + on_device,
                    shown.iterations_a_step(),
                    outcome(shown),
                )
            )
    header = "scene", "engine", "seconds", "× cubicsim's", "compile, s", "peak, GB", "iterations a step"
    return markdown((*header, "outcome"), rows)


def _first_and_later(values: list[float]) -> str:
    return " / ".join(f"{statistics.median(part):.2f}" for part in (values[:1], values[1:]) if part)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"of {', '.join(SCENES)}; by default all")
    parser.add_argument("--repeats", type=positive, default=3, metavar="N")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run's figures here")
    parser.add_argument(
        "--engines", metavar="A,B", help=f"of {', '.join(_MODULES)}; by default all installed"
    )
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "gpu"), help="for cubicsim")
    parser.add_argument("--cached", action="store_true", help="reuse code that was compiled earlier")
    arguments = parser.parse_args()
    installed = [engine for engine, module in _MODULES.items() if find_spec(module)]
    arguments.scenes = arguments.scenes or list(SCENES)
    arguments.engines = arguments.engines.split(",") if arguments.engines else installed
    for given, known in ((arguments.scenes, SCENES), (arguments.engines, installed)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not among {', '.join(known)}")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        parser.error(f"cannot write {arguments.json}")
    if "mujoco" not in installed:
        print('MuJoCo is not installed: pip install ".[bench]"', file=sys.stderr)
    return arguments


def main() -> int:
    arguments, measured, notes = _arguments(), {}, []
    stored: dict[str, Any] = {"format": 1, "host": host.describe(), "scenes": {}}
    for name in arguments.scenes:
        measured[name], passed_over = measure(name, arguments)
        for trial in passed_over:
            cause = trial.failure or "; ".join([f"{figure(trial.seconds)} s", *trial.warnings])
            notes.append(f"- {name}: passed over {trial.engine}: {cause}")
        runs = measured[name] | {"passed_over": passed_over}
        stored["scenes"][name] = {key: [asdict(result) for result in each] for key, each in runs.items()}
        if arguments.json:  # after each scene, so that an interruption loses little
            arguments.json.write_text(json.dumps(stored, indent=1))
    print(
        f"{host.describe()}. Rounds: {arguments.repeats}.\n"
        "Seconds of stepping and their ratios are medians (least–most). Above 1, cubicsim is the faster.\n"
        f"Compile time and memory are for the first round{'' if arguments.cached else ', with no cache'}"
        f" / the later ones.\n\n{table(measured)}\n",
        *notes,
        sep="\n",
    )
    return int(any(run.failure for rounds in measured.values() for runs in rounds.values() for run in runs))


if __name__ == "__main__":
    sys.exit(main())
