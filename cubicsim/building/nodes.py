"""Numbers the engine's bodies and nodes, and gives them their first state."""

from typing import Any, NamedTuple

import numpy as np

from cubicsim.building.levels import Levels, Tables, tiles_for
from cubicsim.building.ordering import compact_order
from cubicsim.building.spins import TRACE, spin_measures, unrolled
from cubicsim.description.description import Description
from cubicsim.description.masses import (
    affine_weights,
    rigid_frame,
    spread_four,
    starting_velocities,
    vertex_measures,
)
from cubicsim.description.surface import Surface
from cubicsim.engine import entering, report
from cubicsim.engine.dofs import rigid, rounds, vertices
from cubicsim.engine.dofs.frames import TETRAHEDRON
from cubicsim.engine.linear import schwarz, subspace
from cubicsim.engine.potentials.parameters import ELASTIC
from cubicsim.engine.scene import Range
from cubicsim.kernel.tables import TILE


class Cores(NamedTuple):
    """The ends of the spheres and the capsules, each a node that its body carries."""

    round: np.ndarray  # (ends,)
    points: np.ndarray  # (ends, 3), m
    lines: np.ndarray  # (rounds, 2): each one's ends. A sphere has one, twice.

    @staticmethod
    def of(surface: Surface) -> "Cores":
        ends = surface.rounds.ends
        counts = 1 + (ends[:, 0] != ends[:, 1]).any(axis=1)
        last = np.cumsum(counts) - 1
        points = ends[np.arange(2) < counts[:, None]]
        return Cores(
            np.repeat(np.arange(len(ends)), counts), points, np.column_stack([last + 1 - counts, last])
        )


def in_patches(points: np.ndarray, body: np.ndarray, firsts: Any) -> np.ndarray:
    """A place for each item, from its body's first on, such that each tile is compact."""
    order, places = compact_order(points, body), np.empty(len(points), np.int64)
    owners = body[order]
    places[order] = np.asarray(firsts)[owners] + np.arange(len(order)) - np.searchsorted(owners, owners)
    return places


