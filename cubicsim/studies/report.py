"""The report of a comparison, section by section."""

from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError
from cubicsim.studies import domino_section
from cubicsim.studies.artifact_section import add_artifacts
from cubicsim.studies.conclusion import RULE
from cubicsim.studies.dominoes import Chain, measure_chain, pieces_of
from cubicsim.studies.page import PAGE, Page
from cubicsim.studies.pictures import add_frames
from cubicsim.studies.slope_section import add_slope
from cubicsim.studies.solver_section import add_curvature, add_solver, solver_figures
from cubicsim.studies.study import Study, Trial

BUDGETED = "budgeted: "  # begins the table's captions of the budgeted runs' figures

_SUFFIXES = ("", "-budget")  # of the files on the converged runs, and on the budgeted ones
_FIGURES = (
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
_TABLES = ("summary", "artifacts", "steps", "curvature", "dominoes", "slope")
_MOST_NAMES = 8


def remove(folder: Path) -> None:
    """An earlier report's files, which must not pass for those of the runs that replace it."""
    figures = [f"{each}{suffix}.png" for each in _FIGURES for suffix in _SUFFIXES]
    tables = [f"{each}{suffix}.csv" for each in _TABLES for suffix in _SUFFIXES]
    for name in (PAGE, *figures, *tables):
        try:
            (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise SceneError(f"cannot replace {folder / name}: {error.strerror or error}") from None


def write(
    folder: Path, study: Study, conclusion: list[str], failures: list[str]
) -> tuple[dict[str, dict[str, Any]], Path]:
    """Returns the table of each barrier's figures, and the page's path."""
    chains = {
        trial.name: {barrier: measure_chain(run) for barrier, run in trial.runs.items() if pieces_of(run)}
        for trial in study.trials
    }
    table = {}
    for barrier in study.barriers:
        converged, budgeted = (
            _figures(trial, barrier, chains[trial.name].get(barrier)) for trial in study.trials
        )
        budgeted["distance from converged (m)"] = study.budget_errors[barrier]
        table[barrier] = converged | {BUDGETED + name: value for name, value in budgeted.items()}

    page = Page(folder, f"{study.first.name}: {' against '.join(study.barriers)}")
    page.verdict(conclusion[0])
    page.items(conclusion[1:])
    for failure in failures:
        page.warning(failure)
    page.text(RULE)
    page.text(_conditions(study))
    add_artifacts(page, study)
    page.heading("Figures")
    page.table(side_by_side(table))
    names = list(dict.fromkeys(name for figures in table.values() for name in figures))
    page.numbers(
        "summary", ["barrier", *names], ([barrier, *map(own.get, names)] for barrier, own in table.items())
    )
    for trial, suffix in zip(study.trials, _SUFFIXES, strict=True):
        part = page.about(trial.name, suffix)
        add_frames(part, trial.runs)
        if chains[trial.name]:
            domino_section.add_dominoes(part, trial.runs, chains[trial.name])
        if trial.slopes:
            add_slope(part, trial.slopes)
        add_solver(part, trial.runs)
    add_curvature(page, study.converged.runs)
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


def _figures(trial: Trial, barrier: str, chain: Chain | None) -> dict[str, Any]:
    run = trial.runs[barrier]
    own = {name: value for name, value in run.metrics.items() if not isinstance(value, list | dict)}
    if chain:
        own.pop("fallen", None)
        own |= {domino_section.CAPTIONS[name]: value for name, value in chain.figures().items()}
    figures = solver_figures(run)
    if trial.slopes:
        figures["distance from closed form (m)"] = trial.closed_form_errors[barrier]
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
        f"{settings.duration:g} s at dt = {settings.dt:g} s, "
        f"{settings.integrator}, range ĝ = {settings.gap:g} m, μ = {settings.friction:g}, tolerance "
        f"{settings.tolerance:g} m/s, "
        f"{settings.precision} precision on the {run.summary['device']}. "
        + (f"Parameters: {parameters}. " if parameters else "")
        + f"Bodies: {bodies}."
    )
