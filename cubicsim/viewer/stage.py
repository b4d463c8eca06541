"""Runs side by side, on one clock and through one camera. The window and `render` both draw this."""

import math

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import format_point
from cubicsim.viewer import framing
from cubicsim.viewer.camera import Camera
from cubicsim.viewer.looks import Look, Slice
from cubicsim.viewer.scales import Scales
from cubicsim.viewer.tracks import Track

Size = tuple[int, int]
Box = tuple[int, int, int, int]  # left, top, width and height


class Stage:
    def __init__(self, tracks: list[Track], look: Look, actions: list[np.ndarray] | None = None) -> None:
        self.tracks, self.look, self.scales = tracks, look, Scales(tracks)
        self.picked: tuple[int, str] | None = None  # a run's number, and one of its bodies
        self.framing = framing.frame(tracks, actions or framing.shared_actions(tracks, look), look)
        self.names = list(dict.fromkeys(name for track in tracks for name in track.surface.description.order))

    def cells(self, size: Size) -> list[Box]:
        """Each run's part of a picture."""
        count = len(self.tracks)
        columns = count if count <= 3 else math.ceil(math.sqrt(count))
        width, height = max(size[0] // columns, 1), max(size[1] // math.ceil(count / columns), 1)
        return [(n % columns * width, n // columns * height, width, height) for n in range(count)]

    def camera(self, size: Size, top: float = 0.0, bottom: float = 0.0) -> Camera:
        """The one that the look asks for. It keeps so many pixels clear above and below each run."""
        *_, width, height = self.cells(size)[0]
        return self.framing.camera(
            self.look, width / height, min(top / height, 0.25), min(bottom / height, 0.3)
        )

    def span(self, axis: int) -> tuple[float, float]:
        """Of the action along an axis of the world, in m."""
        ends = [place.box[:, axis] for place in self.framing.places]
        return float(np.min(ends)), float(np.max(ends))

    def aim(self, number: int, time: float) -> np.ndarray:
        """What a run's camera looks at, on the stage."""
        aim, track = self.look.look_at, self.tracks[number]
        point = track.middle_of(aim, track.frame_at(time)) if isinstance(aim, str) else aim
        return np.zeros(3) if point is None else self.framing.places[number](np.array(point))

    def following(self, camera: Camera, shift: np.ndarray) -> Camera:
        """With its target moved. A camera that was given as a point stays there, and any other goes along."""
        eye = self.look.eye
        moved = camera._replace(eye=camera.eye + shift * (eye is None), target=camera.target + shift)
        if eye is not None and np.allclose(moved.eye, moved.target, rtol=0, atol=1e-9):
            raise SceneError(f"the camera at {format_point(eye)} is at the very point that it looks at")
        return moved

    def cut(self, number: int, camera: Camera) -> np.ndarray | None:
        """The slice, which keeps the points p of the stage with cut · (p, 1) ≥ 0: the camera's side goes."""
        chosen: Slice | None = self.look.slice
        if chosen is None:
            return None
        place = self.framing.places[number]
        normal = place.rotation[:, chosen.axis]
        height = 0.0 if chosen.at is None else (chosen.at - place.centre[chosen.axis]) / place.size
        return np.append(normal, -height) * (-1 if camera.eye @ normal > height else 1)
