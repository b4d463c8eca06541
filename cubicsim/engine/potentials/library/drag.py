"""Air drag: ½ρCAv², where A is the area that a piece of surface shows to the air that passes it.

A sheet is pushed along its normal, which gives it lift. A round or boxy body is pushed downwind, and each
of its faces counts half, since it has a front and a back. A line feels the air that crosses it, and a
grain is a ball.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.air import AIR, wind_at
from cubicsim.engine.potentials.library.attachments import no_rest
from cubicsim.engine.potentials.parameters import MOVING, Parameter
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response, with_first
from cubicsim.engine.vectors import blend, cross, dot, identity, norm, outer, tangential, unit
from cubicsim.mesh.closure import SOLID, closure
from cubicsim.mesh.topology import components, open_edges, sides

_LARGE = 0.005  # of a rigid body's area: a face that is sampled at three points, for the sake of its torque
_GAUSS = (1 + 3 * np.eye(3)) / 6

DRAG = Parameter("drag", "", None, MOVING, "non-negative", "C in the air's force, ½ρCAv².", switches=True)


class Patch(NamedTuple):
    """A piece of surface, in terms of four nodes."""

    middle: Array  # (4,): their weights in the point at which the air acts
    sides: Array  # (2, 4): the same for two sides of a triangle. A segment has only the first.
    share: Array  # of the triangle's area; 0 for a segment
    flatness: Array  # from 0, where the force is all downwind, to 1, where it is along the normal
    is_grain: Array  # bool: a segment of no length


class Breeze(NamedTuple):
    """The air, as a substep ends."""

    density: Array  # kg/m³
    wind: Array  # (3,), m/s


def drag(given: Given, offsets: Array) -> Response:
    patch, material, air, dtype = given.shape, given.material, given.drive, given.shape.share.dtype
    arms, moves = (offsets - offsets[0]).astype(dtype), (offsets - given.start()).astype(dtype)
    moved, (first, second) = blend(patch.middle, moves), dot(patch.sides[:, None], arms.T)
    is_line = patch.share == 0
    spanned = jnp.where(is_line, first, cross(first, second))
    axis, passing = unit(spanned), moved / given.dt - air.wind
    passing = jnp.where(is_line, tangential(passing, axis), passing)
    speed, facing = norm(passing), dot(passing, axis)

    area = norm(spanned) * jnp.where(is_line, 2 * material.radius, 0.5 * patch.share)
    area = jnp.where(patch.is_grain, np.pi * material.radius**2, area)
    scale = 0.5 * air.density * material.drag * area
    downwind = scale * jnp.where(is_line, speed, (1 - patch.flatness) * abs(facing))
    sideways = scale * patch.flatness * speed
    resisting = downwind * passing + sideways * facing * axis

    # How that grows with the velocity, less what is not symmetric.
    heading = unit(passing)
    on_axis = jnp.where(is_line, -downwind, sideways * (1 + dot(heading, axis) ** 2))
    damper = identity(downwind) + outer(downwind * heading, heading) + outer(on_axis * axis, axis)
    damper, weights = damper / given.dt, [*with_first(patch.middle)]
    return Response(
        jnp.zeros_like(speed),
        outer(patch.middle, resisting),
        lambda a, b: weights[a] * weights[b] * damper,
        work=jnp.maximum(-dot(resisting, moved), 0),
    )


def _breeze(given: Given) -> Breeze:
    return Breeze(AIR[0].density, wind_at(given.time))


def _elements(part: Part) -> Group | None:
    if "drag" not in part.values:
        return None
    assert part.mesh is not None
    points, faces = part.mesh.points, part.mesh.triangles
    if part.kind == "grains":  # each is a frame, and a point at its centre
        none = np.zeros(len(points))
        return _patches(part.simplices, np.full((3, 4), 0.25), np.full(3, 1 / 3), none, none)
    if not len(faces):
        faces, none = part.mesh.edges[:, [0, 1, 1]], np.zeros(len(part.mesh.edges))
        return _patches(faces[:, [0, 1, 2, 2]], np.eye(4)[[0, 1, 0]], np.array([0.5, 0.5, 0]), none, none)
    normals = np.cross(points[faces[:, 1]] - points[faces[:, 0]], points[faces[:, 2]] - points[faces[:, 0]])
    areas = np.linalg.norm(normals, axis=1)
    piece = components(len(points), *sides(faces).T)
    is_open = np.isin(piece[faces[:, 0]], piece[open_edges(faces)])
    if is_open.any() and closure(points, faces) >= SOLID:  # a solid's surface, with a few holes
        is_open[:] = False
    spread = np.zeros((piece.max() + 1, 3, 3))
    np.add.at(
        spread, piece[faces[:, 0]], normals[:, :, None] * (normals / areas[:, None].clip(1e-300))[:, None]
    )
    _, middling, largest = np.linalg.eigvalsh(spread)[piece[faces[:, 0]]].T
    share = np.where(is_open, 1, 0.5)
    flatness = np.where(is_open, 1, 1 - middling / largest.clip(1e-300))
    if part.kind != "rigid":
        return _patches(faces[:, [0, 1, 2, 2]], np.eye(4)[:3], np.full(3, 1 / 3), share, flatness)

    others = np.linalg.solve((part.points[1:] - part.points[0]).T, (points - part.points[0]).T).T
    weights = np.column_stack([1 - others.sum(axis=1), others])
    counts = np.where(areas > _LARGE * areas.sum(), 3, 1)
    face = np.repeat(np.arange(len(faces)), counts)
    places = np.where(counts[face, None] > 1, _GAUSS[np.arange(len(face)) % 3], 1 / 3)
    nodes = np.tile(np.arange(4), (len(face), 1))
    return _patches(nodes, weights[faces[face]], places, (share / counts)[face], flatness[face])


def _patches(nodes: np.ndarray, corners: Any, places: Any, share: Any, flatness: Any) -> Group:
    """`corners` are a triangle's, as weights of the nodes. `places` are barycentric."""
    corners, places = np.broadcast_to(corners, (len(nodes), 3, 4)), np.broadcast_to(places, (len(nodes), 3))
    is_grain: Any = (corners[:, 0] == corners[:, 1]).all(axis=1)
    two_sides = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    return Group(nodes, Patch(np.einsum("nc,nck->kn", places, corners), two_sides, share, flatness, is_grain))


AIR_DRAG = Potential(
    "drag",
    drag,
    _elements,
    no_rest,
    parameters=(DRAG,),
    damped=False,
    exact=True,
    anchored=True,
    sampled=3,
    drive=_breeze,
)
