"""Tells a barrier's shape from its convergence: the row of dominoes under several solver budgets.

    python tools/barrier_study.py [--keep DIR] [--out PICTURE] [--write docs/barriers.md]

Prints a Markdown table. `--write` puts it between the two study markers of that page.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np

import cubicsim as cs
from cubicsim.reports.dominoes import Chain, measure_chain
from cubicsim.reports.figures import new_figure, save_figure, style
from cubicsim.reports.page import shown
from cubicsim.reports.solver_section import color_of, solver_figures
from cubicsim.runs.simulation import run_scene

BARRIERS = ("cubic", "quadratic")
BUDGETS = {
    "default": {},
    "tight": {"max_iterations": 8},
    "starved": {"max_iterations": 3},
    "converged": {"max_iterations": 5000, "tolerance": 1e-4, "precision": "float64"},
    "half dt": {"dt": 0.005},
}
SOLVER = {
    "unconverged steps": "unconverged",
    "Newton iterations a step": "Newton a step",
    "CG iterations a step": "CG a step",
    "median condition number": "condition",
}
CHAIN = {
    "fallen": "fallen",
    "last_fall_time": "last fall (s)",
    "wave_speed": "wave (m/s)",
    "mean_snag": "mean snag",
    "worst_snag": "worst snag",
}


def simulate(budget: str, barrier: str, keep: Path | None) -> cs.Run:
    print(f"{budget}: {barrier}", file=sys.stderr)
    # The same frames at every dt, so that speeds are measured over the same intervals.
    settings = {"retry": False, "fps": 100} | BUDGETS[budget]
    values = {f"simulation.{key}": value for key, value in settings.items()} | {"contact.barrier": barrier}
    folder = keep and keep / f"{budget.replace(' ', '-')}-{barrier}"
    return run_scene(cs.load_scene("domino-row", **values), folder, overwrite=folder is not None)


def table(runs: dict[tuple[str, str], cs.Run], chains: dict[tuple[str, str], Chain]) -> str:
    header = ["budget", "barrier", *SOLVER.values(), *CHAIN.values()]
    rows = [header, ["---"] * len(header)]
    for (budget, barrier), run in runs.items():
        figures = solver_figures(run) | chains[budget, barrier].figures()
        numbers = [figures[name] for name in (*SOLVER, *CHAIN)]
        rounded = [float(f"{each:.3g}") if isinstance(each, float) else each for each in numbers]
        rows.append(
            [budget, barrier + ("" if run.status == "ok" else f" ({run.status})"), *map(shown, rounded)]
        )
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def plot(runs: dict[tuple[str, str], cs.Run], chains: dict[tuple[str, str], Chain], path: str) -> None:
    figure, grid = new_figure(2, len(BUDGETS), size=(9.5, 4.8), sharex=True, sharey="row")
    with style():
        for budget, (falls, snags) in zip(BUDGETS, grid.T, strict=True):
            for barrier, width in zip(BARRIERS, (3.0, 1.3), strict=True):
                chain, line = chains[budget, barrier], {"color": color_of(barrier), "linewidth": width}
                falls.plot(chain.fall_times, label=barrier, **line)
                snags.plot(
                    *np.reshape([(each.pusher, each.snag) for each in chain.touches], (-1, 2)).T, **line
                )
            missed = " and ".join(str(runs[budget, each].summary["unconverged_steps"]) for each in BARRIERS)
            falls.set_title(f"{budget}\n{missed} unconverged", fontsize=9)
            snags.set(xlabel="piece", xticks=range(0, 16, 5))
        grid[0, 0].set(ylabel="fall time (s)", ylim=(0, None))
        grid[1, 0].set(ylabel="snag (share of speed lost)", ylim=(0, max(1, grid[1, 0].get_ylim()[1])))
        grid[0, 0].legend(loc="upper left")
    save_figure(figure, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for the runs")
    parser.add_argument("--out", default="docs/images/barrier-study.png")
    parser.add_argument("--write", type=Path, metavar="PAGE")
    arguments = parser.parse_args()
    runs = {(budget, each): simulate(budget, each, arguments.keep) for budget in BUDGETS for each in BARRIERS}
    chains = {key: measure_chain(run) for key, run in runs.items()}
    print(text := table(runs, chains), end="")
    plot(runs, chains, arguments.out)
    if page := arguments.write:
        between = r"(?s)(?<=<!-- study -->\n).*(?=<!-- end of study -->)"
        page.write_text(re.sub(between, f"\n{text}\n", page.read_text("utf-8")), "utf-8")
