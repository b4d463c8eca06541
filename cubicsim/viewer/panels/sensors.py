"""A camera's or a pad's image, in a corner of the picture."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import numpy as np
from polyscope import imgui, implot

from cubicsim.viewer.panels.widgets import labelled
from cubicsim.viewer.sensors import Image, images
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.viewpoint import Area

_SIDE = 200  # pixels, at a scale of 1


class SensorImages:
    def __init__(self) -> None:
        self._chosen = ""

    def draw(self, stage: Stage, time: float, area: Area, scale: float) -> None:
        offers = [(track, images(track)) for track in stage.tracks]
        captions = list(dict.fromkeys(caption for _, offer in offers for caption in offer))
        if not captions:
            return
        self._chosen = self._chosen if self._chosen in captions else captions[0]
        imgui.SetNextWindowPos((area.box[0] + 8 * scale, area.box[1] + 8 * scale), imgui.ImGuiCond_Once)
        imgui.SetNextWindowBgAlpha(1.0)
        is_open = imgui.Begin("sensors", imgui.ImGuiWindowFlags_AlwaysAutoResize)
        try:
            if is_open:
                self._choose(captions, scale)
                for number, (track, offer) in enumerate(offers):
                    if self._chosen in offer:
                        _show(offer[self._chosen](track.frame_at(time)), number, scale)
        finally:
            imgui.End()

    def _choose(self, captions: list[str], scale: float) -> None:
        imgui.SetNextItemWidth(1.3 * _SIDE * scale)
        if imgui.BeginCombo("##sensor", self._chosen.replace("#", "# ")):
            for number, caption in enumerate(captions):
                if imgui.Selectable(labelled(caption, number), caption == self._chosen):
                    self._chosen = caption
            imgui.EndCombo()


def _show(image: Image, number: int, scale: float) -> None:
    width, height = (_SIDE * scale * np.clip(side, 0.3, 1) for side in (image.aspect, 1 / image.aspect))
    implot.PushColormap("Viridis")
    if implot.BeginPlot(f"##image {number}", (width, height), implot.ImPlotFlags_CanvasOnly):
        bare = implot.ImPlotAxisFlags_NoDecorations | implot.ImPlotAxisFlags_AutoFit
        implot.SetupAxes("", "", bare, bare)
        cells, order = np.asfortranarray(image.cells), implot.ImPlotHeatmapFlags_ColMajor
        implot.PlotHeatmap("##cells", cells, image.low, image.high, "", flags=order)
        implot.EndPlot()
    imgui.SameLine()
    implot.ColormapScale(f"##scale {number}", image.low, image.high, (0, height))
    implot.PopColormap()
