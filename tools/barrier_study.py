"""Runs `compare` on the benchmark scenes under three barriers, and sums the reports up.

    python tools/barrier_study.py [--write docs/barriers.md] [--keep DIR [--resume]]

Prints a table and each scene's conclusion as Markdown, and draws the timelines of artifacts.
`--write` puts the Markdown between the two study markers of that page.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cubicsim as cs
from cubicsim.cli.progress import showing_progress
from cubicsim.plot.figures import save_figure
from cubicsim.studies.artifact_section import timelines
from cubicsim.studies.comparison import Comparison, run_comparison
from cubicsim.studies.conclusion import RULE
from cubicsim.studies.page import shown
from cubicsim.studies.report import BUDGETED

SCENES = ("domino", "domino-row", "slope")
BARRIERS = ("cubic", "quadratic", "log")
OPENING, CLOSING = "<!-- study -->\n", "<!-- end of study -->"
COLUMNS = {
    "unconverged steps": "unconverged",
    "steps cut into substeps": "cut",
    "Newton iterations a step": "Newton a step",
    "CG iterations a step": "CG a step",
    "median condition number": "condition",
    "distance from converged (m)": "from converged (m)",
    "distance from closed form (m)": "from closed form (m)",
    "pieces fallen": "fallen",
    "wave speed (m/s)": "wave (m/s)",
    "mean snag": "mean snag",
}


def table(comparison: Comparison) -> str:
    figures = comparison.table
    names = [name for name in COLUMNS if any(BUDGETED + name in own for own in figures.values())]
    rows = [["barrier", "run", *(COLUMNS[name] for name in names)], ["---"] * (len(names) + 2)]
    for trial, prefix in zip(comparison._study.trials, ("", BUDGETED), strict=True):
        for barrier, own in figures.items():
            rows.append([barrier, trial.name, *(shown(own.get(prefix + name)) for name in names)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def markdown(comparisons: dict[str, Comparison]) -> str:
    verdicts = "".join(f"| `{scene}` | {each.conclusion[0]} |\n" for scene, each in comparisons.items())
    parts = [f"| scene | verdict |\n|---|---|\n{verdicts}", f"{RULE}\n"]
    for scene, comparison in comparisons.items():
        grounds = "".join(f"- {text}\n" for text in comparison.conclusion[1:])
        parts += [f"### `{scene}`\n", table(comparison), grounds]
    return "\n".join(parts)


def around_markers(page: Path) -> tuple[str, str]:
    try:
        before, _, rest = page.read_text("utf-8").partition(OPENING)
    except OSError as error:
        raise cs.SceneError(f"cannot read {page}: {error.strerror}") from None
    _, found, after = rest.partition(CLOSING)
    if not found:
        raise cs.SceneError(f"{page} lacks the line {OPENING.strip()}, or {CLOSING} after it")
    return before + OPENING, CLOSING + after


def study(arguments: argparse.Namespace, folder: Path) -> list[str]:
    """Returns why each run that stopped early did."""
    if arguments.write:
        around_markers(arguments.write)  # a fault should not wait for the runs
    scenes = {name: cs.load_scene(name) for name in arguments.scenes.split(",")}
    comparisons, failures = {}, []
    for name, scene in scenes.items():
        print(name, file=sys.stderr)
        comparisons[name], stopped = run_comparison(
            scene,
            BARRIERS,
            folder / scene._name,
            arguments.resume,
            not arguments.resume,
            "auto",
            arguments.budget,
            lambda label: showing_progress(label, False),
        )
        failures += [f"{name}, {failure}" for failure in stopped]
    print(text := markdown(comparisons), end="")
    save_figure(timelines([each._study for each in comparisons.values()]), arguments.out)
    if arguments.write:
        before, after = around_markers(arguments.write)
        arguments.write.write_text(f"{before}\n{text}\n{after}", "utf-8")
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scenes", default=",".join(SCENES), metavar="A,B")
    parser.add_argument("--budget", type=int, metavar="N", help="as for compare")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for the runs and their reports")
    parser.add_argument("--resume", action="store_true", help="use the runs that are in that folder")
    parser.add_argument("--out", default="docs/images/barrier-study.png")
    parser.add_argument("--write", type=Path, metavar="PAGE")
    arguments = parser.parse_args()
    if arguments.resume and not arguments.keep:
        parser.error("--resume needs --keep DIR")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            sys.exit("\n".join(study(arguments, arguments.keep or Path(scratch))) or None)
        except cs.SceneError as error:
            parser.error(str(error))
