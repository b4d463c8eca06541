"""The smallest move that clears a body of another, and `contact.separate`, which makes such moves."""

from dataclasses import replace

import numpy as np

from cubicsim.base.messages import format_point
from cubicsim.description.description import (
    Body,
    Description,
    Frames,
    Joint,
    KeyedMotion,
    Pin,
    Sensor,
    Tendon,
)
from cubicsim.description.surface import Surface
from cubicsim.mesh.topology import components
from cubicsim.scene.clashes import find_clashes
from cubicsim.scene.placement import with_points

CLEARANCE = 0.9  # as a fraction of d̂: near the resting gap, so that the barrier does not launch the body
TOUCHING = 1e-7  # as a fraction of d̂: a smaller gap is rounding error in the scene's numbers

_MAX_MOVES_PER_BODY = 12
_NORMALS_TRIED = 4


class Separator:
    """Translates bodies. Those jointed or set into each other move as one, and the lower of two stays."""

    def __init__(
        self, description: Description, solid_colliders: frozenset[str], clearance: float = CLEARANCE
    ) -> None:
        self.description = description
        self._solid_colliders = solid_colliders
        self._clearance = clearance * description.settings.gap
        gravity = np.array(description.settings.gravity)
        self._up = -gravity / np.linalg.norm(gravity) if gravity.any() else np.array([0.0, 0.0, 1.0])
        self._bodies = {body.name: body for body in description.bodies}
        self._order = {name: row for row, name in enumerate(self._bodies)}
        self._groups = _movable_groups(description)
        pinned = {pin.body for pin in description.pins}
        self._groups.sort(key=lambda group: (not group & pinned, *self._height_key(group)))

    def suggest(self, names: tuple[str, str], max_distance: float) -> tuple[str, np.ndarray] | None:
        """Which of two bodies to move, and by how much, if a move within `max_distance` clears them."""
        group = next((group for group in reversed(self._groups) if group & set(names)), frozenset[str]())
        if len(group & set(names)) != 1 or names[0] == names[1]:
            return None
        mover, other = names if names[0] in group else names[::-1]
        move = self._clearing_move(mover, other, max_distance)
        return None if move is None else (mover, move)

    def separate(self, only: set[str] | None = None, max_distance: float = np.inf) -> list[str]:
        """Moves each group clear of those below it, where possible. Returns a note for each one moved."""
        notes, names = [], list(self._bodies)
        groups = [group for group in self._groups if only is None or group & only]
        rows = {name: row for row, name in enumerate(names)}
        boxes = np.array([_bounds([body], 0.0) for body in self._bodies.values()])
        is_settled = ~np.isin(names, [name for group in groups for name in group])
        moves: dict[str, np.ndarray] = {}

        def neighbours(group: frozenset[str]) -> set[str]:
            low, high = _bounds([self._bodies[name] for name in group], self._clearance)
            is_near = is_settled & (boxes[:, 0] <= high).all(axis=1) & (boxes[:, 1] >= low).all(axis=1)
            return {names[row] for row in np.flatnonzero(is_near)} | {
                each.name for each in self.description.planes
            }

        for group in groups:
            total = np.zeros(3)
            cleared: list[str] = []
            for _ in range(_MAX_MOVES_PER_BODY):
                pair = self._first_clash(group, neighbours(group))
                if pair is None or (move := self._clearing_move(*pair, max_distance)) is None:
                    break
                if np.linalg.norm(total + move) > 2 * max_distance:
                    break
                self._bodies |= {name: _moved_body(self._bodies[name], move) for name in group}
                total, cleared = total + move, [*cleared, pair[1]]
            if cleared:
                movers, others = (
                    " and ".join(map(repr, own)) for own in (sorted(group), dict.fromkeys(cleared))
                )
                notes.append(f"contact.separate moved {movers} by {format_point(total)} m, clear of {others}")
                moves |= dict.fromkeys(group, total)
            for name in group:
                boxes[rows[name]], is_settled[rows[name]] = _bounds([self._bodies[name]], 0.0), True
        self.description = replace(_moved_links(self.description, moves), bodies=tuple(self._bodies.values()))
        return notes

    def _surface(self, names: set[str] | frozenset[str]) -> Surface:
        """Of these bodies alone, where they are now."""
        bodies = tuple(
            self._bodies[name] for name in sorted(names & self._bodies.keys(), key=self._order.__getitem__)
        )
        links = {
            part: tuple(each for each in getattr(self.description, part) if names.issuperset(each.bodies))
            for part in ("pairs", "stitches", "joints", "overlaps")
        }
        planes = tuple(each for each in self.description.planes if each.name in names)
        return Surface(Description(self.description.settings, bodies=bodies, planes=planes, **links))

    def _height_key(self, group: frozenset[str]) -> tuple[float, ...]:
        points = np.concatenate([self._bodies[name].mesh.points for name in group])
        return (round((points @ self._up).min() / self._clearance), *points.mean(axis=0))

    def _first_clash(self, group: frozenset[str], near: set[str]) -> tuple[str, str] | None:
        surface = self._surface(group | near)
        margin = TOUCHING * self.description.settings.gap
        for clash in find_clashes(surface, surface.points, -np.inf, margin, self._solid_colliders, False):
            first, second = clash.bodies
            if (first in group) != (second in group):
                return (first, second) if first in group else (second, first)
        return None

    def _clearing_move(self, mover: str, other: str, max_distance: float) -> np.ndarray | None:
        surface = self._surface({mover, other})
        if surface.description.planes:
            plane = surface.description.planes[0]
            heights = (surface.points - plane.point) @ plane.normal - surface.offset
            rounds = (surface.rounds.ends - plane.point) @ plane.normal - surface.rounds.radius[:, None]
            return (self._clearance - rounds.min(initial=heights[surface.used].min())) * np.array(
                plane.normal
            )
        moving = (surface.body_of == surface.number_of[mover])[:, None]

        def clashes(move: np.ndarray) -> list:
            points, margin = surface.points + moving * move, 0.999 * self._clearance
            return find_clashes(surface, points, -np.inf, margin, self._solid_colliders, False)

        faces = [surface.points[clash.marks.triangles] for clash in clashes(np.zeros(3))]
        directions = _directions(self._up, np.concatenate([np.zeros((0, 3, 3)), *faces]))
        low, high = _bounds(list(surface.bodies), self._clearance)
        short, long = 0.0, self._clearance
        while not (clear := [each for each in directions if not clashes(long * each)]):
            if long > min(max_distance, float(np.linalg.norm(high - low))):
                return None
            short, long = long, 2 * long
        while short and long - short > 0.02 * self._clearance:
            middle = (short + long) / 2
            if still_clear := [each for each in clear if not clashes(middle * each)]:
                long, clear = middle, still_clear
            else:
                short = middle
        return long * clear[0]


