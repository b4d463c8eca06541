"""Finding, in float64, the bodies that cross, touch, or lie inside each other."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

import numpy as np

from cubicsim.base.messages import format_point
from cubicsim.description.rounds import near_rounds
from cubicsim.description.surface import Surface
from cubicsim.mesh.enclosure import points_inside
from cubicsim.mesh.intersections import Pairs, find_close_pairs
from cubicsim.mesh.topology import is_closed
from cubicsim.scene.scripts import plane_at

_EXAMPLES = 5  # listed for each pair of bodies


@dataclass(frozen=True)
class Marks:
    """Elements to show, as rows of a run's vertex numbers, and the places where they meet."""

    triangles: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), dtype=np.int64))  # (n, 3)
    edges: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))  # (n, 2)
    vertices: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))  # (n,)
    places: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # (n, 3), m

    @classmethod
    def joined(cls, many: "list[Marks]") -> "Marks":
        columns = ([getattr(marks, each.name) for marks in (cls(), *many)] for each in fields(cls))
        return cls(*(np.unique(np.concatenate(column), axis=0) for column in columns))


@dataclass(frozen=True)
class Clash:
    """The intersections between two bodies, or within one."""

    bodies: tuple[str, str]
    headline: str
    count: int  # of the pairs of elements at fault
    examples: list[str]
    marks: Marks

    def __str__(self) -> str:
        more = f" (and {self.count - 1:,} more)" if self.count > 1 else ""
        return f"{self.headline}: {self.examples[0]}{more}"


def find_clashes(
    surface: Surface,
    points: np.ndarray,
    time: float = 0.0,
    margin: float = 0.0,
    solid_colliders: frozenset[str] = frozenset(),
    within_bodies: bool = True,
) -> list[Clash]:
    """Bodies must be more than `margin` further apart than their thickness offsets.

    Within one mesh only touching counts, because neighbours may lie closer than their thickness.
    """
    surface, count = surface.tangible, len(surface.bodies)
    collides = surface.collides[:count, :count]
    itself = surface.within_meshes
    clashes = [
        *_against_planes(surface, points, time, margin),
        *_between_elements(surface, points, np.maximum(surface.offset + margin / 2, 0), collides & ~itself),
    ]
    if within_bodies:
        clashes += _between_elements(surface, points, np.zeros(len(points)), collides & itself)
    # A round's mesh lies within it, so what meets the mesh meets the round.
    for more in (_enclosed(surface, points, solid_colliders), _of_rounds(surface, points, time, margin)):
        known = {frozenset(clash.bodies) for clash in clashes}
        clashes += [clash for clash in more if frozenset(clash.bodies) not in known]
    return clashes


def _of_rounds(surface: Surface, points: np.ndarray, time: float, margin: float) -> Iterator[Clash]:
    planes = [plane_at(plane, time) for plane in surface.description.planes]
    near, rounds = near_rounds(surface, points, planes, margin), surface.rounds
    groups: dict[frozenset[int], list[int]] = defaultdict(list)
    owners = surface.body_of[rounds.first[near.round]]
    for row in np.lexsort((near.round, near.gap)):
        rows = groups[frozenset((owners[row], near.other[row]))]
        if not rows or owners[row] == owners[rows[0]]:  # two rounds each find the other
            rows.append(row)
    for rows in groups.values():
        name, other = surface.names[owners[rows[0]]], surface.names[near.other[rows[0]]]
        examples = []
        for row in rows[:_EXAMPLES]:
            shape = "capsule" if np.ptp(rounds.ends[near.round[row]], axis=0).any() else "sphere"
            relation = f"reaches {-near.gap[row]:.3g} m into" if near.gap[row] < -abs(margin) else "touches"
            examples.append(
                f"the true {shape} of {name!r} {relation} {other!r} at {format_point(near.place[row])}"
            )
        corners = near.vertices[rows]
        marks = Marks(triangles=corners[corners[:, 1] != corners[:, 2]], places=near.place[rows])
        relation = "intersect" if near.gap[rows[0]] < -abs(margin) else "touch"
        yield Clash((name, other), f"{name!r} and {other!r} {relation}", len(rows), examples, marks)


def _against_planes(surface: Surface, points: np.ndarray, time: float, margin: float) -> Iterator[Clash]:
    for plane in surface.description.planes:
        point, normal = plane_at(plane, time)
        heights = (points - point) @ normal
        rounding = 4 * np.finfo(float).eps * (np.abs(points) @ np.abs(normal))
        collides = surface.collides[surface.number_of[plane.name], surface.body_of]
        low = np.flatnonzero(surface.used & collides & (heights <= surface.offset + margin + rounding))
        low = low[~surface.excuses(low[:, None], surface.number_of[plane.name])]
        low = low[np.argsort(heights[low], kind="stable")]
        for body in np.unique(surface.body_of[low]):
            vertices, name = low[surface.body_of[low] == body], surface.names[body]
            depth = -heights[vertices[0]]
            crosses = depth > abs(margin) + rounding[vertices[0]]
            relation = f"reaches {depth:.3g} m behind" if crosses else "touches"
            examples = [
                f"{_element(surface, np.array([vertex]), vertex)} is at {format_point(points[vertex])}"
                for vertex in vertices[:_EXAMPLES]
            ]
            marks = Marks(vertices=vertices, places=points[vertices])
            headline = f"{name!r} {relation} the plane {plane.name!r}"
            yield Clash((name, plane.name), headline, len(vertices), examples, marks)


