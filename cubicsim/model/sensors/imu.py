"""An accelerometer and a gyroscope.

The accelerations are those that the solve balanced with the forces, so they hold for every integrator.
"""

from typing import Any

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.setup import Setup
from cubicsim.description.description import Sensor
from cubicsim.description.readings import Inertial
from cubicsim.engine.dofs.vertices import MOTION
from cubicsim.engine.scene import SETTINGS
from cubicsim.kernel.machines import fields_of
from cubicsim.model.sensors.mounts import Mount
from cubicsim.model.skeleton import cross
from cubicsim.model.state import State, name_of


class Imu:
    def __init__(self, setup: Setup, sensor: Sensor) -> None:
        nodes, self._mount = setup.nodes, Mount.of(setup.nodes, sensor)
        self._is_rigid = sensor.body in nodes.frames
        if self._is_rigid:
            self._nodes, axes = nodes.of_source[sensor.body], np.reshape(sensor.axes, (3, 3))
            frame, corners = (
                (points - sensor.origin) @ axes.T
                for points in (nodes.points[self._nodes], nodes.surface.points[self._mount.corners])
            )
            self._arm = -frame.mean(axis=0).astype(setup.real)
            self._frame, self._corners = _Masses(frame, setup.real), _Masses(corners, setup.real)

    def read(self, state: State, values: Tables, xp: Any) -> Inertial:
        place = self._mount.place(state, xp)
        gravity = place.own(fields_of(SETTINGS, xp.asarray(values[SETTINGS])).gravity[0])
        if not self._is_rigid:
            return Inertial(-gravity, xp.zeros_like(gravity), place.axes.T)
        corners, frame, arm = self._corners, self._frame, self._arm
        spin = corners.rate(corners.moment(place.own(xp.asarray(state.velocities)[self._mount.corners])))
        # Of the four masses that stand for the body, less what its free turning alone would give them.
        pushed = fields_of(MOTION, xp.asarray(state._tables[name_of(MOTION)])[self._nodes]).acceleration
        pushed = place.own(xp.where(state._edits[0] > 0, 0, pushed))
        quickening = frame.rate(frame.moment(pushed) - cross(spin, (frame.inertia * spin).sum(axis=-1)))
        acceleration = pushed.mean(axis=0) + cross(quickening, arm) + cross(spin, cross(spin, arm))
        return Inertial(acceleration - gravity, spin * (180 / np.pi), place.axes.T)


class _Masses:
    """Unit masses at points of a rigid body."""

    def __init__(self, points: np.ndarray, dtype: Any) -> None:
        arms = points - points.mean(axis=0)
        inertia = (arms**2).sum() * np.eye(3) - arms.T @ arms
        self._arms, self.inertia, self._inverse = (
            own.astype(dtype) for own in (arms, inertia, np.linalg.inv(inertia))
        )

    def moment(self, vectors: Any) -> Any:
        return cross(self._arms, vectors - vectors[0]).sum(axis=0)

    def rate(self, moment: Any) -> Any:
        return (self._inverse * moment).sum(axis=-1)
