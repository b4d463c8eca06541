"""Where a run stands on the stage, and the camera that frames it.

The action is the bounding box of what moves. The stage is the viewer's coordinate system: z is against
gravity, and the action is about 1 across and centred on the origin.
So one camera and one light serve any scene, and runs can be compared.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cubicsim.scene.scripts import plane_at
from cubicsim.viewer.camera import Camera, axes_towards
from cubicsim.viewer.looks import Look
from cubicsim.viewer.tracks import Track

_NEARBY = 3.0  # a collider that lies within this many sizes of the action belongs in the picture
_FILL = 0.88  # of the picture's width or height
_LENS = 36.0  # degrees, vertically, of a camera that is given as a point
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


@dataclass(frozen=True)
class Place:
    """From the world to the stage."""

    rotation: np.ndarray  # (3, 3)
    centre: np.ndarray  # (3,) m, in the world
    size: float  # m in the world for each unit of the stage
    box: np.ndarray  # (8, 3) m: the corners of the action, in the world

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num((points - self.centre) @ self.rotation.T / self.size, posinf=0, neginf=0)

    def in_world(self, points: np.ndarray) -> np.ndarray:
        return points * self.size @ self.rotation + self.centre

    def patch(self, point: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The part of a plane that lies under the action, on the stage: its middle, axes and half size.

        It is wider by the action's clearance, since the light is slanted and the shadow must fall on it.
        """
        normal = self.rotation @ normal
        nearest = np.eye(3)[np.argmin(np.abs(normal))]
        first = nearest - nearest @ normal * normal
        first /= np.linalg.norm(first)
        axes = np.array([first, np.cross(normal, first)])
        corners, level = self(self.box), self(point) @ normal
        clearance = np.clip(np.min(corners @ normal) - level, 0, _NEARBY)
        return level * normal, axes, np.ptp(corners @ axes.T, axis=0) / 2 + clearance


@dataclass(frozen=True)
class Framing:
    places: list[Place]
    axes: np.ndarray  # (3, 3): the camera's right, up and back as rows, on the stage
    outline: np.ndarray  # (points, 3) on the stage: what must be in the picture

    def camera(self, look: Look, aspect: float, top: float, bottom: float) -> Camera:
        """`top` and `bottom` are fractions of the picture's height to keep clear.

        Where the look has something to look at, the target is the origin, for the stage to move.
        """
        if look.eye is not None:
            lens = 2 * math.degrees(math.atan(math.tan(math.radians(_LENS / 2)) / look.zoom))
            return Camera(self.places[0](look.eye), np.zeros(3), lens)
        lens = float(np.clip(40 / aspect, 8, 28))
        seen = self.outline @ self.axes.T
        x, y, z = seen.T
        slope = math.tan(math.radians(lens / 2))
        upper, lower = slope * min(1 - 2 * top, _FILL), slope * min(1 - 2 * bottom, _FILL)
        side = slope * aspect * _FILL
        highest, lowest = np.max(y + upper * z), np.min(y - lower * z)
        rightmost, leftmost = np.max(x + side * z), np.min(x - side * z)
        distance = max(
            (rightmost - leftmost) / (2 * side), (highest - lowest) / (upper + lower), z.max() + 0.1
        )
        rise = (highest - upper * distance + lowest + lower * distance) / 2
        target = np.array([(leftmost + rightmost) / 2, rise, 0]) @ self.axes * (look.look_at is None)
        return Camera(target + distance / look.zoom * self.axes[2], target, lens)


