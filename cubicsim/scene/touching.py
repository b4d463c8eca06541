"""Bodies that are drawn face to face. Contact needs a gap, so their surfaces give way by a hair."""

from dataclasses import replace

import numpy as np

from cubicsim.description.description import Body, Description
from cubicsim.description.masses import simplices, uniform_inertia
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.normals import unit
from cubicsim.scene.placement import with_points

# As fractions of d̂. The second is tried where the first is not enough, as for coordinates of few digits.
INSETS = 0.01, 0.05
_OF_THICKNESS = 0.05  # the most that a body gives, of its volume over its area
_SHARPEST = 0.2  # the cosine between a vertex's normal and a face's, below which the vertex moves no further


def can_give(body: Body) -> bool:
    return body.kind == "grains" or len(body.mesh.tets) > 0 or (body.kind == "rigid" and not body.thickness)


def with_insets(description: Description, names: set[str], fraction: float) -> Description:
    depth = fraction * description.settings.gap
    bodies = (
        _inset(body, depth) if body.name in names and can_give(body) else body for body in description.bodies
    )
    return replace(description, bodies=tuple(bodies))


def _inset(body: Body, depth: float) -> Body:
    """It keeps its mass, and a rigid one its inertia."""
    if body.kind == "grains":
        radius = body.radius - min(depth, _OF_THICKNESS * body.radius / 3)
        return replace(body, radius=radius, density=body.density * (body.radius / radius) ** 3)
    mesh = body.mesh
    a, b, c = mesh.points[mesh.triangles.T]
    normals = np.cross(b - a, c - a)
    depth = min(
        depth, _OF_THICKNESS * abs((normals * (a - a[0])).sum()) / 3 / np.linalg.norm(normals, axis=1).sum()
    )
    inset = replace(
        body,
        mesh=with_points(mesh, _within(mesh, mesh.points, depth)),
        rest_points=_within(mesh, body.rest_points, depth),
        rounds=tuple(replace(each, radius=each.radius - depth) for each in body.rounds),
    )
    if body.kind == "rigid":
        return replace(inset, inertia=body.inertia or uniform_inertia(mesh))
    return replace(inset, density=body.density * simplices(body)[1].sum() / simplices(inset)[1].sum())


def _within(mesh: Mesh, points: np.ndarray, depth: float) -> np.ndarray:
    """Each face moves in by `depth` at least. Normals are weighted by angle, so a box stays a box."""
    corners = points[mesh.triangles]
    ahead, behind = (unit(np.roll(corners, shift, axis=1) - corners) for shift in (-1, 1))
    faces = unit(np.cross(ahead[:, 0], behind[:, 0]))[:, None]
    normals, cosines = np.zeros_like(points), np.ones(len(points))
    np.add.at(
        normals, mesh.triangles, np.arccos(np.clip((ahead * behind).sum(axis=2), -1, 1))[..., None] * faces
    )
    normals = unit(normals)
    np.minimum.at(cosines, mesh.triangles, (normals[mesh.triangles] * faces).sum(axis=2))
    return points - normals * (depth / np.maximum(cosines, _SHARPEST))[:, None]
