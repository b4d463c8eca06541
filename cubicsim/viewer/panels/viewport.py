"""The text over the picture."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import numpy as np
from polyscope import imgui

from cubicsim.store.fields import CAPTIONS
from cubicsim.viewer.looks import Look, scale_colors
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.viewpoint import Area

_FAULT = 0xFF2828C8  # ImGui packs alpha, blue, green and red


def captions(stage: Stage, area: Area, scale: float) -> None:
    def write(text: str, x: float, y: float, alignment: float) -> None:
        across, high = imgui.CalcTextSize(text)
        canvas.AddText((x - alignment * across, y - high), _ink(stage.look), text)

    canvas = imgui.GetBackgroundDrawList()
    for track, (left, top, across, _) in zip(stage.tracks, area.cells(stage), strict=True):
        write(track.label, left + across / 2, top + 26 * scale, 0.5)
    if (name := stage.look.color) in CAPTIONS:
        x, y, cell = area.box[0] + area.box[2] - 270 * scale, area.box[3] - 8 * scale, 3 * scale
        for index, color in enumerate(scale_colors(name, np.linspace(0, 1, 64)).tolist()):
            corners = (x + index * cell, y - 16 * scale), (x + (index + 1) * cell, y)
            canvas.AddRectFilled(*corners, imgui.ColorConvertFloat4ToU32((*color, 1.0)))
        write(f"{CAPTIONS[name]}   0", x - 6 * scale, y, 1.0)
        write(f"{stage.scales.top(name):g}", x + 66 * cell, y, 0.0)


def message(text: str, is_fault: bool, look: Look, area: Area, scale: float) -> None:
    """In the lower left corner, clear of a field's scale."""
    width = max(area.box[2] - 16 * scale, 1)
    _, high = imgui.CalcTextSize(text, wrap_width=width)
    corner = area.box[0] + 8 * scale, area.box[3] - high - (30 if look.color in CAPTIONS else 8) * scale
    color = _FAULT if is_fault else _ink(look)
    imgui.GetBackgroundDrawList().AddText(imgui.GetFont(), imgui.GetFontSize(), corner, color, text, width)


def _ink(look: Look) -> int:
    return int.from_bytes(bytes((*look.ink, 255)), "little")
