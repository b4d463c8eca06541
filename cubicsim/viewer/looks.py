"""How runs are to be shown, and the colours for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cubicsim.base import values
from cubicsim.base.messages import refusal
from cubicsim.description.description import Vector
from cubicsim.description.surface import Surface
from cubicsim.store.fields import CAPTIONS, field_name

COLORINGS = ("body", *CAPTIONS)
AXES = ("x", "y", "z")
COLLIDER = (0.72, 0.73, 0.75)
FAULT = (0.9, 0.05, 0.1)
GAMMA = 2.2

_PALETTE = (0x3F86D9, 0xF2953A, 0x2FB394, 0xE35D7A, 0x8F6FD6, 0xEDC43B, 0x45B8DC, 0x8CBF4A)
_LUMA = np.array([0.3, 0.59, 0.11])


class Slice(NamedTuple):
    axis: int  # of the world
    at: float | None  # m; by default the middle of the action


@dataclass
class Look:
    color: str = "body"
    contacts: bool = False
    forces: bool = False
    see_through: bool = False
    camera: tuple[float, ...] | None = None  # two angles, or a point
    zoom: float = 1.0
    look_at: Vector | str | None = None
    background: Any = "white"  # becomes three numbers, or None for transparent
    wireframe: bool = False
    slice: Any = None  # becomes a Slice
    hide: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.color = field_name(self.color, "color", COLORINGS)
        for name in ("contacts", "forces", "see_through", "wireframe"):
            setattr(self, name, values.boolean(getattr(self, name), name))
        self.zoom = values.positive(self.zoom, "zoom")
        if self.camera is not None:
            self.camera = _camera(self.camera)
        if self.look_at is not None and not isinstance(self.look_at, str):
            wanted = "a body's name, or a point of 3 numbers"
            self.look_at = tuple(values.list_of(values.number, 3, wanted)(self.look_at, "look_at"))
        is_clear = self.background is None or str(self.background).strip().lower() in ("none", "transparent")
        self.background = None if is_clear else tuple(values.color(self.background, "background"))
        if self.slice is not None and not isinstance(self.slice, Slice):
            self.slice = _slice(self.slice)
        names = [self.hide] if isinstance(self.hide, str) else self.hide
        self.hide = tuple(values.list_of(values.name, None, "a list of bodies' names")(names, "hide"))

    @property
    def eye(self) -> np.ndarray | None:
        """In the world, where the camera is given as a point."""
        return np.array(self.camera) if self.camera is not None and len(self.camera) == 3 else None

    @property
    def is_dark(self) -> bool:
        return self.background is not None and _LUMA @ self.background < 0.45

    @property
    def ink(self) -> tuple[int, int, int]:
        """For text on the background."""
        return (230, 230, 230) if self.is_dark else (40, 40, 40)


def _camera(given: Any) -> tuple[float, ...]:
    wanted = "an azimuth and an elevation, or a point of 3 numbers"
    numbers = tuple(values.list_of(values.number, None, wanted)(given, "camera"))
    if len(numbers) == 3:
        return numbers
    if len(numbers) != 2:
        raise refusal("camera", wanted, given)
    if abs(numbers[1]) > 90:
        raise refusal("the camera's elevation", "from -90 to 90 degrees", numbers[1])
    return numbers[0], float(np.clip(numbers[1], -89.5, 89.5))  # a turntable has no pole


def _slice(given: Any) -> Slice:
    found = isinstance(given, str) and re.fullmatch(r"\s*([xyz])\s*(?:=(.*))?", given.lower())
    if not found:
        raise refusal("slice", 'an axis, or a plane such as "y=0.25"', given)
    return Slice(
        AXES.index(found[1]), None if found[2] is None else values.number(found[2], "the slice's place")
    )


def body_colors(surface: Surface) -> np.ndarray:
    """For each body: its own, or else grey for a collider and the palette's next for one that moves."""
    moving = np.cumsum([body.kind != "collider" for body in surface.bodies]) - 1
    palette = (np.array(_PALETTE)[:, None] >> (16, 8, 0) & 255) / 255
    return np.array(
        [
            body.color or (COLLIDER if body.kind == "collider" else palette[number % len(palette)])
            for number, body in zip(moving, surface.bodies, strict=True)
        ]
    )


def linear(colors: Any) -> np.ndarray:
    """From sRGB to what polyscope lights."""
    return np.asarray(colors) ** GAMMA


def reverse_tint(colors: np.ndarray) -> np.ndarray:
    """For a sheet's back and a solid's inside: towards cream, or darker where the colour is pale already."""
    is_pale = (colors @ _LUMA > 0.8)[..., None]
    return np.where(is_pale, colors * (0.68, 0.72, 0.8), 0.45 * colors + 0.55 * np.array([1.0, 0.96, 0.88]))


def scale_colors(name: str, fractions: np.ndarray) -> np.ndarray:
    """Colours for fractions of a field's range. What matters is bright: much speed, but little gap."""
    fractions = 1 - fractions if name == "gap" else fractions
    colors = _viridis()[(np.clip(np.nan_to_num(fractions), 0, 1) * 255).astype(int)]
    return np.where(np.isnan(fractions)[:, None], COLLIDER, colors)


@cache
def _viridis() -> np.ndarray:
    """As polyscope shows it, which takes the map's numbers for linear."""
    from matplotlib import colormaps

    return colormaps["viridis"](np.arange(256))[:, :3] ** (1 / GAMMA)
