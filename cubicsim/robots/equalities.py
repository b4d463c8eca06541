"""MJCF's equalities: joints that close loops, and gears."""

from collections import defaultdict
from typing import Any

from cubicsim.robots.geometry import kind_of
from cubicsim.robots.options import is_off
from cubicsim.robots.robot import Dof, Loop, Robot, pose_of, unused
from cubicsim.robots.tendons import joints_of


def read_equalities(mujoco: Any, model: Any, robot: Robot, dofs: list[Dof]) -> None:
    taken = {dof.name for dof in dofs}
    for index in range(0 if is_off(mujoco, model, "equality", "constraint") else model.neq):
        kind = kind_of(mujoco.mjtEq(int(model.eq_type[index])))
        name, why = model.eq(index).name or f"{kind}{index}", None
        if not model.eq_active0[index]:
            why = "it is not active"
        elif kind in ("connect", "weld"):
            robot.loops.append(_loop(mujoco, model, index, kind, unused(name, taken)))
        elif kind in ("joint", "tendon"):
            why = _gear(mujoco, model, index, kind, dofs)
        else:
            why = "it is not supported"
        if why:
            robot.notes.append(f"the {kind} equality {name!r} is left out: {why}")


def _loop(mujoco: Any, model: Any, index: int, kind: str, name: str) -> Loop:
    ends, data = [int(model.eq_obj1id[index]), int(model.eq_obj2id[index])], model.eq_data[index]
    points, turn = data[:6].reshape(2, 3)[:: -1 if kind == "weld" else 1].copy(), None
    if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value:
        first, second = (pose_of(0, model.site_quat[each])[:3, :3] for each in ends)
        points, turn, ends = model.site_pos[ends], first @ second.T, model.site_bodyid[ends].tolist()
    elif kind == "weld":
        turn = pose_of(0, data[6:10])[:3, :3]
    return Loop(name, (ends[0], ends[1]), points, turn if kind == "weld" and data[10] else None)


def _gear(mujoco: Any, model: Any, index: int, kind: str, dofs: list[Dof]) -> str | None:
    """Makes one joint follow another, or says why it cannot."""
    data, terms = model.eq_data[index], defaultdict[int, float](float)
    for end, factor in ((int(model.eq_obj1id[index]), 1), (int(model.eq_obj2id[index]), -data[1])):
        joints = [] if end < 0 else [(end, 1.0)] if kind == "joint" else joints_of(mujoco, model, end)
        if end >= 0 and not joints:
            return "its tendon is a spatial one"
        for joint, coefficient in joints:
            terms[joint] += float(factor * coefficient)
    if len(terms) != 2 or not all(terms.values()) or (model.eq_obj2id[index] >= 0 and data[2:5].any()):
        return "only linear ones between two joints are read"
    # The constraint has no direction. The joint that has an actuator leads, or else the earlier.
    by_joint = model.actuator_trntype <= mujoco.mjtTrn.mjTRN_JOINTINPARENT.value
    driven = model.actuator_trnid[by_joint, 0]
    leader, follower = sorted(terms, key=lambda each: (not dofs[each].follows, each not in driven, each))
    if dofs[follower].follows:
        return "both its joints follow others"
    multiplier = -terms[leader] / terms[follower]
    offset = dofs[follower].zero + float(data[0]) / terms[follower] - multiplier * dofs[leader].zero
    dofs[follower].follows = dofs[leader].name, multiplier, offset
    return None
