"""The plot of any quantity that the runs have logged."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

from polyscope import imgui, implot

from cubicsim.viewer.clock import Clock
from cubicsim.viewer.panels.widgets import labelled
from cubicsim.viewer.quantities import Curve, quantities
from cubicsim.viewer.stage import Stage


class Plot:
    def __init__(self) -> None:
        self._chosen, self._is_logarithmic = "", False
        self._made_for: object = None
        self._captions: list[str] = []
        self._curves: list[tuple[str, Curve]] = []

    def draw(self, stage: Stage, clock: Clock, scale: float) -> None:
        if self._made_for != (stage, stage.picked, self._chosen):
            self._make(stage)
        imgui.SetNextItemWidth(240 * scale)
        if imgui.BeginCombo("##quantity", self._chosen, imgui.ImGuiComboFlags_HeightLargest):
            for number, caption in enumerate(self._captions):
                if imgui.Selectable(labelled(caption, number), caption == self._chosen):
                    self._chosen = caption
            imgui.EndCombo()
        imgui.SameLine()
        _, self._is_logarithmic = imgui.Checkbox("logarithmic", self._is_logarithmic)
        if not implot.BeginPlot("##plot", (-1, -1), implot.ImPlotFlags_NoMenus):
            return
        implot.SetupAxes("", "", implot.ImPlotAxisFlags_AutoFit, implot.ImPlotAxisFlags_AutoFit)
        spacing = implot.ImPlotScale_Log10 if self._is_logarithmic else implot.ImPlotScale_Linear
        implot.SetupAxisScale(implot.ImAxis_Y1, spacing)
        implot.SetupLegend(implot.ImPlotLocation_East, implot.ImPlotLegendFlags_Outside)
        for label, (_, times, values, are_points) in self._curves:
            kept = values > 0 if self._is_logarithmic else slice(None)
            (implot.PlotScatter if are_points else implot.PlotLine)(label, times[kept], values[kept])
        moved, time = implot.DragLineX(0, clock.time, (1.0, 1.0, 1.0, 1.0))
        if moved:
            clock.seek(time)
        implot.EndPlot()

    def _make(self, stage: Stage) -> None:
        offers = [quantities(track, stage.picked and stage.picked[1]) for track in stage.tracks]
        self._captions = list(dict.fromkeys(caption for offer in offers for caption in offer))
        if self._chosen not in self._captions:
            self._chosen = self._captions[0]
        self._made_for, self._curves = (stage, stage.picked, self._chosen), []
        for number, (track, offer) in enumerate(zip(stage.tracks, offers, strict=True)):
            for curve in offer.get(self._chosen, list)():
                name = f"{track.label} {curve.name}" if len(offers) > 1 else curve.name or track.label
                self._curves.append((labelled(name, number), curve))
