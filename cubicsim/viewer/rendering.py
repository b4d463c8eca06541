"""The viewer's picture without a window."""

import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import compress, pairwise
from pathlib import Path
from time import monotonic

import numpy as np

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path, replacing
from cubicsim.base.messages import refusal
from cubicsim.description.description import Vector
from cubicsim.plot.films import MOST_GIF_FRAMES, write_film
from cubicsim.store.salvage import RunSource
from cubicsim.viewer import captions, framing
from cubicsim.viewer.looks import Look
from cubicsim.viewer.shooting import shoot
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.tracks import Track, open_tracks, with_names_checked

_MOST_FRAMES = 1_000_000
_MOST_GIF_FPS = 50  # browsers slow a faster GIF down
_STILL_SAMPLES, _FILM_SAMPLES = 32, 8
_LONG_WAIT = 60.0  # s
_NUMBER = re.compile(r"%0?(\d?)d")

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
    camera: tuple[float, float] | Vector | None = None,
    zoom: float = 1.0,
    look_at: Vector | str | None = None,
    background: Vector | str | None = "white",
    wireframe: bool = False,
    slice: str | None = None,
    hide: Sequence[str] = (),
    time_stamp: bool = False,
    samples: int | None = None,
) -> Path:
    """Draws one run, or a list of them side by side, into a .png, .gif or .mp4. It needs no display.

    A .png shows the stored frame nearest to `time`, by default the last, and a name like `frame_%04d.png`
    writes a sequence. A `background` of None is transparent. More `samples` give smoother shadows and
    edges, and 0 a quick draft. The other options are `view`'s.
    """
    path = output_path(out)
    look = Look(
        color, contacts, forces, see_through, camera, zoom, look_at, background, wireframe, slice, hide
    )
    suffix = path.suffix.lower()
    is_still = suffix == ".png" and not _NUMBER.search(path.name)
    if suffix not in (".png", ".gif", ".mp4"):
        raise SceneError(f"cannot write {path}: the name must end in .png, .gif or .mp4")
    if time is not None and not is_still:
        raise SceneError(f"cannot write {path}: a single time makes a .png, with no %d in its name")
    if look.background is None and suffix != ".png":
        raise SceneError(
            f"cannot write {path}: only a .png, or a sequence like f_%04d.png, can be transparent"
        )
    size = values.list_of(values.integer_in(64, 4096), 2, "a width and a height")(size, "size")
    fps, speed = values.positive(fps, "fps"), values.positive(speed, "speed")
    if not 1 <= fps <= (most := _MOST_GIF_FPS if suffix == ".gif" else 240):
        raise refusal("fps", f"from 1 to {most} for a {suffix}", fps)
    usual = _STILL_SAMPLES if is_still else _FILM_SAMPLES
    samples = values.integer_in(0, 1024)(usual if samples is None else samples, "samples")
    time_stamp = values.boolean(time_stamp, "time_stamp")
    tracks = open_tracks(runs, labels)
    end = max(float(track.frames.times[-1]) for track in tracks)
    times = [_checked_time(time, end)] if is_still else _film_times(end, speed / fps, suffix)
    stage = Stage(tracks, with_names_checked(look, tracks))
    is_labelled = labels is not None or len(tracks) > 1
    view = stage.camera(size, *captions.margins(stage, size, is_labelled, time_stamp))

    firsts = _first_of_each_frame(tracks, times)
    with closing(shoot([(stage, view, list(compress(times, firsts)))], size, samples)) as bare:
        drawn = (
            captions.captioned(picture, stage, is_labelled, time if time_stamp else None)
            for time, picture in zip(compress(times, firsts), bare, strict=True)
        )
        pictures = _repeated(drawn, firsts)
        if is_still:
            save_png(next(pictures), path)
        elif suffix == ".png":
            _write_sequence(pictures, path)
        else:
            with replacing(path) as draft:
                write_film(pictures, draft, fps)
    return path


def stills(
    tracks: list[Track], times: list[float], width: int, look: Look, box: np.ndarray | None = None
) -> list[list[np.ndarray]]:
    """Bare pictures of each track at each time, all through one camera, on the action or on `box`."""
    actions = framing.shared_actions(tracks, look) if box is None else [framing.corners_of(box)] * len(tracks)
    stages = [Stage([track], look, [action]) for track, action in zip(tracks, actions, strict=True)]
    across, high, _ = np.ptp(stages[0].framing.outline @ stages[0].framing.axes.T, axis=0)
    size = (width, round(width * np.clip(high / across, 0.2, 0.8 if box is not None else 0.5)))
    pictures = list(shoot([(stage, stage.camera(size), times) for stage in stages], size, _FILM_SAMPLES))
    return [
        [each[..., :3] for each in pictures[n * len(times) : (n + 1) * len(times)]]
        for n in range(len(stages))
    ]


def save_png(picture: np.ndarray, path: Path) -> None:
    from PIL import Image

    with replacing(path) as draft:
        Image.fromarray(picture).save(draft, "PNG")


def _first_of_each_frame(tracks: list[Track], times: list[float]) -> list[bool]:
    """Slow motion repeats stored frames, and they are not drawn again."""
    frames = [[track.frame_at(time) for track in tracks] for time in times]
    return [True, *(after != before for before, after in pairwise(frames))]


def _repeated(pictures: Iterator[np.ndarray], firsts: list[bool]) -> Iterator[np.ndarray]:
    count, done = sum(firsts), 0
    for is_first in firsts:
        if is_first:
            began, picture, done = monotonic(), next(pictures), done + 1
            # The first picture also compiles the shaders.
            if done == 2 and (left := (monotonic() - began) * (count - done)) > _LONG_WAIT:
                _log.warning(
                    "drawing %d frames takes about %.0f min. Fewer pixels or samples are quicker, "
                    "and 0 samples make a draft",
                    count,
                    left / 60,
                )
        yield picture


def _write_sequence(pictures: Iterator[np.ndarray], pattern: Path) -> None:
    def numbered(number: int) -> Path:
        name = _NUMBER.sub(lambda found: str(number).zfill(int(found[1] or 0)), pattern.name)
        return pattern.with_name(name)

    for number, picture in enumerate(pictures):
        save_png(picture, numbered(number))
    if numbered(number + 1).exists():
        _log.warning("this sequence ends with %s: the files after it are an earlier one's", numbered(number))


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
