"""Rigid bodies, and the elements of joints and seams, whose corners are nodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.description.description import Description, Joint
from cubicsim.description.masses import affine_weights, simplices, vertex_measures
from cubicsim.energies.element import Group
from cubicsim.energies.library.joints import HELD, JointShape
from cubicsim.mesh.topology import components
from cubicsim.model.model import RigidBodies


def rigid_bodies(numbering: Numbering) -> RigidBodies | None:
    if not numbering.frames:
        return None
    fields: list[Any] = [
        np.stack([frame.extents for frame in numbering.frames.values()], axis=1),
        len(numbering.frames),
    ]
    return RigidBodies(*fields)


def assemblies(description: Description, numbering: Numbering) -> np.ndarray:
    """As `Model.assemblies`."""
    moving = {
        name: 1 + numbering.row[name] for name, body in numbering.bodies.items() if body.kind != "collider"
    }
    ties = [link.bodies for link in description.joints] + [link.bodies for link in description.stitches]
    ties += [(name, "world") for name in description.order if name not in moving]
    ends = np.array([[moving.get(name, 0) for name in names] for names in ties], np.int64).reshape(-1, 2)
    labels = components(1 + len(description.order), *ends.T)
    own = labels[[moving.get(name, 0) for name in description.order]]
    return np.where(own == labels[0], 0, 1 + np.unique(own, return_inverse=True)[1])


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
        measure = vertex_measures(body)[stitch.vertices[:, 0]]
        yield (
            "stitches",
            body.name,
            Group(ends, np.stack([measure, measure ** (1 / (simplices(body)[0].shape[1] - 1))])),
        )
    for joint, world in zip(description.joints, numbering.world, strict=True):
        yield (
            "joints",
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
        rows[side], volumes[side] = (
            numbering.row[name],
            frame.volume * (numbering.bodies[name].thickness or 1),
        )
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
    return Group(nodes[None], JointShape(*shape))
