"""Frames of runs, side by side at equal times."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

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


class CloseUp(NamedTuple):
    box: np.ndarray  # (2, 3) m: the low and the high corner
    bodies: tuple[str, ...]  # others could stand in the way


def frames_figure(runs: Runs, times: list[float], look: Look, close_up: CloseUp | None) -> "Figure":
    """A column for each run and a row for each time, or for a close-up the other way."""
    box, only = close_up or (None, ())
    across = close_up is not None
    tracks = [Track.of(run, barrier) for barrier, run in runs.items()]
    if only:
        look = replace(
            look, hide=tuple(body.name for body in tracks[0].surface.bodies if body.name not in only)
        )
    shape = (len(runs), len(times)) if across else (len(times), len(runs))
    width = _WIDTH / max(shape[1], 2)
    pictures = stills(tracks, times, round(110 * width), look, box)
    high, wide, _ = pictures[0][0].shape
    figure, grid = new_figure(*shape, size=(width * shape[1], shape[0] * (width * high / wide + 0.4)))
    with style():
        for track, own, line in zip(tracks, pictures, grid if across else grid.T, strict=True):
            for time, picture, axes in zip(times, own, line, strict=True):
                shown = track.frames.times[track.frame_at(time)]
                stopped = " (its last)" if time > 1.001 * track.frames.times[-1] else ""
                axes.imshow(picture)
                axes.set_title(f"{track.label}, t = {shown:.4g} s{stopped}", fontsize=10)
                axes.set_axis_off()
    return figure


def add_pictures(
    page: Page,
    name: str,
    caption: str,
    runs: Runs,
    times: list[float],
    look: Look,
    close_up: CloseUp | None = None,
) -> None:
    """Without OpenGL, the page says what it lacks."""
    try:
        page.figure(name, frames_figure(runs, times, look, close_up), caption)
    except NoGraphics as error:
        name += page.suffix
        page.warning(f"Missing picture {name}.png: {caption} {error}")
        _log.warning("the report lacks %s.png: %s", name, error)


def add_frames(page: Page, runs: Runs) -> None:
    longest = max((run.times for run in runs.values()), key=len)
    frames = np.unique((np.array([0.2, 0.45, 0.7, 1.0]) * (len(longest) - 1)).round().astype(int))
    page.heading("Frames")
    add_pictures(
        page, "frames", "The runs side by side at equal times.", runs, longest[frames].tolist(), Look()
    )
