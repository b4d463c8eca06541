"""The directions that light comes from, and the shadow map of each.

A picture is the mean of some samples. Each has its own few directions of the key light and of the sky, and
its own offset within a pixel, so together they give soft shadows, ambient occlusion and smooth edges.
"""

from dataclasses import dataclass

import numpy as np

from cubicsim.viewer.camera import Camera, axes_towards

KEYS, SKIES = 2, 6  # directions in a sample
ZENITH = 0.75  # the sky's radiance goes as 1 + ZENITH · z, from the ground's bounce to straight up
ATLAS = (2304, 1152)  # texels

_KEY_TILE, _SKY_TILE = 768, 384
_KEY = np.array([-0.60, -0.30, 0.74])  # to the camera's right, ahead of it, and up
_KEY_SPREAD = 0.13  # rad
_GOLDEN = (5**0.5 - 1) / 2
_MARGIN = 0.08  # around the box of the action, on the stage


@dataclass(frozen=True)
class Light:
    direction: np.ndarray  # (3,), towards it
    matrix: np.ndarray  # (4, 4), from the stage to its clip space
    tile: tuple[int, int, int, int]  # in the atlas
    lift: float  # along the normal, that takes a surface out of its own shadow


def nudge(sample: int, samples: int) -> np.ndarray:
    """In pixels, from −0.6 to 0.6."""
    return 1.2 * (np.array([(sample + 0.5) / samples, (0.5 + sample * _GOLDEN) % 1]) - 0.5)


def lights(sample: int, samples: int, camera: Camera, corners: np.ndarray, draft: bool) -> list[Light]:
    """The keys and then the skies. A draft has one sharp key."""
    right = camera.axes[0]
    key = axes_towards(_KEY @ np.array([right, np.cross((0, 0, 1), right), (0, 0, 1)]))
    if draft:
        return [_light(key[2], corners, (0, 0, _KEY_TILE, _KEY_TILE))]
    share, around = _spiral(sample, samples, KEYS)
    keys = key[2] + _KEY_SPREAD * np.sqrt(share)[:, None] * around @ key[:2]
    share, around = _spiral(sample, samples, SKIES)
    z = (np.sqrt((1 - ZENITH) ** 2 + 4 * ZENITH * share) - 1) / ZENITH  # denser where the sky is brighter
    skies = np.column_stack([np.sqrt(1 - z * z)[:, None] * around, z])
    tiles = [(n * _KEY_TILE, 0, _KEY_TILE, _KEY_TILE) for n in range(KEYS)]
    tiles += [(n * _SKY_TILE, _KEY_TILE, _SKY_TILE, _SKY_TILE) for n in range(SKIES)]
    return [_light(each, corners, tile) for each, tile in zip([*keys, *skies], tiles, strict=True)]


def _spiral(sample: int, samples: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """This sample's points of a Fibonacci spiral: how far along each is, and its (cosine, sine)."""
    numbers = sample + samples * np.arange(count)
    angles = 2 * np.pi * _GOLDEN * numbers
    return (numbers + 0.5) / (samples * count), np.column_stack([np.cos(angles), np.sin(angles)])


def _light(direction: np.ndarray, corners: np.ndarray, tile: tuple[int, int, int, int]) -> Light:
    axes = axes_towards(direction)
    seen = corners @ axes.T
    middle, half = (seen.min(axis=0) + seen.max(axis=0)) / 2, np.ptp(seen, axis=0) / 2 + _MARGIN
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([axes, -middle]) / (half * (1, 1, -1))[:, None]
    return Light(axes[2], matrix, tile, 2.0 * float(half[:2].max()) / tile[2])
