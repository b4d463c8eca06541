"""Times a sweep of the slope as one batch, its worlds one after another, and MuJoCo's loop over them.

Seconds are of stepping and of keeping the frames. Loading, building and compiling are counted apart.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import cubicsim as cs
from benchmarks import host
from benchmarks.tables import figure, markdown, positive
from cubicsim.run.devices import choose_device
from cubicsim.sweeps.results import sign_changes


class Timing(NamedTuple):
    seconds: float
    setup_seconds: float
    compile_seconds: float
    metrics: list[dict[str, Any]]  # of each world


def as_batch(frictions: list[float], arguments: argparse.Namespace) -> Timing:
    result = cs.sweep("slope", {"mu": frictions}, device=arguments.device, chunk=arguments.chunk)
    if failed := [world for world in result.worlds if world["status"] != "ok"]:
        raise cs.SimulationError(failed[0]["message"])
    metrics = [world["metrics"] for world in result.worlds]
    return Timing(result.run_seconds, result.setup_seconds, result.compile_seconds, metrics)


def in_turn(frictions: list[float], arguments: argparse.Namespace) -> Timing:
    began = time.perf_counter()
    runs = [cs.simulate(cs.load_scene("slope", mu=mu), device=arguments.device).summary for mu in frictions]
    seconds, compiling = (sum(run[name] for run in runs) for name in ("run_seconds", "compile_seconds"))
    rest = time.perf_counter() - began - seconds - compiling
    return Timing(seconds, rest, compiling, [run["metrics"] for run in runs])


def on_mujoco(frictions: list[float], arguments: argparse.Namespace) -> Timing:
    from benchmarks.engines.on_mujoco import run

    results = [run(cs.load_scene("slope", mu=mu)) for mu in frictions]
    seconds, setup = sum(each.seconds for each in results), sum(each.compile_seconds for each in results)
    return Timing(seconds, setup, 0.0, [each.metrics for each in results])


def table_row(name: str, rounds: list[Timing], batch: list[Timing], frictions: list[float]) -> list[str]:
    metrics = rounds[0].metrics
    worlds = [
        {"values": {"mu": mu}, "status": "ok", "metrics": each}
        for mu, each in zip(frictions, metrics, strict=True)
    ]
    zero = sign_changes(worlds).get("acceleration")
    errors = [
        abs(m["acceleration"] - m["expected_acceleration"])
        for m in metrics
        if m.get("acceleration") is not None
    ]
    return [
        name,
        figure(statistics.median(each.seconds for each in rounds)),
        figure(statistics.median(a.seconds / b.seconds for a, b in zip(rounds, batch, strict=True))),
        figure(statistics.median(each.setup_seconds for each in rounds)),
        figure(rounds[0].compile_seconds),
        "not just once" if zero is None else f"{zero:.4f}",
        f"{max(errors, default=np.nan):.2g}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.batch", description=__doc__)
    parser.add_argument("--worlds", type=positive, default=256, metavar="N")
    parser.add_argument("--repeats", type=positive, default=3, metavar="N")
    parser.add_argument("--chunk", type=positive, metavar="N", help="the most worlds on a device at once")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "gpu"))
    arguments = parser.parse_args()

    frictions = np.linspace(0.4, 0.6, arguments.worlds).tolist()
    ways: dict[str, Callable[..., Timing]] = {"cubicsim, as a batch": as_batch, "cubicsim, in turn": in_turn}
    if find_spec("mujoco"):
        ways["MuJoCo, in turn"] = on_mujoco
    else:
        print('MuJoCo is not installed: pip install ".[bench]"', file=sys.stderr)
    measured: dict[str, list[Timing]] = {name: [] for name in ways}
    for _ in range(arguments.repeats):
        for name, way in ways.items():
            measured[name].append(way(frictions, arguments))
            print(f"{name}: {measured[name][-1].seconds:.3g} s", file=sys.stderr)

    batch, *_ = measured.values()
    header = (
        "way",
        "seconds",
        "× the batch's",
        "set-up, s",
        "compile, s",
        "sign changes at μ",
        "worst error, m/s²",
    )
    print(
        f"{host.describe()}, {choose_device(arguments.device).device_kind}. "
        f"{arguments.worlds} worlds of the slope, μ from 0.4 to 0.6. Medians of {arguments.repeats}.\n",
        markdown(header, [table_row(name, rounds, batch, frictions) for name, rounds in measured.items()]),
        sep="\n",
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
