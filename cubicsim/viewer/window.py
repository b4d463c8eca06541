"""Playing runs in a window."""

import itertools
import logging
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.base.values import positive
from cubicsim.description.description import Vector
from cubicsim.store.salvage import RunSource
from cubicsim.viewer.captions import captioned
from cubicsim.viewer.clock import Clock
from cubicsim.viewer.graphics import graphics, imported_polyscope
from cubicsim.viewer.looks import Look
from cubicsim.viewer.rendering import save_png
from cubicsim.viewer.rerun import Rerun, is_scene
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.tracks import Track, open_tracks, with_names_checked

SIZE = (1440, 860)

_TICK_SECONDS, _IDLE_TICK_SECONDS = 1 / 60, 1 / 12
_LONGEST_STRIDE = 0.25  # seconds that the clock may advance in one tick
_LOOK_SECONDS = 0.5  # between looks at the runs' folders and the scene's file
_NOTE_SECONDS = 5.0

_log = logging.getLogger("cubicsim")


def view(
    runs: RunSource | Sequence[RunSource],
    *,
    speed: float = 1.0,
    paused: bool = False,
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
    parameters: Mapping[str, Any] | None = None,
    callback: Callable[[int], object] | None = None,
) -> None:
    """Plays one run, or a list of them side by side, until the window is closed.

    Given a scene's file or name, it simulates that with `parameters`, and again whenever the file is saved.
    `color` is body, or a field such as speed. `contacts` and `forces` draw points and arrows, and
    `see_through` makes mesh colliders faint. `camera` is an azimuth and an elevation in degrees, or a point.
    `look_at` is a point or a body's name, and `slice` a plane such as "y=0.25".
    `callback(frame)` is called whenever the window is drawn, and may use polyscope and its ImGui.
    """
    look = Look(
        color, contacts, forces, see_through, camera, zoom, look_at, background, wireframe, slice, hide
    )
    speed = positive(speed, "speed")
    sources: Any = runs if isinstance(runs, list | tuple) else [runs]
    if not isinstance(parameters, Mapping | None):
        raise refusal("parameters", "a dict", parameters)
    if not (callback is None or callable(callback)):
        raise refusal("callback", "a function of the frame's number", callback)
    with ExitStack() as stack:
        tracks, rerun = [], None
        if scenes := [each for each in sources if is_scene(each)]:
            if len(sources) > 1 or labels:
                raise SceneError(
                    f"{scenes[0]} is a scene, and is viewed alone, with no label. Run it to compare it."
                )
            stack.enter_context(graphics(SIZE, window=True))
            rerun = stack.enter_context(closing(Rerun(scenes[0], parameters or {})))
        elif parameters:
            raise SceneError(
                f"cannot set {', '.join(map(str, parameters))}: only a scene has parameters, not a run"
            )
        else:
            tracks = open_tracks(runs, labels)
            look = with_names_checked(look, tracks)
            stack.enter_context(graphics(SIZE, window=True))
        window = Window(tracks, look, rerun, callback)
        window.clock.speed, window.clock.playing = speed, not paused
        window.play()


