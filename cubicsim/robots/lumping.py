"""Which of a robot's links become bodies, and what each of those carries."""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from cubicsim.robots.robot import Link, Robot


@dataclass
class Lump:
    """One body: a link, and the links fixed to it that have no shape or no mass of their own."""

    link: int
    group: int  # the topmost of all the links that are fixed together with it
    moves: bool
    members: list[int] = field(default_factory=list)


def with_single_dofs(robot: Robot) -> Robot:
    """A link with several joints gets a link of no mass after each but the last."""
    links: list[Link] = []
    number: dict[int, int] = {-1: -1}
    for index, link in enumerate(robot.links):
        parent, pose = number[link.parent], link.pose
        for dof in link.dofs[:-1]:
            links.append(Link(f"{dof.name}-link", parent, pose, [dof]))
            parent, pose = len(links) - 1, np.eye(4)
        number[index] = len(links)
        links.append(replace(link, parent=parent, pose=pose, dofs=link.dofs[-1:]))
    return replace(
        robot,
        links=links,
        loops=[replace(loop, links=(number[loop.links[0]], number[loop.links[1]])) for loop in robot.loops],
        exempt={frozenset(number[each] for each in pair) for pair in robot.exempt},
    )


def lumps_of(robot: Robot, floats: bool) -> list[Lump]:
    """The lump of each link. With `floats`, the file's world moves too."""
    links, group = robot.links, [0]
    for index, link in enumerate(links[1:], 1):
        group.append(index if link.dofs else group[link.parent])
    lumps: dict[int, Lump] = {}
    for top in dict.fromkeys(group):
        members, moves = [index for index, own in enumerate(group) if own == top], floats or top > 0
        heads = [index for index in members if links[index].shapes and (links[index].mass or not moves)]
        heads = heads or [max(members, key=lambda index: (bool(links[index].shapes), links[index].mass))]
        lumps |= {index: Lump(index, top, moves, [index]) for index in heads}
        for index in members:
            if index not in heads:
                lumps[index] = lumps[heads[0] if index == top else links[index].parent]
                lumps[index].members.append(index)
    return [lumps[index] for index in range(len(links))]


def exempt_pairs(robot: Robot, lumps: list[Lump]) -> set[frozenset[int]]:
    """Bodies that are fixed together, or that only joints lie between, or that the file exempts."""
    links, bodies = robot.links, [lump for index, lump in enumerate(lumps) if lump.link == index]
    shapes = {lump.link: [each for each in lump.members if links[each].shapes] for lump in bodies}
    solid = {lump.group for lump in bodies if shapes[lump.link]}

    def parent_of(group: int) -> int | None:
        while group and links[group].dofs[0].kind != "free":
            if (group := lumps[links[group].parent].group) in solid:
                return group
        return None

    def is_exempt(a: Lump, b: Lump) -> bool:
        by_file = all(frozenset((i, j)) in robot.exempt for i in shapes[a.link] for j in shapes[b.link])
        # What is fixed to the world may be a table as well as a base. Only what a link hangs from is exempt.
        adjacent = any(
            parent_of(child.group) == parent.group
            and (parent.moves or 0 < parent.link in robot.ancestors(child.link))
            for child, parent in ((a, b), (b, a))
        )
        return by_file or a.group == b.group or adjacent

    pairs = combinations([lump for lump in bodies if shapes[lump.link]], 2)
    return {frozenset((a.link, b.link)) for a, b in pairs if (a.moves or b.moves) and is_exempt(a, b)}
