"""Which of a robot's links become bodies, and what each of those carries."""

from dataclasses import dataclass, field, replace

import numpy as np

from cubicsim.robots.robot import Link, Robot, unused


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
    taken = {link.name for link in robot.links} | {plane.name for plane in robot.planes}
    for index, link in enumerate(robot.links):
        parent, pose = number[link.parent], link.pose
        for dof in link.dofs[:-1]:
            links.append(
                Link(unused(f"{dof.name}-link", taken), parent, pose, [dof], lift=link.lift, is_stage=True)
            )
            if link.is_mocap:  # its motors carry any mass, and a joint is as firm as its links are heavy
                links[-1].mass, links[-1].moments = link.mass, link.moments
            parent, pose = len(links) - 1, np.eye(4)
        number[index] = len(links)
        links.append(replace(link, parent=parent, pose=pose, dofs=link.dofs[-1:]))
    return replace(
        robot,
        links=links,
        loops=[replace(loop, links=(number[loop.links[0]], number[loop.links[1]])) for loop in robot.loops],
        cables=[replace(cable, links=[number[each] for each in cable.links]) for cable in robot.cables],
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
