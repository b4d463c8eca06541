"""What a model needs to read and set poses and joint positions by name."""

import numpy as np

from cubicsim.building.mechanisms import joint_axes
from cubicsim.building.nodes import Nodes, spread_four
from cubicsim.description.description import Description, Joint
from cubicsim.description.forest import forest_of
from cubicsim.mesh.topology import components
from cubicsim.model.skeleton import WORLD, Coupling, Rig, Skeleton


def rig(description: Description) -> Rig:
    row = {name: index for index, name in enumerate(description.order)} | {"world": WORLD}
    forest, column = (
        forest_of(description),
        {joint.name: index for index, joint in enumerate(description.joints)},
    )
    return Rig(
        landmarks=tuple(
            (each.name, row[body.name]) for body in description.bodies for each in body.landmarks
        ),
        joints=tuple(
            Coupling(
                joint.name or str(index),
                joint.kind,
                (row[joint.bodies[0]], row[joint.bodies[1]]),
                column[joint.mimic.joint] if joint.mimic else None,
                index in forest.on_loops,
            )
            for index, joint in enumerate(description.joints)
        ),
        tree=tuple((row[name], forest.hangs_by.get(name)) for name in forest.rank),
        riders=_riders(description, row),
    )


def _riders(
    description: Description, row: dict[str, int]
) -> tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]:
    """A pin counts as an attachment to the world."""
    rigid = {row[body.name] for body in description.bodies if body.kind == "rigid"} | {WORLD}
    ties = [[row[name] for name in each.bodies] for each in description.attachments]
    ties += [[row[name] for name in each.bodies] for each in description.stitches]
    ties += [[row[pin.body], WORLD] for pin in description.pins]
    soft = np.array([tie for tie in ties if tie[1] not in rigid], int).reshape(-1, 2)
    labels = components(len(description.order), *soft.T)
    carriers: dict[int, set[int]] = {}
    for body, to in ties:
        if to in rigid:
            carriers.setdefault(labels[body], set()).add(to)
    return tuple(
        (tuple(np.flatnonzero(labels == label).tolist()), tuple(sorted(own)))
        for label, own in carriers.items()
        if own != {WORLD}
    )


def skeleton(nodes: Nodes) -> Skeleton | None:
    description = nodes.description
    marks = [
        np.vstack([each.origin, each.rotation.T]) for body in description.bodies for each in body.landmarks
    ]
    if not marks:
        return None
    corners = np.zeros((len(description.order), 4), int)
    for row, name in enumerate(description.order):
        if name in nodes.frames:
            mesh = nodes.named[name].mesh
            corners[row] = nodes.vertices_of(name, spread_four(mesh.points, np.unique(mesh.triangles)))
    joints = np.reshape([_joint(joint) for joint in description.joints], (-1, 5, 3))
    return Skeleton(corners, nodes.surface.points, np.array(marks), joints)


def _joint(joint: Joint) -> np.ndarray:
    middle = np.mean(joint.limits) - joint.start if joint.limits and np.isfinite(joint.limits).all() else 0
    multiplier = joint.mimic.multiplier if joint.mimic else 0
    return np.vstack([joint.point, joint_axes(joint), [joint.start, middle, multiplier]])
