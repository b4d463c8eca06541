"""How runs are to be shown, and the colours for it."""

import colorsys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cubicsim.base import values
from cubicsim.base.messages import refusal
from cubicsim.description.surface import Surface
from cubicsim.store.fields import CAPTIONS

COLORINGS = ("body", *CAPTIONS)
COLLIDER = (0.62, 0.63, 0.66)
FAULT = (0.9, 0.05, 0.1)


@dataclass
class Look:
    color: str = "body"
    contacts: bool = False
    forces: bool = False
    see_through: bool = False
    camera: tuple[float, float] | None = None
    zoom: float = 1.0

    def __post_init__(self) -> None:
        self.color = values.choice(*COLORINGS)(self.color, "color")
        for name in ("contacts", "forces", "see_through"):
            setattr(self, name, values.boolean(getattr(self, name), name))
        self.zoom = values.positive(self.zoom, "zoom")
        if self.camera is not None:
            angles: Any = values.list_of(values.number, 2, "an azimuth and an elevation")(
                self.camera, "camera"
            )
            if abs(angles[1]) > 90:
                raise refusal("the camera's elevation", "from -90 to 90 degrees", angles[1])
            self.camera = (angles[0], float(np.clip(angles[1], -89.5, 89.5)))  # a turntable has no pole


def body_colors(surface: Surface) -> np.ndarray:
    """For each vertex. The golden angle keeps neighbours' hues apart, however many bodies there are."""
    moving = np.cumsum([body.kind != "collider" for body in surface.bodies]) - 1
    colors = [
        COLLIDER if body.kind == "collider" else colorsys.hsv_to_rgb((0.58 + 0.382 * number) % 1, 0.68, 0.9)
        for number, body in zip(moving, surface.bodies, strict=True)
    ]
    return np.array(colors)[surface.body_of]


def scale_colors(name: str, fractions: np.ndarray) -> np.ndarray:
    """Colours for fractions of a field's range. What matters is bright: much speed, but little gap."""
    fractions = 1 - fractions if name == "gap" else fractions
    colors = _viridis()[(np.clip(np.nan_to_num(fractions), 0, 1) * 255).astype(int)]
    return np.where(np.isnan(fractions)[:, None], COLLIDER, colors)


@cache
def _viridis() -> np.ndarray:
    from matplotlib import colormaps

    return colormaps["viridis"](np.arange(256))[:, :3]
