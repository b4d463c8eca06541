"""A force sensor: the load of the joint by which its body hangs."""

from typing import Any

from cubicsim.building.levels import Tables
from cubicsim.building.setup import Setup
from cubicsim.description.description import Sensor
from cubicsim.description.forest import forest_of
from cubicsim.description.readings import Wrench
from cubicsim.engine.loads import LOADS
from cubicsim.model.sensors.mounts import Mount
from cubicsim.model.skeleton import cross
from cubicsim.model.state import State, name_of


class ForceSensor:
    def __init__(self, setup: Setup, sensor: Sensor) -> None:
        self._column = forest_of(setup.description).hangs_by[sensor.body]
        joint = setup.description.joints[self._column]
        self._sign = 1 if joint.bodies[0] == sensor.body else -1
        self._mount, self._joint = (
            Mount.of(setup.nodes, sensor),
            Mount(setup.nodes, joint.bodies[0], joint.point),
        )

    def read(self, state: State, values: Tables, xp: Any) -> Wrench:
        place, joint = self._mount.place(state, xp), self._joint.place(state, xp)
        load = self._sign * xp.asarray(state._tables[name_of(LOADS)])[self._column]
        force, torque = place.own(xp.where(state._edits[0] > 0, 0, load).reshape(2, 3))
        return Wrench(force, torque + cross(place.towards(joint.value, joint.remainder), force))
