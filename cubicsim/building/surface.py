"""What can touch: its elements, their margins, and which of them pass through which."""

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.nodes import Nodes
from cubicsim.description.description import Description
from cubicsim.description.surface import Surface
from cubicsim.description.tears import has_weak_seams
from cubicsim.engine.collision import broad_phase, candidates, tubes
from cubicsim.engine.dofs import vertices
from cubicsim.mesh.topology import unique_edges

_MARGIN = 0.2  # of a vertex's shortest edge: more would make candidates of a mesh's own neighbours


class Touching:
    """Its corners are nodes. A sphere is a line from its centre to itself, without the mesh that draws it."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, surface = nodes, nodes.surface.tangible
        faceted = ~np.isin(surface.triangles[:, 0], surface.rounds.drawn)
        self.triangles = nodes.of_vertex[surface.triangles[faceted]]
        self.lines = np.concatenate([nodes.of_vertex[surface.lines], nodes.of_end[nodes.cores.lines]])
        self.edges = np.concatenate([nodes.of_vertex[unique_edges(surface.triangles[faceted])], self.lines])
        self.margins = self._margins()

    def tables(self) -> Tables:
        nodes, surface, bodies = self._nodes, self._nodes.surface, self._nodes.description.bodies
        is_used = nodes.by_node(surface.tangible.used)
        is_used[nodes.of_vertex[surface.rounds.drawn]], is_used[nodes.of_end] = False, True
        # About each body's centre, so that float32 tells its shape wherever it is.
        shapes = [
            nodes.by_node(np.concatenate([own - own.mean(axis=0) for own in shape]))
            for shape in ([body.rest_points for body in bodies], [body.mesh.points for body in bodies])
        ]
        return {
            vertices.IS_USED: is_used,
            tubes.MARGIN: self.margins,
            candidates.SHAPES: np.stack(shapes, axis=1).reshape(-1, 3),
            broad_phase.EXCUSED: self.excused().ravel(),
            broad_phase.SEAM: np.arange(nodes.count),
        }

    def excused(self) -> np.ndarray:
        """(nodes, any): the bodies that each one's elements pass through, and then -1."""
        nodes = self._nodes
        if not nodes.description.overlaps:
            return np.zeros((0, 0))
        return nodes.by_node(np.append(nodes.first_body[:-1], -1)[nodes.surface.excused.T], -1)

    def labels(self) -> np.ndarray:
        """What shares a label doesn't collide: a node, a seam, a body with no self-contact, all colliders.

        Seams that can part are labelled as they go.
        """
        nodes, surface = self._nodes, self._nodes.surface
        joined = np.arange(nodes.count)
        if not has_weak_seams(nodes.description):
            lowest = np.full(len(nodes.of_vertex), nodes.count)
            np.minimum.at(lowest, surface.seam_of, nodes.of_vertex)
            joined[nodes.of_vertex] = lowest[surface.seam_of]
        renamed = np.arange(nodes.count)
        for row, body in enumerate(nodes.description.bodies):
            if body.kind in ("collider", "rigid") or not body.self_contact:
                own = joined[nodes.of_vertex[surface.span(row)]]
                renamed[own] = nodes.count if body.kind == "collider" else own[0]
        return renamed[joined]

    def _margins(self) -> np.ndarray:
        """How far each node may stray before pairs are looked for again."""
        nodes, (a, b), bodies = self._nodes, self.edges.T, self._nodes.description.bodies
        lengths = np.linalg.norm(nodes.points[a] - nodes.points[b], axis=1)
        lengths = np.where(nodes.radius[a] > 0, 2 * nodes.radius[a], lengths)
        shortest, source = np.full(nodes.count, lengths.max()), nodes.source[np.maximum(nodes.body, 0)]
        np.minimum.at(shortest, self.edges.ravel(), lengths.repeat(2))
        on_surface = np.unique(self.edges)
        sums, counts = (
            np.bincount(source[on_surface], own, len(bodies)) for own in (np.log(shortest[on_surface]), None)
        )
        typical = np.exp(sums / np.maximum(counts, 1))[source]  # the geometric mean
        is_still = np.array([body.kind == "collider" and body.script is None for body in bodies])[source]
        return np.where(
            is_still | (nodes.body < 0), 0, _MARGIN * np.clip(shortest, 0.5 * typical, 2 * typical)
        )


def exception_table(description: Description, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Each source's group; and for two groups their pair's number plus 1, 0, or -1 to pass through."""
    row = surface.number_of
    entries = [(joint.bodies, -1) for joint in description.joints if set(joint.bodies) <= row.keys()]
    entries += [
        (pair.bodies, index + 1 if pair.collide else -1) for index, pair in enumerate(description.pairs)
    ]
    entries += [((body.name, other), -1) for body in description.bodies for other in body.passes_through]
    entries += [
        ((body.name,) * 2, -1)
        for body in description.bodies
        if body.kind == "grains" and not body.self_contact
    ]
    ghosts = [row[body.name] for body in description.bodies if body.ghost]
    named = sorted({row[name] for names, _ in entries for name in names} | {*ghosts})
    group = np.zeros(len(row), np.int64)
    group[named] = 1 + np.arange(len(named))
    table = np.zeros((len(named) + 1, len(named) + 1), np.int64)
    for names, entry in entries:
        a, b = (group[row[name]] for name in names)
        table[a, b] = table[b, a] = -1 if table[a, b] < 0 else entry
    table[group[ghosts]] = table[:, group[ghosts]] = -1
    return group, table
