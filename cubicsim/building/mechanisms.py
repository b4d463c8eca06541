"""Rigid bodies, and the elements of joints and seams, whose corners are nodes."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.description.description import Description, Joint
from cubicsim.description.forest import Forest, forest_of
from cubicsim.description.masses import affine_weights, simplices
from cubicsim.engine.potentials.potential import Group
from cubicsim.engine.potentials.library.joints import HELD, JointShape
from cubicsim.engine.potentials.library.mimics import MimicShape
from cubicsim.mesh.topology import components
from cubicsim.model.model import RigidBodies


def rigid_bodies(description: Description, numbering: Numbering) -> RigidBodies | None:
    if not numbering.frames:
        return None
    rank = forest_of(description).rank
    fields: list[Any] = [
        np.stack([frame.extents for frame in numbering.frames.values()], axis=1),
        len(numbering.frames),
        np.array([rank[name] for name in numbering.frames]),
    ]
    return RigidBodies(*fields)


def assemblies(description: Description, numbering: Numbering) -> np.ndarray:
    """As `Model.assemblies`."""
    moving = {
        name: 1 + numbering.row[name] for name, body in numbering.bodies.items() if body.kind != "collider"
    }
    ties = description.ties + [(name, "world") for name in description.order if name not in moving]
    ends = np.array([[moving.get(name, 0) for name in names] for names in ties], np.int64).reshape(-1, 2)
    labels = components(1 + len(description.order), *ends.T)
    own = labels[[moving.get(name, 0) for name in description.order]]
    return np.where(own == labels[0], 0, 1 + np.unique(own, return_inverse=True)[1])


def ties(description: Description, numbering: Numbering) -> np.ndarray:
    """For each row, the first that joints, seams and attachments tie it to."""
    moving = [names for names in description.ties if set(names) <= numbering.nodes.keys()]
    ends = [[numbering.row[name] for name in names] for names in moving]
    labels = components(len(description.order), *np.array(ends, np.int64).reshape(-1, 2).T)
    _, first, which = np.unique(labels, return_index=True, return_inverse=True)
    return first[which]


def groups(description: Description, numbering: Numbering) -> Iterator[tuple[str, str, Group]]:
    """Each group, after its energy and the body whose material it takes."""
    for stitch in description.stitches:
        body = numbering.bodies[stitch.bodies[0]]
        ends = np.stack(
            [
                numbering.nodes[name][side]
                for name, side in zip(stitch.bodies, stitch.vertices.T, strict=True)
            ],
            axis=1,
        )
        measure = numbering.measures[body.name][stitch.vertices[:, 0]]
        yield (
            "stitches",
            body.name,
            Group(ends, np.stack([measure, measure ** (1 / (simplices(body)[0].shape[1] - 1))])),
        )
    forest, joints = forest_of(description), description.joints
    made = [_joint(joint, row, forest, numbering) for row, joint in enumerate(joints)]
    row_of = {joint.name: row for row, joint in enumerate(joints)}
    for row, joint in enumerate(joints):
        yield "joints", joint.moving_body, made[row]
        if joint.mimic:
            rows = [row, row_of[joint.mimic.joint]]
            both = jax.tree.map(lambda *each: np.stack(each), *(made[each].shape for each in rows))
            fields: list[Any] = [both, np.array(rows)[:, None], np.array([joint.mimic.multiplier])]
            corners = np.hstack([made[each].corners for each in rows])
            yield "mimics", joint.moving_body, Group(corners, MimicShape(*fields))


def joint_axes(joint: Joint) -> np.ndarray:
    """x, y and z as rows, of which z is the joint's own."""
    z = np.array(joint.axis)
    x = np.cross(z, np.eye(3)[np.abs(z).argmin()])
    x /= np.linalg.norm(x)
    return np.stack([x, np.cross(z, x), z])


def _joint(joint: Joint, row: int, forest: Forest, numbering: Numbering) -> Group:
    point, axes, world = np.array(joint.point), joint_axes(joint), int(numbering.world[row])

    nodes, weights, constants = np.full(8, world), np.zeros((8, 7)), np.zeros((3, 7))
    rows, volumes, lever = np.zeros(2, np.int32), np.zeros(2), 0.0
    for side, name in enumerate(joint.bodies):
        own, vectors, sign = slice(4 * side, 4 * side + 4), slice(1 + 3 * side, 4 + 3 * side), 1 - 2 * side
        if name not in numbering.frames:
            weights[4 * side, 0], constants[:, vectors] = sign, axes.T
            continue
        frame = numbering.frames[name]
        placed = affine_weights(frame.nodes - point, np.vstack([np.zeros(3), axes]))
        nodes[own], weights[own, 0], weights[own, vectors] = (
            numbering.nodes[name],
            sign * placed[:, 0],
            placed[:, 1:] - placed[:, :1],
        )
        rows[side], volumes[side] = (
            numbering.row[name],
            frame.volume * (numbering.bodies[name].thickness or 1),
        )
        lever = max(lever, float(np.linalg.norm(frame.nodes - point, axis=1).mean()))

    goal = joint.motor and joint.motor.goal
    limits = joint.limits or (-np.inf, np.inf)
    fields: list[Any] = [
        weights,
        constants,
        np.array(HELD[joint.kind], float),
        joint.kind == "hinge",
        lever,
        rows,
        volumes,
        np.array(limits, float) - joint.start,
        float(joint.start),
        goal == "speed",
        goal == "force",
        np.array(forest.moved[row]),
        float(forest.lifts[row]),
    ]
    shape: list[Any] = [np.asarray(field)[..., None] for field in fields]
    return Group(nodes[None], JointShape(*shape))
