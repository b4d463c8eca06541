"""A body or a joint by its name. Each reads one state or report, or a batch of them."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.model.skeleton import Motion, Reading, Rig, Skeleton, product
from cubicsim.model.state import Report, State


class Pose(NamedTuple):
    position: Array  # (3,), m: of the body's own origin
    rotation: Array  # (3, 3): its axes, as columns


class Twist(NamedTuple):
    velocity: Array  # (3,), m/s: of the body's own origin
    spin: Array  # (3,), degrees/s, in the world's axes


class _Rows(NamedTuple):
    vertices: np.ndarray  # its rows in `state.positions`
    row: int  # its row in `report.contact_forces`


class BodyView(_Rows):
    _name: str
    _skeleton: Skeleton | None
    _rig: Rig

    def pose(self, state: State) -> Pose:
        """Of a rigid body's or a link's own frame."""
        motion, axes = self._motion(state)
        return Pose(motion.point, product(motion.rotation, axes.T))

    def twist(self, state: State) -> Twist:
        motion = self._motion(state)[0]
        return Twist(motion.velocity, motion.spin * (180 / np.pi))

    def _motion(self, state: State) -> tuple[Motion, Any]:
        if self._skeleton is None or self._name not in dict(self._rig.landmarks):
            raise SceneError(f"{self._name!r} is not rigid, so it has no pose. Read its vertices.")
        reading = Reading(self._skeleton, self._rig, state)
        frame = reading.landmarks[self._rig.landmark(self._name)]
        return reading.motion(self.row).at(frame[0]), frame[1:]


class JointView:
    def __init__(self, skeleton: Skeleton, rig: Rig, column: int) -> None:
        self._skeleton, self._rig, self._joint = skeleton, rig, rig.joints[column]
        self.column = column  # in `report.joint_positions`, and the run's

    def position(self, state: State) -> Array:
        """In degrees or metres."""
        reading = self._reading(state)
        return (reading.joint(self.column)[0] + reading.joints[self.column, 4, 0]) / self._joint.unit

    def speed(self, state: State) -> Array:
        """In degrees or metres a second."""
        return self._reading(state).joint(self.column)[1] / self._joint.unit

    def force(self, report: Report) -> Array:
        """On its first body, in N and in the world's axes."""
        return report.joint_forces[..., self.column, :3]

    def torque(self, report: Report) -> Array:
        """Likewise in N·m, about the joint's point on that body."""
        return report.joint_forces[..., self.column, 3:]

    def motor_force(self, report: Report) -> Array:
        """In N·m or N, positive towards a higher position."""
        return report.motor_forces[..., self.column]

    def _reading(self, state: State) -> Reading:
        if self._joint.kind not in ("hinge", "slider"):
            raise SceneError(f"{self._joint.name!r} is a {self._joint.kind}, which has no position or speed")
        return Reading(self._skeleton, self._rig, state)
