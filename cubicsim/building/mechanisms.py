"""The elements of joints and seams, whose corners are nodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.nodes import Nodes
from cubicsim.description.description import Body, Joint
from cubicsim.description.forest import Forest, forest_of
from cubicsim.description.masses import affine_weights, simplices, vertex_measures
from cubicsim.description.tears import seam_measures
from cubicsim.engine.potentials import motors
from cubicsim.engine.potentials.joint_frames import HELD, JointShape
from cubicsim.engine.potentials.library.mimics import MimicShape
from cubicsim.engine.potentials.library.sockets import SocketShape
from cubicsim.engine.potentials.potential import Group


def groups(nodes: Nodes) -> Iterator[tuple[str, str, Group]]:
    """Each group, after its potential and the source whose material it takes."""
    description = nodes.description
    for entry, seam in enumerate(description.stitches):
        ends = [
            nodes.held[nodes.vertices_of(name, side)]
            for name, side in zip(seam.bodies, seam.vertices.T, strict=True)
        ]
        body, sewn = nodes.named[seam.bodies[0]], seam.vertices[:, 0]
        shape = np.vstack([vertex_sizes(body)[:, sewn], seam_measures(body, sewn)])
        yield "stitches", body.name, Group(np.column_stack(ends), shape, entry=entry)
    forest, joints = forest_of(description), description.joints
    made = [_joint(joint, row, forest, nodes) for row, joint in enumerate(joints)]
    row_of = {joint.name: row for row, joint in enumerate(joints)}
    for own, joint in zip(made, joints, strict=True):
        yield "joints", joint.moving_body, own
        if joint.kind == "ball" and (joint.stiffness or joint.damping or joint.armature or joint.limits):
            yield "sockets", joint.moving_body, _socket(joint, own, nodes)
        if joint.mimic:
            leader, multiplier = made[row_of[joint.mimic.joint]], np.array([joint.mimic.multiplier], float)
            corners = np.hstack([own.corners, leader.corners])
            yield "mimics", joint.moving_body, Group(corners, MimicShape(own.shape, leader.shape, multiplier))  # type: ignore[arg-type]


def tables(nodes: Nodes) -> Tables:
    ranked = [nodes.first_body[nodes.surface.number_of[name]] for name in forest_of(nodes.description).rank]
    return {motors.RANKED: [0, *ranked]}  # the world has the first rank


def vertex_sizes(body: Body) -> np.ndarray:
    """(2, vertices): each one's volume, area or length, and its distance from its neighbours."""
    measures = vertex_measures(body)
    return np.stack([measures, measures ** (1 / (simplices(body)[0].shape[1] - 1))])


def joint_axes(joint: Joint) -> np.ndarray:
    """x, y and z as rows, of which z is the joint's own."""
    z = np.array(joint.axis)
    x = np.cross(z, np.eye(3)[np.abs(z).argmin()])
    x /= np.linalg.norm(x)
    return np.stack([x, np.cross(z, x), z])


def _socket(joint: Joint, plain: Group, nodes: Nodes) -> Group:
    """The first body's axes are turned as it is from the joint's zero."""
    from scipy.spatial.transform import Rotation  # slow to import

    axes, shape = joint_axes(joint), plain.shape
    mixed = axes @ Rotation.from_rotvec(joint.turn).as_matrix().T @ axes.T
    weights, constants = shape.weights.copy(), shape.constants.copy()
    weights[:, 1:4, 0], constants[1:4, :, 0] = weights[:, 1:4, 0] @ mixed.T, mixed @ constants[1:4, :, 0]
    body: Any = nodes.first_body[[nodes.surface.number_of[joint.moving_body]]]
    return plain._replace(shape=SocketShape(shape._replace(weights=weights, constants=constants), body))


def _joint(joint: Joint, row: int, forest: Forest, nodes: Nodes) -> Group:
    point, axes, world = np.array(joint.point), joint_axes(joint), int(nodes.world[row])

    corners, weights, constants, lever = np.full(8, world), np.zeros((8, 7)), np.zeros((7, 3)), 0.0
    for side, name in enumerate(joint.bodies):
        own, vectors, sign = slice(4 * side, 4 * side + 4), slice(1 + 3 * side, 4 + 3 * side), 1 - 2 * side
        if name not in nodes.frames:
            weights[4 * side, 0], constants[vectors] = sign, axes
            continue
        frame = nodes.frames[name]
        placed = affine_weights(frame.nodes - point, np.vstack([np.zeros(3), axes]))
        corners[own], weights[own, 0], weights[own, vectors] = (
            nodes.of_source[name],
            sign * placed[:, 0],
            placed[:, 1:] - placed[:, :1],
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
        np.array(limits, float) - joint.start,
        float(joint.start),
        goal == "speed",
        goal == "force",
        np.array(forest.moved[row]),
        float(forest.lifts[row]),
        row,
        np.array((joint.motor and joint.motor.forces) or (-np.inf, np.inf), float),
    ]
    shape: list[Any] = [np.asarray(field)[..., None] for field in fields]
    return Group(corners[None], JointShape(*shape), entry=row)