def _between_elements(
    surface: Surface, points: np.ndarray, offset: np.ndarray, collides: np.ndarray
) -> Iterator[Clash]:
    if not collides.any():
        return
    close = find_close_pairs(
        points, surface.triangles, surface.lines, offset, body_of=surface.body_of, collides=collides
    )
    groups: dict[tuple[int, int], list[Pairs]] = defaultdict(list)
    for pairs in filter(len, close):
        seams = (
            surface.seam_of[pairs.first_vertices][:, :, None],
            surface.seam_of[pairs.second_vertices][:, None],
        )
        pairs = pairs.select(~(seams[0] == seams[1]).any(axis=(1, 2)))
        if pairs.second_vertices.shape[1] == 2:  # a grain near a triangle is found as a point
            ends = np.stack([pairs.first_vertices, pairs.second_vertices])
            on_lines = (pairs.first < len(surface.lines)) & (pairs.second < len(surface.lines))
            pairs = pairs.select(on_lines | (ends[..., 0] != ends[..., 1]).all(axis=0))
        pairs = pairs.select(~surface.excuses(np.hstack([pairs.first_vertices, pairs.second_vertices])))
        owners = surface.body_of[np.column_stack([pairs.first_vertices[:, 0], pairs.second_vertices[:, 0]])]
        owners.sort(axis=1)
        for first, second in np.unique(owners, axis=0).tolist():
            groups[first, second].append(pairs.select((owners == (first, second)).all(axis=1)))
    for (first, second), found in sorted(groups.items()):
        yield _clash_of(surface, points, (surface.names[first], surface.names[second]), found)


def _clash_of(surface: Surface, points: np.ndarray, names: tuple[str, str], found: list[Pairs]) -> Clash:
    examples, marks, crosses = [], [], False
    for pairs in found:
        through = _pass_through(pairs, points)
        crosses |= bool(through.any())
        for row in np.argsort(~through, kind="stable")[:_EXAMPLES]:
            first = _element(surface, pairs.first_vertices[row], pairs.first[row])
            second = _element(surface, pairs.second_vertices[row], pairs.second[row])
            relation = "crosses" if through[row] else "touches"
            if pairs.distance[row] > 1e-3 * pairs.offset[row] > 1e-9:
                relation = f"is {pairs.distance[row]:.3g} m, and not over {pairs.offset[row]:.3g} m, from"
            examples.append(f"{first} {relation} {second} at {format_point(pairs.position[row])}")
        marks += [_marks_of(rows, pairs.position) for rows in (pairs.first_vertices, pairs.second_vertices)]
    if names[0] == names[1]:
        headline = f"{names[0]!r} {'intersects' if crosses else 'touches'} itself"
    else:
        headline = f"{names[0]!r} and {names[1]!r} {'intersect' if crosses else 'touch'}"
    return Clash(names, headline, sum(map(len, found)), examples[:_EXAMPLES], Marks.joined(marks))


def _pass_through(pairs: Pairs, points: np.ndarray) -> np.ndarray:
    """Which pairs are an edge with an end clearly on each side of a triangle."""
    if (pairs.first_vertices.shape[1], pairs.second_vertices.shape[1]) != (2, 3):
        return np.zeros(len(pairs), dtype=bool)
    corners = points[pairs.second_vertices]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    heights = np.einsum("nij,nj->ni", points[pairs.first_vertices] - corners[:, :1], normals)
    return np.abs(heights).min(axis=1) > 1e-9 * np.abs(heights).max(axis=1)


def _marks_of(rows: np.ndarray, places: np.ndarray) -> Marks:
    if rows.shape[1] == 1:
        return Marks(vertices=rows[:, 0], places=places)
    return Marks(edges=rows, places=places) if rows.shape[1] == 2 else Marks(triangles=rows, places=places)


def _element(surface: Surface, vertices: np.ndarray, number: int) -> str:
    """An element in its body's own numbering."""
    body = surface.body_of[vertices[0]]
    if surface.bodies[body].kind == "grains":
        return f"grain {vertices[0] - surface.starts[body]} of {surface.names[body]!r}"
    own = ", ".join(map(str, vertices - surface.starts[body]))
    if len(vertices) == 3:  # looked up, since the surface may lack some
        number = (surface.bodies[body].mesh.triangles + surface.starts[body] == vertices).all(axis=1).argmax()
    kind = (f"vertex {own}", f"edge ({own})", f"triangle {number} ({own})")[len(vertices) - 1]
    return f"{kind} of {surface.names[body]!r}"


def _enclosed(surface: Surface, points: np.ndarray, solid_colliders: frozenset[str]) -> Iterator[Clash]:
    probes = surface.probes
    places, owners = points[probes], surface.body_of[probes]
    for number, solid in enumerate(surface.bodies):
        if not (len(solid.mesh.tets) or solid.kind == "rigid" or solid.name in solid_colliders):
            continue
        own = points[surface.span(number)]
        near = ((places > own.min(axis=0)) & (places < own.max(axis=0))).all(axis=1)
        near = probes[near & (owners != number) & surface.collides[number, owners]]
        near = near[~surface.excuses(near[:, None], number)]
        triangles = np.delete(solid.mesh.triangles, solid.ignored.triangles if solid.ignored else [], axis=0)
        if not len(near) or solid.thickness or not is_closed(triangles):
            continue
        inside = near[points_inside(points[near], own, triangles)]
        for vertex in inside[np.unique(surface.body_of[inside], return_index=True)[1]]:
            name, vertices = surface.names[surface.body_of[vertex]], np.array([vertex])
            example = f"{_element(surface, vertices, vertex)} is at {format_point(points[vertex])}"
            hollow = " (a thickness would make that collider hollow)" if solid.kind == "collider" else ""
            marks = Marks(vertices=vertices, places=points[vertices])
            yield Clash(
                (name, solid.name), f"{name!r} lies inside {solid.name!r}{hollow}", 1, [example], marks
            )
