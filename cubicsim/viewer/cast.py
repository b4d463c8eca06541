"""A stage's runs in polyscope, with its camera and its slice planes."""

import json
from collections.abc import Callable, Sequence

import numpy as np
import polyscope as ps

from cubicsim.viewer.actors import Actor
from cubicsim.viewer.camera import Camera
from cubicsim.viewer.graphics import look_askew
from cubicsim.viewer.looks import AXES, GAMMA, linear
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.structures import Manner, allowed

_SLICE = "cubicsim slice"  # a name that no user's plane has
_FAR = 1000  # sizes from the origin, where float32 begins to show
_EXPOSURE = 1.1  # polyscope's, which it applies to the background too
_BLACK, WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


class Cast:
    def __init__(
        self, stage: Stage, material: str, borders: Sequence[str] | None = None, supersampling: int = 1
    ) -> None:
        """`borders` are for a window: each run has a slice plane for each, which cuts no other run.

        There the structures also keep the bodies' own vertices and cells, to be picked and cut.
        """
        is_window, self.is_shared = borders is not None, len(stage.tracks) > 1
        self.stage, self.actors = stage, list[Actor]()
        self._planes: dict[str, list[float] | None] = {}  # that have been added, and where each is
        self._settings: dict[Callable, object] = {}
        labels = [allowed(track.label) for track in stage.tracks]
        if len(set(labels)) < len(labels):
            labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
        self._prefixes = [f"{label}: " for label in labels] if self.is_shared else [""]
        for number, (prefix, place) in enumerate(zip(self._prefixes, stage.framing.places, strict=True)):
            origin = place.centre * (np.abs(place.centre).max() > _FAR * place.size)
            planes = (_SLICE, *(borders or ()))
            others = tuple(each + name for each in self._prefixes if each != prefix for name in planes)
            manner = Manner(
                origin, place.size, prefix, material, others, is_window, not is_window, supersampling
            )
            self.actors.append(Actor(stage, number, manner, prefix + _SLICE))
        self.set_stage(stage)
        _set_up(stage.framing.places[0].rotation[2])

    def set_stage(self, stage: Stage) -> None:
        """Of the same runs, which may have grown."""
        self.stage = stage
        for actor in self.actors:
            actor.set_stage(stage)
        place, origin = self.actors[0].place, self.actors[0].manner.origin
        ps.set_length_scale(place.size)
        ps.set_bounding_box(place.box.min(axis=0) - origin, place.box.max(axis=0) - origin)

    def close(self) -> None:
        for actor in self.actors:
            actor.remove()
        for name in reversed(self._planes):  # polyscope numbers them, and can only lose the last
            if _slice_plane(name):
                ps.remove_slice_plane(name)

    def look_through(self, number: int, camera: Camera) -> None:
        """Gives polyscope a camera on a run's stage."""
        actor = self.actors[number]
        eye, target = actor.place.in_world(np.array([camera.eye, camera.target])) - actor.manner.origin
        ps.look_at_dir(eye, target, camera.axes[1] @ actor.place.rotation)
        ps.set_view_center_raw(target)
        ps.set_vertical_fov_degrees(camera.field_of_view)
        self.set_depths(camera)

    def set_depths(self, camera: Camera) -> None:
        """Polyscope's own near plane is so near that layers of cloth would flicker."""
        ps.set_view_from_json(json.dumps({"nearClip": 0.03 * camera.distance, "farClip": 1e4}))

    def show(
        self,
        number: int,
        time: float,
        camera: Camera,
        samples: int,
        behind: tuple[float, ...],
        transform: np.ndarray | None = None,
    ) -> None:
        """One run, on a background, and moved by a `transform` if it shares the picture."""
        actor, look = self.actors[number], self.stage.look
        is_clear = (
            look.forces or look.see_through or any(each.marks is not None for each in self.stage.tracks)
        )
        self._set(ps.set_transparency_mode, "pretty" if is_clear else "none")
        self._set(ps.set_background_color, tuple(linear(behind) / _EXPOSURE))
        actor.show(actor.track.frame_at(time), camera, samples, behind)
        if transform is not None:
            actor.set_transform(transform)
        if (cut := self.stage.cut(number, camera)) is not None:
            cut = cut @ np.linalg.inv(
                (np.eye(4) if transform is None else transform) @ self.from_stage(number)
            )
        self.set_plane(number, _SLICE, cut)

    def from_stage(self, number: int) -> np.ndarray:
        """(4, 4): to the coordinates that a run's structures are given in."""
        place, matrix = self.actors[number].place, np.eye(4)
        matrix[:3, :3] = place.size * place.rotation.T
        matrix[:3, 3] = place.centre - self.actors[number].manner.origin
        return matrix

    def set_plane(self, number: int, name: str, cut: np.ndarray | None) -> None:
        """One of a run's slice planes, which keeps the points p with cut · (p, 1) ≥ 0."""
        name, wanted = self._prefixes[number] + name, None if cut is None else cut.tolist()
        if self._planes.get(name) == wanted:
            return
        self._planes[name] = wanted
        if not (plane := _slice_plane(name)):
            plane = ps.add_slice_plane(name)
            plane.set_draw_plane(False)
            plane.set_draw_widget(False)
        if cut is not None:
            cut = cut / np.linalg.norm(cut[:3])
            plane.set_pose(-cut[3] * cut[:3], cut[:3])
        plane.set_enabled(cut is not None)

    def picture(self, arrange: Callable[[tuple[float, ...]], None]) -> np.ndarray:
        """(height, width, 4) bytes, with straight alpha. `arrange` shows the runs on a background."""

        def on(behind: tuple[float, ...]) -> np.ndarray:
            arrange(behind)
            return ps.screenshot_to_buffer(transparent_bg=False)

        if (background := self.stage.look.background) is not None:
            return on(background)
        # The planes are opaque, so what shows through is found from two backgrounds.
        dark, light = (linear(on(behind)[..., :3] / np.float32(255)) for behind in (_BLACK, WHITE))
        alpha = np.clip(1 - (light - dark).mean(axis=2, keepdims=True), 0, 1)
        color = np.minimum(dark / np.maximum(alpha, 0.01), 1) ** (1 / GAMMA)
        return (255 * np.concatenate([color, alpha], axis=2)).round().astype(np.uint8)

    def _set(self, setter: Callable, value: object) -> None:
        """Only a change, so that what a user sets in polyscope's panel stays."""
        if self._settings.get(setter) != value:
            self._settings[setter] = value
            setter(value)
            ps.request_redraw()


def _set_up(up: np.ndarray) -> None:
    """A turntable must stand on an axis. To set what is set already would turn the camera."""
    axis = int(np.abs(up).argmax())
    for name, value in (
        ("up_dir", f"{'neg_' * bool(up[axis] < 0)}{AXES[axis]}_up"),
        ("front_dir", "z_front" if axis == 1 else "neg_y_front"),
        ("navigation_style", "turntable" if abs(up[axis]) > 1 - 1e-9 else "free"),
    ):
        if getattr(ps, f"get_{name}")() != value:
            look_askew()
            getattr(ps, f"set_{name}")(value)


def _slice_plane(name: str) -> ps.SlicePlane | None:
    """A user may have removed it."""
    try:
        return ps.get_slice_plane(name)
    except RuntimeError:
        return None
