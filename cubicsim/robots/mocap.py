"""MJCF's mocap bodies. Each hangs from three sliders and three hinges, which have rigid motors."""

from typing import Any

import numpy as np

from cubicsim.description.description import Motor
from cubicsim.robots.robot import Dof, Robot, unused

_AXES = ("x", 0), ("y", 1), ("z", 2), ("yaw", 2), ("pitch", 1), ("roll", 0)


def drive_mocaps(model: Any, robot: Robot) -> None:
    """One that touches nothing and holds nothing is a marker, and stays where it is."""
    acting = {index for index, link in enumerate(robot.links) if link.shapes or link.dofs}
    acting |= {index for loop in robot.loops for index in loop.links}
    acting |= {index for cable in robot.cables for index in cable.links}
    acting = {above for index in acting for above in robot.ancestors(index)}
    taken = {dof.name for link in robot.links for dof in link.dofs} | {loop.name for loop in robot.loops}
    heaviest = max(link.mass for link in robot.links) or 1.0
    for index in sorted(acting & {*np.flatnonzero(model.body_mocapid >= 0).tolist()}):
        link = robot.links[index]
        if not link.mass:  # its motors are as firm as it is heavy
            link.mass, link.moments = heaviest, heaviest * model.stat.meansize**2 * np.eye(3)
        link.lift, link.is_mocap = 1.0, True
        for number, (suffix, axis) in enumerate(_AXES):
            # It travels along the file's axes, and turns from its own starting attitude.
            kind, along = ("slider", link.pose[axis, :3]) if number < 3 else ("hinge", np.eye(3)[axis])
            zero = float(link.pose[axis, 3]) if number < 3 else 0.0
            name = unused(f"{link.name}-{suffix}", taken)
            link.dofs.append(Dof(name, kind, np.zeros(3), along, zero, motor=Motor(target=zero)))
