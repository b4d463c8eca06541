"""Measures how time and memory grow with a scene, what mixed precision gains, and how soon a run starts.

Each run has a process of its own. Exits with 1 if a run fails.
"""

import argparse
import itertools
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import host, startup
from benchmarks.engines.common import Result
from benchmarks.tables import figure, markdown, positive
from benchmarks.worker import CHECKOUT, code_cache, run_apart
from cubicsim.plot.figures import COLORS, GREY, PICTURE_SUFFIXES, new_figure, save_figure, style


@dataclass(frozen=True)
class Series:
    """One scene at several values of one key."""

    scene: str
    key: str
    values: tuple[Any, ...]
    window: tuple[int, int]  # the steps that are timed, by which the bodies are in contact
    fixed: tuple[tuple[str, Any], ...] = ()


SERIES = {
    "precision": Series("drape", "simulation.precision", ("mixed", "float64"), (20, 50), (("cells", 64),)),
    "copies": Series("drape", "copies", (1, 10, 100), (10, 20)),
    "pieces": Series("domino-row", "count", (100, 1000), (50, 150)),
    "cells": Series("drape", "cells", (32, 64, 128), (20, 50)),
    "100k": Series("drape", "copies", (92,), (10, 15)),
    "1m": Series("drape", "copies", (919,), (7, 9)),
}
PARTS = (*SERIES, "start-up")
_PLOTTED = ("copies", "pieces", "cells")

Runs = dict[Any, list[Result]]  # by the key's value


def measure(series: Series, arguments: argparse.Namespace) -> Runs:
    runs: Runs = {value: [] for value in series.values}
    window = None if arguments.whole else series.window
    with code_cache(empty=not arguments.cached) as environment:
        for _, value in itertools.product(range(arguments.repeats), series.values):
            values = dict(series.fixed) | {series.key: value}
            result = run_apart(
                "cubicsim", series.scene, values, environment, device=arguments.device, window=window
            )
            print(f"{series.scene} {values}: {result.failure or f'{result.seconds:.3g} s'}", file=sys.stderr)
            runs[value].append(result)
    return runs


def step_seconds(results: list[Result]) -> float:
    """Not a number after a failure."""
    if any(result.failure for result in results):
        return math.nan
    return statistics.median(result.seconds / result.steps for result in results)


def gigabytes(results: list[Result]) -> float:
    if any(result.failure for result in results):
        return math.nan
    return max(result.peak_bytes + result.device_peak_bytes for result in results) / 1e9


def run_table(measured: dict[str, Runs], whole: bool) -> str:
    rows = []
    for name, runs in measured.items():
        series, before = SERIES[name], math.nan
        for value, results in runs.items():
            shown = next((result for result in results if result.failure), results[0])
            rows.append(
                (
                    " ".join([series.scene, *(f"{k}={v}" for k, v in (*series.fixed, (series.key, value)))]),
                    f"{shown.vertices:,}",
                    "all" if whole else f"{series.window[0] + 1}–{series.window[1]}",
                    figure(1e3 * step_seconds(results)),
                    figure(step_seconds(results) / before),
                    figure(gigabytes(results)),
                    figure(shown.compile_seconds),
                    figure(shown.contacts),
                    shown.iterations_a_step(),
                    f"FAILED: {shown.failure}" if shown.failure else "; ".join(shown.warnings),
                )
            )
            before = step_seconds(results)
    header = "run", "moving vertices", "steps timed", "ms a step", "× the one before", "peak, GB"
    return markdown((*header, "compile, s", "contacts", "iterations a step", "remarks"), rows)


def plot(measured: dict[str, Runs], path: Path) -> None:
    picture, axes = new_figure(1, 2)
    with style():
        for axis, read, label in zip(
            axes[0], (step_seconds, gigabytes), ("seconds a step", "peak memory, GB"), strict=True
        ):
            for colour, (name, runs) in zip(COLORS, measured.items(), strict=False):
                sizes, heights = [each[0].vertices for each in runs.values()], list(map(read, runs.values()))
                values = ", ".join(map(str, runs))
                axis.loglog(
                    sizes, heights, "o-", color=colour, label=f"{SERIES[name].scene}: {values} {name}"
                )
                if read is step_seconds:
                    linear = [heights[0] * size / (sizes[0] or 1) for size in sizes]
                    axis.loglog(sizes, linear, ":", color=GREY, linewidth=1)
            axis.set(xlabel="moving vertices", ylabel=label)
        axes[0, 1].set(yscale="linear", ylim=(0, None))
        axes[0, 0].plot([], [], ":", color=GREY, linewidth=1, label="linear growth")
        picture.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    save_figure(picture, path)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--repeats", type=positive, default=1, metavar="N")
    parser.add_argument("--whole", action="store_true", help="time whole runs, not a few steps in contact")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "gpu"))
    parser.add_argument("--cached", action="store_true", help="reuse code that was compiled earlier")
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help=f"by default docs/images/scaling.png, if {', '.join(_PLOTTED)} all ran",
    )
    arguments = parser.parse_args()
    arguments.parts = arguments.parts or PARTS
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"{unknown[0]!r} is not among {', '.join(PARTS)}")
    if arguments.plot and arguments.plot.suffix.lower() not in PICTURE_SUFFIXES:
        parser.error(f"--plot takes a name that ends in {', '.join(PICTURE_SUFFIXES)}")
    if arguments.plot and not set(_PLOTTED) & set(arguments.parts):
        parser.error(f"--plot needs one of {', '.join(_PLOTTED)}")
    if not arguments.plot and set(_PLOTTED) <= set(arguments.parts):
        arguments.plot = CHECKOUT / "docs" / "images" / "scaling.png"
    return arguments


def main() -> int:
    arguments = _arguments()
    print(f"{host.describe()}.\n", flush=True)
    measured = {
        name: measure(series, arguments) for name, series in SERIES.items() if name in arguments.parts
    }
    if measured:
        timed = "Whole runs are timed." if arguments.whole else "Only a few steps in contact are timed."
        print(f"{timed} Memory is the process's peak, compiling included.\n")
        print(f"{run_table(measured, arguments.whole)}\n", flush=True)
    if "start-up" in arguments.parts:
        print(startup.table(arguments.device))
    if arguments.plot:
        plot({name: runs for name, runs in measured.items() if name in _PLOTTED}, arguments.plot)
        print(f"\nThe plot is in {arguments.plot}.")
    return int(any(each.failure for runs in measured.values() for each in itertools.chain(*runs.values())))


if __name__ == "__main__":
    sys.exit(main())