class Nodes:
    """A *source* is a body of the scene, numbered as in a run's frames: the meshes, and then the planes.

    Each is one body of the engine, but for grains. Each grain is a rigid sphere, and those that are held
    by their centres have a *handle* there: a node of a further body, attached to the sphere.

    A rigid body has a tile for its frame, and then those of its vertices. After all the bodies come the
    world's nodes, which never move: one for each joint, and one at the origin.
    """

    def __init__(self, description: Description) -> None:
        self.description, self.surface = description, Surface(description)
        self.cores, self.levels = Cores.of(self.surface), Levels()
        self.named = {body.name: body for body in description.bodies}
        self._number_bodies()
        self._number_nodes()
        self._weigh()

    def _number_bodies(self) -> None:
        description, surface = self.description, self.surface
        kinds, sizes = np.array([body.kind for body in description.bodies]), np.diff(surface.starts)
        links: list[Any] = [*description.pins, *description.attachments]
        held = [surface.starts[surface.number_of[link.body]] + link.vertices for link in links]
        held += [
            (seam.vertices + surface.starts[[surface.number_of[name] for name in seam.bodies]]).ravel()
            for seam in description.stitches
        ]
        is_grain = (kinds == "grains")[surface.body_of]
        self.handled = np.unique(np.concatenate([np.zeros(0, np.int64), *held]))
        self.handled = self.handled[is_grain[self.handled]]
        has_handles = np.isin(np.arange(len(kinds)), surface.body_of[self.handled])
        counts = np.append(np.where(kinds == "grains", sizes, 1) + has_handles, [1] * len(description.planes))
        self.source = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
        self.first_body = np.searchsorted(self.source, np.arange(len(counts) + 1))
        self.meshes = len(self.source) - len(description.planes)
        within = np.arange(len(is_grain)) - surface.starts[surface.body_of]
        self.body_of_vertex = self.first_body[surface.body_of] + within * is_grain
        self._handlers = self.first_body[surface.body_of[self.handled] + 1] - 1
        kinds = kinds[self.source[: self.meshes]].astype("U8")
        kinds[self._handlers] = "handles"
        self.is_collider, self.is_rigid = kinds == "collider", np.isin(kinds, ("rigid", "grains"))

    def _number_nodes(self) -> None:
        surface, bodies = self.surface, self.description.bodies
        # Each spin's vertex, and the one at its segment's other end.
        segments = [body.mesh.edges + surface.starts[row] for row, body in enumerate(bodies) if body.twist]
        self.segments = np.concatenate([np.zeros((0, 2), np.int64), *segments])
        riders = np.concatenate([np.arange(len(surface.points)), self.segments[:, 0], self.handled])
        owners = np.concatenate(
            [self.body_of_vertex[riders], self.body_of_vertex[surface.rounds.first[self.cores.round]]]
        )
        owners[len(riders) - len(self.handled) : len(riders)] = self._handlers
        counts, is_flat = np.bincount(owners) + TILE * self.is_rigid, self.is_rigid | self.is_collider
        firsts = np.array(
            [
                self.levels.add_flat(count) if flat else self.levels.add(count)[0]
                for flat, count in zip(is_flat.tolist(), counts.tolist(), strict=True)
            ]
        )
        points = np.vstack([surface.points[riders], self.cores.points])
        ordered = points.copy()
        for row in np.unique(surface.body_of[self.segments[:, 0]]):
            own = np.flatnonzero(owners == self.first_body[row])
            own = own[np.append(surface.used[surface.span(row)], np.ones(len(bodies[row].mesh.edges), bool))]
            ordered[own] = unrolled(bodies[row], points[own])
        places = in_patches(ordered, owners, firsts + TILE * self.is_rigid)
        self.of_vertex, self.of_spin, self.of_handle, self.of_end = np.split(
            places, np.cumsum([len(surface.points), len(self.segments), len(self.handled)])
        )
        self.of_frame = firsts[:, None] + np.arange(4)  # of each body, if it is rigid
        self._carried = Range(firsts // TILE + 1, np.where(self.is_rigid, firsts + counts, 0))
        self.spans = self.levels.spans(0, 0)  # in tiles
        self.world = TILE * len(self.levels.parents) + np.arange(len(self.description.joints) + 1)
        self.count = int(self.world[0]) + TILE * tiles_for(len(self.world))
        self.body, self.rides, self.points = (
            np.full(self.count, -1),
            np.full(self.count, -1),
            np.zeros((self.count, 3)),
        )
        self.body[places], self.rides[places[: len(riders)]], self.points[places] = owners, riders, points
        self.body[self.of_frame[self.is_rigid]] = np.flatnonzero(self.is_rigid)[:, None]
        self.points[self.world[:-1]] = np.reshape([joint.point for joint in self.description.joints], (-1, 3))
        self.radius = np.zeros(self.count)  # of the sphere or the capsule that a node carries
        self.radius[self.of_end] = surface.rounds.radius[self.cores.round]
        self.radius[self.of_vertex[surface.grains]] = surface.offset[surface.grains]
        self.held = self.of_vertex.copy()  # the node by which each vertex is pinned or tied
        self.held[self.handled] = self.of_handle

    def _weigh(self) -> None:
        """A node's mass is its measure, times its source's density and section."""
        surface = self.surface
        self.measures, self.extents = np.zeros(self.count), np.zeros((self.meshes, 3))
        self.frames = {name: rigid_frame(body) for name, body in self.named.items() if body.kind == "rigid"}
        self.of_source: dict[str, np.ndarray] = {}  # the nodes that a moving source's elements are on
        for row, body in enumerate(self.description.bodies):
            own, first = surface.span(row), self.first_body[row]
            if body.kind in ELASTIC:
                spins = self.of_spin[surface.body_of[self.segments[:, 0]] == row]
                nodes = np.append(self.of_vertex[own], spins)
                self.measures[nodes] = np.append(
                    vertex_measures(body), spin_measures(body) if body.twist else []
                )
            elif body.kind == "rigid":
                nodes, frame = self.of_frame[first], self.frames[body.name]
                self.points[nodes], self.measures[nodes], self.extents[first] = (
                    frame.nodes,
                    frame.volume / 4,
                    frame.extents,
                )
            elif body.kind == "grains":
                grains, extent = self.body_of_vertex[own], body.radius / 5**0.5
                nodes, self.extents[grains] = self.of_frame[grains], extent
                self.points[nodes] = body.mesh.points[:, None] + extent * TETRAHEDRON
                self.measures[nodes] = vertex_measures(body)[:, None] / 4
            else:
                continue
            self.of_source[body.name] = nodes.ravel()
        self.measures[self.of_handle] = (
            TRACE * self.measures[self.of_frame[self.body_of_vertex[self.handled], 0]]
        )
        # The vertex whose numbers each node takes, where they vary over a body; or -1.
        self.sampled = self.rides.copy()
        self.sampled[self.of_frame[self.body_of_vertex[surface.grains]]] = surface.grains[:, None]

    def vertices_of(self, name: str, own: np.ndarray) -> np.ndarray:
        """Some of a source's, in the scene's numbering."""
        return self.surface.starts[self.surface.number_of[name]] + own

    def by_node(self, by_vertex: np.ndarray, padding: float = 0) -> np.ndarray:
        rows = np.full((self.count, *by_vertex.shape[1:]), padding, by_vertex.dtype)
        rows[self.of_vertex] = by_vertex
        return rows

    def tables(self) -> Tables:
        first, last = self.spans.T
        is_flat = self.is_rigid | self.is_collider
        return self.levels.tables(schwarz.LEVELS, is_flat) | {
            vertices.ALL.ranges: Range(first, last),
            vertices.SOLVED.ranges: Range(first, np.where(is_flat, first + self.is_rigid, last)),
            vertices.VERTEX: self.by_node(np.arange(len(self.of_vertex)), -1),
            vertices.NODE: self.of_vertex,
            entering.RIDES: self.rides,
            **self._frame_tables(),
            **self._round_tables(),
        }

    def _frame_tables(self) -> Tables:
        weights, corners = np.zeros((self.count, 4)), np.zeros((self.meshes, 4), np.int64)
        weights[self.of_vertex[self.surface.grains]] = 0.25
        corners[self.body_of_vertex] = np.arange(len(self.of_vertex))[:, None]
        of_corners, places = np.zeros((self.meshes, 4, 3)), np.append(self.of_vertex, self.of_end)
        places = places[np.argsort(self.body[places], kind="stable")]
        ends = np.searchsorted(self.body[places], np.arange(self.meshes + 1))
        for name, frame in self.frames.items():
            body, mesh = self.first_body[self.surface.number_of[name]], self.named[name].mesh
            own, spread = (
                places[ends[body] : ends[body + 1]],
                spread_four(mesh.points, np.unique(mesh.triangles)),
            )
            weights[own], corners[body] = (
                affine_weights(frame.nodes, self.points[own]).T,
                self.vertices_of(name, spread),
            )
            of_corners[body] = affine_weights(mesh.points[spread], frame.nodes)[1:].T
        return {
            rigid.FIRST_NODE: [
                *np.where(self.is_rigid, self.of_frame[:, 0], -1),
                *[-1] * len(self.description.planes),
            ],
            rigid.EXTENTS: self.extents,
            rigid.CARRIED.ranges: self._carried,
            rigid.WEIGHTS: weights,
            rigid.EXACT_WEIGHTS: weights[:, 1:],
            subspace.IS_CONFINED: self.is_rigid,
            entering.CORNERS: corners,
            entering.CORNER_WEIGHTS: of_corners,
        }

    def _round_tables(self) -> Tables:
        own, grains, (a, b) = self.surface.rounds, self.surface.grains, self.cores.lines.T
        is_ball, drawn = np.zeros(self.count, bool), np.zeros((self.count, 2), np.int64)
        is_ball[self.of_end[a[a == b]]] = is_ball[self.of_vertex[grains]] = True
        counts = np.diff(np.append(np.searchsorted(own.drawn, own.first), len(own.drawn)))
        drawn[self.of_end] = np.column_stack([own.first, own.first + counts])[self.cores.round]
        is_sphere = np.isin(np.arange(self.meshes), self.body[is_ball])
        is_sphere &= np.ptp(self.extents, axis=1) < 1e-6 * self.extents[:, 0]
        return {
            rounds.RADIUS: self.radius,
            vertices.IS_BALL: is_ball,
            report.DRAWN: Range(*drawn.T),
            rigid.IS_SPHERE: is_sphere,
        }

    def velocities(self) -> np.ndarray:
        """At the start."""
        velocities = np.where(self.rides[:, None] >= 0, starting_velocities(self.description)[self.rides], 0)
        bodies, nodes = (
            self.description.bodies,
            np.flatnonzero(np.append(self.is_rigid, False)[self.body] & (self.rides < 0)),
        )
        owners, spins = self.body[nodes], np.array([body.spin for body in bodies], float)
        centres = self.points[self.of_frame[owners]].mean(axis=1)
        linear = np.array([body.velocity for body in bodies], float)[self.source[owners]]
        is_grain = np.array([body.kind == "grains" for body in bodies])[self.source[owners]]
        linear[is_grain] = velocities[self.of_frame[owners[is_grain], 0] + TILE]
        velocities[nodes] = linear + np.cross(spins[self.source[owners]], self.points[nodes] - centres)
        return velocities


def split(exact: Any, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """As a double-float."""
    value = np.asarray(exact).astype(dtype)
    return value, np.asarray(exact - value.astype(np.float64), dtype)
