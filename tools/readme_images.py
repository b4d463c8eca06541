"""Makes the README's pictures: the spiral of dominoes falling, and the row under two barriers.

python tools/readme_images.py [--out docs/images] [--runs runs]
"""

import argparse
from pathlib import Path

import numpy as np

import cubicsim as cs
from cubicsim.plot.figures import new_figure, save_figure, style
from cubicsim.studies.comparison import GENEROUS
from cubicsim.studies.solver_section import color_of, step_times
from cubicsim.viewer.looks import Look
from cubicsim.viewer.rendering import stills
from cubicsim.viewer.tracks import Track

BARRIERS = ("cubic", "quadratic")
CONVERGED = {"simulation.max_iterations": GENEROUS}  # as in the converged runs of `compare`
MOMENT = 1.2  # s


def row_under(barrier: str) -> cs.Run:
    return cs.simulate(cs.load_scene("domino-row", **{"contact.barrier": barrier}, **CONVERGED))


def falling_spiral(run: cs.Run, path: Path) -> Path:
    return cs.render(run, path, size=(640, 360), fps=12.5, samples=16, zoom=1.12)


def comparison(runs: dict[str, cs.Run], path: Path) -> Path:
    pictures = stills([Track.of(run, name) for name, run in runs.items()], [MOMENT], 480, Look())
    figure, (tops, (newton, condition)) = new_figure(2, 2, size=(8, 3.6), height_ratios=(1, 2))
    with style():
        for (name, run), (picture,), axes in zip(runs.items(), pictures, tops, strict=True):
            axes.imshow(picture)
            axes.set_title(f"{name}, t = {MOMENT} s", fontsize=10, color=color_of(name))
            axes.set_axis_off()
            line = {"color": color_of(name), "linewidth": 1.0}
            newton.plot(step_times(run), run.stats["newton_iterations"], **line)
            condition.semilogy(step_times(run), np.maximum(run.stats["condition"], 1), **line)
        newton.set(xlabel="time (s)", ylabel="Newton iterations")
        condition.set(xlabel="time (s)", ylabel="condition number")
    return save_figure(figure, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="a domino run there is used as it is")
    arguments = parser.parse_args()
    folder, spiral = arguments.out, arguments.runs / "domino"
    print("wrote", comparison({name: row_under(name) for name in BARRIERS}, folder / "comparison.png"))
    run = cs.open_run(spiral) if spiral.exists() else cs.simulate(cs.load_scene("domino"), out=spiral)
    print("wrote", falling_spiral(run, folder / "dominoes.gif"))
