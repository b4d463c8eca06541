"""A robot's starting pose: within its limits, with its mimic joints in step and its loops closed."""

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.robots.robot import Dof, Robot, carried

_ROUNDING = 1e-4  # radians or metres: a limit of π/2 is typed as 1.5708, and a pose as 90°
CLOSED = 1e-3  # m: how far a loop's ends may be apart


def unit_of(dof: Dof) -> float:
    return np.pi / 180 if dof.kind == "hinge" else 1.0


def starting_positions(robot: Robot, given: dict[str, float]) -> dict[str, float]:
    """Of each hinge and slider. `given` is in degrees or metres."""
    dofs = robot.dofs
    _follow_leaders(dofs)
    positions = {name: robot.keyframe.get(name, dof.zero) for name, dof in dofs.items() if not dof.follows}
    stated: dict[str, float] = {}
    for name, value in given.items():
        if name not in dofs:
            raise SceneError(f"joints: there is no hinge or slider {name!r}. {suggestion(name, dofs)}")
        leader, multiplier, offset = dofs[name].follows or (name, 1, 0)
        position = (value * unit_of(dofs[name]) - offset) / (multiplier or 1)
        if abs(stated.setdefault(leader, position) - position) > _ROUNDING:
            raise SceneError(f"joints.{name} does not agree with the joints that it is geared to")
    for name, position in (positions | stated).items():
        dof, unit = dofs[name], unit_of(dofs[name])
        low, high = dof.limits or (-np.inf, np.inf)
        positions[name] = min(max(position, low), high)
        if abs(positions[name] - position) > _ROUNDING:
            outside = f"{position / unit:g} is outside its limits, {low / unit:g} to {high / unit:g}"
            if name in stated:
                raise SceneError(f"joints.{name}: {outside}")
            robot.notes.append(f"{name!r} starts at {positions[name] / unit:g}, because {outside}")
    positions = _with_followers(dofs, _closed(robot, positions, stated))
    for name, dof in dofs.items():
        if dof.follows and dof.limits and not _can_follow(dof, dofs[dof.follows[0]], positions[name]):
            robot.notes.append(f"the limits of {name!r} are left out: they contradict its <mimic>")
            dof.limits = None
    for name in stated:
        dofs[name].target = None
    _check_balls_and_welds(robot, positions)
    return positions


def _check_balls_and_welds(robot: Robot, positions: dict[str, float]) -> None:
    for dof in (dof for link in robot.links for dof in link.dofs if dof.kind == "ball"):
        if dof.limits and (angle := np.linalg.norm(dof.turn)) > dof.limits[1] + _ROUNDING:
            dof.turn = dof.turn * dof.limits[1] / angle
            robot.notes.append(
                f"{dof.name!r} starts at its limit, because {np.degrees(angle):g} is outside it"
            )
    poses = robot.poses(positions)
    for loop in (loop for loop in robot.loops if loop.turn is not None):
        first, second = (poses[each] for each in loop.links)
        apart = np.linalg.norm(carried(first, loop.points[0]) - carried(second, loop.points[1]))
        if max(apart, abs(first[:3, :3] @ loop.turn - second[:3, :3]).max()) > CLOSED:
            robot.notes.append(
                f"the weld {loop.name!r} holds the starting pose, which is not the one it states"
            )


def _follow_leaders(dofs: dict[str, Dof]) -> None:
    """A joint that follows a follower is made to follow that one's leader."""
    for dof in dofs.values():
        for _ in dofs:
            if dof.follows and (above := dofs[dof.follows[0]].follows):
                _, multiplier, offset = dof.follows
                dof.follows = above[0], multiplier * above[1], multiplier * above[2] + offset
        if dof.follows and dofs[dof.follows[0]].follows:
            raise SceneError(f"<joint name={dof.name!r}>: the joints that it mimics form a cycle")


def _with_followers(dofs: dict[str, Dof], positions: dict[str, float]) -> dict[str, float]:
    followers = {name: dof.follows for name, dof in dofs.items() if dof.follows}
    return positions | {name: a * positions[leader] + b for name, (leader, a, b) in followers.items()}


def _can_follow(dof: Dof, leader: Dof, position: float) -> bool:
    assert dof.follows and dof.limits
    low, high = dof.limits
    ends = sorted(dof.follows[1] * end + dof.follows[2] for end in leader.limits or (-1e9, 1e9))
    return low - _ROUNDING <= position <= high + _ROUNDING and min(high, ends[1]) > max(low, ends[0])


def _closed(robot: Robot, positions: dict[str, float], stated: dict[str, float]) -> dict[str, float]:
    """Moves the joints that were not given, until each loop's two ends meet."""
    dofs, loops = robot.dofs, [loop for loop in robot.loops if loop.turn is None]
    free = sorted(robot.dofs_on_loops() & positions.keys() - stated.keys())

    def openings(values: np.ndarray) -> np.ndarray:
        poses = robot.poses(_with_followers(dofs, positions | dict(zip(free, values, strict=True))))
        ends = np.array([[carried(poses[loop.links[k]], loop.points[k]) for k in (0, 1)] for loop in loops])
        return (ends[:, 0] - ends[:, 1]).ravel()

    values = np.array([positions[name] for name in free])
    if not loops:
        return positions
    if free and abs(openings(values)).max() > 1e-9:
        from scipy.optimize import least_squares

        low, high = np.transpose([dofs[name].limits or (-np.inf, np.inf) for name in free])
        values = least_squares(openings, values, bounds=(low, high + 1e-12), method="dogbox", gtol=1e-15).x
    for loop, opening in zip(loops, np.linalg.norm(openings(values).reshape(-1, 3), axis=1), strict=True):
        if opening > CLOSED:
            raise SceneError(
                f"<connect name={loop.name!r}>: the starting pose leaves it {opening:.3g} m open"
            )
    return positions | dict(zip(free, values.tolist(), strict=True))
