"""Adds links to a blueprint. Everything is checked first, so a refused link leaves nothing behind."""

import math
from typing import Any, NamedTuple

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim import inputs
from cubicsim.lowdim.planar.blueprint import Blueprint, Hold
from cubicsim.lowdim.planar.parts import Link, Track, Vertex

Place = Vertex | tuple[float, float] | list[float] | np.ndarray


class Shape(NamedTuple):
    """A link that has passed its checks. An end is an existing vertex, or None for a new one."""

    name: str
    parent: Link | None
    start: Vertex | None
    end: Vertex | None
    origin: np.ndarray  # (2,) m
    tip: np.ndarray  # (2,) m
    angle: float  # rad, from the x axis
    length: float  # m
    mass: float  # kg
    inertia: float  # kg m², about its centre


class Builder:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.taken: set[str] = set()

    def locate(self, place: Any, what: str) -> tuple[Vertex | None, np.ndarray]:
        if isinstance(place, inputs.Handle):
            vertex = inputs.owned(place, Vertex, self.blueprint.owner, what)
            return vertex, np.array(vertex.position)
        return None, inputs.pair(place, what)

    def shape(
        self,
        start: Place | Link,
        end: Place | None,
        angle: float | None,
        length: float | None,
        parent: Link | None,
        mass: float | None,
        inertia: float | None,
        name: str | None,
        default: str = "",
    ) -> Shape:
        default = default or f"link{len(self.blueprint.links)}"
        what = f"link {name or default!r}"
        first, origin = self.locate(start.end if isinstance(start, Link) else start, f"the start of {what}")
        if parent is not None:
            inputs.owned(parent, Link, self.blueprint.owner, f"the parent of {what}")
            if first is not None and not self.carries(parent._turn, first):
                raise SceneError(
                    f"{what} starts at {first.name!r}, which is not on its parent {parent.name!r}"
                )
        elif isinstance(start, Link):
            parent = start
        elif first is not None and first._carrier is not None:
            parent = self.blueprint.links[first._carrier]
        if (end is None) == (length is None) or (end is not None and angle is not None):
            raise SceneError(f"{what} needs either an end, or an angle and a length")
        if end is None:
            length = inputs.not_negative(length, f"the length of {what}")
            angle = inputs.finite(angle or 0.0, f"the angle of {what}") + (parent._angle if parent else 0.0)
            last, tip = None, origin + length * np.array([math.cos(angle), math.sin(angle)])
        else:
            last, tip = self.locate(end, f"the end of {what}")
            length, angle = math.dist(origin, tip), math.atan2(*(tip - origin)[::-1])
        if length <= 1e-12 * np.abs(origin).max():
            raise SceneError(f"{what} has no length: it starts and ends at ({origin[0]:g}, {origin[1]:g})")
        mass = inputs.not_negative(length if mass is None else mass, f"the mass of {what}")
        inertia = inputs.not_negative(
            length * length if inertia is None else inertia, f"the inertia of {what}"
        )
        name = inputs.new_name(name, default, self.taken)
        return Shape(name, parent, first, last, origin, tip, angle, length, mass, inertia)

    def carries(self, turn: int | None, vertex: Vertex) -> bool:
        """Whether the vertex is a point of the rigid body that turns with that coordinate."""
        if turn is None:
            return not self.blueprint.tracks[vertex.index].arms
        return any(link._turn == turn and vertex in (link.start, link.end) for link in self.blueprint.links)

    def vertex(self, position: np.ndarray, track: Track, carrier: int | None, name: str) -> Vertex:
        blueprint = self.blueprint
        x, y = position.tolist()
        blueprint.vertices.append(Vertex(len(blueprint.vertices), name, blueprint.owner, (x, y), carrier))
        blueprint.tracks.append(track)
        return blueprint.vertices[-1]

    def free(self, shape: Shape, velocity: np.ndarray, spin: float) -> Link:
        x, y, turn = range(len(self.blueprint.rates), len(self.blueprint.rates) + 3)
        self.blueprint.rates += [*velocity, spin]
        centre = (shape.origin + shape.tip) / 2
        track = Track(centre, {x: np.array([1.0, 0.0]), y: np.array([0.0, 1.0])}, {})
        track = track.offset_by(turn, shape.origin - centre)
        return self._finish(shape, self._own_end(shape, "start", track), turn)

    def hinged(self, shape: Shape, spin: float) -> Link:
        rates, parent = self.blueprint.rates, shape.parent
        rates.append(spin + (0.0 if parent is None or parent._turn is None else rates[parent._turn]))
        return self._finish(shape, self._start_on_parent(shape), len(rates) - 1)

    def fixed(self, shape: Shape) -> Link:
        return self._finish(shape, self._start_on_parent(shape), shape.parent._turn if shape.parent else None)

    def _start_on_parent(self, shape: Shape) -> Vertex:
        if shape.start is not None:
            return shape.start
        name, parent = inputs.new_name(None, f"{shape.name}.start", self.taken), shape.parent
        if parent is None:
            return self.vertex(shape.origin, Track(shape.origin, {}, {}), None, name)
        track = self.blueprint.tracks[parent.start.index]
        track = track.offset_by(parent._turn, shape.origin - parent.start.position)
        vertex = self.vertex(shape.origin, track, parent.index, name)
        self.blueprint.ties.append((vertex.index, parent.start.index))
        return vertex

    def _own_end(self, shape: Shape, which: str, track: Track) -> Vertex:
        """A new vertex of the link. It is pinned to the existing one that the user named, if any."""
        given, position = (shape.start, shape.origin) if which == "start" else (shape.end, shape.tip)
        name = inputs.new_name(None, f"{shape.name}.{which}", self.taken)
        vertex = self.vertex(position, track, len(self.blueprint.links), name)
        if given is not None:
            label = f"the pin of {name!r} to {given.name!r}"
            self.blueprint.holds += [Hold(vertex.index, axis, 0.0, given.index, label) for axis in (0, 1)]
            self.blueprint.ties.append((vertex.index, given.index))
        return vertex

    def _finish(self, shape: Shape, start: Vertex, turn: int | None) -> Link:
        blueprint = self.blueprint
        if shape.end is not None and self.carries(turn, shape.end):
            end = shape.end
        else:
            end = self._own_end(
                shape, "end", blueprint.tracks[start.index].offset_by(turn, shape.tip - shape.origin)
            )
        sizes = shape.length, shape.mass, shape.inertia
        link = Link(len(blueprint.links), shape.name, blueprint.owner, start, end, *sizes, shape.angle, turn)
        blueprint.links.append(link)
        return link
