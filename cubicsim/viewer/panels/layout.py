"""Our panels in their places: the bodies above polyscope's selection, and the controls under the picture."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import time
from typing import Any

import polyscope as ps
from polyscope import imgui

from cubicsim.viewer.clock import Clock
from cubicsim.viewer.looks import Look
from cubicsim.viewer.panels import controls, viewport
from cubicsim.viewer.panels.bodies import BodyList
from cubicsim.viewer.panels.plot import Plot
from cubicsim.viewer.panels.widgets import fixed, is_in_use, pressed
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.viewpoint import Area

_SIDE, _FOOT, _TEXT = 325, 200, 32  # pixels, at a scale of 1. Polyscope's panels take a side each.


class Layout:
    """It is drawn in polyscope's callback, whose window is at the upper right."""

    area: Area

    def __init__(self, can_rerun: bool) -> None:
        self.requests: set[str] = set()  # of this tick, for the window: close, frame, screenshot and rerun
        self.used = 0.0  # when the user last did something, by the monotonic clock
        self._bodies, self._plot, self._has_sides = BodyList(), Plot(), True
        self._sensors: Any = None
        self._buttons = {"frame": ("Frame all (F)", "F"), "screenshot": ("Screenshot (P)", "P")}
        if can_rerun:
            self._buttons["rerun"] = ("Run again (R)", "R")

    def draw(self, stage: Stage | None, look: Look, clock: Clock, message: tuple[str, bool]) -> None:
        self.requests = {"close"} if pressed("Q") or pressed("Escape") else set()
        if is_in_use():
            self.used = time.monotonic()
        scale, (width, height) = ps.get_ui_scale(), (max(each, 64) for each in ps.get_window_size())
        side = min(round(_SIDE * scale), width // 3) * self._has_sides
        foot = max(height - round(_FOOT * scale), 16)
        self.area = Area((width, height), (side, 0, width - 2 * side, foot), _TEXT * scale)
        if stage:
            viewport.captions(stage, self.area, scale)
        viewport.message(*message, look, self.area, scale)
        if stage and self._has_sides and self._bodies.draw(stage, clock.time):
            self.requests.add("frame")
        if stage and any(track.surface.description.sensors for track in stage.tracks):
            from cubicsim.viewer.panels.sensors import SensorImages

            self._sensors = self._sensors or SensorImages()
            self._sensors.draw(stage, clock.time, self.area, scale)
        with fixed("foot", (side, foot), (width - side, height - foot)):
            imgui.BeginGroup()
            if stage:
                controls.transport(clock, scale)
                controls.options(stage, scale)
            for request, (caption, key) in self._buttons.items():
                if imgui.Button(caption) or pressed(key):
                    self.requests.add(request)
                imgui.SameLine()
            changed, self._has_sides = imgui.Checkbox("panels", self._has_sides)
            if changed:
                ps.set_build_gui(self._has_sides)
            imgui.EndGroup()
            if stage:
                imgui.SameLine((controls.WIDTH + 20) * scale)
                imgui.BeginGroup()
                self._plot.draw(stage, clock, scale)
                imgui.EndGroup()
