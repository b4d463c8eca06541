"""A robot's joints and tendons, as the scene's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.description.description import Joint, Mimic, Motor, Tendon
from cubicsim.robots.lumping import Lump
from cubicsim.robots.posing import CLOSED
from cubicsim.robots.robot import Dof, Robot, carried, unused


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
            motor = dof.limited(Motor(target=start, max_speed=length(dof) * dof.max_speed))
        if motor and motor.goal == "target":
            motor = replace(motor, target=start if hold or dof.target is None else length(dof) * dof.target)
        elif motor and motor.speed:
            motor = replace(motor, speed=length(dof) * motor.speed)
        passive: dict = dof.passive | {"rest": length(dof) * dof.passive.get("rest", 0.0)}
        return replace(
            plain,
            limits=dof.limits and (length(dof) * dof.limits[0], length(dof) * dof.limits[1]),
            motor=motor,
            start=start,
            mimic=mimic,
            **passive,
        )

    def socketed(plain: Joint, dof: Dof, pose: np.ndarray) -> Joint:
        passive: dict = dof.passive
        return replace(
            plain, limits=dof.limits, turn=tuple((0.0 + pose[:3, :3] @ dof.turn / scale).tolist()), **passive
        )

    taken = {dof.name for link in links for dof in link.dofs} | {loop.name for loop in robot.loops}
    up = np.eye(3)[2]
    for index, link in enumerate(links):
        for dof in link.dofs:
            if dof.kind != "free":
                plain = joint(dof.name, dof.kind, (index, link.parent), dof.point, dof.axis)
                yield driven(plain, dof) if dof.name in dofs else socketed(plain, dof, poses[index])
    for loop in robot.loops:
        closing = joint(loop.name, "ball" if loop.turn is None else "weld", loop.links, loop.points[0], up)
        if closing.bodies[0] != closing.bodies[1]:
            yield closing
    for index, link in enumerate(links[1:], 1):
        if not link.dofs and lumps[index].moves and lumps[index] is not lumps[link.parent]:
            yield joint(
                link.weld or unused(f"{link.name}-weld", taken), "weld", (index, link.parent), link.centre, up
            )


def tendons_of(robot: Robot, lumps: list[Lump], poses: list[np.ndarray], scale: float) -> Iterator[Tendon]:
    """Under the file's own names, with "" for the world."""
    for cable in robot.cables:
        bodies = tuple(
            robot.links[lumps[each].link].name if lumps[each].moves else "" for each in cable.links
        )
        points = np.array(
            [carried(poses[at], own) for at, own in zip(cable.links, cable.points, strict=True)]
        )
        slack = scale * cable.slack[0], scale * cable.slack[1]
        limits = cable.limits and (scale * cable.limits[0], scale * cable.limits[1])
        length = cable.shares @ np.linalg.norm(np.diff(points, axis=0), axis=1)
        if limits and abs(length - np.clip(length, *limits)) > scale * CLOSED:
            raise SceneError(
                f"<spatial name={cable.name!r}>: the starting pose makes it {length:.4g} m long, "
                f"outside its range of {limits[0]:.4g} to {limits[1]:.4g}"
            )
        if len({*bodies}) > 1:
            yield Tendon(
                cable.name, bodies, points, cable.shares, cable.stiffness, cable.damping, slack, limits
            )
