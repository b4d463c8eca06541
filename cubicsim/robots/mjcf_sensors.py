"""MJCF's cameras, and those of its sensors that match one of ours."""

from collections import Counter
from typing import Any

import numpy as np

from cubicsim.description.description import Sensor
from cubicsim.robots.geometry import kind_of
from cubicsim.robots.robot import Robot, pose_of

_KINDS = {
    "accelerometer": "imu",
    "gyro": "imu",
    "force": "force",
    "torque": "force",
    "touch": "tactile",
    "rangefinder": "camera",
}
_UNSTATED_GRID = 84, 84
_BACKWARDS = np.diag([1.0, -1, -1, 1])  # a rangefinder looks along its +z


def read_sensors(mujoco: Any, model: Any, robot: Robot) -> None:
    def add(name: str, kind: str, body: int, pose: np.ndarray, **keys: Any) -> None:
        taken = {sensor.name for sensor in robot.sensors}
        while name in taken:  # MJCF names its cameras and its sensors apart
            name += f"-{kind}"
        origin, axes = tuple(pose[:3, 3].tolist()), tuple(pose[:3, :3].T.ravel().tolist())
        robot.sensors.append(Sensor(name, kind, robot.links[body].name, origin, axes, **keys))

    unread: Counter[str] = Counter()
    for index in range(model.nsensor):
        kind, number = kind_of(mujoco.mjtSensor(int(model.sensor_type[index]))), model.sensor_objid[index]
        if kind not in _KINDS or model.sensor_objtype[index] != mujoco.mjtObj.mjOBJ_SITE.value:
            unread[kind] += 1
            continue
        site, keys = model.site(int(number)), dict[str, Any]()
        pose = pose_of(site.pos, site.quat)
        if kind == "touch":
            keys = {"grid": (1, 1), "size": _box(kind_of(mujoco.mjtGeom(int(site.type[0]))), site.size)}
        elif kind == "rangefinder":
            keys, pose = {"grid": (1, 1)}, pose @ _BACKWARDS
        add(model.sensor(index).name or f"{kind}{index}", _KINDS[kind], int(site.bodyid[0]), pose, **keys)
    if unread:
        robot.notes.append(f"these sensors ({unread.total()}) are left out: {', '.join(unread)}")

    for index in range(model.ncam):
        camera = model.camera(index)
        name, grid = camera.name or f"camera{index}", tuple(model.cam_resolution[index, ::-1].tolist())
        if model.cam_mode[index] or model.cam_projection[index]:
            robot.notes.append(f"the camera {name!r} is left out: only fixed ones with perspective are read")
            continue
        keys = {"grid": _UNSTATED_GRID if grid == (1, 1) else grid, "fov": float(np.radians(camera.fovy[0]))}
        add(name, "camera", int(camera.bodyid[0]), pose_of(camera.pos, camera.quat), **keys)


def _box(shape: str, size: np.ndarray) -> tuple[float, ...]:
    """The sides of the box round a site."""
    radius, height = size[:2]
    halves = {
        "sphere": (radius, radius, radius),
        "capsule": (radius, radius, height + radius),
        "cylinder": (radius, radius, height),
    }
    return tuple(2 * float(half) for half in halves.get(shape, size))
