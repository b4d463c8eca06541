"""The report of a comparison, section by section."""

from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError
from cubicsim.studies import claim, domino_section
from cubicsim.studies.artifact_section import add_artifacts
from cubicsim.studies.budget_section import add_budgets
from cubicsim.studies.conclusion import OPENING
from cubicsim.studies.curvature_section import add_curvature
from cubicsim.studies.measures import RULE, headline_table
from cubicsim.studies.nudging import NUDGE
from cubicsim.studies.page import PAGE, Page
from cubicsim.studies.pictures import add_frames
from cubicsim.studies.slope_section import add_slope
from cubicsim.studies.snag_section import add_worst_snag
from cubicsim.studies.solver_section import add_solver, solver_figures
from cubicsim.studies.study import Study, Trial

BUDGETED = "budgeted: "  # begins the table's captions of the budgeted runs' figures

_SUFFIXES = ("", "-budget")  # of the files on the converged runs, and on the budgeted ones
_FIGURES = (
    "budgets",
    "timeline",
    "artifacts",
    "frames",
    "solver",
    "curvature",
    "dominoes",
    "snag",
    "snag-speeds",
    "slope",
)
_TABLES = ("summary", "repeats", "depths", "artifacts", "steps", "curvature", "dominoes", "slope")
_MOST_NAMES = 8


def remove(folder: Path) -> None:
    """An earlier report's files, which must not pass for those of the runs that replace it."""
    figures = [
        f"{each}{suffix}.{kind}" for each in _FIGURES for suffix in _SUFFIXES for kind in ("png", "pdf")
    ]
    tables = [f"{each}{suffix}.csv" for each in _TABLES for suffix in _SUFFIXES]
    for name in (PAGE, "snag.mp4", *figures, *tables):
        try:
            (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise SceneError(f"cannot replace {folder / name}: {error.strerror or error}") from None


def write(
    folder: Path, study: Study, conclusion: list[str], failures: list[str]
) -> tuple[dict[str, dict[str, Any]], Path]:
    """Returns the table of each barrier's figures, and the page's path."""
    table = {}
    for barrier in study.barriers:
        converged, budgeted = (_figures(study, trial, barrier) for trial in study.trials)
        table[barrier] = converged | {BUDGETED + name: value for name, value in budgeted.items()}

    page = Page(folder, f"{study.first.name}: {' against '.join(study.barriers)}")
    page.opening(conclusion[:OPENING])
    for failure in failures:
        page.warning(failure)
    if study.finished:
        page.table(headline_table(study))
        page.text(
            f"Lower is better. A figure is the median of {study.repeats} repeats, with their range, "
            "and snags are summed over them."
        )
        add_worst_snag(page, study)
        add_budgets(page, study)
    add_curvature(page, study.converged.runs)
    page.heading("Method")
    page.text(_conditions(study))
    page.text(f"The first repeat is the scene as given, and each other one is nudged. {NUDGE} {RULE}")
    page.text(f"{claim.SOURCE} {claim.TEST}")
    page.heading("Appendix")
    with page.folded("What the verdict rests on"):
        page.items(conclusion[OPENING:])
    with page.folded("Artifacts in the scene as given"):
        add_artifacts(page, study)
    with page.folded("Every figure of the scene as given"):
        page.table(side_by_side(table))
        names = list(dict.fromkeys(name for figures in table.values() for name in figures))
        rows = ([barrier, *map(own.get, names)] for barrier, own in table.items())
        page.numbers("summary", ["barrier", *names], rows)
    for trial, suffix in zip(study.trials, _SUFFIXES, strict=True):
        part = page.about(trial.name, suffix)
        with page.folded(f"The runs in detail, {trial.name}"):
            add_frames(part, trial.runs)
            if trial.chains:
                domino_section.add_dominoes(part, study, trial)
            if trial.slopes:
                add_slope(part, trial.slopes)
            add_solver(part, trial.runs)
    return table, page.write()


def side_by_side(table: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The table with a column for each run: the converged ones, and then the budgeted."""
    return {
        f"{barrier}, budgeted" if budgeted else barrier: {
            name.removeprefix(BUDGETED): value
            for name, value in figures.items()
            if name.startswith(BUDGETED) == budgeted
        }
        for budgeted in (False, True)
        for barrier, figures in table.items()
    }


def _figures(study: Study, trial: Trial, barrier: str) -> dict[str, Any]:
    run, outcome = trial.runs[barrier], study.sample(barrier, trial.budget)[0]
    own = {name: value for name, value in run.metrics.items() if not isinstance(value, list | dict)}
    if chain := trial.chains.get(barrier):
        own.pop("fallen", None)
        own |= {domino_section.CAPTIONS[name]: value for name, value in chain.figures().items()}
    figures = solver_figures(run)
    if trial.slopes:
        figures["distance from closed form (m)"] = outcome.closed_form
    if trial.budget:
        figures["distance from converged (m)"] = outcome.distance
    return figures | {f"{name} (scene)" if name in figures else name: value for name, value in own.items()}


def _solver(trial: Trial) -> str:
    settings = next(iter(trial.runs.values())).settings
    retries = "on" if settings.retry else "off"
    limit = f"at most {settings.max_iterations} Newton iterations a solve"
    return f"{trial.name.capitalize()}: {limit}, retries {retries}. "


def _conditions(study: Study) -> str:
    run = study.first
    settings, rest = run.settings, len(run.bodies) - _MOST_NAMES
    bodies = ", ".join(run.bodies[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
    parameters = ", ".join(f"{name} = {value}" for name, value in run.parameters.items())
    return (
        f"{_solver(study.converged)}{_solver(study.budgeted)}Otherwise only the barrier differs. "
        "A solve that is cut short is kept if its move is possible and gains no energy. If not, the step is "
        "cut, and each substep has the same budget. "
        f"{settings.duration:g} s at dt = {settings.dt:g} s, "
        f"{settings.integrator}, range ĝ = {settings.gap:g} m, μ = {settings.friction:g}, tolerance "
        f"{settings.tolerance:g} m/s, "
        f"{settings.precision} precision on the {run.summary['device']}. "
        + (f"Parameters: {parameters}. " if parameters else "")
        + f"Bodies: {bodies}."
    )
