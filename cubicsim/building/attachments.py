"""The elements of attachments and soft pins, whose corners are nodes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cubicsim.building.mechanisms import vertex_sizes
from cubicsim.building.nodes import Nodes
from cubicsim.description.description import Attachment, Pin
from cubicsim.description.masses import affine_weights, simplices
from cubicsim.engine.potentials.library.attachments import GIVE, Place
from cubicsim.engine.potentials.library.rod_grips import Grip
from cubicsim.engine.potentials.potential import Group
from cubicsim.mesh.embedding import embed
from cubicsim.mesh.footing import coordinates, footing


def groups(nodes: Nodes) -> Iterator[tuple[str, str, Group]]:
    """Each group, after its potential and the source whose material it takes."""

    def group(
        name: str, own: np.ndarray, others: np.ndarray, carried: Any, until: float | None = None
    ) -> Group:
        ones = np.ones(len(own))
        fields: list[Any] = [
            *carried,
            *vertex_sizes(nodes.named[name])[:, own],
            ones * (until is not None) > 0,
        ]
        corners = np.column_stack([nodes.held[nodes.vertices_of(name, own)], others])
        return Group(corners, Place(*fields, ones * (np.inf if until is None else until)))  # type: ignore[arg-type, call-arg]

    def level(weights: list[float], count: int) -> tuple[np.ndarray, ...]:
        return np.outer(weights, np.ones(count)), *np.zeros((2, count))

    description, surface = nodes.description, nodes.surface
    links: list[Pin | Attachment] = [*description.tethers]
    for entry, link in enumerate(
        links + [each for each in description.attachments if each.stiffness is None]
    ):
        own, count = link.vertices, len(link.vertices)
        if isinstance(link, Pin):
            made = group(
                link.body, own, np.full((count, 4), nodes.world[-1]), level([1, 0, 0, 0], count), link.until
            )
        else:
            made = group(link.body, own, *_carried(nodes.named[link.body].mesh.points[own], link.to, nodes))
        yield "attachments" if link.stiffness is None else "tethers", link.body, made._replace(entry=entry)
    for row in np.unique(surface.body_of[nodes.handled]):
        own = nodes.handled[surface.body_of[nodes.handled] == row]
        frames, name = nodes.of_frame[nodes.body_of_vertex[own]], surface.names[row]
        yield "attachments", name, group(name, own - surface.starts[row], frames, level([0.25] * 4, len(own)))
    yield from _grips(nodes)


def _grips(nodes: Nodes) -> Iterator[tuple[str, str, Group]]:
    """For the segments of twisting rods that a rigid body holds by both ends."""
    held = defaultdict(list)
    for link in nodes.description.attachments:
        if nodes.named[link.body].twist and link.to in nodes.frames and link.stiffness is None:
            held[link.body, link.to].append(link.vertices)
    for (name, to), vertices in held.items():
        body, frame = nodes.named[name], nodes.frames[to]
        segments = np.flatnonzero(np.isin(body.mesh.edges, np.concatenate(vertices)).all(axis=1))
        if not len(segments):
            continue
        first, second = body.mesh.edges[segments].T
        tangents = (body.mesh.points[second] - body.mesh.points[first]).T
        directors = np.cross(tangents, np.eye(3)[:, abs(tangents).argmin(axis=0)], axis=0)
        axes = np.stack([own / np.linalg.norm(own, axis=0) for own in (tangents, directors)])
        weights = np.linalg.inv((frame.nodes[1:] - frame.nodes[0]).T) @ axes
        weights = np.concatenate([-weights.sum(axis=1, keepdims=True), weights], axis=1)
        own = nodes.of_source[name][np.column_stack([first, len(body.mesh.points) + segments])]
        corners = np.hstack([own, np.tile(nodes.of_source[to], (len(own), 1))])
        yield "rod_grips", name, Group(corners, Grip(simplices(body)[1][segments], weights))


def _carried(points: np.ndarray, name: str, nodes: Nodes) -> tuple[np.ndarray, tuple[Any, Any, Any]]:
    """The four nodes of a body that carry each point, and the first three fields of its `Place`."""
    mesh, own = nodes.named[name].mesh, nodes.of_source[name]
    level = np.zeros(len(points)), np.zeros(len(points))
    if name in nodes.frames:
        return np.tile(own, (len(points), 1)), (
            affine_weights(nodes.frames[name].nodes, points),
            *level,
        )
    if len(mesh.tets):
        corners, weights = embed(points, mesh.points, mesh.tets)
        return own[corners], (weights.T, *level)
    corners = footing(points, mesh).corners
    first, second, third = mesh.points[corners.T]
    weights, left = coordinates(points, mesh.points[corners])
    normals = np.cross(second - first, third - second)
    areas = np.linalg.norm(normals, axis=1)
    heights = np.einsum("qi,qi->q", left, normals) / np.where(areas > 0, areas, 1)
    weights[areas == 0] @= [[1, 0, 0], [0, 1, 0], [0, 1, 0]]  # a segment's second end is there twice
    rings = np.linalg.norm(left, axis=1) * (areas == 0)
    rings[rings < GIVE * nodes.description.settings.gap] = (
        0  # within what the attachment gives, it is on the line
    )
    return own[corners[:, [0, 1, 2, 2]]], (np.pad(weights.T, ((0, 1), (0, 0))), heights, rings)
