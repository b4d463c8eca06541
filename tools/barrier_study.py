"""Runs `compare` on the benchmark scenes under three barriers, and sums the reports up.

    python tools/barrier_study.py [--write docs/barriers.md] [--keep DIR [--resume]]

Prints each scene's conclusion and tables as Markdown, and draws the first scene's pictures, one of which is
the README's. `--write` puts the Markdown between the two study markers of that page.
"""

import argparse
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import cubicsim as cs
from cubicsim.cli.progress import showing_progress
from cubicsim.plot.figures import save_figure
from cubicsim.studies.budget_section import budget_plots, budget_table
from cubicsim.studies.comparison import Comparison, run_comparison
from cubicsim.studies.conclusion import OPENING as SENTENCES
from cubicsim.studies.curvature_section import curvature_plot, typical_contacts
from cubicsim.studies.measures import headline_table
from cubicsim.studies.page import as_rows
from cubicsim.studies.snag_section import described, strip, worst_snag
from cubicsim.studies.study import Study

SCENES = ("domino-row", "domino", "slope")
BARRIERS = ("cubic", "quadratic", "log")
REPEATS = 9
OPENING, CLOSING = "<!-- study -->\n", "<!-- end of study -->"


def table(columns: Mapping[str, Mapping[str, str]]) -> str:
    header, *rows = as_rows(columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def pictures(study: Study, folder: Path) -> list[str]:
    """Draws them, and returns the paragraphs that show them."""
    plots = save_figure(budget_plots(study), folder / "comparison.png")
    curvature = save_figure(curvature_plot(study.converged.runs), folder / "barrier-curvature.png")
    shown = [
        f"![Error, snags and work against the budget, with a dot for each repeat](images/{plots.name})",
        f"![Each barrier's curvature, and the depths of its contacts](images/{curvature.name})",
    ]
    (snag := folder / "barrier-snag.png").unlink(missing_ok=True)
    if pushes := worst_snag(study):
        save_figure(strip(pushes), snag)
        shown += [
            f"This is the worst snag in the scene as given. {described(study, pushes[0])}",
            f"![The worst snag, beside the same push in the other runs](images/{snag.name})",
        ]
    return shown


def markdown(comparisons: dict[str, Comparison], images: Path) -> str:
    parts = []
    for order, (scene, comparison) in enumerate(comparisons.items()):
        study = comparison._study
        parts += [f"### `{scene}`", "\n".join(comparison.conclusion[:SENTENCES])]
        if study.finished:
            tables = [headline_table(study)]
            if study.converged.chains:
                tables += [budget_table(study), typical_contacts(study.converged.runs)]
            parts += [*map(table, tables), *(() if order else pictures(study, images))]
        parts += [text for text in comparison.conclusion if text.startswith(("Not all the", "Further runs"))]
    return "\n\n".join(parts) + "\n"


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
            arguments.repeats,
            None,
            lambda label: showing_progress(label, False),
        )
        failures += [f"{name}, {failure}" for failure in stopped]
    print(text := markdown(comparisons, arguments.out), end="")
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
    parser.add_argument("--repeats", type=int, default=REPEATS, metavar="N", help="as for compare")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for the runs and their reports")
    parser.add_argument("--resume", action="store_true", help="use the runs that are in that folder")
    parser.add_argument("--out", type=Path, default=Path("docs/images"), help="the folder for the pictures")
    parser.add_argument("--write", type=Path, metavar="PAGE")
    arguments = parser.parse_args()
    if arguments.resume and not arguments.keep:
        parser.error("--resume needs --keep DIR")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            sys.exit("\n".join(study(arguments, arguments.keep or Path(scratch))) or None)
        except cs.SceneError as error:
            parser.error(str(error))
