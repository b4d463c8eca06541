"""A robot's joints, as the scene's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cubicsim.description.description import Joint, Mimic, Motor
from cubicsim.robots.lumping import Lump
from cubicsim.robots.robot import Dof, Robot, carried


def joints_of(
    robot: Robot, lumps: list[Lump], poses: list[np.ndarray], positions: dict[str, float], hold: bool
) -> Iterator[Joint]:
    """Under the file's own names, with "" for the world. Hinges, sliders and balls come before welds."""
    links, dofs, on_loops = robot.links, robot.dofs, robot.dofs_on_loops()
    scale = float(np.cbrt(np.linalg.det(poses[0])))

    def joint(name: str, kind: str, ends: tuple[int, int], point: np.ndarray, axis: np.ndarray) -> Joint:
        first, second = (links[lumps[end].link].name if lumps[end].moves else "" for end in ends)
        point, axis = carried(poses[ends[0]], point), poses[ends[0]][:3, :3] @ axis
        return Joint(
            name, kind, (first, second), tuple(point.tolist()), tuple((axis / np.linalg.norm(axis)).tolist())
        )

    def length(dof: Dof) -> float:
        return scale if dof.kind == "slider" else 1.0

    def driven(plain: Joint, dof: Dof) -> Joint:
        start, motor, mimic = length(dof) * positions[dof.name], dof.motor, None
        if dof.follows:
            mimic = Mimic(dof.follows[0], dof.follows[1] * length(dof) / length(dofs[dof.follows[0]]))
        elif hold and (motor or dof.name not in on_loops):  # a linkage's idle joints must stay free
            motor = Motor(target=start, max_force=dof.max_force, max_speed=length(dof) * dof.max_speed)
        passive: dict = dof.passive | {"rest": length(dof) * dof.passive.get("rest", 0.0)}
        return replace(
            plain,
            limits=dof.limits and (length(dof) * dof.limits[0], length(dof) * dof.limits[1]),
            motor=replace(motor, target=start) if motor and motor.goal == "target" else motor,
            start=start,
            mimic=mimic,
            **passive,
        )

    up = np.eye(3)[2]
    for index, link in enumerate(links):
        for dof in link.dofs:
            if dof.kind != "free":
                plain = joint(dof.name, dof.kind, (index, link.parent), dof.point, dof.axis)
                yield driven(plain, dof) if dof.name in dofs else plain
    for loop in robot.loops:
        closing = joint(loop.name, loop.kind, loop.links, loop.points[0], up)
        if closing.bodies[0] != closing.bodies[1]:
            yield closing
    for index, link in enumerate(links[1:], 1):
        if not link.dofs and lumps[index].moves and lumps[index] is not lumps[link.parent]:
            yield joint(link.weld or f"{link.name}-weld", "weld", (index, link.parent), link.centre, up)
