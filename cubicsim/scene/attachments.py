"""Attachments, and the places where they set one body into another."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.description.description import Attachment, Body, Description, Overlap, Pin, Plane, Settings
from cubicsim.description.rounds import near_rounds
from cubicsim.description.surface import Surface
from cubicsim.mesh.enclosure import points_inside
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.topology import is_closed
from cubicsim.scene.links import Bodies, carrier, chosen_vertices, deformable
from cubicsim.scene.placement import Source

_TOUCHING = 0.3  # of d̂: any closer, and the barrier would fight the attachment ever harder


def read_attachment(entry: Table, bodies: Bodies, sources: dict[str, Source], place: str) -> Attachment | Pin:
    """One to a collider is a pin that has it for a parent."""
    named = bodies.get(entry["body"])
    if isinstance(named, Body) and named.kind == "rigid":
        raise SceneError(
            f"{place}.body: {named.name!r} is rigid, so it can only be what another body is attached `to`. "
            "Two rigid bodies take a joint."
        )
    body, other = (
        deformable(entry["body"], bodies, f"{place}.body"),
        carrier(entry["to"], bodies, f"{place}.to"),
    )
    if other is body:
        raise SceneError(f"{place}.to must be another body. A stitch joins {body.name!r} to itself.")
    vertices, stiffness = chosen_vertices(entry, body, sources[body.name], place), entry.get("stiffness")
    key = place if stiffness else None
    if isinstance(other, Plane) or other.kind == "collider":
        return Pin(None, body.name, vertices, stiffness=stiffness, parent=other.name, key=key)
    if other.kind == "grains":
        raise SceneError(f"{place}.to cannot be grains. Make {other.name!r} the body, to hold their centres.")
    return Attachment(body.name, vertices, other.name, stiffness, key)


def overlaps(
    links: list[Attachment | Pin], bodies: Bodies, solid: set[str], settings: Settings
) -> Iterator[Overlap]:
    """`solid` are the bodies in which nothing else may start."""
    by_pair = defaultdict(list)
    for link in links:
        by_pair[link.body, link.to if isinstance(link, Attachment) else link.parent or ""].append(
            link.vertices
        )
    for names, pieces in by_pair.items():
        body, vertices = bodies[names[0]], np.unique(np.concatenate(pieces))
        assert isinstance(body, Body)
        if (touching := _touching(body, vertices, bodies[names[1]], names[1] in solid, settings)).any():
            yield Overlap(names, vertices[touching])


def _touching(
    body: Body, vertices: np.ndarray, other: Body | Plane, is_solid: bool, settings: Settings
) -> np.ndarray:
    points, margin = body.mesh.points[vertices], _TOUCHING * settings.gap
    if isinstance(other, Plane):
        offset = Surface(Description(settings, (body,))).offset[vertices]
        return (points - other.point) @ other.normal < offset + margin
    surface = Surface(Description(settings, (body, other)))
    own = [each[np.isin(each, vertices).any(axis=1)] for each in (body.mesh.triangles, body.mesh.edges)]
    triangles, lines = (
        np.concatenate([ours, theirs + surface.starts[1]])
        for ours, theirs in zip(own, (other.mesh.triangles, other.mesh.edges), strict=True)
    )
    offset, between = surface.offset + margin / 2, ~np.eye(2, dtype=bool)
    touching = np.zeros(len(vertices), bool)
    if len(triangles) + len(lines):
        for pairs in find_close_pairs(
            surface.points, triangles, lines, offset, body_of=surface.body_of, collides=between
        ):
            touching |= np.isin(vertices, np.hstack([pairs.first_vertices, pairs.second_vertices]))
    touching |= np.isin(vertices, near_rounds(surface, surface.points, (), margin).vertices)
    if is_solid and not other.thickness and is_closed(other.mesh.triangles):
        touching |= points_inside(points, other.mesh.points, other.mesh.triangles)
    return touching
