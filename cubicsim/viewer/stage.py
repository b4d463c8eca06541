"""Runs side by side, on one clock. The window and `render` both draw this."""

import math

import numpy as np

from cubicsim.viewer import framing
from cubicsim.viewer.actors import Actor
from cubicsim.viewer.looks import Look
from cubicsim.viewer.tracks import Track


class Stage:
    """Needs running graphics, and replaces whatever they showed."""

    def __init__(self, tracks: list[Track], look: Look, boxes: list[np.ndarray] | None = None) -> None:
        import polyscope

        self._ps, self.tracks, self.look = polyscope, tracks, look
        self.boxes = boxes or framing.shared_actions(tracks)
        self.framing = framing.frame(tracks, self.boxes, look.camera)
        polyscope.remove_all_structures()
        low, high = framing.around(self.framing.outline)
        polyscope.set_bounding_box(low, high)
        polyscope.set_length_scale(2 * float(np.linalg.norm(high - low)))
        places = zip(tracks, self.framing.places, strict=True)
        self._actors = [Actor(number, track, place) for number, (track, place) in enumerate(places)]
        self._ranges: dict[str, float] = {}
        self._shown: object = None

    def aim(self, top: float = 0.03, bottom: float = 0.03) -> None:
        """Frames the action, keeping those fractions of the picture's height clear."""
        width, height = self._ps.get_window_size()
        aspect = max(width, 1) / max(height, 1)
        eye, target = self.framing.camera(aspect, top, bottom, self.look.zoom)
        self._ps.set_vertical_fov_degrees(framing.field_of_view(aspect))
        self._ps.set_view_center_raw(target)
        self._ps.look_at_dir(eye, target, (0, 0, 1))

    def show(self, time: float) -> None:
        look = self.look
        frames = [track.frame_at(time) for track in self.tracks]
        wanted = (frames, dict(vars(look)))
        if wanted == self._shown:
            return
        self._shown = wanted
        is_faint = look.see_through or look.forces or any(track.marks is not None for track in self.tracks)
        ranges = self.range_of(look.color), self.range_of("force" if look.forces else "body")
        for actor, frame in zip(self._actors, frames, strict=True):
            actor.show(frame, look, *ranges)
        self._ps.set_transparency_mode("pretty" if is_faint else "none")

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

    def label_places(self) -> list[tuple[str, float, float]]:
        """Each label with the pixel that its foot is centred on, for the camera as it is now."""
        width, height = self._ps.get_window_size()
        view = np.array(self._ps.get_camera_view_matrix())
        focal = height / 2 / math.tan(math.radians(self._ps.get_vertical_fov_degrees() / 2))
        seen = self.framing.anchors @ view[:3, :3].T + view[:3, 3]
        return [
            (track.label, width / 2 - focal * x / z, height / 2 + focal * y / z)
            for track, (x, y, z) in zip(self.tracks, seen.tolist(), strict=True)
            if z < 0
        ]

    def snapshot(self) -> np.ndarray:
        """(height, width, 3) bytes."""
        return np.ascontiguousarray(self._ps.screenshot_to_buffer(transparent_bg=False)[..., :3])
