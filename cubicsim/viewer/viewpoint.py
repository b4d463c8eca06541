"""The window's camera, which is polyscope's own once the user has moved it, and several runs in one view.

Polyscope has one view of one scene. So each of several runs is sheared along the lines of sight into a cell
of its own, where it looks as it would in the middle, and slice planes through the eye keep it there.
"""

import math
from typing import NamedTuple

import numpy as np
import polyscope as ps

from cubicsim.viewer.camera import Camera
from cubicsim.viewer.cast import Cast
from cubicsim.viewer.stage import Box, Size, Stage

BORDERS = ("left", "right", "top", "bottom")


class Area(NamedTuple):
    """The part of the window that the panels leave, in ImGui's points."""

    window: Size
    box: Box
    margin: float  # for text, above and below each run

    def cells(self, stage: Stage) -> list[Box]:
        left, top, width, height = self.box
        return [(left + x, top + y, across, down) for x, y, across, down in stage.cells((width, height))]


class Viewpoint:
    def __init__(self) -> None:
        self.is_moved = False  # by the user, since the action was last framed
        self._left: list[float] | None = None  # polyscope's view, as it was left
        self._made_for: object = None
        self._aim = np.zeros(3)  # what the first run's camera has followed, in the structures' coordinates
        self._transforms: dict[int, np.ndarray] = {}

    def show(self, cast: Cast, time: float, area: Area, samples: int, behind: tuple[float, ...]) -> None:
        stage = cast.stage
        first = self._camera(cast, time, area)
        for number, cell in enumerate(area.cells(stage)):
            camera = stage.following(first, stage.aim(number, time) - stage.aim(0, time)) if number else first
            transform = self._into_cell(cast, number, first, camera, cell, area) if cast.is_shared else None
            cast.show(number, time, camera, samples, behind, transform)

    def _camera(self, cast: Cast, time: float, area: Area) -> Camera:
        """The first run's, which polyscope is given if it has to change."""
        stage, to_drawn = cast.stage, cast.from_stage(0)
        is_touched = self._left is not None and self._left != _view()
        self.is_moved |= is_touched
        on_stage = stage.aim(0, time)
        aim = (to_drawn @ np.append(on_stage, 1))[:3] * (stage.look.look_at is not None)
        if self.is_moved:
            camera = _polyscope_s(to_drawn)
            if (aim != self._aim).any():
                camera = stage.following(camera, np.linalg.solve(to_drawn[:3, :3], aim - self._aim))
                cast.look_through(0, camera)
            elif is_touched or self._made_for is not stage:
                cast.set_depths(camera)
            self._made_for = stage
        else:
            if (wanted := (stage, area, on_stage.tolist())) != self._made_for:
                self._made_for, self._framed = wanted, stage.following(_framed(stage, area), on_stage)
                cast.look_through(0, self._framed)
            camera = self._framed
        self._aim, self._left = aim, _view()
        return camera

    def _into_cell(
        self, cast: Cast, number: int, first: Camera, own: Camera, cell: Box, area: Area
    ) -> np.ndarray:
        """Sets a run's borders, and returns its transform."""
        view, (width, height) = ps.get_camera_view_matrix().astype(float), area.window
        pitch = 2 * math.tan(math.radians(first.field_of_view / 2)) / height
        left, right = (np.array([cell[0], cell[0] + cell[2]]) - width / 2) * pitch  # slopes, from the eye
        top, bottom = (height / 2 - np.array([cell[1], cell[1] + cell[3]])) * pitch
        normals = [(1, 0, left), (-1, 0, -right), (0, -1, -top), (0, 1, bottom)]
        last = area.cells(cast.stage)[-1]
        is_inner = [cell[0] > area.box[0], cell[0] + 1.5 * cell[2] < area.box[0] + area.box[2]]
        is_inner += [cell[1] > area.box[1], cell[1] < last[1]]
        for name, normal, is_needed in zip(BORDERS, normals, is_inner, strict=True):
            cast.set_plane(number, name, np.append(normal, 0) @ view if is_needed else None)
        shear = np.eye(4)
        shear[:2, 2] = -(left + right) / 2, -(top + bottom) / 2
        as_first = cast.from_stage(0) @ np.linalg.solve(first.matrix, own.matrix)
        matrix = np.linalg.solve(view, shear @ view @ as_first) @ np.linalg.inv(cast.from_stage(number))
        if not np.array_equal(matrix, self._transforms.get(number)):  # type: ignore[arg-type]
            self._transforms[number] = matrix
        return self._transforms[number]


def _framed(stage: Stage, area: Area) -> Camera:
    """One run is not sheared, so that a user's structures fit it. It is framed clear of the panel below."""
    *_, width, height = area.box
    if len(stage.tracks) == 1:
        return stage.camera((width, area.window[1]), area.margin, area.window[1] - height + area.margin)
    camera = stage.camera((width, height), area.margin, area.margin)
    slope = math.tan(math.radians(camera.field_of_view / 2)) * area.window[1] / area.cells(stage)[0][3]
    return camera._replace(field_of_view=2 * math.degrees(math.atan(slope)))


def _view() -> list[float]:
    return [*ps.get_camera_view_matrix().ravel().tolist(), ps.get_vertical_fov_degrees()]


def _polyscope_s(from_stage: np.ndarray) -> Camera:
    """Its camera, on the stage."""
    *_, back, eye = np.linalg.inv(ps.get_camera_view_matrix() @ from_stage)[:3].T
    centre = np.linalg.solve(from_stage, np.append(ps.get_view_center(), 1))[:3]
    distance = max(float(np.linalg.norm(eye - centre)), 1e-4)
    return Camera(eye, eye - distance * back / np.linalg.norm(back), ps.get_vertical_fov_degrees())
