"""Where each run stands on the stage, and the camera that frames them all.

The action is the bounding box of what moves. The stage is the viewer's coordinate system: z is against
gravity, and the action is about 1 across and centred on the origin.
So float32 graphics lose nothing on a scene that is tiny, huge or far away.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from cubicsim.scene.scripts import plane_at
from cubicsim.viewer.tracks import Track

_NEARBY = 3.0  # a collider that lies within this many sizes of the action belongs in the picture
_MARGIN = 0.12  # of a plane's patch around the action, on the stage
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


@dataclass(frozen=True)
class Place:
    """From the world to the stage."""

    rotation: np.ndarray  # (3, 3)
    centre: np.ndarray  # (3,) m, in the world
    size: float  # m in the world for each unit of the stage
    shift: np.ndarray  # (3,) on the stage
    box: np.ndarray  # (8, 3) m: the corners of the action, in the world

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return (
            np.nan_to_num((points - self.centre) @ self.rotation.T / self.size, posinf=0, neginf=0)
            + self.shift
        )

    def patch(self, point: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of a plane that lies under the action, in the world: a corner and two sides."""
        nearest = self.rotation[np.argmin(np.abs(self.rotation @ normal))]
        first = nearest - nearest @ normal * normal
        first /= np.linalg.norm(first)
        axes = np.array([first, np.cross(normal, first)])
        flat = (self.box - point) @ axes.T
        low, high = flat.min(axis=0) - _MARGIN * self.size / 2, flat.max(axis=0) + _MARGIN * self.size / 2
        return point + low @ axes, (high - low)[:, None] * axes


@dataclass(frozen=True)
class Framing:
    places: list[Place]
    axes: np.ndarray  # (3, 3): the camera's right, up and back as rows, on the stage
    outline: np.ndarray  # (points, 3) on the stage: what must be in the picture
    anchors: np.ndarray  # (runs, 3) on the stage: above each run, for its label

    def camera(self, aspect: float, top: float, bottom: float, zoom: float) -> tuple[np.ndarray, np.ndarray]:
        """The eye and its target. `top` and `bottom` are fractions of the picture's height to keep clear."""
        seen = self.outline @ self.axes.T
        middle = (seen.min(axis=0) + seen.max(axis=0)) / 2
        x, y, z = (seen - middle).T
        slope = math.tan(math.radians(field_of_view(aspect) / 2))
        upper, lower = slope * (1 - 2 * top), slope * (1 - 2 * bottom)
        highest, lowest = np.max(y + upper * z), np.min(y - lower * z)
        distance = max(np.max(z + np.abs(x) / (0.95 * slope * aspect)), (highest - lowest) / (upper + lower))
        rise = (highest - upper * distance + lowest + lower * distance) / 2
        target = (middle + np.array([0, rise, 0])) @ self.axes
        return target + distance / zoom * self.axes[2], target


def field_of_view(aspect: float) -> float:
    """Vertical, in degrees. It is narrow, so that runs side by side are seen from nearly the same angle."""
    return float(np.clip(32 / aspect, 5, 22))


def action(track: Track) -> np.ndarray:
    """The low and the high corner, upright, of what moves and of the colliders near it."""
    surface, rotation = track.surface, upright(track)
    seen = np.nan_to_num(track.frames.positions[track.samples()], posinf=0, neginf=0) @ rotation.T
    lows, highs = seen.min(axis=0), seen.max(axis=0)
    boxes = []
    for number, body in enumerate(surface.bodies):
        used = surface.starts[number] + np.flatnonzero(surface.used[surface.span(number)])
        boxes.append([lows[used].min(axis=0) - body.radius, highs[used].max(axis=0) + body.radius])
    bounds = np.array(boxes)
    moves = np.array([body.kind != "collider" or body.script is not None for body in surface.bodies])
    core = around(bounds[moves] if moves.any() else bounds)
    margin = _NEARBY * np.ptp(core, axis=0).max()
    near = ((bounds[:, 0] >= core[0] - margin) & (bounds[:, 1] <= core[1] + margin)).all(axis=1)
    return around(bounds[near])


def around(boxes: np.ndarray | list[np.ndarray]) -> np.ndarray:
    corners = np.reshape(boxes, (-1, 3))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def upright(track: Track) -> np.ndarray:
    """The rotation that makes gravity point down z."""
    gravity = np.array(track.surface.description.settings.gravity)
    up = -gravity / np.linalg.norm(gravity) if np.linalg.norm(gravity) else np.array([0.0, 0.0, 1.0])
    guide = np.eye(3)[int(abs(up[0]) > 0.9)]
    right = guide - guide @ up * up
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(up, right), up])


def shared_actions(tracks: list[Track]) -> list[np.ndarray]:
    """Runs that start alike get one box, so that equal places look equal."""
    boxes = [action(track) for track in tracks]
    starts = [(track.surface.points.tobytes(), upright(track).tobytes()) for track in tracks]
    return [around([box for box, other in zip(boxes, starts, strict=True) if other == own]) for own in starts]


def frame(tracks: list[Track], boxes: list[np.ndarray], angles: tuple[float, float] | None) -> Framing:
    """Lays the runs out in rows, all at one scale."""
    extent = np.max([np.ptp(box, axis=0) for box in boxes], axis=0)
    size = float(extent.max()) or 1.0
    azimuth, elevation = np.radians(angles or _default_angles(extent))
    back = np.array(
        [np.sin(azimuth) * np.cos(elevation), -np.cos(azimuth) * np.cos(elevation), np.sin(elevation)]
    )
    right = np.array([np.cos(azimuth), np.sin(azimuth), 0.0])
    axes = np.array([right, np.cross(back, right), back])

    places, outlines = [], []
    for track, box in zip(tracks, boxes, strict=True):
        rotation = upright(track)
        corners = np.take_along_axis(box, _CORNERS, axis=0) @ rotation
        places.append(Place(rotation, box.mean(axis=0) @ rotation, size, np.zeros(3), corners))
        outlines.append(_outline(track, places[-1]))
    low, high = around([around(outline @ axes.T) for outline in outlines])
    pitch = (high - low) * (1.06, 1.3, 0)
    columns = len(tracks) if len(tracks) <= 3 else math.ceil(math.sqrt(len(tracks)))
    shifts = np.array([(pitch * (n % columns, -(n // columns), 0)) @ axes for n in range(len(tracks))])
    for place, shift in zip(places, shifts, strict=True):
        place.shift[:] = shift
    outline = np.concatenate([outline + shift for outline, shift in zip(outlines, shifts, strict=True)])
    return Framing(places, axes, outline, shifts + np.array([(low[0] + high[0]) / 2, high[1], 0]) @ axes)


def _outline(track: Track, place: Place) -> np.ndarray:
    points = [place.box]
    for plane in track.surface.description.planes:
        for time in track.frames.times[track.samples() if plane.script else [0]]:
            point, normal = plane_at(plane, time)
            if np.min((place.box - point) @ normal) < _NEARBY * place.size:
                corner, sides = place.patch(point, normal)
                points.append(corner + _CORNERS[:4, 1:] @ sides)
    return place(np.concatenate(points))


def _default_angles(extent: np.ndarray) -> tuple[float, float]:
    """Across the longer side, and from higher up where the action is flat and wide."""
    x, y, z = extent
    aside = 14.0 if max(x, y) > 5 * min(x, y) else 25.0
    return aside + (90.0 if y > 1.5 * x else 0.0), (38.0 if min(x, y) > 3 * z else 20.0)