class Window:
    """It follows the runs' folders, which may still be growing. With a `rerun` it starts without tracks."""

    def __init__(
        self,
        tracks: list[Track],
        look: Look,
        rerun: Rerun | None = None,
        callback: Callable[[int], object] | None = None,
    ) -> None:
        from cubicsim.viewer.panels.layout import Layout  # these import polyscope
        from cubicsim.viewer.showing import Showing

        self._ps, self._look, self._rerun, self._callback = imported_polyscope(), look, rerun, callback
        self._layout, self._showing = Layout(can_rerun=rerun is not None), Showing()
        self._stage: Stage | None = None
        self._error: BaseException | None = None
        self._note = ("", False, 0.0)  # its text, whether it tells of a fault, and when it goes
        self._ticked = self._looked = time.monotonic()
        self.clock = Clock(np.zeros(1))
        if tracks:
            self._set_stage(tracks)

    def play(self) -> None:
        """Until the window is closed."""
        self._ps.set_user_callback(self._tick)
        self._ticked = time.monotonic()
        try:
            self._ps.show()
        finally:
            self._ps.clear_user_callback()
            self._showing.close()
        if self._error:
            raise self._error

    def _tick(self) -> None:
        try:
            self._wait()
            self._draw()
        except BaseException as error:  # Ctrl-C too: it must not unwind through polyscope's frame
            self._error = self._error or error
        if self._error or "close" in self._layout.requests:
            self._ps.unshow()

    def _wait(self) -> None:
        """Until the next tick is due, to which the clock advances."""
        spent = time.monotonic() - self._ticked
        is_idle = not self._stage or (self._showing.is_resting and not self.clock.playing)
        is_idle &= self._ticked > self._layout.used + 1 and not self._callback
        tick = _IDLE_TICK_SECONDS if is_idle else _TICK_SECONDS
        # While a simulation is running, drawing takes at most a third of the time.
        time.sleep(max(tick - spent, min(2 * spent, 1.0) if self.clock.growing else 0.0))
        before, self._ticked = self._ticked, time.monotonic()
        self.clock.advance(min(self._ticked - before, _LONGEST_STRIDE))
        if self._ticked > self._looked + _LOOK_SECONDS:
            self._follow_files()
            self._looked = time.monotonic()

    def _draw(self) -> None:
        """The panels, what they were asked to do, the runs, and then what is the user's."""
        layout, stage = self._layout, self._stage
        layout.draw(stage, self._look, self.clock, self._message())
        if "rerun" in layout.requests and self._rerun:
            self._rerun.restart()
        if stage is None:
            return
        if "frame" in layout.requests:
            self._showing.viewpoint.is_moved = False
            stage = self._set_stage(stage.tracks, is_continued=True)
        if "screenshot" in layout.requests:
            self._screenshot(stage)
        self._showing.show(self.clock.time, layout.area)
        if self._callback:
            self._callback(stage.tracks[0].frame_at(self.clock.time))

    def _follow_files(self) -> None:
        if self._rerun and (track := self._rerun.newer()):
            self._look = self._look if self._stage else with_names_checked(self._look, [track])
            self.clock.time = 0.0
            self._set_stage([track])
        elif self._stage:
            tracks = [track.renewed() for track in self._stage.tracks]
            pairs = [
                (new, old) for new, old in zip(tracks, self._stage.tracks, strict=True) if new is not old
            ]
            if pairs:
                self._set_stage(tracks, all(new.continues(old) for new, old in pairs))
        if self._rerun and self._rerun.fault:
            self.clock.growing = False

    def _set_stage(self, tracks: list[Track], is_continued: bool = False) -> Stage:
        """What the user has picked stays, and a camera that they have moved keeps its place in the world."""
        old, new = self._stage, Stage(tracks, self._look)
        if old and old.picked and old.picked[1] in tracks[old.picked[0]].surface.number_of:
            new.picked = old.picked
        self._showing.set_stage(new, is_continued)
        self._stage = new
        self.clock.ticks = np.unique(np.concatenate([track.frames.times for track in tracks]).round(12))
        self.clock.growing = any(track.is_unfinished for track in tracks)
        return new

    def _screenshot(self, stage: Stage) -> None:
        """Into the working folder, and never over an older one."""
        stem = re.sub(r"[^\w-]+", "_", stage.tracks[0].label)[:60].strip("_-") or "cubicsim"
        path = next(
            path for n in itertools.count(1) if not os.path.lexists(path := Path(f"{stem}-{n:03d}.png"))
        )
        try:
            pixels = self._showing.screenshot(self.clock.time, self._layout.area)
            save_png(captioned(pixels, stage, len(stage.tracks) > 1, None), path)
            text, is_fault = f"wrote {path.absolute()}", False
        except SceneError as error:
            text, is_fault = str(error), True
        _log.warning("%s", text)
        self._note = text, is_fault, time.monotonic() + _NOTE_SECONDS

    def _message(self) -> tuple[str, bool]:
        rerun, tracks = self._rerun, self._stage.tracks if self._stage else []
        if time.monotonic() < self._note[2]:
            return self._note[:2]
        if rerun and (rerun.fault or rerun.is_starting):
            return rerun.fault or f"Loading {rerun.path.name}...", bool(rerun.fault)
        for track in tracks:
            if track.is_unfinished:
                duration = track.surface.description.settings.duration
                done = f"{track.frames.times[-1]:.4g} of {duration:g} s so far."
                if not len(track.stats["converged"]):
                    done += " A new size of scene is compiled first."
                return done + ("" if rerun else " Closing the window does not stop a simulation."), False
        return f"Saving {rerun.path.name} runs it again." if rerun else "", False
