"""Saves or plays an animated matplotlib figure."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path, replacing
from cubicsim.plot.figures import PICTURE_SUFFIXES, new_figure, save_figure, style
from cubicsim.plot.films import MOST_GIF_FRAMES, write_film

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FPS = 25


@dataclass(frozen=True)
class Film:
    size: tuple[float, float]  # inches
    rows: int  # recorded states
    seconds: float  # that playing them all takes
    set_up: Callable[[Figure], Callable[[int], None]]  # draws what stays; its result shows one state


def save(film: Film, path: str | os.PathLike[str], row: int | None = None) -> Path:
    """Writes the whole film, or a picture of one row (by default the last), as the suffix says."""
    path = output_path(path)
    suffix = path.suffix.lower()
    if suffix not in (*PICTURE_SUFFIXES, ".gif", ".mp4"):
        raise SceneError(
            f"cannot write {path}: the name must end in .gif, .mp4, {', '.join(PICTURE_SUFFIXES)}"
        )
    if row is not None and suffix not in PICTURE_SUFFIXES:
        raise SceneError(f"cannot write {path}: a single time makes a picture, such as a .png")
    figure, _ = new_figure(size=film.size)
    figure.clear()
    with style():
        show = film.set_up(figure)
        if suffix in PICTURE_SUFFIXES:
            show(film.rows - 1 if row is None else row)
            return save_figure(figure, path)
        count = max(2, round(film.seconds * _FPS) + 1)
        fps: float = _FPS
        if suffix == ".gif" and count > MOST_GIF_FRAMES:
            count, fps = MOST_GIF_FRAMES, MOST_GIF_FRAMES / film.seconds
        with replacing(path) as draft:
            write_film(_frames(figure, show, film.rows, count), draft, fps)
    return path


def _frames(figure: Figure, show: Callable[[int], None], rows: int, count: int) -> Iterator[np.ndarray]:
    for row in np.linspace(0, rows - 1, count).round().astype(int):
        show(row)
        figure.canvas.draw()
        figure.set_layout_engine("none")  # keeps the first frame's layout, so nothing jitters
        yield np.array(figure.canvas.buffer_rgba())[..., :3]  # type: ignore[attr-defined]


def require_window() -> None:
    """Raises unless a window can open, since `play` would otherwise block for ever."""
    advice = "write a picture or a film to a file instead"
    if sys.platform.startswith("linux") and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        raise SceneError(f"there is no display to open a window on: {advice}")
    from matplotlib import pyplot

    try:
        figure = pyplot.figure()
    except Exception as error:  # each toolkit has its own
        raise SceneError(f"cannot open a window ({error}): {advice}") from None
    toolkit = figure.canvas.required_interactive_framework
    pyplot.close(figure)
    if toolkit is None:
        raise SceneError(
            f"matplotlib cannot open a window: check the display and install Tk or PySide6, or {advice}"
        )


def play(film: Film) -> None:
    """Loops the film in a window until that is closed. The space bar pauses."""
    require_window()
    from matplotlib import pyplot

    with style():
        figure = pyplot.figure("cubicsim", figsize=film.size)
        show = film.set_up(figure)
        played, last, paused = 0.0, time.monotonic(), False

        def on_key(event: object) -> None:
            nonlocal paused
            paused ^= getattr(event, "key", None) == " "

        figure.canvas.mpl_connect("key_press_event", on_key)
        pyplot.show(block=False)
        # A loop of our own, because Tk swallows a Ctrl-C that arrives inside one of its timers.
        try:
            while figure.canvas.manager is not None and pyplot.fignum_exists(figure.number):
                now = time.monotonic()
                played, last = played + (0.0 if paused else now - last), now
                # The last frame is held for a second.
                fraction = played % (film.seconds + 1) / max(film.seconds, 1e-9)
                show(round(min(fraction, 1.0) * (film.rows - 1)))
                figure.canvas.draw()
                figure.canvas.flush_events()
                time.sleep(max(0.0, now + 1 / _FPS - time.monotonic()))
        finally:
            pyplot.close(figure)