def action(track: Track, hide: Sequence[str]) -> np.ndarray:
    """Upright points that bound what moves, and the colliders near it, over the whole run."""
    surface, rotation = track.surface, upright(track)
    seen = np.nan_to_num(track.frames.positions[track.samples()], posinf=0, neginf=0) @ rotation.T
    lows, highs = seen.min(axis=0), seen.max(axis=0)
    owned = [track.vertices_of(body.name) for body in surface.bodies]
    bounds = np.array([[lows[used].min(axis=0), highs[used].max(axis=0)] for used in owned])
    shown = np.array([body.name not in hide for body in surface.bodies])
    shown |= not shown.any()
    moves = shown & [body.kind != "collider" or body.script is not None for body in surface.bodies]
    core = around(bounds[moves if moves.any() else shown])
    margin = _NEARBY * np.ptp(core, axis=0).max()
    near = shown & ((bounds[:, 0] >= core[0] - margin) & (bounds[:, 1] <= core[1] + margin)).all(axis=1)
    points = seen[:, near[surface.body_of] & surface.used].reshape(-1, 3)
    ways = np.array([way for way in itertools.product(range(-2, 3), repeat=3) if any(way)], dtype=float)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    radius = max(body.radius for body in surface.bodies)
    return points[[np.argmax(points @ way) for way in ways]] + radius * ways


def around(boxes: np.ndarray | list[np.ndarray]) -> np.ndarray:
    corners = np.reshape(boxes, (-1, 3))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def corners_of(box: np.ndarray) -> np.ndarray:
    return np.take_along_axis(box, _CORNERS, axis=0)


def upright(track: Track) -> np.ndarray:
    """The rotation that makes gravity point down z."""
    gravity = np.array(track.surface.description.settings.gravity)
    up = -gravity / np.linalg.norm(gravity) if np.linalg.norm(gravity) else np.array([0.0, 0.0, 1.0])
    guide = np.eye(3)[int(abs(up[0]) > 0.9)]
    right = guide - guide @ up * up
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(up, right), up])


def shared_actions(tracks: list[Track], look: Look) -> list[np.ndarray]:
    """Runs that start alike, or are seen from one point, get one action, so that equal places look equal."""
    own = [action(track, look.hide) for track in tracks]
    starts = [
        (look.eye is None and track.surface.points.tobytes(), upright(track).tobytes()) for track in tracks
    ]
    return [
        np.vstack([each for each, other in zip(own, starts, strict=True) if other == start])
        for start in starts
    ]


def frame(tracks: list[Track], actions: list[np.ndarray], look: Look) -> Framing:
    """All runs are at one scale."""
    extent = np.max([np.ptp(points, axis=0) for points in actions], axis=0)
    size = float(extent.max()) or 1.0
    places, outlines = [], []
    for track, points in zip(tracks, actions, strict=True):
        rotation, box = upright(track), around(points)
        places.append(Place(rotation, box.mean(axis=0) @ rotation, size, corners_of(box) @ rotation))
        outlines.append(_outline(track, places[-1], points @ rotation, look))
    azimuth, elevation = np.radians(
        look.camera if look.camera and look.eye is None else _default_angles(extent, places[0], look)
    )
    back = np.array([np.sin(azimuth), -np.cos(azimuth), np.tan(elevation)])
    return Framing(places, axes_towards(back), np.vstack(outlines))


def _outline(track: Track, place: Place, action: np.ndarray, look: Look) -> np.ndarray:
    """The action, and its foot on each plane that is near."""
    points = [action]
    for plane in track.surface.description.planes:
        for time in track.frames.times[track.samples() if plane.script else [0]]:
            point, normal = plane_at(plane, time)
            heights = (action - point) @ normal
            if heights.min() < _NEARBY * place.size and plane.name not in look.hide:
                points.append(action - heights[:, None] * normal)
    return place(np.vstack(points))


def _default_angles(extent: np.ndarray, place: Place, look: Look) -> tuple[float, float]:
    """Onto a slice, or else across the longer side, and from higher up where the action is flat and wide."""
    if look.slice is not None:
        return [(104.0, 14.0), (14.0, 14.0), (14.0, 55.0)][
            np.abs(place.rotation[:, look.slice.axis]).argmax()
        ]
    x, y, z = extent
    aside = 14.0 if max(x, y) > 5 * min(x, y) else 25.0
    return aside + (90.0 if y > 1.5 * x else 0.0), (38.0 if min(x, y) > 3 * z else 20.0)
