"""A plane, as a patch under the action that is painted with tiles and shadows, and fades out."""

import numpy as np
from PIL import Image

from cubicsim.description.description import Plane
from cubicsim.scene.scripts import plane_at
from cubicsim.viewer import shadows
from cubicsim.viewer.framing import Place
from cubicsim.viewer.looks import COLLIDER, GAMMA, Look
from cubicsim.viewer.structures import SURFACE, Manner, Structure, Style

# Lengths on the stage.
_FADE, _TILE = 0.75, 0.1
_SINK = 3e-4  # so that what lies on the plane does not flicker

_VEIL = 0.055  # how much the tiles darken what is behind them
_SHADOW = 0.6  # and likewise a full shadow
_MOST_TEXELS = 1024
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


class Patch:
    """It is seen only from its front, so that a wall hides nothing."""

    def __init__(self, plane: Plane, place: Place, manner: Manner, margin: float = _FADE) -> None:
        """It reaches a `margin` beyond the action."""
        self.plane, self._origin, self._margin = plane, manner.origin, margin
        self.structure = Structure(SURFACE, plane.name, manner)
        self.structure.register(self._place(0.0, place), np.array([[0, 1, 2, 3]]))
        self.style = Style(plane.color or COLLIDER, back="cull")
        self._tiles: tuple[tuple, np.ndarray, np.ndarray] | None = None

    def set_time(self, time: float, place: Place) -> None:
        self.structure.move(self._place(time, place))

    def cast(self, points: np.ndarray, area: float, right: np.ndarray, samples: int) -> None:
        """The shadows of points that each stand for an area, seen by a camera whose right is given."""
        beams = [(self._axes @ way, share) for way, share in shadows.lights(samples, right, self._axes[2])]
        above = np.einsum("ij,pj->ip", self._axes, points - self._corner)  # BLAS would start its threads
        shade = shadows.shade(above, area, beams, tuple(self._shape))
        size = np.minimum(self._shape * (3 if samples else 1), _MOST_TEXELS)
        self._shade = np.asarray(Image.fromarray(shade.T).resize(tuple(size), Image.Resampling.BILINEAR))

    def paint(self, look: Look, behind: tuple[float, ...]) -> None:
        """It is opaque, since translucency is slow, and so it fades to the colour `behind`."""
        if not (own := self.structure.own):
            return
        color = self.plane.color
        is_level = self._axes[2, 2] > 1 - 1e-9 and not self.plane.script
        if color is None and look.is_dark:  # a shadow needs something to darken
            color = tuple(0.82 * np.array(look.background) + 0.18)
        is_bare = look.background is None and color is None and is_level
        tiles, presence = self._pattern()
        light = presence * (1 - _SHADOW * self._shade) * (1 if is_bare else tiles)
        # What shows through a transparent picture is measured in linear light.
        power = GAMMA if look.background is None else 1.0
        own_color, rest = np.array([color or behind, behind], np.float32) ** power
        image = (light[..., None] * own_color + (1 - presence)[..., None] * rest) ** (1 / power)
        if own.get_material() != "flat":
            own.set_material("flat")
            own.add_parameterization_quantity("place", _SQUARE.astype(float), enabled=False)
        painted = {"defined_on": "texture", "param_name": "place", "image_origin": "lower_left"}
        own.add_color_quantity("tiles and shadows", image, enabled=True, **painted)

    def _place(self, time: float, place: Place) -> np.ndarray:
        """Finds where it lies, and returns its corners."""
        middle, sides, self._half_size = place.patch(*plane_at(self.plane, time))
        self._axes = np.vstack([sides, np.cross(*sides)])
        self._shape = np.ceil(2 * (self._half_size + self._margin) / shadows.TEXEL).astype(int)
        self._corner = middle - shadows.TEXEL * self._shape / 2 @ sides
        corners = self._corner + shadows.TEXEL * self._shape * _SQUARE @ sides - _SINK * self._axes[2]
        return place.in_world(corners) - self._origin

    def _pattern(self) -> tuple[np.ndarray, np.ndarray]:
        """For each texel, the tiles' lightness, and how much of the plane is there."""
        wanted = (*self._shade.shape, *self._half_size)
        if self._tiles is None or self._tiles[0] != wanted:
            waves, outside = [], []
            for count, texels, half in zip(
                self._shape, self._shade.shape[::-1], self._half_size, strict=True
            ):
                pitch = shadows.TEXEL * count / texels
                at = (np.arange(texels, dtype=np.float32) + 0.5 - texels / 2) * np.float32(pitch)
                wave = (np.abs(at / (2 * _TILE) % 1 - 0.5) - 0.25) * float(4 * _TILE / pitch)
                waves.append(np.clip(wave, -1, 1))
                outside.append(np.maximum(np.abs(at) - float(half), 0) / _FADE)
            gone = np.minimum(np.hypot(outside[0], outside[1][:, None]), 1)
            tiles = 1 - _VEIL * (1 + 0.3 * waves[0] * waves[1][:, None])
            self._tiles = wanted, tiles, 1 - gone**2 * (3 - 2 * gone)
        return self._tiles[1:]
