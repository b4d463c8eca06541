"""Numbers the nodes, and gives them their masses and their first state."""

from typing import Any

import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.building.ordering import compact_order
from cubicsim.building.spins import spin_measures, spin_vertices, unrolled
from cubicsim.description.description import Description
from cubicsim.description.masses import affine_weights, rigid_frame, starting_velocities, vertex_measures
from cubicsim.description.surface import Surface
from cubicsim.engine.dofs import rigid, vertices
from cubicsim.engine.linear import cg, matrix, schwarz, subspace
from cubicsim.engine.scene import Range
from cubicsim.engine.setup.levels import Levels, Tables, tiles_for
from cubicsim.kernel.tables import TILE
from cubicsim.linalg.double_float import split
from cubicsim.engine.potentials.parameters import ELASTIC

_SETTLING = 0.1  # s: for which a jointed body's error in acceleration stays within the tolerance


def in_patches(points: np.ndarray, body: np.ndarray, firsts: Any) -> np.ndarray:
    """A place for each item, from its body's first on, such that each tile is compact."""
    order, places = compact_order(points, body), np.empty(len(points), np.int64)
    owners = body[order]
    places[order] = np.asarray(firsts)[owners] + np.arange(len(order)) - np.searchsorted(owners, owners)
    return places


class Nodes:
    """Bodies are numbered as in a run's frames: the meshes, and then the planes.

    A rigid body has a tile for its frame, and then those of its vertices. After all the bodies come the
    world's nodes, which never move: one for each joint, and one at the origin.
    """

    def __init__(self, description: Description) -> None:
        self.description, self.surface = description, Surface(description)
        bodies, surface = description.bodies, self.surface
        self.levels = Levels()
        self.is_collider, self.is_rigid = (
            np.array([body.kind == kind for body in bodies]) for kind in ("collider", "rigid")
        )
        self.sizes = np.diff(surface.starts)
        # Each spin's vertex, and the one at its segment's other end.
        segments = [body.mesh.edges + surface.starts[row] for row, body in enumerate(bodies) if body.twist]
        self.segments = np.concatenate([np.zeros((0, 2), np.int64), *segments])
        owners = np.append(surface.body_of, surface.body_of[self.segments[:, 0]])
        counts = np.bincount(owners) + TILE * self.is_rigid
        firsts = np.array(
            [
                self.levels.add(count)[0] if body.kind in ELASTIC else self.levels.add_flat(count)
                for body, count in zip(bodies, counts.tolist(), strict=True)
            ]
        )
        points = np.vstack([surface.points, surface.points[self.segments[:, 0]]])
        for row in np.unique(owners[len(surface.points) :]):
            own = np.flatnonzero(owners == row)
            own = own[np.append(surface.used[surface.span(row)], np.ones(len(bodies[row].mesh.edges), bool))]
            points[own] = unrolled(bodies[row], points[own])
        places = in_patches(points, owners, firsts + TILE * self.is_rigid)
        self.of_vertex, self.of_spin = np.split(places, [len(surface.points)])
        self.of_frame = firsts[self.is_rigid, None] + np.arange(4)
        self.spans = self.levels.spans(0, 0)  # in tiles
        world = TILE * len(self.levels.parents) + np.arange(len(description.joints) + 1)
        self.count = int(world[0]) + TILE * tiles_for(len(world))
        self.body = self.with_spins(self.by_node(surface.body_of, -1))
        self.body[self.of_frame] = np.flatnonzero(self.is_rigid)[:, None]

        frames = {body.name: rigid_frame(body) for body in bodies if body.kind == "rigid"}
        measures = {body.name: vertex_measures(body) for body in bodies if body.kind in ELASTIC}
        nodes = {name: self.of_vertex[surface.span(surface.number_of[name])] for name in measures}
        for name in (body.name for body in bodies if body.twist):
            nodes[name] = places[owners == surface.number_of[name]]
        nodes |= dict(zip(frames, self.of_frame, strict=True))
        self.points = self.with_spins(self.by_node(surface.points))
        self.points[self.of_frame] = np.reshape([frame.nodes for frame in frames.values()], (-1, 4, 3))
        self.points[world[:-1]] = np.reshape([joint.point for joint in description.joints], (-1, 3))
        first_vertex = dict(zip(surface.names, surface.starts[:-1].tolist(), strict=False))
        named = {body.name: body for body in bodies}
        self.numbering = Numbering(
            named, surface.number_of, first_vertex, nodes, frames, measures, world, self.points, 0
        )
        self.masses = np.zeros(self.count)
        for name, measure in measures.items():
            body, own = named[name], nodes[name]
            density = body.at_vertices("density") * body.sections
            self.masses[own[: len(measure)]] = density * measure
            if body.twist:
                self.masses[own[len(measure) :]] = density[spin_vertices(body)] * spin_measures(body)
        for name, frame in frames.items():
            self.masses[nodes[name]] = named[name].density * (named[name].thickness or 1) * frame.volume / 4
        self.body_masses = np.bincount(self.body + 1, self.masses, len(bodies) + 1)[1:]

    def by_node(self, by_vertex: np.ndarray, padding: float = 0) -> np.ndarray:
        rows = np.full((self.count, *by_vertex.shape[1:]), padding, by_vertex.dtype)
        rows[self.of_vertex] = by_vertex
        return rows

    def with_spins(self, by_node: np.ndarray) -> np.ndarray:
        """In which each spin's node has its vertex's row."""
        rows = by_node.copy()
        rows[self.of_spin] = by_node[self.of_vertex[self.segments[:, 0]]]
        return rows

    def factors(self, name: str) -> np.ndarray:
        """For each node, what its body's number is multiplied by."""
        bodies = self.description.bodies
        if not any(each.name == name for body in bodies for each in body.variation):
            return np.ones(self.count)
        return self.by_node(np.concatenate([body.factors(name) for body in bodies]), 1)

    def tables(self, dtype: Any) -> Tables:
        bodies = self.description.bodies
        # About each body's centre, so that float32 tells its shape wherever it is.
        rest, start = (
            self.by_node(np.concatenate([own - own.mean(axis=0) for own in shape]))
            for shape in ([body.rest_points for body in bodies], [body.mesh.points for body in bodies])
        )
        first, last = self.spans.T
        jointed = {
            self.surface.number_of.get(name) for each in self.description.joints for name in each.bodies
        }
        tighter = (
            np.isin(self.body, [row for row in jointed if row is not None])
            * _SETTLING
            / self.description.settings.dt
        )
        return self.levels.tables(schwarz.LEVELS, self.is_collider | self.is_rigid) | {
            vertices.ALL.ranges: Range(first, last),
            vertices.SOLVED.ranges: Range(
                first, np.where(self.is_rigid | self.is_collider, first + self.is_rigid, last)
            ),
            vertices.VERTEX: self.by_node(np.arange(len(self.of_vertex)), -1),
            vertices.MASS: self.masses,
            cg.BOUNDING_MASS: self.with_spins(self.masses) / np.maximum(tighter, 1),
            vertices.START: start,
            **dict(zip((vertices.REST, vertices.REST_REMAINDER), split(rest, dtype), strict=True)),
            **positions(self.points, dtype),
            **self._frames(),
        }

    def _frames(self) -> Tables:
        """Of the rigid bodies, and all the velocities."""
        numbering, first = self.numbering, self.spans[:, 0]
        velocities = self.with_spins(self.by_node(starting_velocities(self.description)))
        weights, extents = np.zeros((self.count, 4)), np.zeros((len(first), 3))
        for name, frame in numbering.frames.items():
            body, row = numbering.bodies[name], numbering.row[name]
            weights[self.of_vertex[self.surface.span(row)]] = affine_weights(frame.nodes, body.mesh.points).T
            arms, extents[row] = frame.nodes - frame.nodes.mean(axis=0), frame.extents
            velocities[numbering.nodes[name]] = body.velocity + np.cross(body.spin, arms)
        planes = [-1] * len(self.description.planes)
        return {
            vertices.MOTION.velocity: velocities,
            rigid.FIRST_NODE: [*np.where(self.is_rigid, TILE * first, -1), *planes],
            rigid.EXTENTS: extents,
            rigid.CARRIED.ranges: Range(first + 1, TILE * (first + 1) + self.sizes * self.is_rigid),
            rigid.WEIGHTS: weights,
            rigid.EXACT_WEIGHTS: weights[:, 1:],
            subspace.IS_CONFINED: self.is_rigid,
            matrix.OWN.mass: self.by_node((self.body_masses * self.is_rigid)[self.surface.body_of]),
        }


def positions(exact: np.ndarray, dtype: Any) -> Tables:
    value, remainder = split(exact, dtype)
    return {vertices.VALUE: value} | dict.fromkeys(
        (vertices.REMAINDER, vertices.TRIAL, vertices.SAFE), remainder
    )
