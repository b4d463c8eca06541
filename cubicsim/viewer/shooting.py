"""Polyscope's screenshots of stages, without a window."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.viewer.camera import Camera
from cubicsim.viewer.graphics import graphics, is_running
from cubicsim.viewer.processes import elsewhere
from cubicsim.viewer.stage import Size, Stage

if TYPE_CHECKING:
    from cubicsim.viewer.cast import Cast

Take = tuple[Stage, Camera, list[float]]  # and the times. All of one shoot have equally many runs.

_MOST_PIXELS = 4096**2  # that are drawn for a picture, of which each takes about 100 bytes


def shoot(takes: list[Take], size: Size, samples: int) -> Generator[np.ndarray, None, None]:
    """RGBA pictures, a take after another. A user's own polyscope neither shows in them nor is touched."""
    yield from elsewhere(_shoot, takes, size, samples) if is_running() else _shoot(takes, size, samples)


def _supersampling(samples: int, size: Size) -> int:
    """Along each side of a pixel."""
    wanted = 1 + (samples > 1) + (samples > 8) + (samples > 32)
    return max(min(wanted, int((_MOST_PIXELS / (size[0] * size[1])) ** 0.5), 16384 // max(size)), 1)


def _shoot(takes: list[Take], size: Size, samples: int) -> Iterator[np.ndarray]:
    cells = takes[0][0].cells(size)
    supersampling = _supersampling(samples, cells[0][2:])
    with graphics(cells[0][2:], supersampling=supersampling):
        from cubicsim.viewer.cast import Cast
        from cubicsim.viewer.material import load_material

        material = load_material()
        for stage, camera, times in takes:
            background = (0, 0, 0, 0) if stage.look.background is None else (*stage.look.background, 1)
            with closing(Cast(stage, material, supersampling=supersampling)) as cast:
                for time in times:
                    picture = np.full((*size[::-1], 4), np.round(255 * np.array(background)), np.uint8)
                    for number, (left, top, width, height) in enumerate(cells):
                        cell = cast.picture(partial(_alone, cast, number, time, camera, samples))
                        picture[top : top + height, left : left + width] = cell
                    yield picture


def _alone(
    cast: "Cast", number: int, time: float, camera: Camera, samples: int, behind: tuple[float, ...]
) -> None:
    for other in cast.actors:
        if other.number != number:
            other.conceal()
    camera = cast.stage.following(camera, cast.stage.aim(number, time))
    cast.look_through(number, camera)
    cast.show(number, time, camera, samples, behind)
    cast.actors[number].set_fields(others=False)
