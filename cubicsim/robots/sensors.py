"""A robot's sensors, as the scene's."""

from dataclasses import replace

import numpy as np

from cubicsim.description.description import Sensor
from cubicsim.robots.lumping import Lump
from cubicsim.robots.robot import Robot, carried

_LONGEST_SIDE = 160  # pixels. Files state those of real cameras, and a run stores an image with each frame.


def sensors_of(
    robot: Robot, lumps: list[Lump], poses: list[np.ndarray], bodies: set[str], pixels: tuple[int, int] | None
) -> list[Sensor]:
    """Under the file's own names, with "" for the world. `bodies` are the links that have become one."""
    scale, sensors = float(np.cbrt(np.linalg.det(poses[0]))), []
    numbers = {link.name: index for index, link in enumerate(robot.links)}
    for sensor in robot.sensors:
        index, grid = numbers[sensor.body], sensor.grid
        if sensor.kind == "force" and not _has_own_joint(robot, lumps, index):
            robot.notes.append(
                f"the sensor {sensor.name!r} is left out: no joint holds {sensor.body!r} alone"
            )
            continue
        if sensor.kind == "camera" and grid != (1, 1):
            share = min(1, _LONGEST_SIDE / max(grid))
            grid = pixels[::-1] if pixels else tuple(max(1, round(share * side)) for side in grid)
            if share < 1 and not pixels:
                robot.notes.append(
                    f"the camera {sensor.name!r} gets {grid[1]}×{grid[0]} pixels; see camera_size"
                )
        body, pose = robot.links[lumps[index].link].name, poses[index]
        axes = np.reshape(sensor.axes, (3, 3)) @ pose[:3, :3].T / scale
        sensors.append(
            replace(
                sensor,
                body=body if body in bodies else "",
                origin=tuple(carried(pose, np.array(sensor.origin)).tolist()),
                axes=tuple(axes.ravel().tolist()),
                grid=grid,
                size=tuple(scale * side for side in sensor.size),
            )
        )
    return sensors


def _has_own_joint(robot: Robot, lumps: list[Lump], index: int) -> bool:
    link = robot.links[index]
    is_free = index == 0 or any(dof.kind == "free" for dof in link.dofs)
    return lumps[index].moves and not is_free and lumps[index] is not lumps[link.parent]
