"""Run many worlds of one scene side by side, and write a table and a plot."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json, print_rows
from cubicsim.cli.run import compile_time
from cubicsim.cli.signals import raise_if_interrupted
from cubicsim.xla.activity import listening

if TYPE_CHECKING:
    from cubicsim.sweeps.results import Sweep

_LOG_SECONDS = 10.0
_FAILURES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="KEY=VALUES",
        help="a key as for --set, with a,b,c or first:last:count; several make a grid",
    )
    parser.add_argument("--out", metavar="DIR", help="for the table and the plot (default: runs/NAME-sweep)")
    parser.add_argument("--keep-runs", action="store_true", help="also store each world's run")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument(
        "--resume", action="store_true", help="run only the unfinished worlds (the default)"
    )
    existing.add_argument("--overwrite", action="store_true", help="replace the sweep in that folder")
    parser.add_argument("--chunk", type=int, metavar="N", help="the most worlds under way on a device")
    options.add_simulation_options(parser)
    cluster = parser.add_argument_group("several processes (under Slurm, JAX detects these)")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    cluster.add_argument("--processes", type=int, metavar="N", help="how many there are")
    cluster.add_argument("--process-id", type=int, metavar="I", help="which this is, from 0")


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.scene.loading import locate
    from cubicsim.sweeps.cluster import cluster_options
    from cubicsim.sweeps.grid import checked_axes, parse_vary
    from cubicsim.sweeps.results import sign_changes
    from cubicsim.sweeps.sweeping import Request, run_sweep
    from cubicsim.sweeps.worlds import spelled

    axes, name = checked_axes(parse_vary(arguments.vary)), locate(arguments.scene)[0]
    values = options.scene_values(arguments)
    trust = values.pop("trust", False)  # it is no part of what the folder records
    request = Request(
        arguments.scene,
        values,
        axes,
        options.out_folder(arguments, f"{name}-sweep"),
        arguments.keep_runs,
        arguments.overwrite,
        arguments.device,
        arguments.chunk,
        trust,
    )
    joining = cluster_options(arguments.coordinator, arguments.processes, arguments.process_id)
    with _showing_progress(name, arguments.quiet) as watcher:
        result = run_sweep(request, joining, watcher)

    failed, zeros = [row for row in result.worlds if row["status"] != "ok"], sign_changes(result.worlds)
    if not arguments.quiet:
        print(f"{name}: {len(result.worlds) - len(failed):,} of {len(result.worlds):,} worlds ok")
        _print_summary(
            result, {each: f"changes sign at {next(iter(axes))} = {x:.5g}" for each, x in zeros.items()}
        )
    for row in failed[:_FAILURES_SHOWN]:
        place = f"world {row['world']} ({spelled(row['values'])})"
        print(f"cubicsim: {place}: {row['status'].upper()}: {row['message']}", file=sys.stderr)
    if len(failed) > _FAILURES_SHOWN:
        print(f"cubicsim: {len(failed) - _FAILURES_SHOWN:,} more failed: see the table", file=sys.stderr)
    figures = {key: value for key, value in vars(result).items() if key != "folder"}
    status = "failed" if failed else "ok"
    print_json(
        arguments,
        {"status": status, "scene": name, "out": str(result.folder), "sign_changes": zeros} | figures,
    )
    return exits.FAILED if failed else exits.DONE


def _print_summary(result: "Sweep", findings: dict[str, str]) -> None:
    from cubicsim.sweeps.folder import PLOT, TABLE

    assert result.folder is not None
    unconverged = sum(row["unconverged_steps"] > 0 for row in result.worlds)
    rows = {
        "devices": f"{result.devices} × {result.device}",
        "time": f"{result.run_seconds:.2f} s to run, {result.setup_seconds:.1f} s to set up, "
        + compile_time(result.compile_seconds, result.compiles),
        "unconverged": f"steps in {unconverged:,} worlds",
        "table": str(result.folder / TABLE),
        "plot": str(result.folder / PLOT),
    }
    print_rows(rows)
    if findings:
        print("metrics:")
        print_rows(findings)


@contextmanager
def _showing_progress(label: str, quiet: bool) -> Iterator[Callable[[float, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    on_terminal, due = sys.stderr.isatty(), 0.0
    columns = TextColumn("{task.description}", markup=False), BarColumn(bar_width=20)
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    task = bar.add_task(f"{label}: checking the worlds", total=None)

    state, has_said = "", False

    def hear(compiling: bool) -> None:
        nonlocal has_said
        bar.update(task, description=state + ", compiling" * compiling)
        if compiling and not (quiet or on_terminal or has_said):  # a program is many routines
            has_said = True
            print(f"{state}, compiling", file=sys.stderr, flush=True)

    def watch(done: float, total: int) -> None:
        nonlocal due, state, has_said
        has_said = False
        raise_if_interrupted()
        state = f"{label}: {int(done):,}/{total:,} worlds"
        bar.update(task, description=state, completed=done, total=total)
        if not (quiet or on_terminal) and time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            print(state, file=sys.stderr, flush=True)

    with bar if on_terminal and not quiet else nullcontext(), listening(hear):
        yield watch
