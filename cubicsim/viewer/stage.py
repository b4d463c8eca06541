"""Runs side by side, on one clock and through one camera. The window and `render` both draw this."""

import math
from dataclasses import replace

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import format_point
from cubicsim.viewer import framing
from cubicsim.viewer.actors import Actor
from cubicsim.viewer.camera import Camera
from cubicsim.viewer.looks import Look, Slice
from cubicsim.viewer.renderer import Shot
from cubicsim.viewer.scenery import UNCUT, Scenery
from cubicsim.viewer.tracks import Track

Size = tuple[int, int]


class Stage:
    def __init__(self, tracks: list[Track], look: Look, actions: list[np.ndarray] | None = None) -> None:
        self.tracks, self.look = tracks, look
        self.picked: tuple[int, str] | None = None  # a run's number, and one of its bodies
        self.framing = framing.frame(tracks, actions or framing.shared_actions(tracks, look), look)
        self._actors = [Actor(*each) for each in zip(tracks, self.framing.places, strict=True)]
        self.names = list(dict.fromkeys(name for track in tracks for name in track.surface.description.order))
        self._ranges: dict[str, float] = {}
        self._shown: dict[int, tuple[object, Scenery]] = {}

    def cells(self, size: Size) -> list[tuple[int, int, int, int]]:
        """Each run's part of a picture: left, top, width and height."""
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

    def shots(self, time: float, camera: Camera, size: Size) -> list[Shot]:
        shots = []
        for number, (actor, cell) in enumerate(zip(self._actors, self.cells(size), strict=True)):
            frame = actor.track.frame_at(time)
            own = self._turned(camera, actor, frame)
            cut = self._cut(actor, own)
            picked = self.picked[1] if self.picked and self.picked[0] == number else None
            wanted = (frame, dict(vars(self.look)), cut.tolist(), picked)
            if number not in self._shown or self._shown[number][0] != wanted:
                tops = self.range_of(self.look.color), self.range_of("force" if self.look.forces else "body")
                self._shown[number] = wanted, actor.scenery(frame, self.look, tops, cut, picked)
            shots.append(Shot(self._shown[number][1], own, cell))
        return shots

    def span(self, axis: int) -> tuple[float, float]:
        """Of the action along an axis of the world, in m."""
        ends = [place.box[:, axis] for place in self.framing.places]
        return float(np.min(ends)), float(np.max(ends))

    def range_of(self, name: str) -> float:
        """The top of a field's scale, which all runs and times share."""
        if name not in self._ranges:
            self._ranges[name] = 0.0 if name == "body" else self._measure(name)
        return self._ranges[name] or 1.0

    def _measure(self, name: str) -> float:
        if name == "gap":
            return max(track.surface.description.settings.gap for track in self.tracks)
        seen = np.concatenate(
            [
                track.fields.values(name, track.frames, frame)
                for track in self.tracks
                for frame in track.samples()
            ]
        )
        seen = seen[np.isfinite(seen) & (seen > 0)]
        return float(f"{np.quantile(seen, 0.995):.2g}") if len(seen) else 0.0

    def _turned(self, camera: Camera, actor: Actor, frame: int) -> Camera:
        """To what it looks at. A camera that was given as a point stays there, and any other goes along."""
        look = self.look
        aim = actor.track.middle_of(look.look_at, frame) if isinstance(look.look_at, str) else look.look_at
        shift = np.zeros(3) if aim is None else actor.place(np.array(aim))
        turned = replace(camera, eye=camera.eye + shift * (look.eye is None), target=camera.target + shift)
        if look.eye is not None and np.allclose(turned.eye, turned.target, rtol=0, atol=1e-9):
            raise SceneError(f"the camera at {format_point(look.eye)} is at the very point that it looks at")
        return turned

    def _cut(self, actor: Actor, camera: Camera) -> np.ndarray:
        """The half that is nearer to the camera goes."""
        chosen: Slice | None = self.look.slice
        if chosen is None:
            return UNCUT
        place = actor.place
        normal = place.rotation[:, chosen.axis]
        height = 0.0 if chosen.at is None else (chosen.at - place.centre[chosen.axis]) / place.size
        return np.append(normal, -height) * (-1 if camera.eye @ normal > height else 1)
