"""What a body keeps of its mesh's file: the mesh as its author made it, and its animation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Body, Frames
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.authoring import transformed
from cubicsim.mesh.embedding import embed
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.topology import used_vertices
from cubicsim.scene.placement import Source


class Ties(NamedTuple):
    """How each given vertex follows the vertices of the mesh that was made from them."""

    stand_ins: np.ndarray  # (given vertices,)
    replaced: np.ndarray  # (given vertices,), a mask of those that repair left in no element
    anchors: np.ndarray  # (given vertices, 4)
    weights: np.ndarray  # (given vertices, 4)


def tie(given: Mesh, joined: np.ndarray, made: Mesh, repairs: bool) -> Ties:
    anchors, weights = np.tile(joined[:, None], 4), np.tile([1.0, 0, 0, 0], (len(joined), 1))
    replaced = np.zeros(len(joined), dtype=bool)
    if repairs:
        had = used_vertices(given)
        if len(given.tets) and not len(made.tets):
            had[given.tets] = False
            had[given.triangles] = True
        replaced = had & ~used_vertices(made)[joined]
    if replaced.any():
        elements = made.tets if len(made.tets) else made.triangles
        anchors[replaced], weights[replaced] = embed(
            made.points[: len(joined)][replaced], made.points, elements
        )
    return Ties(anchors[np.arange(len(joined)), weights.argmax(axis=1)], replaced, anchors, weights)


def placed_authored(given: Mesh, ties: Ties, source: Source, place: str, notes: list[str]) -> Authored | None:
    authored = given._authored
    if authored is None or len(given.tets):
        return None
    same_points, same_triangles = np.equal(given._checksums(), given._as_read)
    if not same_triangles:
        notes.append(
            f"{place}: its triangles were edited, so exports will lack its file's polygons and looks"
        )
        return None
    if not same_points and len(authored.normals):
        notes.append(f"{place}: its points were edited, so exports will lack its file's normals")
        authored = replace(authored, normals=authored.normals[:0], corner_normals=authored.corner_normals[:0])
    number, rows = np.cumsum(source.kept) - 1, authored.carriers
    authored = replace(authored, carriers=number[ties.stand_ins[rows]])
    if ties.replaced.any():
        authored = replace(authored, anchors=number[ties.anchors[rows]], weights=ties.weights[rows])
    return transformed(authored, source.placement.rotation * source.placement.scale)


def with_animation(body: Body, given: Mesh, source: Source, place: str, notes: list[str]) -> Body:
    if given._animation is None:
        return body
    times, positions = given._animation
    if body.kind != "collider":
        reason = "only a collider follows one"
    elif body.script:
        reason = "its own motion or frames take that place"
    elif given._checksums()[0] != given._as_read[0]:
        reason = "its points were edited: place it with scale, rotation and position"
    else:
        positions = source.placement.apply(positions)
        positions[0] = body.mesh.points
        return replace(body, script=Frames(times, positions))
    notes.append(f"{place}: its file's animation is not played, because {reason}")
    return body
