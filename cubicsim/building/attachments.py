"""The elements of attachments and soft pins, whose corners are nodes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.description.description import Attachment, Description, Pin
from cubicsim.description.masses import affine_weights, simplices, vertex_measures
from cubicsim.engine.potentials.potential import Group
from cubicsim.engine.potentials.library.attachments import GIVE, Place
from cubicsim.engine.potentials.library.rod_grips import Grip
from cubicsim.linalg.vectors import unit
from cubicsim.mesh.embedding import embed
from cubicsim.mesh.footing import coordinates, footing


def groups(description: Description, numbering: Numbering) -> Iterator[tuple[str, str, Group]]:
    """Each group, after its energy and the body whose material it takes."""

    @cache
    def sizes(name: str) -> np.ndarray:
        measures = vertex_measures(numbering.bodies[name])
        return np.stack([measures, measures ** (1 / (simplices(numbering.bodies[name])[0].shape[1] - 1))])

    entries, gap = count(), description.settings.gap
    links: list[Pin | Attachment] = [*description.tethers]
    for link in links + [each for each in description.attachments if each.stiffness is None]:
        is_soft, ones = link.stiffness is not None, np.ones(len(link.vertices))
        if isinstance(link, Pin):
            others = np.full((len(ones), 4), numbering.world[-1])
            carried, until = (np.outer([1, 0, 0, 0], ones), 0 * ones, 0 * ones), link.until
        else:
            points = numbering.bodies[link.body].mesh.points[link.vertices]
            (others, carried), until = _carried(points, link.to, numbering, gap), np.inf
        fields: list[Any] = [
            *carried,
            *sizes(link.body)[:, link.vertices],
            np.full(len(ones), next(entries) if is_soft else 0),
            np.full(len(ones), isinstance(link, Pin)),
            until * ones,
        ]
        corners = np.column_stack([numbering.nodes[link.body][link.vertices], others])
        yield "tethers" if is_soft else "attachments", link.body, Group(corners, Place(*fields))


def grips(description: Description, numbering: Numbering) -> Iterator[tuple[str, str, Group]]:
    """Likewise, for the segments of twisting rods that a rigid body holds by both ends."""
    held = defaultdict(list)
    for link in description.attachments:
        if numbering.bodies[link.body].twist and link.to in numbering.frames and link.stiffness is None:
            held[link.body, link.to].append(link.vertices)
    for (name, to), vertices in held.items():
        body, nodes, frame = numbering.bodies[name], numbering.nodes[name], numbering.frames[to]
        segments = np.flatnonzero(np.isin(body.mesh.edges, np.concatenate(vertices)).all(axis=1))
        if not len(segments):
            continue
        first, second = body.mesh.edges[segments].T
        tangents = (body.mesh.points[second] - body.mesh.points[first]).T
        directors = np.cross(tangents, np.eye(3)[:, abs(tangents).argmin(axis=0)], axis=0)
        axes = np.stack([unit(tangents), unit(directors)])  # type: ignore[arg-type]
        weights = np.linalg.inv((frame.nodes[1:] - frame.nodes[0]).T) @ axes
        weights = np.concatenate([-weights.sum(axis=1, keepdims=True), weights], axis=1)
        own = nodes[np.column_stack([first, len(body.mesh.points) + segments])]
        corners = np.hstack([own, np.tile(numbering.nodes[to], (len(own), 1))])
        yield "rod_grips", name, Group(corners, Grip(simplices(body)[1][segments], weights))


def _carried(
    points: np.ndarray, name: str, numbering: Numbering, gap: float
) -> tuple[np.ndarray, tuple[Any, Any, Any]]:
    """The four nodes of a body that carry each point, and the first three fields of its `Place`."""
    mesh, nodes = numbering.bodies[name].mesh, numbering.nodes[name]
    level = np.zeros(len(points)), np.zeros(len(points))
    if name in numbering.frames:
        return np.tile(nodes, (len(points), 1)), (
            affine_weights(numbering.frames[name].nodes, points),
            *level,
        )
    if len(mesh.tets):
        corners, weights = embed(points, mesh.points, mesh.tets)
        return nodes[corners], (weights.T, *level)
    corners = footing(points, mesh).corners
    first, second, third = mesh.points[corners.T]
    weights, left = coordinates(points, mesh.points[corners])
    normals = np.cross(second - first, third - second)
    areas = np.linalg.norm(normals, axis=1)
    heights = np.einsum("qi,qi->q", left, normals) / np.where(areas > 0, areas, 1)
    weights[areas == 0] @= [[1, 0, 0], [0, 1, 0], [0, 1, 0]]  # a segment's second end is there twice
    rings = np.linalg.norm(left, axis=1) * (areas == 0)
    rings[rings < GIVE * gap] = 0  # within what the attachment gives, it is on the line
    return nodes[corners[:, [0, 1, 2, 2]]], (np.pad(weights.T, ((0, 1), (0, 0))), heights, rings)
