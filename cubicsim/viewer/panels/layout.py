"""The window's parts in their places: the picture, the bodies beside it, and the controls under both."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import time

from polyscope import imgui

from cubicsim.viewer.camera import Camera
from cubicsim.viewer.clock import Clock
from cubicsim.viewer.looks import Look
from cubicsim.viewer.panels import controls, viewport
from cubicsim.viewer.panels.bodies import BodyList
from cubicsim.viewer.panels.plot import Plot
from cubicsim.viewer.panels.widgets import fixed, is_in_use, pressed
from cubicsim.viewer.stage import Size, Stage

_SIDE, _FOOT = 240, 200  # pixels, at a scale of 1


class Layout:
    def __init__(self, can_rerun: bool) -> None:
        self.requests: set[str] = set()  # for the window: close, frame, screenshot and rerun
        self.framed: tuple[object, Camera] | None = None  # the window's own camera, and what it was made for
        self.camera: Camera | None = None  # once the user has moved that
        self.used = 0.0  # when the user last did something, by the monotonic clock
        self._click: tuple[float, float] | None = None
        self._bodies, self._plot = BodyList(), Plot()
        self._buttons = {"frame": ("Frame all (F)", "F"), "screenshot": ("Screenshot (P)", "P")}
        if can_rerun:
            self._buttons["rerun"] = ("Run again (R)", "R")

    def picture_size(self, window: tuple[float, float], scale: float) -> Size:
        return max(round(window[0] - _SIDE * scale), 16), max(round(window[1] - _FOOT * scale), 16)

    def take_click(self) -> tuple[float, float] | None:
        click, self._click = self._click, None
        return click

    def draw(
        self,
        stage: Stage | None,
        look: Look,
        clock: Clock,
        texture: int,
        message: tuple[str, bool],
        scale: float,
    ) -> None:
        if is_in_use():
            self.used = time.monotonic()
        if pressed("Q") or pressed("Escape"):
            self.requests.add("close")
        window = imgui.GetIO().DisplaySize
        size = self.picture_size(window, scale)
        if stage and self.framed:
            viewport.picture(texture, size)
            viewport.captions(stage, size, scale)
            with fixed("picture", (0, 0), size, alpha=0.0):
                before = self.camera or self.framed[1]
                after, self._click = viewport.mouse(before, size)
                self.camera = self.camera if after is before else after
        viewport.message(*message, look, size, scale)
        with fixed("side", (size[0], 0), (_SIDE * scale, size[1])):
            if stage and self._bodies.draw(stage, clock.time):
                self.requests.add("frame")
        with fixed("foot", (0, size[1]), (window[0], _FOOT * scale)):
            imgui.BeginGroup()
            if stage:
                controls.transport(clock, scale)
                controls.options(stage, scale)
            for request, (caption, key) in self._buttons.items():
                if imgui.Button(caption) or pressed(key):
                    self.requests.add(request)
                imgui.SameLine()
            imgui.EndGroup()
            if stage:
                imgui.SameLine((controls.WIDTH + 20) * scale)
                imgui.BeginGroup()
                self._plot.draw(stage, clock, scale)
                imgui.EndGroup()
