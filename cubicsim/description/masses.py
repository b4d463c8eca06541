"""How each body's mass is lumped."""

from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Body, Description, Inertia
from cubicsim.engine.dofs.frames import TETRAHEDRON
from cubicsim.mesh.closure import spanned
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.topology import signed_volumes

# The least extent of a stated mass, over its shape's width; and the least variance, over the other two.
_OF_WIDTH, _OF_MIDDLE, _OF_LARGEST = 0.05, 1e-3, 1e-6


class RigidFrame(NamedTuple):
    """Four equal point masses with exactly the body's mass, centre and inertia."""

    nodes: np.ndarray  # (4, 3), m
    volume: float  # m³; or m², of a thin shell, whose thickness the model multiplies in
    extents: np.ndarray  # (3,), m: root mean square, along the principal axes, smallest first


def rigid_frame(body: Body) -> RigidFrame:
    inertia = body.inertia or uniform_inertia(body.mesh, body.thickness)
    variances, axes = np.linalg.eigh(inertia.spread)
    extents = np.sqrt(variances)
    return RigidFrame(inertia.centre + (TETRAHEDRON * extents) @ axes.T, inertia.volume, extents)


def uniform_inertia(mesh: Mesh, thickness: float = 0.0) -> Inertia:
    """Of the solid that the surface encloses, or with a thickness, of a thin shell."""
    points, triangles = mesh.points, mesh.triangles
    if not thickness:
        points, triangles = spanned(points, triangles)
    origin = points[triangles[0, 0]]
    corners = points[triangles] - origin
    # The moments of the triangles, or of the tetrahedra between them and the origin.
    sizes, count = np.linalg.det(corners) / 6, 4
    if thickness:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        sizes, count = np.linalg.norm(normals, axis=1) / 2, 3
    size, sums = sizes.sum(), corners.sum(axis=1)
    centre = sizes @ sums / (count * size)
    second = np.einsum("t,tki,tkj->ij", sizes, corners, corners) + np.einsum("t,ti,tj->ij", sizes, sums, sums)
    spread = second / (count * (count + 1) * size) - np.outer(centre, centre)
    if thickness:
        spread += thickness**2 / (48 * size) * np.einsum("t,ti,tj->ij", 1 / sizes, normals, normals)
    return Inertia(abs(float(size)), origin + centre, spread)


def spread_of(moments: np.ndarray, mass: float) -> np.ndarray:
    """The covariance of a mass with this inertia tensor. It is positive only if some body can have that."""
    return (np.trace(moments) / 2 * np.eye(3) - moments) / mass


def with_depth(spread: np.ndarray, mesh: Mesh) -> np.ndarray:
    """The vertices follow four nodes, which must not lie in one plane, as a disc's or a point's would."""
    variances, axes = np.linalg.eigh(spread)
    widths = np.ptp(mesh.points[np.unique(mesh.triangles)] @ axes, axis=0)
    least = np.maximum((_OF_WIDTH * widths) ** 2, max(_OF_MIDDLE * variances[1], _OF_LARGEST * variances[2]))
    return (axes * np.maximum(variances, least)) @ axes.T


def affine_weights(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(4, points): each point's barycentric coordinates in the four corners."""
    others = np.linalg.solve((corners[1:] - corners[0]).T, (points - corners[0]).T)
    return np.vstack([1 - others.sum(axis=0), others])


def spread_four(points: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Four vertices that span a large tetrahedron, from which a rigid body's pose is read."""
    chosen = [int(np.linalg.norm(points[used] - points[used].mean(axis=0), axis=1).argmax())]
    rest = points[used] - points[used[chosen[0]]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(rest, axis=1).argmax()))
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest = rest - np.outer(rest @ direction, direction)
    return used[chosen]


def simplices(body: Body) -> tuple[np.ndarray, np.ndarray]:
    """A deformable body's tetrahedra, triangles or segments, and the size of each at rest."""
    mesh, points = body.mesh, body.rest_points
    if body.kind == "grains":  # each as the rod of its radius that has its volume
        return mesh.edges, np.full(len(points), 4 / 3 * body.radius)
    if len(mesh.tets):
        return mesh.tets, np.abs(signed_volumes(points, mesh.tets))
    if len(mesh.triangles):
        a, b, c = points[mesh.triangles.T]
        return mesh.triangles, 0.5 * np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return mesh.edges, np.linalg.norm(points[mesh.edges[:, 1]] - points[mesh.edges[:, 0]], axis=1)


def cell_volumes(body: Body) -> np.ndarray:
    return 6 * np.abs(signed_volumes(body.rest_points, body.mesh._cells[:, [0, 4, 2, 1]]))


def vertex_measures(body: Body) -> np.ndarray:
    """The volume, area or length lumped at each vertex of a deformable body."""
    elements, sizes = (
        (body.mesh._cells, cell_volumes(body))
        if len(body.mesh._cells) and len(body.mesh.tets)
        else simplices(body)
    )
    corners = elements.shape[1]
    return np.bincount(elements.ravel(), np.repeat(sizes / corners, corners), len(body.rest_points))


def vertex_masses(description: Description) -> list[np.ndarray]:
    """For each body, weights that sum to its mass and whose mean of the vertices is its centre."""
    return [_masses(body) for body in description.bodies]


def _masses(body: Body) -> np.ndarray:
    points = body.mesh.points
    if body.kind == "collider":
        return np.zeros(len(points))
    if body.kind != "rigid":
        return body.at_vertices("density") * body.sections * vertex_measures(body)
    frame, used = rigid_frame(body), np.unique(body.mesh.triangles)
    weights = np.zeros(len(points))
    weights[used] = np.linalg.pinv(affine_weights(frame.nodes, points[used])) @ np.full(4, 0.25)
    return body.density * (body.thickness or 1) * frame.volume * weights


def starting_spins(description: Description) -> np.ndarray:
    """(vertices, 3), m/s: each grain's angular velocity times its radius."""
    rims = [np.multiply(body.spin, body.radius * (body.kind == "grains")) for body in description.bodies]
    return np.repeat(rims, [len(body.mesh.points) for body in description.bodies], axis=0)


def starting_velocities(description: Description) -> np.ndarray:
    """(vertices, 3), m/s. A body spins about its centre of mass."""
    parts = []
    for body, masses in zip(description.bodies, vertex_masses(description), strict=True):
        points = body.mesh.points
        if body.kind == "collider":
            parts.append(np.zeros_like(points))
        else:
            parts.append(body.velocity + np.cross(body.spin, points - masses @ points / masses.sum()))
    return np.concatenate(parts)
