"""Which of a robot's bodies touch each other and its planes, and with what friction."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Overlap, Pair
from cubicsim.robots.lumping import Lump
from cubicsim.robots.robot import Robot, Shape


@dataclass
class Rules:
    """Under the file's own names."""

    exempt: list[tuple[str, str]] = field(default_factory=list)  # a body first
    pairs: list[Pair] = field(default_factory=list)  # with their friction
    overlaps: list[Overlap] = field(default_factory=list)  # shapes that pass where their body does not


class _Side(NamedTuple):
    name: str
    lump: Lump | None  # None for a plane
    shapes: list[Shape]
    geoms: list[int]

    @property
    def moves(self) -> bool:
        return bool(self.lump and self.lump.moves)


def rules_of(robot: Robot, lumps: list[Lump], self_contact: bool) -> Rules:
    rules, sides = Rules(), []
    for index, lump in enumerate(lumps):
        if lump.link == index and (
            shapes := [each for at in lump.members for each in robot.links[at].shapes]
        ):
            sides.append(_Side(robot.links[index].name, lump, shapes, [each.geom for each in shapes]))
    solid = {side.lump.group for side in sides if side.lump}
    sides += [_Side(plane.name, None, [], [plane.geom]) for plane in robot.planes]
    coarse, mixed = [], []
    for a, b in combinations(sides, 2):
        if not (a.lump and (a.moves or b.moves)):
            continue
        if b.lump and (not self_contact or _are_joined(robot, lumps, solid, a.lump, b.lump)):
            rules.exempt.append((a.name, b.name))
        elif robot.frictions is not None:
            frictions = robot.frictions[np.ix_(a.geoms, b.geoms)]
            touch = ~np.isnan(frictions)
            if not touch.any():
                rules.exempt.append((a.name, b.name))
                continue
            rules.pairs.append(Pair((a.name, b.name), float(frictions[touch].max())))
            rules.overlaps += _passing(a, b, ~touch.any(axis=1)) + _passing(b, a, ~touch.any(axis=0))
            coarse += [(a.name, b.name)] * bool(
                (np.outer(touch.any(axis=1), touch.any(axis=0)) != touch).any()
            )
            mixed += [(a.name, b.name)] * bool(np.ptp(frictions[touch]))
    if coarse:
        robot.notes.append(f"geoms that touch any geom of the other link touch all such, for {_some(coarse)}")
    if mixed:
        robot.notes.append(f"two links have one friction, the largest of their geoms', for {_some(mixed)}")
    return rules


def trees_of(robot: Robot) -> list[set[str]]:
    """The names of the links that are joined by other than free joints. The file's world is in the first."""
    roots: list[int] = []
    trees: dict[int, set[str]] = {}
    for index, link in enumerate(robot.links):
        is_root = not index or any(dof.kind == "free" for dof in link.dofs)
        roots.append(index if is_root else roots[link.parent])
        trees.setdefault(roots[-1], set()).add(link.name)
    return [*trees.values()]


def _are_joined(robot: Robot, lumps: list[Lump], solid: set[int], a: Lump, b: Lump) -> bool:
    """Whether they are fixed together, or only joints lie between them and the file has no say in it."""
    links = robot.links

    def parent_of(group: int) -> int | None:
        while group and links[group].dofs[0].kind != "free":
            if (group := lumps[links[group].parent].group) in solid:
                return group
        return None

    def hangs(child: Lump, parent: Lump) -> bool:
        if robot.frictions is not None:  # MuJoCo's rule knows nothing of a base that has been set afloat
            return parent.moves and parent.group == 0 and parent_of(child.group) == 0
        # What is fixed to the world may be a table as well as a base. Only what a link hangs from is exempt.
        is_above = parent.moves or 0 < parent.link in robot.ancestors(child.link)
        return is_above and parent_of(child.group) == parent.group

    return a.group == b.group or hangs(a, b) or hangs(b, a)


def _passing(side: _Side, other: _Side, passes: np.ndarray) -> list[Overlap]:
    if not passes.any():
        return []
    counts = [len(np.unique(each.mesh.triangles)) for each in side.shapes]
    return [Overlap((side.name, other.name), np.flatnonzero(np.repeat(passes, counts)))]


def _some(pairs: list[tuple[str, str]]) -> str:
    listed = "; ".join(f"{first!r} and {second!r}" for first, second in pairs[:3])
    return listed + (f"; and {len(pairs) - 3} more pairs" if len(pairs) > 3 else "")
