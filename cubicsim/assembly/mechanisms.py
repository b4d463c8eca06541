"""The elements that hold rigid bodies, joints and seams together. Their corners are nodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cubicsim.assembly.masses import affine_weights, simplices, vertex_measures
from cubicsim.assembly.materials import Group
from cubicsim.assembly.nodes import Numbering
from cubicsim.energy.joints import HELD, JointShape
from cubicsim.scene.description import Description, Joint


def groups(description: Description, numbering: Numbering) -> Iterator[tuple[str, Group]]:
    """Each group, with the body whose material it takes."""
    for name, frame in numbering.frames.items():
        element_volume = abs(np.linalg.det(frame.nodes[1:] - frame.nodes[0])) / 6
        shape = frame.volume * frame.extents[0] * frame.extents[2] / element_volume
        yield name, Group("rigid", numbering.nodes[name][None], np.array([shape]))
    for stitch in description.stitches:
        body = numbering.bodies[stitch.bodies[0]]
        ends = np.stack(
            [
                numbering.nodes[name][side]
                for name, side in zip(stitch.bodies, stitch.vertices.T, strict=True)
            ],
            axis=1,
        )
        measure = vertex_measures(body)[stitch.vertices[:, 0]]
        yield (
            body.name,
            Group("stitches", ends, np.stack([measure, measure ** (1 / (simplices(body)[0].shape[1] - 1))])),
        )
    for joint, world in zip(description.joints, numbering.world, strict=True):
        yield (
            next(name for name in joint.bodies if name in numbering.frames),
            _joint(joint, int(world), numbering),
        )


def _joint(joint: Joint, world: int, numbering: Numbering) -> Group:
    point, z = np.array(joint.point), np.array(joint.axis)
    x = np.cross(z, np.eye(3)[np.abs(z).argmin()])
    x /= np.linalg.norm(x)
    axes = np.stack([x, np.cross(z, x), z])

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
        rows[side], volumes[side] = numbering.row[name], frame.volume
        lever = max(lever, float(np.linalg.norm(frame.nodes - point, axis=1).mean()))

    by_speed = joint.motor is not None and joint.motor.speed is not None
    limits = joint.limits or (-np.inf, np.inf)
    fields: list[Any] = [
        weights,
        constants,
        np.array(HELD[joint.kind], float),
        joint.kind == "hinge",
        lever,
        rows,
        volumes,
        np.array(limits, float),
        by_speed,
    ]
    shape: list[Any] = [np.asarray(field)[..., None] for field in fields]
    return Group("joints", nodes[None], JointShape(*shape))
