"""A run's bodies as polyscope's structures, with its fields as their quantities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Body
from cubicsim.viewer import smoothing
from cubicsim.viewer.structures import CURVES, POINTS, SURFACE, VOLUME, Manner, Structure, Style
from cubicsim.viewer.tracks import Track

_THINNEST = 0.0012  # of the action's size: a radius that still shows


class Part(NamedTuple):
    structure: Structure
    number: int  # of its body
    vertices: np.ndarray  # the run's, one for each of the structure's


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
        for row, (structure, number, vertices) in enumerate(self.parts):
            body = surface.bodies[number]
            if number in changed and structure.kind is SURFACE and not structure.is_dropped:
                gone = torn[surface.body_of[surface.triangles[:, 0]] == number]
                self.parts[row] = self._skin(structure, number, body.mesh.triangles[~gone])
                self._given = {name: (-1, top, on) for name, (_, top, on) in self._given.items()}
            elif body.kind != "collider" or body.script is not None:
                structure.move(self._points[vertices])

    def set_styles(self, styles: Sequence[Style]) -> None:
        """One for each body."""
        for structure, number, _ in self.parts:
            structure.set_style(styles[number])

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
        for structure, number, vertices in self.parts:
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
        if len(mesh.tets) and manner.volumes:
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

    def _skin(self, structure: Structure, number: int, triangles: np.ndarray) -> Part:
        surface = self.track.surface
        rest = surface.bodies[number].rest_points
        vertices = np.arange(len(rest))
        if self.manner.split and len(triangles):
            vertices, triangles = smoothing.split(triangles, rest)
        vertices = surface.starts[number] + vertices
        structure.register(self._points[vertices], triangles)
        return Part(structure, number, vertices)
