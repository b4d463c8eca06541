"""Soft shadows on a plane. Polyscope's own fall only straight down, and only on its one level ground.

Points are scattered over the bodies, and projected onto the plane from a few directions of a broad key light
and of the sky. Lengths are the stage's.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

from cubicsim.description.surface import Surface
from cubicsim.viewer.camera import axes_towards

TEXEL = 0.01

_KEY = np.array([-0.60, -0.30, 0.74])  # to the camera's right, ahead of it, and up
_KEY_SPREAD = 0.15  # rad
_KEY_SHARE, _SKY_SHARE = 0.5, 0.5  # of the light
_DENSITY, _MOST_POINTS = 3 / TEXEL**2, 60_000
_GOLDEN = (5**0.5 - 1) / 2


class Scatter:
    """Points that ride on some bodies' triangles, rods and grains, each standing for the same area."""

    def __init__(self, surface: Surface, points: np.ndarray, radii: np.ndarray, casts: np.ndarray) -> None:
        """`casts` is a mask of the vertices."""
        triangles, lines = (each[casts[each[:, 0]]] for each in (surface.triangles, surface.lines))
        a, b, c = points[triangles.T]
        radius, length = radii[lines[:, 0]], np.linalg.norm(points[lines[:, 1]] - points[lines[:, 0]], axis=1)
        areas = np.append(
            np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, 2 * radius * np.maximum(length, 2 * radius)
        )
        count = min(round(areas.sum() * _DENSITY), _MOST_POINTS)
        self.area = areas.sum() / max(count, 1)
        chosen = np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) * self.area)
        self._corners = np.concatenate([triangles, lines[:, [0, 1, 1]]])[chosen]
        u, v, w = (np.arange(count) * np.array([[0.8191725], [0.6710436], [0.5497005]])) % 1  # evenly spread
        is_round = chosen >= len(triangles)
        u = np.where(is_round, u, np.sqrt(u))
        self._weights = np.column_stack([1 - u, u * (1 - v), u * v])
        self._offsets = (is_round * radii[self._corners[:, 0]])[:, None] * _on_sphere(2 * w - 1, v)

    def at(self, points: np.ndarray) -> np.ndarray:
        return np.einsum("pc,pci->pi", self._weights, points.take(self._corners, axis=0)) + self._offsets


def lights(samples: int, right: np.ndarray, normal: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Each direction, and its share of the light. Without samples there is one sharp key."""
    key = axes_towards(_KEY @ np.array([right, np.cross((0, 0, 1), right), (0, 0, 1)]))
    if not samples:
        return [(key[2], _KEY_SHARE)]
    shares, turns = (np.arange(samples) + 0.5) / samples, _GOLDEN * np.arange(samples)
    disc = _on_sphere(np.sqrt(1 - shares), turns)
    keys, skies = key[2] + _KEY_SPREAD * disc[:, :2] @ key[:2], disc @ axes_towards(normal)
    return [(each, _KEY_SHARE / samples) for each in keys] + [(each, _SKY_SHARE / samples) for each in skies]


def shade(
    points: np.ndarray, area: float, beams: list[tuple[np.ndarray, float]], shape: tuple[int, int]
) -> np.ndarray:
    """The share of the light that each texel lacks, for (3, points) above z = 0. The texels start at 0, 0."""
    x, y, z = (points.compress(points[2] > -TEXEL, axis=1) / TEXEL).astype(np.float32)
    lacking = np.zeros(shape, np.float32)
    for (across, along, up), share in beams:
        if up > 0.05:
            rows, columns = (
                np.clip(place - z * float(slant / up) + 1, 0, count + 1).astype(int)  # with a rim to drop
                for place, slant, count in ((x, across, shape[0]), (y, along, shape[1]))
            )
            hits = np.bincount(rows * (shape[1] + 2) + columns, minlength=(shape[0] + 2) * (shape[1] + 2))
            cover = hits.reshape(shape[0] + 2, -1)[1:-1, 1:-1].astype(np.float32) * (area / TEXEL**2)
            lacking += share * np.minimum(1.2 * uniform_filter(cover, 3), 1)
    return gaussian_filter(lacking, 0.5 if len(beams) == 1 else 1 + 6 / len(beams) ** 0.5)


def _on_sphere(heights: np.ndarray, turns: np.ndarray) -> np.ndarray:
    widths, angles = np.sqrt(1 - heights**2), 2 * np.pi * turns
    return np.column_stack([widths * np.cos(angles), widths * np.sin(angles), heights])