def _directions(up: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Up, the normals of the largest faces at fault, and the axes, each both ways."""
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    order = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]
    normals = _distinct_lines(normals[order] / areas[order, None])[:_NORMALS_TRIED]
    lines = _distinct_lines(np.concatenate([up[None], normals, np.eye(3)]))
    return np.concatenate([lines, -lines])


def _distinct_lines(units: np.ndarray) -> np.ndarray:
    signs = np.sign(units @ [1, np.e, np.pi])[:, None]
    return units[np.sort(np.unique(np.round(units * signs, 6) + 0.0, axis=0, return_index=True)[1])]


def _bounds(bodies: list[Body], margin: float) -> tuple[np.ndarray, np.ndarray]:
    rounds = [each.ends + side * each.radius for body in bodies for each in body.rounds for side in (-1, 1)]
    points = np.concatenate([*(body.mesh.points for body in bodies), *rounds])
    margin += max(max(body.thickness, body.radius) for body in bodies)
    return points.min(axis=0) - margin, points.max(axis=0) + margin


def _movable_groups(description: Description) -> list[frozenset[str]]:
    names = ["world", *(body.name for body in description.bodies if body.kind != "collider")]
    number = {name: index for index, name in enumerate(names)}
    attached = {each.body for each in description.pins} | {each.body for each in description.attachments}
    ends = [each.bodies for each in description.joints] + [
        each.bodies for each in description.overlaps if each.bodies[0] in attached
    ]
    links = np.array([[number.get(name, 0) for name in both] for both in ends], dtype=int)
    labels = components(len(names), *links.reshape(-1, 2).T)
    groups: dict[int, set[str]] = {}
    for name, label in zip(names, labels, strict=True):
        groups.setdefault(label, set()).add(name)
    return [frozenset(group) for group in groups.values() if "world" not in group]


def _moved_body(old: Body, move: np.ndarray) -> Body:
    return replace(
        old,
        mesh=with_points(old.mesh, old.mesh.points + move),
        rest_points=old.rest_points + move,
        inertia=old.inertia and replace(old.inertia, centre=old.inertia.centre + move),
        landmarks=tuple(replace(each, origin=each.origin + move) for each in old.landmarks),
        rounds=tuple(replace(each, ends=each.ends + move) for each in old.rounds),
    )


def _moved_links(description: Description, moves: dict[str, np.ndarray]) -> Description:
    """The pins, joints and tendons of the bodies that have moved so far."""

    def pin(old: Pin, move: np.ndarray) -> Pin:
        if isinstance(old.script, KeyedMotion):
            return replace(old, script=replace(old.script, pivots=old.script.pivots + move))
        if isinstance(old.script, Frames):
            return replace(old, script=replace(old.script, positions=old.script.positions + move))
        return old

    def joint(old: Joint) -> Joint:
        return replace(old, point=tuple((old.point + moves[old.bodies[0]]).tolist()))

    def tendon(old: Tendon) -> Tendon:
        return replace(old, points=old.points + [moves.get(name, np.zeros(3)) for name in old.bodies])

    def sensor(old: Sensor) -> Sensor:
        return replace(old, origin=tuple((old.origin + moves[old.body]).tolist()))

    return replace(
        description,
        tendons=tuple(map(tendon, description.tendons)),
        pins=tuple(pin(each, moves[each.body]) if each.body in moves else each for each in description.pins),
        joints=tuple(joint(each) if each.bodies[0] in moves else each for each in description.joints),
        sensors=tuple(sensor(each) if each.body in moves else each for each in description.sensors),
    )
