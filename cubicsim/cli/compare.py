"""Run one scene under several barriers, and write a report."""

import argparse
import sys

from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json
from cubicsim.errors import SceneError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--barriers",
        default="cubic,quadratic",
        metavar="A,B",
        help="of cubic, quadratic, quadratic-paper and log",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="for the runs and the report (default: runs/NAME-compare)"
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with the comparison in that folder")
    existing.add_argument("--overwrite", action="store_true", help="replace the comparison in that folder")
    options.add_simulation_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.cli.progress import showing_progress
    from cubicsim.reports.comparison import run_comparison
    from cubicsim.reports.page import as_rows

    values = options.scene_values(arguments)
    if "contact.barrier" in values:
        raise SceneError("compare sets the barrier itself: name those to compare with --barriers A,B")
    if values.get("simulation.retry"):
        raise SceneError(
            "compare always runs with simulation.retry off, so that no barrier gets smaller steps"
        )
    scene = options.load(arguments)
    folder = options.out_folder(arguments, f"{scene._name}-compare")
    comparison, failures = run_comparison(
        scene,
        arguments.barriers,
        folder,
        arguments.resume,
        arguments.overwrite,
        arguments.device,
        lambda label: showing_progress(label, arguments.quiet),
    )
    if not arguments.quiet:
        rows = as_rows(comparison.table)
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        for name, *cells in rows:
            print(name.ljust(first), *map(str.rjust, cells, widths), sep="   ")
        print("wrote", comparison.report)
    for failure in failures:
        print(f"cubicsim: {failure}", file=sys.stderr)
    summaries = {barrier: run.summary | {"out": str(run.folder)} for barrier, run in comparison.runs.items()}
    status = "failed" if failures else "ok"
    print_json(arguments, {"status": status, "barriers": summaries, "report": str(comparison.report)})
    return exits.FAILED if failures else exits.DONE
