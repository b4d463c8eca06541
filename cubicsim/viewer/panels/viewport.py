"""The picture in the window, the mouse on it, and the text over it."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import numpy as np
from polyscope import imgui

from cubicsim.store.fields import CAPTIONS
from cubicsim.viewer.camera import Camera
from cubicsim.viewer.looks import Look, scale_colors
from cubicsim.viewer.stage import Size, Stage

_TURN = 4.0  # rad, for a drag as long as the picture is high
_FAULT = 0xFF2828C8  # ImGui packs alpha, blue, green and red


def picture(texture: int, size: Size) -> None:
    imgui.GetBackgroundDrawList().AddImage(imgui.ImTextureRef(texture), (0, 0), size)


def mouse(camera: Camera, size: Size) -> tuple[Camera, tuple[float, float] | None]:
    """The camera as the mouse has moved it, and the place of a click that was no drag."""
    io, left, right = imgui.GetIO(), imgui.ImGuiMouseButton_Left, imgui.ImGuiMouseButton_Right
    imgui.SetCursorScreenPos((0, 0))
    buttons = imgui.ImGuiButtonFlags_MouseButtonLeft | imgui.ImGuiButtonFlags_MouseButtonRight
    is_clicked = imgui.InvisibleButton("picture", size, buttons) and imgui.IsMouseReleased(left)
    x, y = np.array(io.MouseDelta) / size[1]
    if imgui.IsItemActive() and (x or y):
        if imgui.IsMouseDragging(right) or (io.KeyShift and imgui.IsMouseDragging(left)):
            camera = camera.panned(-x, y)
        elif imgui.IsMouseDragging(left):
            camera = camera.orbited(-_TURN * x, _TURN * y)
    if imgui.IsItemHovered() and io.MouseWheel:
        camera = camera.dollied(0.88**io.MouseWheel)
    return camera, io.MousePos if is_clicked and not any(imgui.GetMouseDragDelta(left)) else None


def captions(stage: Stage, size: Size, scale: float) -> None:
    def write(text: str, x: float, y: float, alignment: float) -> None:
        across, high = imgui.CalcTextSize(text)
        canvas.AddText((x - alignment * across, y - high), _ink(stage.look), text)

    canvas = imgui.GetBackgroundDrawList()
    for track, (left, top, across, _) in zip(stage.tracks, stage.cells(size), strict=True):
        write(track.label, left + across / 2, top + 26 * scale, 0.5)
    if (name := stage.look.color) in CAPTIONS:
        x, y, cell = size[0] - 270 * scale, size[1] - 8 * scale, 3 * scale
        for index, color in enumerate(scale_colors(name, np.linspace(0, 1, 64)).tolist()):
            corners = (x + index * cell, y - 16 * scale), (x + (index + 1) * cell, y)
            canvas.AddRectFilled(*corners, imgui.ColorConvertFloat4ToU32((*color, 1.0)))
        write(f"{CAPTIONS[name]}   0", x - 6 * scale, y, 1.0)
        write(f"{stage.range_of(name):g}", x + 66 * cell, y, 0.0)


def message(text: str, is_fault: bool, look: Look, size: Size, scale: float) -> None:
    """In the lower left corner, clear of a field's scale."""
    width = max(size[0] - 16 * scale, 1)
    _, high = imgui.CalcTextSize(text, wrap_width=width)
    corner = 8 * scale, size[1] - high - (30 if look.color in CAPTIONS else 8) * scale
    color = _FAULT if is_fault else _ink(look)
    imgui.GetBackgroundDrawList().AddText(imgui.GetFont(), imgui.GetFontSize(), corner, color, text, width)


def _ink(look: Look) -> int:
    return int.from_bytes(bytes((*look.ink, 255)), "little")
