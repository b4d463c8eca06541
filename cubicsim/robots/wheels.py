"""Cylinders that can roll. Contact knows no true cylinder, so those get far more sides than the others."""

import numpy as np

from cubicsim import shapes
from cubicsim.robots.robot import Dof, Robot

_SIDES = 128
_ALIGNED = 0.1  # radians, and radii: a wheel may be cambered or a little off its axle


def round_wheels(robot: Robot, floats: bool) -> None:
    """With `floats`, the file's world moves too."""
    for index, link in enumerate(robot.links):
        top, pose = index, np.eye(4)
        while top and not robot.links[top].dofs:
            top, pose = robot.links[top].parent, robot.links[top].pose @ pose
        for shape in link.shapes:
            if shape.cylinder is None:
                continue
            radius, height = shape.cylinder
            if (
                any(_rolls(dof, pose @ shape.pose, radius) for dof in robot.links[top].dofs)
                if top
                else floats
            ):
                shape.mesh = shapes.cylinder(radius, height, _SIDES)


def _rolls(dof: Dof, pose: np.ndarray, radius: float) -> bool:
    if dof.kind != "hinge":
        return dof.kind == "free" or (dof.kind == "ball" and not dof.limits)
    tilt, shift = np.linalg.norm(
        np.cross(dof.axis, [pose[:3, 2], (pose[:3, 3] - dof.point) / radius]), axis=1
    )
    return bool(max(tilt, shift) < _ALIGNED and (not dof.limits or np.ptp(dof.limits) > 4 * np.pi))
