"""A run's bodies as polyscope's structures, with its fields as their quantities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Body
from cubicsim.mesh.authored import Authored
from cubicsim.viewer import smoothing
from cubicsim.viewer.structures import CURVES, POINTS, SURFACE, VOLUME, Manner, Structure, Style
from cubicsim.viewer.tracks import Track

_THINNEST = 0.0012  # of the action's size: a radius that still shows


class Part(NamedTuple):
    structure: Structure
    number: int  # of its body
    vertices: np.ndarray  # the run's, one for each of the structure's
    # Of a robot's visual shapes: four vertices of the run that carry them, their weights, and their colour.
    anchors: np.ndarray | None = None
    weights: np.ndarray | None = None
    color: tuple[float, ...] | None = None

    def at(self, points: np.ndarray) -> np.ndarray:
        return points[self.vertices] if self.weights is None else self.weights @ points[self.anchors]


class Bodies:
    def __init__(self, track: Track, manner: Manner) -> None:
        self.track, self.manner = track, manner
        self._frame, self._values = 0, dict[str, np.ndarray]()
        self._given: dict[str, tuple[int, float, bool]] = {}  # by field: the frame, the top, and if enabled
        self._torn = np.zeros(len(track.surface.triangles), bool)
        self._points = self._positions(0)
        self.parts = [part for each in enumerate(track.surface.bodies) for part in self._parts(*each)]

    def set_frame(self, frame: int) -> None:
        if frame == self._frame:
            return
        self._frame, self._values, self._points = frame, {}, self._positions(frame)
        surface = self.track.surface
        torn = surface.torn(self.track.frames.torn[frame])
        changed, self._torn = set(surface.body_of[surface.triangles[torn != self._torn, 0]]), torn
        for row, part in enumerate(self.parts):
            structure, number, body = part.structure, part.number, surface.bodies[part.number]
            if number in changed and structure.kind is SURFACE and not structure.is_dropped:
                gone = torn[surface.body_of[surface.triangles[:, 0]] == number]
                self.parts[row] = self._skin(structure, number, body.mesh.triangles[~gone])
                self._given = {name: (-1, top, on) for name, (_, top, on) in self._given.items()}
            elif body.kind != "collider" or body.script is not None:
                structure.move(part.at(self._points))

    def set_styles(self, styles: Sequence[Style]) -> None:
        """One for each body. A part keeps its own colour, unless the body is marked by another."""
        for part in self.parts:
            style, own = styles[part.number], self.track.surface.bodies[part.number].color
            keeps = part.color and own and np.allclose(style.color, own)
            part.structure.set_style(style._replace(color=part.color) if part.color and keeps else style)

    def values(self, name: str) -> np.ndarray:
        """Of a field in the present frame."""
        if name not in self._values:
            self._values[name] = self.track.sizes(name, self._frame)
        return self._values[name]

    def lost(self, name: str) -> np.ndarray:
        """(bodies,), bool: those for which a damaged run lacks the field."""
        surface = self.track.surface
        return np.bincount(surface.body_of, np.isnan(self.values(name)), len(surface.bodies)) > 0

    @property
    def quantities(self) -> dict[str, bool]:
        """The fields that have been given, and whether each was enabled."""
        return {name: enabled for name, (*_, enabled) in self._given.items()}

    def set_field(self, name: str, top: float, enabled: bool = False) -> None:
        """Brings the quantity of that name up to the present frame. A collider has none."""
        if self._given.get(name) == (wanted := (self._frame, top, enabled)):
            return
        self._given[name], bodies = wanted, self.track.surface.bodies
        values = np.nan_to_num(self.values(name).astype(np.float32))
        is_on = (~self.lost(name)).tolist() if enabled else [False] * len(bodies)
        for structure, number, vertices, *_ in self.parts:
            if bodies[number].kind != "collider":
                structure.set_field(name, values[vertices], top, is_on[number])

    def remove(self) -> None:
        for part in self.parts:
            part.structure.remove()

    def _positions(self, frame: int) -> np.ndarray:
        points = (self.track.frames.positions[frame] - self.manner.origin).astype(np.float32)
        return np.nan_to_num(points, posinf=0, neginf=0)

    def _parts(self, number: int, body: Body) -> Iterator[Part]:
        mesh, manner, start = body.mesh, self.manner, self.track.surface.starts[number]
        name, every = body.name, start + np.arange(len(mesh.points))
        if body.authored and body.authored.is_drawn:
            yield from self._visuals(number, body, body.authored)
        elif len(mesh.tets) and manner.volumes:
            structure = Structure(VOLUME, name, manner)
            structure.register(self._points[every], mesh.tets)
            yield Part(structure, number, every)
        elif len(mesh.triangles):
            is_smooth = manner.split or body.kind == "shell" or smoothing.is_smooth(body)
            structure = Structure(SURFACE, name, manner, smooth_shade=is_smooth)
            yield self._skin(structure, number, mesh.triangles)
        if len(mesh.edges):
            used, lines = np.unique(mesh.edges, return_inverse=True)  # polyscope draws a ball at every node
            structure = Structure(POINTS if body.kind == "grains" else CURVES, name, manner)
            structure.register(self._points[start + used], None if body.kind == "grains" else lines)
            structure.set_radii(np.maximum(body.at_vertices("radius")[used], _THINNEST * manner.size))
            yield Part(structure, number, start + used)

    def _visuals(self, number: int, body: Body, drawn: Authored) -> Iterator[Part]:
        """A structure for each colour."""
        start, triangles = self.track.surface.starts[number], drawn.corners.reshape(-1, 3)
        labels = drawn.face_materials if len(drawn.face_materials) else np.full(len(triangles), -1)
        colors, rest = [*drawn.material_colors, None], drawn.follow(body.rest_points)
        for label in np.unique(labels):
            own, faces = smoothing.split(triangles[labels == label], rest)
            structure = Structure(SURFACE, body.name, self.manner, smooth_shade=True)
            carriers, anchors = start + drawn.carriers[own], start + drawn.anchors[0]
            part = Part(
                structure, number, carriers, anchors, drawn.weights[own].astype(np.float32), colors[label]
            )
            structure.register(part.at(self._points), faces)
            yield part

    def _skin(self, structure: Structure, number: int, triangles: np.ndarray) -> Part:
        surface = self.track.surface
        rest = surface.bodies[number].rest_points
        vertices = np.arange(len(rest))
        if self.manner.split and len(triangles):
            vertices, triangles = smoothing.split(triangles, rest)
        vertices = surface.starts[number] + vertices
        structure.register(self._points[vertices], triangles)
        return Part(structure, number, vertices)
