"""Text on a rendered picture: the runs' labels, the time and a field's scale."""

import math
import os
from functools import cache
from typing import Any

import numpy as np

from cubicsim.store.fields import CAPTIONS
from cubicsim.viewer.looks import scale_colors
from cubicsim.viewer.stage import Size, Stage


def margins(stage: Stage, size: Size, is_labelled: bool, is_stamped: bool) -> tuple[float, float]:
    """The pixels that the text takes above the action, and below it."""
    unit = _text_height(size)
    has_labels = is_labelled and any(track.label for track in stage.tracks)
    return 2.2 * unit * has_labels, unit * (3.2 if stage.look.color in CAPTIONS else 1.6 * is_stamped)


def captioned(pixels: np.ndarray, stage: Stage, is_labelled: bool, time: float | None) -> np.ndarray:
    """From RGBA. The result has alpha only where the background is transparent."""
    from PIL import Image, ImageDraw

    look, picture = stage.look, Image.fromarray(pixels)
    width, height = picture.size
    layer = Image.new("RGBA", picture.size, (*look.ink, 0))
    unit, pen = _text_height(picture.size), ImageDraw.Draw(layer)

    def write(text: str, x: float, y: float, anchor: str) -> None:
        pen.text((round(x), round(y)), text, look.ink, _font(unit), anchor)

    for track, (left, top, across, _) in zip(stage.tracks, stage.cells(picture.size), strict=True):
        label = track.label if is_labelled else ""
        while len(label) > 2 and _font(unit).getlength(label) > 0.9 * across:
            label = "…" + label[2:]
        if label:
            write(label, left + across / 2, top + 1.6 * unit, "ms")
    foot = height - 0.6 * unit
    if time is not None:
        shown = max(track.frames.times[track.frame_at(time)] for track in stage.tracks)
        digits = max(2, math.ceil(-math.log10(stage.tracks[0].surface.description.settings.dt)))
        write(f"t = {shown:.{digits}f} s", 0.6 * unit, foot, "ls")
    if (name := look.color) in CAPTIONS:
        length = min(12 * unit, width // 3)
        left = width - length - 5 * unit
        bar = (255 * scale_colors(name, np.linspace(0, 1, length))).astype(np.uint8)
        layer.paste(
            Image.fromarray(np.tile(bar, (round(0.8 * unit), 1, 1))), (left, round(foot - 0.8 * unit))
        )
        write(CAPTIONS[name], left + length / 2, foot - 1.2 * unit, "ms")
        write("0", left - 0.4 * unit, foot, "rs")
        write(f"{stage.scales.top(name):g}", left + length + 0.4 * unit, foot, "ls")
    picture = Image.alpha_composite(picture, layer)
    return np.asarray(picture if look.background is None else picture.convert("RGB"))


def _text_height(size: Size) -> int:
    return max(11, round(math.sqrt(size[0] * size[1]) / 46))


@cache
def _font(height: int) -> Any:
    """Matplotlib's, which is always there and knows most alphabets."""
    import matplotlib
    from PIL import ImageFont

    return ImageFont.truetype(
        os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), height
    )
