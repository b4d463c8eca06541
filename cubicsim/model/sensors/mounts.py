"""Where a frame that is fixed in a body has got to."""

from typing import Any, NamedTuple

import numpy as np

from cubicsim.building.nodes import Nodes, split, spread_four
from cubicsim.description.description import Sensor
from cubicsim.mesh.topology import used_vertices
from cubicsim.model.skeleton import cross, product
from cubicsim.model.state import State


class Place(NamedTuple):
    """Its origin is a double-float, so that a sensor is as precise far from the world's as near it."""

    value: Any  # (3,), m
    remainder: Any  # (3,), m
    axes: Any  # (3, 3), as rows

    def own(self, vectors: Any) -> Any:
        """In its axes."""
        return (self.axes * vectors[..., None, :]).sum(axis=-1)

    def towards(self, values: Any, remainders: Any) -> Any:
        """Points in its frame."""
        return self.own((values - self.value) + (remainders - self.remainder))


class Mount:
    """It follows three of its body's vertices, which are up to date also in a state that a user has set."""

    def __init__(self, nodes: Nodes, body: str, origin: Any, axes: Any = None) -> None:
        self._origin = np.array(origin, float)
        self._axes = np.eye(3) if axes is None else np.reshape(axes, (3, 3))
        self.corners = np.zeros(0, int)  # none, on the world and on a plane
        if body in nodes.named:
            mesh = nodes.named[body].mesh
            with np.errstate(invalid="ignore"):  # a flat collider has no fourth
                spread = spread_four(mesh.points, np.flatnonzero(used_vertices(mesh)))
            self.corners = nodes.vertices_of(body, spread[:3])
            points = nodes.surface.points[self.corners]
            triad = _triad(points[1:] - points[0], np)
            self._origin, self._axes = triad @ (self._origin - points[0]), self._axes @ triad.T

    @staticmethod
    def of(nodes: Nodes, sensor: Sensor) -> "Mount":
        return Mount(nodes, sensor.body, sensor.origin, sensor.axes)

    def place(self, state: State, xp: Any) -> Place:
        dtype = state.positions.dtype
        if not len(self.corners):
            return Place._make(xp.asarray(own, dtype) for own in (*split(self._origin, dtype), self._axes))
        values, remainders = (xp.asarray(own)[self.corners] for own in (state.positions, state._remainder))
        triad = _triad((values[1:] - values[0]) + (remainders[1:] - remainders[0]), xp)
        arm = product(self._origin[None].astype(dtype), triad)[0]
        return Place(values[0], remainders[0] + arm, product(self._axes.astype(dtype), triad))


def _triad(sides: Any, xp: Any) -> Any:
    """Three axes as rows, from two sides of a triangle."""
    x, z = (own / xp.sqrt((own**2).sum()) for own in (sides[0], cross(sides[0], sides[1])))
    return xp.stack([x, cross(z, x), z])
