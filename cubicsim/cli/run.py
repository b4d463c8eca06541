"""Simulate a scene into a run folder."""

import argparse
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from cubicsim.base.messages import format_point
from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json, print_rows

if TYPE_CHECKING:
    from cubicsim.store.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: runs/NAME)")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with the run in that folder")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in that folder")
    parser.add_argument("--view", action="store_true", help="watch in a window as it runs")
    options.add_simulation_options(parser)
    options.add_backend_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.cli.progress import showing_progress
    from cubicsim.run.simulation import run_scene, stop_message

    scene = options.load(arguments)
    folder = options.out_folder(arguments, scene._name)
    simulate = partial(
        run_scene,
        scene,
        folder,
        resume=arguments.resume,
        overwrite=arguments.overwrite,
        device=arguments.device,
        backend=arguments.backend,
    )
    with showing_progress(scene._name, arguments.quiet) as watcher:
        if arguments.view:
            from cubicsim.viewer.live import watch

            scene._describe()  # a refusal comes before any window
            run = watch(simulate, watcher, folder)
        else:
            run = simulate(watcher=watcher)

    if not arguments.quiet:
        print_summary(run)
    if run.status != "ok":
        print(f"cubicsim: {stop_message(run)}", file=sys.stderr)
    print_json(arguments, run.summary | {"scene": run.name, "out": str(folder)})
    return exits.of_run(run.status)


def compile_time(seconds: float, compiles: int) -> str:
    programs = f"{compiles} program{'s' * (compiles > 1)}"
    return f"{seconds:.1f} s to " + (f"compile {programs}" if compiles else "load compiled code")


def _gave_way(distance: float, time: float, body: str, place: list[float], **_: Any) -> str:
    return f"{body!r} by up to {distance:.3g} m where it pinched, at {time:.4g} s near {format_point(place)}"


def print_summary(run: "Run") -> None:
    summary = run.summary
    steps = max(1, summary["steps"])
    device = summary["device"] + (f" ({summary['device_name']})" if summary["device"] != "cpu" else "")
    print(f"{run.name}: {run.status}, {summary['sim_time']:g} s in {summary['steps']:,} steps")
    print_rows(
        {
            "device": f"{device}, {summary['backend']}, {summary['precision']} precision, "
            f"{summary['barrier']} barrier",
            "time": f"{summary['run_seconds']:.2f} s to run, "
            + compile_time(summary["compile_seconds"], summary["compiles"]),
            "iterations": f"{summary['newton_iterations'] / steps:.1f} Newton and "
            f"{summary['cg_iterations'] / steps:.1f} CG a step",
            "unconverged": f"{summary['unconverged_steps']:,} steps",
            "cut": f"{summary['retried_steps']:,} steps, into substeps",
            "in float64": f"{summary['float64_fallbacks']:,} steps "
            f"and {summary['pair_fallbacks']:,} pairs redone",
            "energy": f"{summary['energy_gained']:.3g} J gained, "
            f"and {summary['energy_lost']:.3g} J lost to the integrator",
            **({"gave way": _gave_way(**summary["gave_way"])} if "gave_way" in summary else {}),
            "smallest gap": f"{summary['min_gap']:.3g} m",
            "stored": f"{summary['frames']:,} frames in {run.folder}",
        }
    )
    if run.metrics:
        print("metrics:")
        print_rows(run.metrics)
