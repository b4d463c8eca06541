"""What a body keeps of its mesh's file: the mesh as its author made it, and its animation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Body, Frames
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.authoring import transformed
from cubicsim.mesh.embedding import embed
from cubicsim.mesh.mesh import Animation, Mesh
from cubicsim.mesh.normals import Normals
from cubicsim.mesh.topology import used_vertices
from cubicsim.scene.placement import Source, with_points
from cubicsim.scene.pre_roll import frames_led_in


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


def with_animation(
    body: Body, given: Mesh, source: Source, place: str, notes: list[str], pre_roll: float
) -> Body:
    lead_in = given._lead_in if pre_roll else None
    if given._animation is None and lead_in is None:
        return body
    times, positions = given._animation or (np.zeros(1), given.points[None])
    if body.kind != "collider":
        reason = "only a collider follows one"
    elif body.script:
        reason = "its own motion or frames take that place"
    elif given._checksums()[0] != given._as_read[0]:
        reason = "its points were edited: place it with scale, rotation and position"
    else:
        positions = source.placement.apply(positions)
        positions[0] = body.mesh.points
        frames = Frames(times, positions)
        if lead_in is None:
            return replace(body, script=frames)
        lead_in = Animation(lead_in.times, source.placement.apply(lead_in.positions))
        return replace(_posed(body, lead_in.positions[0]), script=frames_led_in(frames, lead_in, pre_roll))
    if given._animation:
        notes.append(f"{place}: its file's animation is not played, because {reason}")
    return body


def _posed(body: Body, points: np.ndarray) -> Body:
    authored = body.authored
    if authored and len(authored.normals):
        turning = Normals(authored, authored.follow(body.mesh.points))
        normals = turning.at(authored.follow(points))
        authored = replace(authored, normals=normals, corner_normals=turning.of_corners)
    return replace(body, mesh=with_points(body.mesh, points), rest_points=points, authored=authored)
