"""Run one scene under several barriers, and write a report."""

import argparse
import sys
import textwrap

from cubicsim.base.errors import SceneError
from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--barriers",
        default="cubic,quadratic",
        metavar="A,B",
        help="of cubic, quadratic, quadratic-paper and log",
    )
    parser.add_argument(
        "--budget",
        type=int,
        metavar="N",
        help="Newton iterations a solve, in the runs without retries (default: 8)",
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        metavar="N",
        help="of each run, all but one with a nudge (default: 5)",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="for the runs and the report (default: runs/NAME-compare)"
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with the comparison in that folder")
    existing.add_argument("--overwrite", action="store_true", help="replace the comparison in that folder")
    options.add_simulation_options(parser)
    options.add_backend_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.cli.progress import showing_progress
    from cubicsim.studies.comparison import run_comparison
    from cubicsim.studies.conclusion import OPENING
    from cubicsim.studies.measures import headline_table
    from cubicsim.studies.page import as_rows

    values = options.scene_values(arguments)
    if "contact.barrier" in values:
        raise SceneError("compare sets the barrier itself: name those to compare with --barriers A,B")
    if values.get("simulation.retry"):
        raise SceneError(
            "compare sets simulation.retry itself: on in the converged runs, off in the budgeted"
        )
    budget = values.get("simulation.max_iterations", arguments.budget)
    if arguments.budget not in (None, budget):
        raise SceneError("--budget and --set simulation.max_iterations both set the budget: give one")
    scene = options.load(arguments)
    folder = options.out_folder(arguments, f"{scene._name}-compare")
    comparison, failures = run_comparison(
        scene,
        arguments.barriers,
        folder,
        arguments.resume,
        arguments.overwrite,
        arguments.device,
        budget,
        arguments.repeats,
        arguments.backend,
        lambda label: showing_progress(label, arguments.quiet),
    )
    if not arguments.quiet:
        for sentence in comparison.conclusion[:OPENING]:
            print(textwrap.fill(sentence, 110), end="\n\n")
        rows = as_rows(headline_table(comparison._study))
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        for name, *cells in rows:
            print(name.ljust(first), *map(str.rjust, cells, widths), sep="   ")
        print("wrote", comparison.report)
    for failure in failures:
        print(f"cubicsim: {failure}", file=sys.stderr)
    converged, budgeted = (
        {barrier: run.summary | {"out": str(run.folder)} for barrier, run in runs.items()}
        for runs in (comparison.runs, comparison.budgeted)
    )
    print_json(
        arguments,
        {
            "status": "failed" if failures else "ok",
            "barriers": converged,
            "budgeted": budgeted,
            "conclusion": comparison.conclusion,
            "report": str(comparison.report),
        },
    )
    return exits.FAILED if failures else exits.DONE
