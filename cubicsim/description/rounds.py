"""The true spheres and capsules of rigid bodies: their mass, and their gaps in float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.description.description import Inertia, Round
from cubicsim.description.masses import uniform_inertia
from cubicsim.description.surface import Surface
from cubicsim.mesh import nearest
from cubicsim.mesh.box_tree import BoxTree, element_boxes
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.normals import unit


class Near(NamedTuple):
    """Rounds and what is near them, a row for each pair."""

    round: np.ndarray  # (n,): counted through all bodies
    other: np.ndarray  # (n,): the number of a body or a plane
    vertices: np.ndarray  # (n, 3): the element's, repeated to fill the row; for a round or a plane, any drawn
    gap: np.ndarray  # (n,), m: negative where they overlap
    place: np.ndarray  # (n, 3), m: the round's point that is nearest to it
    normal: np.ndarray  # (n, 3): from it towards the round

    def select(self, rows: np.ndarray) -> "Near":
        return Near(*(column[rows] for column in self))


def rounds_of(solids: Sequence[Mesh]) -> tuple[Round, ...]:
    """Those of the solids that are round, with their vertices numbered as `joined_solids` does."""
    rounds, first = [], 0
    for solid in solids:
        count = len(np.unique(solid.triangles))
        if core := solid._core:
            rounds.append(Round(core.ends, core.radius, first, count))
        first += count
    return tuple(rounds)


def solid_inertia(mesh: Mesh, rounds: Sequence[Round]) -> Inertia:
    """Of the rounds and of what the rest of the mesh encloses. Overlaps count twice."""
    parts, faceted = [_inertia_of(each) for each in rounds], np.ones(len(mesh.points), bool)
    for each in rounds:
        faceted[each.first : each.first + each.count] = False
    if len(triangles := mesh.triangles[faceted[mesh.triangles[:, 0]]]):
        parts.append(uniform_inertia(Mesh(mesh.points, triangles)))
    if len(parts) == 1:
        return parts[0]
    volumes, centres = np.array([part.volume for part in parts]), np.array([part.centre for part in parts])
    shares = volumes / volumes.sum()
    arms = centres - shares @ centres
    spread = np.tensordot(shares, [part.spread for part in parts], 1) + (shares * arms.T) @ arms
    return Inertia(float(volumes.sum()), shares @ centres, spread)


def _inertia_of(shape: Round) -> Inertia:
    radius, along = shape.radius, shape.ends[1] - shape.ends[0]
    height = float(np.linalg.norm(along))
    axial = np.outer(along, along) / (height**2 or 1)
    tube, ball = np.pi * radius**2 * height, 4 / 3 * np.pi * radius**3
    of_tube = radius**2 / 4 * (np.eye(3) - axial) + height**2 / 12 * axial
    # Each half of the ball is moved out by half the height, and has its centre at 3/8 of the radius.
    of_ball = radius**2 / 5 * np.eye(3) + (height**2 / 4 + 3 / 8 * height * radius) * axial
    return Inertia(tube + ball, shape.ends.mean(axis=0), (tube * of_tube + ball * of_ball) / (tube + ball))


def near_rounds(
    surface: Surface, points: np.ndarray, planes: Sequence[tuple[ArrayLike, ArrayLike]], reach: float
) -> Near:
    """The pairs that collide and whose gap is at most `reach`. Each plane is a point and a normal."""
    surface, rounds, none = surface.tangible, surface.rounds, np.zeros(0, np.int64)
    found = [Near(none, none, none.reshape(0, 3), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3)))]
    if not len(rounds.radius):
        return found[0]
    ends, owner = rounds.ends_at(points), surface.body_of[rounds.first]
    numbers, stand_ins = np.arange(len(owner)), rounds.first[:, None].repeat(3, axis=1)

    for other, (point, normal) in enumerate(np.array(planes), len(surface.bodies)):
        heights = (ends - point) @ normal
        places = ends[numbers, heights.argmin(axis=1)] - np.outer(rounds.radius, normal)
        near = Near(
            numbers,
            np.full_like(owner, other),
            stand_ins,
            heights.min(axis=1) - rounds.radius,
            places,
            0 * places + normal,
        )
        found.append(near.select(surface.collides[owner, other] & (near.gap <= reach)))

    # Lines and rounds are triangles with a corner twice. The rounds' ends come after the vertices.
    faceted = surface.triangles[~np.isin(surface.triangles[:, 0], rounds.drawn)]
    plain = np.concatenate([faceted, surface.lines[:, [0, 1, 1]]])
    elements = np.concatenate([plain, len(points) + 2 * numbers[:, None] + [0, 1, 1]])
    vertices = np.concatenate([plain, stand_ins])
    offset = np.concatenate([surface.offset[plain].max(axis=1), rounds.radius])
    coordinates = np.ascontiguousarray(np.concatenate([points, ends.reshape(-1, 3)]).T)
    boxes = element_boxes(coordinates, elements) + np.outer([-1, -1, -1, 1, 1, 1], offset + max(reach, 0) / 2)
    for one, element in BoxTree(boxes).overlapping(boxes[:, len(plain) :]):
        others = surface.body_of[vertices[element, 0]]
        wanted = surface.collides[owner[one], others]
        wanted &= ~surface.excuses(np.column_stack([rounds.first[one], vertices[element]]))
        one, element, others = one[wanted], element[wanted], others[wanted]
        on_core, away = _segment_triangle(ends[one].T, coordinates[:, elements[element].T])
        distance, radius = np.linalg.norm(away, axis=0), rounds.radius[one]
        places = on_core - away * radius / np.maximum(distance, radius)
        near = Near(
            one, others, vertices[element], distance - radius - offset[element], places.T, unit(away.T)
        )
        found.append(near.select(near.gap <= reach))
    return Near(*map(np.concatenate, zip(*found, strict=True)))


def _segment_triangle(ends: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The segment's nearest point, and the vector to it from the triangle's. Both are (xyz, corner, n)."""
    (p, q), (a, b, c) = ends.swapaxes(0, 1), corners.swapaxes(0, 1)
    crosses, place = nearest.edge_crossing(p, q, a, b, c)
    best = np.where(crosses, 0.0, np.full(place.shape, np.inf))
    for point, away in (
        *((end, nearest.point_triangle(end, a, b, c)) for end in (p, q)),
        *(nearest.edge_edge(p, q, *side) for side in ((a, b), (b, c), (c, a))),
    ):
        nearer = nearest.dot(away, away) < nearest.dot(best, best)
        place, best = np.where(nearer, point, place), np.where(nearer, away, best)
    return place, best
