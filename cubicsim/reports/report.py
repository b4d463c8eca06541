"""The report of a comparison, section by section."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cubicsim.errors import SceneError
from cubicsim.reports import domino_section
from cubicsim.reports.dominoes import Chain, measure_chain, pieces_of
from cubicsim.reports.page import PAGE, Page
from cubicsim.reports.pictures import add_frames
from cubicsim.reports.slope_section import add_slope
from cubicsim.reports.solver_section import Runs, add_curvature, add_solver, solver_figures
from cubicsim.runs.run import Run

_FIGURES = ("frames", "solver", "curvature", "dominoes", "snag", "snag-speeds", "slope")
_TABLES = ("summary", "steps", "curvature", "dominoes", "slope")
_MOST_NAMES = 8


def remove(folder: Path) -> None:
    """An earlier report's files, which must not pass for those of the runs that replace it."""
    for name in (PAGE, *(f"{each}.png" for each in _FIGURES), *(f"{each}.csv" for each in _TABLES)):
        try:
            (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise SceneError(f"cannot replace {folder / name}: {error.strerror or error}") from None


def write(
    folder: Path, runs: Runs, slopes: Mapping[float, Runs], failures: list[str]
) -> tuple[dict[str, dict[str, Any]], Path]:
    """Returns the table at the head of the page, and the page's path."""
    first = next(iter(runs.values()))
    chains = {barrier: measure_chain(run) for barrier, run in runs.items() if pieces_of(run)}
    table = {barrier: _figures(run, chains.get(barrier)) for barrier, run in runs.items()}

    page = Page(folder, f"{first.name}: {' against '.join(runs)}")
    page.text(_conditions(first))
    for failure in failures:
        page.warning(failure)
    page.table(table)
    names = list(dict.fromkeys(name for figures in table.values() for name in figures))
    page.numbers(
        "summary", ["barrier", *names], ([barrier, *map(own.get, names)] for barrier, own in table.items())
    )
    add_frames(page, runs)
    if chains:
        domino_section.add_dominoes(page, runs, chains)
    if slopes:
        add_slope(page, slopes)
    add_solver(page, runs)
    add_curvature(page, runs)
    return table, page.write()


def _figures(run: Run, chain: Chain | None) -> dict[str, Any]:
    own = {name: value for name, value in run.metrics.items() if not isinstance(value, list | dict)}
    if chain:
        own.pop("fallen", None)
        own |= {domino_section.CAPTIONS[name]: value for name, value in chain.figures().items()}
    figures = solver_figures(run)
    return figures | {f"{name} (scene)" if name in figures else name: value for name, value in own.items()}


def _conditions(run: Run) -> str:
    settings, rest = run.settings, len(run.bodies) - _MOST_NAMES
    bodies = ", ".join(run.bodies[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
    parameters = ", ".join(f"{name} = {value}" for name, value in run.parameters.items())
    return (
        f"Only the barrier differs, and no step is retried. "
        f"{settings.duration:g} s at dt = {settings.dt:g} s, "
        f"{settings.integrator}, range ĝ = {settings.gap:g} m, μ = {settings.friction:g}, tolerance "
        f"{settings.tolerance:g} m/s, at most {settings.max_iterations} Newton iterations a step, "
        f"{settings.precision} precision on the {run.summary['device']}. "
        + (f"Parameters: {parameters}. " if parameters else "")
        + f"Bodies: {bodies}."
    )
