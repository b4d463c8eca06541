"""The trees that joints make of the rigid bodies, rooted at the world or at a floating body."""

from typing import NamedTuple

from cubicsim.description.description import Description


class Forest(NamedTuple):
    rank: dict[str, int]  # of each rigid body, depth first, so that a subtree is one run
    hangs_by: dict[str, int]  # the joint to each body's parent; a floating root has none
    on_loops: set[int]  # the joints that cannot move alone
    moved: list[tuple[int, int]]  # for each joint, the ranks of what it moves
    lifts: list[int]  # 1 or -1 where a joint alone carries those, on its first or second side; else 0


def forest_of(description: Description) -> Forest:
    joints = description.joints
    others: dict[str, list[tuple[str, int]]] = {"world": []}
    others |= {body.name: [] for body in description.bodies if body.kind == "rigid"}
    for row, joint in reversed(list(enumerate(joints))):
        for one, other in (joint.bodies, joint.bodies[::-1]):
            others[one].append((other, row))

    rank: dict[str, int] = {}
    parent: dict[str, str] = {}
    hangs_by, root_of = {}, {}
    for root in others:
        waiting = [(root, root, -1)]
        while waiting:
            name, above, row = waiting.pop()
            if name not in rank:
                rank[name], root_of[name] = len(rank), root
                if row >= 0:
                    parent[name], hangs_by[name] = above, row
                waiting += [(other, name, row) for other, row in others[name]]
    size = dict.fromkeys(rank, 1)
    for name in reversed(parent):
        size[parent[name]] += size[name]

    on_loops, tops = set(), []
    for row, joint in enumerate(joints):
        upper, top = sorted(joint.bodies, key=rank.__getitem__)
        if hangs_by[top] != row:  # depth first, a joint outside the tree leads to an ancestor
            on_loops |= {row, hangs_by[top]}
            while parent[top] != upper:
                on_loops.add(hangs_by[top := parent[top]])
        tops.append(top)
    lifts = [
        (1 if top == joints[row].bodies[0] else -1) * (root_of[top] == "world" and row not in on_loops)
        for row, top in enumerate(tops)
    ]
    moved = [(rank[top], rank[top] + size[top]) for top in tops]
    del rank["world"]
    return Forest(rank, hangs_by, on_loops, moved, lifts)
