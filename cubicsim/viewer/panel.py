"""The window's controls, its plot of the solver's work, and the labels over the scene."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import numpy as np
from polyscope import imgui, implot

from cubicsim.store.fields import CAPTIONS
from cubicsim.viewer.clock import Clock
from cubicsim.viewer.looks import COLORINGS, scale_colors
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.tracks import Track

_PLOTS = {"Newton iterations": "newton_iterations", "CG iterations": "cg_iterations"}
_MOST_PLOTTED = 2000
_INK = 0xFF282828


class Panel:
    HEIGHT = 170  # pixels, at a scale of 1

    def __init__(self) -> None:
        self.wants_framing = self.wants_to_close = False
        self._plot = 0

    def draw(self, stage: Stage, clock: Clock, scale: float) -> None:
        self.wants_to_close |= _pressed("Q") or _pressed("Escape")
        width, height = imgui.GetIO().DisplaySize
        self._overlay(stage, height - self.HEIGHT * scale, width, scale)
        imgui.SetNextWindowPos((0, height - self.HEIGHT * scale))
        imgui.SetNextWindowSize((width, self.HEIGHT * scale))
        imgui.SetNextWindowBgAlpha(1.0)
        imgui.Begin("controls", imgui.ImGuiWindowFlags_NoDecoration | imgui.ImGuiWindowFlags_NoMove)
        column = 520 * scale
        imgui.BeginGroup()
        self._transport(clock, column, scale)
        self._options(stage, scale)
        imgui.EndGroup()
        imgui.SameLine(column + 20 * scale)
        self._iterations(stage.tracks, clock)
        imgui.End()

    def _transport(self, clock: Clock, column: float, scale: float) -> None:
        imgui.SetNextItemWidth(column)
        moved, time = imgui.SliderFloat("##time", clock.time, 0.0, clock.end, "t = %.4g s")
        if moved:
            clock.seek(time)
        if imgui.Button("Pause###play" if clock.playing else "Play###play", (70 * scale, 0)) or _pressed(
            "Space"
        ):
            clock.toggle()
        for caption, key, frames in (("< Step", "LeftArrow", -1), ("Step >", "RightArrow", 1)):
            imgui.SameLine()
            if imgui.Button(caption) or _pressed(key, repeat=True):
                clock.step(frames)
        for key, time in (("Home", 0.0), ("End", clock.end)):
            if _pressed(key):
                clock.seek(time)
        imgui.SameLine()
        imgui.SetNextItemWidth(200 * scale)
        flags = imgui.ImGuiSliderFlags_Logarithmic | imgui.ImGuiSliderFlags_AlwaysClamp
        _, clock.speed = imgui.SliderFloat("##speed", clock.speed, 0.001, 20.0, "speed %.3f x", flags)
        imgui.SameLine()
        _, clock.looping = imgui.Checkbox("loop", clock.looping)

    def _options(self, stage: Stage, scale: float) -> None:
        look = stage.look
        imgui.SetNextItemWidth(110 * scale)
        look.color = COLORINGS[imgui.Combo("colour", COLORINGS.index(look.color), COLORINGS)[1]]
        imgui.SameLine()
        imgui.SetNextItemWidth(170 * scale)
        _, self._plot = imgui.Combo("plot", self._plot, list(_PLOTS))
        imgui.SameLine()
        self.wants_framing |= imgui.Button("Frame all") or _pressed("F")
        _, look.contacts = imgui.Checkbox("contact points", look.contacts)
        imgui.SameLine()
        _, look.forces = imgui.Checkbox("force arrows", look.forces)
        imgui.SameLine()
        _, look.see_through = imgui.Checkbox("see through colliders", look.see_through)
        imgui.TextUnformatted("Space plays, arrows step, Home and End seek, F frames, Q closes.")

    def _iterations(self, tracks: list[Track], clock: Clock) -> None:
        name = list(_PLOTS.values())[self._plot]
        if not implot.BeginPlot("##iterations", (-1, -1), implot.ImPlotFlags_NoMenus):
            return
        implot.SetupAxes(
            "time (s)", "iterations", implot.ImPlotAxisFlags_AutoFit, implot.ImPlotAxisFlags_AutoFit
        )
        implot.SetupLegend(implot.ImPlotLocation_East, implot.ImPlotLegendFlags_Outside)
        for number, track in enumerate(tracks):
            if not len(counts := track.stats.get(name, np.zeros(0))):
                continue
            # A long run is drawn by the peak of each stretch of steps.
            starts = np.arange(0, len(counts), -(-len(counts) // _MOST_PLOTTED))
            times = (starts + 1.0) * track.surface.description.settings.dt
            peaks = np.maximum.reduceat(counts, starts).astype(float)
            implot.PlotLine(f"{track.label.replace('##', '# #')} ##{number}", times, peaks)
            if (missed := np.minimum.reduceat(track.stats["converged"], starts) == 0).any():
                implot.PlotScatter("unconverged", times[missed], peaks[missed])
        moved, time = implot.DragLineX(0, clock.time, (1.0, 1.0, 1.0, 1.0))
        if moved:
            clock.seek(time)
        implot.EndPlot()

    def _overlay(self, stage: Stage, foot: float, width: float, scale: float) -> None:
        canvas = imgui.GetBackgroundDrawList()

        def write(text: str, x: float, y: float, alignment: float) -> None:
            across, high = imgui.CalcTextSize(text)
            canvas.AddText((x - alignment * across, max(y - high, 0)), _INK, text)

        for label, x, y in stage.label_places():
            write(label, x, y - 6 * scale, 0.5)
        for track in [track for track in stage.tracks if track.is_unfinished][:1]:
            done = f"{track.frames.times[-1]:.4g} of {track.surface.description.settings.duration:g} s so far"
            write(f"{done}. Closing the window does not stop a simulation.", 8 * scale, foot - 8 * scale, 0.0)
        if (name := stage.look.color) in CAPTIONS:
            left, y, cell = width - 270 * scale, foot - 8 * scale, 3 * scale
            for index, color in enumerate(scale_colors(name, np.linspace(0, 1, 64)).tolist()):
                corners = (left + index * cell, y - 16 * scale), (left + (index + 1) * cell, y)
                canvas.AddRectFilled(*corners, imgui.ColorConvertFloat4ToU32((*color, 1.0)))
            write(f"{CAPTIONS[name]}   0", left - 6 * scale, y, 1.0)
            write(f"{stage.range_of(name):g}", left + 66 * cell, y, 0.0)


def _pressed(key: str, repeat: bool = False) -> bool:
    return not imgui.GetIO().WantTextInput and imgui.IsKeyPressed(getattr(imgui, f"ImGuiKey_{key}"), repeat)
