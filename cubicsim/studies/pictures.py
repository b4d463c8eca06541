"""Frames of runs, side by side at equal times."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.plot.figures import new_figure, style
from cubicsim.studies.page import Page
from cubicsim.studies.solver_section import Runs
from cubicsim.viewer.graphics import NoGraphics
from cubicsim.viewer.looks import Look
from cubicsim.viewer.rendering import stills
from cubicsim.viewer.tracks import Track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 10.0  # inches

_log = logging.getLogger("cubicsim")


@contextmanager
def needing_graphics(page: Page, name: str) -> Iterator[None]:
    """Without OpenGL, the page says what it lacks."""
    try:
        yield
    except NoGraphics as error:
        name += page.suffix
        page.warning(f"Missing picture {name}.png: {error}")
        _log.warning("the report lacks %s.png: %s", name, error)


def add_frames(page: Page, runs: Runs) -> None:
    longest = max((run.times for run in runs.values()), key=len)
    frames = np.unique((np.array([0.2, 0.45, 0.7, 1.0]) * (len(longest) - 1)).round().astype(int))
    page.heading("Frames")
    with needing_graphics(page, "frames"):
        figure = _frames_figure(runs, longest[frames].tolist())
        page.figure("frames", figure, "The runs side by side at equal times.")


def _frames_figure(runs: Runs, times: list[float]) -> "Figure":
    """A column for each run and a row for each time."""
    tracks = [Track.of(run, barrier) for barrier, run in runs.items()]
    width = _WIDTH / max(len(runs), 2)
    pictures = stills(tracks, times, round(110 * width), Look())
    high, wide, _ = pictures[0][0].shape
    size = width * len(runs), len(times) * (width * high / wide + 0.4)
    figure, grid = new_figure(len(times), len(runs), size=size)
    with style():
        for track, own, line in zip(tracks, pictures, grid.T, strict=True):
            for time, picture, axes in zip(times, own, line, strict=True):
                shown = track.frames.times[track.frame_at(time)]
                stopped = " (its last)" if time > 1.001 * track.frames.times[-1] else ""
                axes.imshow(picture)
                axes.set_title(f"{track.label}, t = {shown:.4g} s{stopped}", fontsize=10)
                axes.set_axis_off()
    return figure
