"""The viewer's picture without a window."""

import logging
import math
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path, replacing
from cubicsim.base.messages import refusal
from cubicsim.plot.films import MOST_GIF_FRAMES, write_film
from cubicsim.store.fields import CAPTIONS
from cubicsim.store.salvage import RunSource
from cubicsim.viewer import framing
from cubicsim.viewer.graphics import graphics
from cubicsim.viewer.looks import Look, scale_colors
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.tracks import Track, open_tracks

_MOST_FRAMES = 1_000_000
_MOST_GIF_FPS = 50  # browsers slow a faster GIF down
_INK = (40, 40, 40)

_log = logging.getLogger("cubicsim")


def render(
    runs: RunSource | Sequence[RunSource],
    out: str | os.PathLike[str],
    *,
    time: float | None = None,
    size: tuple[int, int] = (1280, 720),
    fps: float = 25,
    speed: float = 1.0,
    labels: Sequence[str] | None = None,
    color: str = "body",
    contacts: bool = False,
    forces: bool = False,
    see_through: bool = False,
    camera: tuple[float, float] | None = None,
    zoom: float = 1.0,
) -> Path:
    """Draws one run, or a list of them side by side, into a .png, .gif or .mp4. It needs no display.

    A .png shows the stored frame nearest to `time`, by default the last. The other options are `view`'s.
    """
    path, look = output_path(out), Look(color, contacts, forces, see_through, camera, zoom)
    suffix = path.suffix.lower()
    if suffix not in (".png", ".gif", ".mp4"):
        raise SceneError(f"cannot write {path}: the name must end in .png, .gif or .mp4")
    if time is not None and suffix != ".png":
        raise SceneError(f"cannot write {path}: a single time makes a .png")
    size = values.list_of(values.integer_in(64, 4096), 2, "a width and a height")(size, "size")
    fps, speed = values.positive(fps, "fps"), values.positive(speed, "speed")
    if not 1 <= fps <= (most := _MOST_GIF_FPS if suffix == ".gif" else 240):
        raise refusal("fps", f"from 1 to {most} for a {suffix}", fps)
    tracks = open_tracks(runs, labels)
    end = max(float(track.frames.times[-1]) for track in tracks)
    times = [_checked_time(time, end)] if suffix == ".png" else _film_times(end, speed / fps, suffix)

    with graphics(size, window=False), replacing(path) as draft:
        stage = Stage(tracks, look)
        margin = min(0.25, 2 * _text_height(size) / size[1])
        stage.aim(top=margin, bottom=margin * (1.6 if look.color in CAPTIONS else 0.6))
        if suffix == ".png":
            _captioned(stage, times[0]).save(draft, "PNG")
        else:
            write_film((np.asarray(_captioned(stage, each)) for each in times), draft, fps)
    return path


def stills(
    tracks: list[Track], times: list[float], width: int, look: Look, box: np.ndarray | None = None
) -> list[list[np.ndarray]]:
    """Bare pictures of each track at each time, all through one camera, on the action or on `box`."""
    boxes = framing.shared_actions(tracks) if box is None else [box] * len(tracks)
    layout = framing.frame(tracks[:1], boxes[:1], look.camera)
    across, high, _ = np.ptp(layout.outline @ layout.axes.T, axis=0)
    pictures = []
    with graphics(
        (width, round(width * np.clip(high / across, 0.2, 0.8 if box is not None else 0.5))), window=False
    ):
        for track, own_box in zip(tracks, boxes, strict=True):
            stage = Stage([track], look, [own_box])
            stage.aim()
            pictures.append([_bare(stage, time) for time in times])
    return pictures


def _checked_time(time: float | None, end: float) -> float:
    if time is not None and values.non_negative(time, "time") > end * (1 + 1e-9):
        raise SceneError(f"there is no frame at {time:g} s: the last is at {end:g} s")
    return end if time is None else time


def _film_times(end: float, interval: float, suffix: str) -> list[float]:
    if end > interval * _MOST_FRAMES:
        raise SceneError(f"the film would have more than {_MOST_FRAMES:,} frames: raise the speed")
    if suffix == ".gif" and end > interval * (MOST_GIF_FRAMES - 1):
        faster = end / (MOST_GIF_FRAMES - 1) / interval
        _log.warning(
            "a GIF holds %d frames, so it plays %.3g times as fast. An .mp4 has no limit",
            MOST_GIF_FRAMES,
            faster,
        )
        interval *= faster
    return [min(number * interval, end) for number in range(math.ceil(end / interval - 1e-9) + 1)]


def _bare(stage: Stage, time: float) -> np.ndarray:
    stage.show(time)
    return stage.snapshot()


def _captioned(stage: Stage, time: float) -> Any:
    from PIL import Image, ImageDraw

    picture = Image.fromarray(_bare(stage, time))
    width, height = picture.size
    unit, pen = _text_height(picture.size), ImageDraw.Draw(picture)

    def write(text: str, x: float, y: float, anchor: str) -> None:
        pen.text((x, y), text, _INK, _font(unit), anchor, stroke_width=1, stroke_fill="white")

    for label, x, y in stage.label_places():
        while len(label) > 2 and _font(unit).getlength(label) > 0.9 * width / min(len(stage.tracks), 4):
            label = "…" + label[2:]
        write(label, x, max(y - 0.4 * unit, 1.3 * unit), "ms")
    shown = max(track.frames.times[track.frame_at(time)] for track in stage.tracks)
    digits = max(2, math.ceil(-math.log10(stage.tracks[0].surface.description.settings.dt)))
    foot = height - 0.6 * unit
    write(f"t = {shown:.{digits}f} s", 0.6 * unit, foot, "ls")
    if (name := stage.look.color) in CAPTIONS:
        length = min(12 * unit, width // 3)
        left = width - length - 5 * unit
        bar = (255 * scale_colors(name, np.linspace(0, 1, length))).astype(np.uint8)
        picture.paste(
            Image.fromarray(np.tile(bar, (round(0.8 * unit), 1, 1))), (left, round(foot - 0.8 * unit))
        )
        write(CAPTIONS[name], left + length / 2, foot - 1.2 * unit, "ms")
        write("0", left - 0.4 * unit, foot, "rs")
        write(f"{stage.range_of(name):g}", left + length + 0.4 * unit, foot, "ls")
    return picture


def _text_height(size: tuple[int, int]) -> int:
    return max(11, round(math.sqrt(size[0] * size[1]) / 46))


@cache
def _font(height: int) -> Any:
    """Matplotlib's, which is always there and knows most alphabets."""
    import matplotlib
    from PIL import ImageFont

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), height)
