"""Playing runs in a window."""

import itertools
import logging
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.base.values import positive
from cubicsim.description.description import Vector
from cubicsim.store.salvage import RunSource
from cubicsim.viewer.canvas import Canvas
from cubicsim.viewer.captions import captioned
from cubicsim.viewer.clock import Clock
from cubicsim.viewer.graphics import graphics, require_display
from cubicsim.viewer.looks import Look
from cubicsim.viewer.renderer import Renderer
from cubicsim.viewer.rendering import save_png
from cubicsim.viewer.rerun import Rerun, is_scene
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.tracks import Track, open_tracks, with_names_checked

SIZE = (1280, 800)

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
) -> None:
    """Plays one run, or a list of them side by side, until the window is closed.

    Given a scene's file or name, it simulates that with `parameters`, and again whenever the file is saved.
    `color` is body, speed, strain, force or gap. `contacts` and `forces` draw points and arrows, and
    `see_through` makes mesh colliders faint. `camera` is an azimuth and an elevation in degrees, or a point.
    `look_at` is a point or a body's name, and `slice` a plane such as "y=0.25".
    """
    look = Look(
        color, contacts, forces, see_through, camera, zoom, look_at, background, wireframe, slice, hide
    )
    speed = positive(speed, "speed")
    sources: Any = runs if isinstance(runs, list | tuple) else [runs]
    if not isinstance(parameters, Mapping | None):
        raise refusal("parameters", "a dict", parameters)
    with ExitStack() as stack:
        tracks, rerun = [], None
        if scenes := [each for each in sources if is_scene(each)]:
            if len(sources) > 1 or labels:
                raise SceneError(
                    f"{scenes[0]} is a scene, and is viewed alone, with no label. Run it to compare it."
                )
            require_display()
            rerun = stack.enter_context(closing(Rerun(scenes[0], parameters or {})))
        elif parameters:
            raise SceneError(
                f"cannot set {', '.join(map(str, parameters))}: only a scene has parameters, not a run"
            )
        else:
            tracks = open_tracks(runs, labels)
            look = with_names_checked(look, tracks)
        window = Window(stack.enter_context(graphics(SIZE)), tracks, look, rerun)
        window.clock.speed, window.clock.playing = speed, not paused
        window.play()


class Window:
    """It follows the runs' folders, which may still be growing. With a `rerun` it starts without tracks."""

    def __init__(
        self, renderer: Renderer, tracks: list[Track], look: Look, rerun: Rerun | None = None
    ) -> None:
        import polyscope

        from cubicsim.viewer.panels.layout import Layout

        self._ps, self._layout, self._rerun = polyscope, Layout(can_rerun=rerun is not None), rerun
        self._canvas, self._look = Canvas(renderer, look.background), look
        self._stage: Stage | None = None
        self._error: BaseException | None = None
        self._note = ("", False, 0.0)  # its text, whether it tells of a fault, and when it goes
        self.clock = Clock(np.zeros(1))
        polyscope.set_build_gui(False)
        polyscope.set_render_scene(False)
        polyscope.set_do_default_mouse_interaction(False)
        polyscope.set_background_color(look.background or (1.0, 1.0, 1.0))
        polyscope.set_open_imgui_window_for_user_callback(False)
        polyscope.set_frame_tick_limit_fps_mode("ignore_limits")  # its own wait keeps a core busy
        polyscope.set_user_callback(self._draw)
        if tracks:
            self._set_stage(tracks)

    def play(self) -> None:
        """Until the window is closed."""
        last = looked = time.monotonic()
        while not ("close" in self._layout.requests or self._ps.window_requests_close()):
            began = time.monotonic()
            self.clock.advance(min(began - last, _LONGEST_STRIDE))
            last = began
            if began > looked + _LOOK_SECONDS:
                self._follow_files()
                looked = time.monotonic()
            self._obey()
            self._ps.frame_tick()
            if self._error:
                raise self._error
            spent = time.monotonic() - began
            is_idle = not self._stage or (self._canvas.is_finished and not self.clock.playing)
            tick = _IDLE_TICK_SECONDS if is_idle and began > self._layout.used + 1 else _TICK_SECONDS
            # While a simulation is running, drawing takes at most a third of the time.
            time.sleep(max(tick - spent, 2 * spent if self.clock.growing else 0.0))

    def _obey(self) -> None:
        """Does what the panels were asked to, and draws the picture."""
        layout, stage = self._layout, self._stage
        requests, layout.requests = layout.requests, set()
        if "rerun" in requests and self._rerun:
            self._rerun.restart()
        if stage is None:
            return
        if "frame" in requests:
            layout.camera = None
            stage = self._set_stage(stage.tracks)
        scale, window = self._ps.get_ui_scale(), self._ps.get_window_size()
        density = max(self._ps.get_buffer_size()[0], 1) / max(window[0], 1)  # pixels in one of ImGui's points
        points = layout.picture_size(window, scale)
        size = round(points[0] * density), round(points[1] * density)
        if layout.framed is None or layout.framed[0] != (stage, size):
            layout.framed = (stage, size), stage.camera(points, top=36 * scale, bottom=30 * scale)
        shots = stage.shots(self.clock.time, layout.camera or layout.framed[1], size)
        self._canvas.show(shots, size, layout.used)
        if click := layout.take_click():
            found = self._canvas.renderer.body_at(int(click[0] * density), int(click[1] * density))
            picked = found and (found[0], stage.tracks[found[0]].surface.names[found[1]])
            stage.picked = None if picked == stage.picked else picked
        if "screenshot" in requests:
            self._screenshot(stage)

    def _follow_files(self) -> None:
        if self._rerun and (track := self._rerun.newer()):
            self._look = self._look if self._stage else with_names_checked(self._look, [track])
            self.clock.time = 0.0
            self._set_stage([track])
        elif self._stage:
            tracks = [track.renewed() for track in self._stage.tracks]
            if any(new is not old for new, old in zip(tracks, self._stage.tracks, strict=True)):
                self._set_stage(tracks)
        if self._rerun and self._rerun.fault:
            self.clock.growing = False

    def _set_stage(self, tracks: list[Track]) -> Stage:
        """What the user has picked stays, and a camera that they have moved keeps its place in the world."""
        old, new = self._stage, Stage(tracks, self._look)
        if old and old.picked and old.picked[1] in tracks[old.picked[0]].surface.number_of:
            new.picked = old.picked
        if old and (camera := self._layout.camera) and self._look.look_at is None:
            eye, target = new.framing.places[0](
                old.framing.places[0].in_world(np.array([camera.eye, camera.target]))
            )
            self._layout.camera = replace(camera, eye=eye, target=target)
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
            save_png(captioned(self._canvas.finished(), stage, len(stage.tracks) > 1, None), path)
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

    def _draw(self) -> None:
        try:
            texture = self._canvas.renderer.texture if self._stage else 0
            self._layout.draw(
                self._stage, self._look, self.clock, texture, self._message(), self._ps.get_ui_scale()
            )
        except BaseException as error:  # Ctrl-C too: it must not unwind through polyscope's frame
            self._error = error
