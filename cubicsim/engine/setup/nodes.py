"""Numbers the nodes, and gives them their masses and their first state."""

from typing import Any

import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.building.ordering import compact_order
from cubicsim.description.description import Description
from cubicsim.description.masses import starting_velocities, vertex_measures
from cubicsim.description.surface import Surface
from cubicsim.engine.dofs import vertices
from cubicsim.engine.linear import schwarz
from cubicsim.engine.scene import Range
from cubicsim.engine.setup.levels import Levels, Tables
from cubicsim.kernel.tables import TILE
from cubicsim.linalg.double_float import split


def in_patches(points: np.ndarray, body: np.ndarray, firsts: Any) -> np.ndarray:
    """A place for each item, from its body's first on, such that each tile is compact."""
    order, places = compact_order(points, body), np.empty(len(points), np.int64)
    owners = body[order]
    places[order] = np.asarray(firsts)[owners] + np.arange(len(order)) - np.searchsorted(owners, owners)
    return places


class Nodes:
    """Bodies are numbered as in a run's frames: the meshes, and then the planes."""

    def __init__(self, description: Description) -> None:
        self.description, self.surface = description, Surface(description)
        bodies, surface = description.bodies, self.surface
        self.levels = Levels()
        firsts = [self.levels.add(len(body.mesh.points))[0] for body in bodies]
        self.of_vertex = in_patches(surface.points, surface.body_of, firsts)
        self.count = TILE * len(self.levels.parents)
        self.is_collider = np.array([body.kind == "collider" for body in bodies])
        self.spans = self.levels.spans(0, 0)  # in tiles
        self.body = self.by_node(surface.body_of, -1)
        none: Any = None
        self.numbering = Numbering(
            {body.name: body for body in bodies},
            surface.number_of,
            dict(zip(surface.names, surface.starts[:-1].tolist(), strict=False)),
            {},
            {},
            {body.name: vertex_measures(body) for body in bodies if body.kind != "collider"},
            none,
            none,
            0,
        )
        self.masses = np.concatenate(
            [body.density * body.sections * self.numbering.measures.get(body.name, 0) for body in bodies]
        )

    def by_node(self, by_vertex: np.ndarray, padding: float = 0) -> np.ndarray:
        rows = np.full((self.count, *by_vertex.shape[1:]), padding, by_vertex.dtype)
        rows[self.of_vertex] = by_vertex
        return rows

    def tables(self, dtype: Any) -> Tables:
        bodies = self.description.bodies
        # About each body's centre, so that float32 tells its shape wherever it is.
        rest, start = (
            self.by_node(np.concatenate([own - own.mean(axis=0) for own in shape]))
            for shape in ([body.rest_points for body in bodies], [body.mesh.points for body in bodies])
        )
        return self.levels.tables(schwarz.LEVELS, self.is_collider) | {
            vertices.ALL.ranges: Range(*self.spans.T),
            vertices.SOLVED.ranges: Range(*self.spans.T * ~self.is_collider),
            vertices.VERTEX: self.by_node(np.arange(len(self.of_vertex)), -1),
            vertices.MASS: self.by_node(self.masses),
            vertices.MOTION.velocity: self.by_node(starting_velocities(self.description)),
            vertices.START: start,
            **dict(zip((vertices.REST, vertices.REST_REMAINDER), split(rest, dtype), strict=True)),
            **positions(self.by_node(self.surface.points), dtype),
        }


def positions(exact: np.ndarray, dtype: Any) -> Tables:
    value, remainder = split(exact, dtype)
    return {vertices.VALUE: value} | dict.fromkeys(
        (vertices.REMAINDER, vertices.TRIAL, vertices.SAFE), remainder
    )
