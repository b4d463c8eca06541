"""Rigid links in a plane, with hinges, constraints and impacts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim import inputs
from cubicsim.lowdim.planar.blueprint import Blueprint, Hold
from cubicsim.lowdim.planar.building import Builder, Place
from cubicsim.lowdim.planar.motion import Motion
from cubicsim.lowdim.planar.parts import Link, Polygon, Track, Vertex
from cubicsim.lowdim.planar.simulation import simulate


class Linkage:
    """Links in the xy plane, with y up.

    A link runs from `start` to `end`, or from `start` for a `length` at an `angle`. The angle is in radians
    from the direction of its parent, the link that it starts on, or else from the x axis. Its `mass` and its
    `inertia` about its centre are its length and its length squared unless given.
    """

    def __init__(self, gravity: float = 9.81, restitution: float = 1.0) -> None:
        restitution = inputs.finite(restitution, "restitution")
        if not 0 <= restitution <= 1:
            raise SceneError(f"restitution must be from 0 to 1, but is {restitution:g}")
        self._blueprint = Blueprint(self, inputs.finite(gravity, "gravity"), restitution)
        self._builder = Builder(self._blueprint)

    def add_vertex(self, position: Sequence[float] | np.ndarray, name: str | None = None) -> Vertex:
        """A point that stays put: a pivot, or on its own an obstacle."""
        point = inputs.pair(position, "a vertex's position")
        name = inputs.new_name(name, f"vertex{len(self._blueprint.vertices)}", self._builder.taken)
        return self._builder.vertex(point, Track(point, {}, {}), None, name)

    def add_free_link(
        self,
        start: Place | Link,
        end: Place | None = None,
        *,
        angle: float | None = None,
        length: float | None = None,
        velocity: Sequence[float] | np.ndarray = (0.0, 0.0),
        angular_velocity: float = 0.0,
        mass: float | None = None,
        inertia: float | None = None,
        name: str | None = None,
    ) -> Link:
        """Three degrees of freedom. `velocity` is that of its centre."""
        rates = inputs.pair(velocity, "velocity"), inputs.finite(angular_velocity, "angular_velocity")
        return self._builder.free(
            self._builder.shape(start, end, angle, length, None, mass, inertia, name), *rates
        )

    def add_hinged_link(
        self,
        start: Place | Link,
        end: Place | None = None,
        *,
        angle: float | None = None,
        length: float | None = None,
        parent: Link | None = None,
        angular_velocity: float = 0.0,
        mass: float | None = None,
        inertia: float | None = None,
        name: str | None = None,
    ) -> Link:
        """One degree of freedom: it turns about its start. `angular_velocity` adds to its parent's."""
        spin = inputs.finite(angular_velocity, "angular_velocity")
        return self._builder.hinged(
            self._builder.shape(start, end, angle, length, parent, mass, inertia, name), spin
        )

    def add_fixed_link(
        self,
        start: Place | Link,
        end: Place | None = None,
        *,
        angle: float | None = None,
        length: float | None = None,
        parent: Link | None = None,
        mass: float | None = None,
        inertia: float | None = None,
        name: str | None = None,
    ) -> Link:
        """No degree of freedom: part of its parent's rigid shape, or without a parent a wall."""
        return self._builder.fixed(
            self._builder.shape(start, end, angle, length, parent, mass, inertia, name)
        )

    def add_polygon(
        self,
        points: Sequence[Sequence[float]] | np.ndarray,
        *,
        velocity: Sequence[float] | np.ndarray = (0.0, 0.0),
        angular_velocity: float = 0.0,
        mass: float | None = None,
        name: str | None = None,
    ) -> Polygon:
        """A rigid outline. `velocity` is that of its centre of mass; `mass` scales all its sides alike."""
        builder = self._builder
        corners = _corners(points)
        sides = np.roll(corners, -1, axis=0) - corners
        lengths = np.hypot(*sides.T)
        density = 1.0 if mass is None else inputs.positive(mass, "a polygon's mass") / lengths.sum()
        spin, centres = inputs.finite(angular_velocity, "angular_velocity"), corners + sides / 2
        lever = centres[0] - lengths @ centres / lengths.sum()
        first_velocity = inputs.pair(velocity, "velocity") + spin * np.array([-lever[1], lever[0]])
        name = inputs.new_name(name, f"polygon{len(self._blueprint.links)}", builder.taken)
        links: list[Link] = []
        for side, length in enumerate(lengths):
            start = links[-1] if links else corners[0]
            end = corners[side + 1] if side + 1 < len(corners) else links[0].start
            sizes = density * length, density * length**2
            shape = builder.shape(start, end, None, None, None, *sizes, None, f"{name}.side{side}")
            links.append(builder.fixed(shape) if links else builder.free(shape, first_velocity, spin))
        return Polygon(tuple(link.start for link in links), tuple(links))

    def hold(self, vertex: Vertex, axis: str = "xy") -> None:
        """Keeps the vertex's "x", its "y" or both as they start."""
        vertex = inputs.owned(vertex, Vertex, self, "the vertex to hold")
        if not isinstance(axis, str) or axis not in ("x", "y", "xy"):
            raise SceneError(
                f"the axis on which to hold {vertex.name!r} must be 'x', 'y' or 'xy', not {axis!r}"
            )
        for letter in axis:
            index, label = "xy".index(letter), f"the hold on {letter} of {vertex.name!r}"
            self._blueprint.holds.append(Hold(vertex.index, index, vertex.position[index], None, label))

    def add_constraint(self, function: Callable[[Callable[[Any], Any]], Any]) -> None:
        """Keeps `function(position_of)`, one number or several, at 0. `position_of(vertex)` is its (x, y)."""
        if not callable(function):
            raise SceneError(f"a constraint must be a function f(position_of), not {function!r}")
        self._blueprint.constraints.append(function)

    def add_force(
        self, part: Vertex | Link, force: Sequence[float] | np.ndarray | Callable[[Any], Any]
    ) -> None:
        """A force (x, y), or a function of time that gives one, on a vertex or on a link's centre."""
        inputs.owned(part, Link if isinstance(part, Link) else Vertex, self, "the place of a force")
        force = force if callable(force) else inputs.pair(force, f"the force on {part.name!r}")
        self._blueprint.forces.append((part, force))

    def add_torque(self, link: Link, torque: float | Callable[[Any], Any]) -> None:
        """An anticlockwise torque, or a function of time that gives one."""
        inputs.owned(link, Link, self, "the place of a torque")
        torque = torque if callable(torque) else inputs.finite(torque, f"the torque on {link.name!r}")
        self._blueprint.torques.append((link, torque))

    def run(self, dt: float, duration: float) -> Motion:
        """Steps from the start, recording every `dt`. The linkage itself is left as it was."""
        return simulate(self._blueprint, dt, duration)


def _corners(points: Any) -> np.ndarray:
    if not np.iterable(points):
        raise SceneError(f"a polygon needs a list of points, not {points!r}")
    corners = np.array([inputs.pair(point, "a polygon's point") for point in points])
    if len(corners) > 3 and np.array_equal(corners[0], corners[-1]):
        corners = corners[:-1]
    if len(corners) < 3:
        raise SceneError(f"a polygon needs at least 3 points, but has {len(corners)}")
    lengths = np.hypot(*(np.roll(corners, -1, axis=0) - corners).T)
    if lengths.min() <= 1e-12 * np.abs(corners).max():
        raise SceneError(f"side {lengths.argmin()} of the polygon has no length: a point is given twice")
    return corners
