"""MJCF's actuators as motors. Those whose force is linear in a joint's position and speed are read."""

from collections import defaultdict
from typing import Any

import numpy as np

from cubicsim.description.description import Motor
from cubicsim.robots.geometry import kind_of
from cubicsim.robots.robot import Dof


def read_actuators(mujoco: Any, model: Any, dofs: list[Dof], notes: list[str]) -> None:
    found: dict[str, list[tuple[float, float, float]]] = defaultdict(list)  # stiffness, damping and limit
    named = {dof.name: dof for dof in dofs}
    for index in range(len(model.actuator_trntype)):
        name = model.actuator(index).name or f"actuator{index}"
        dynamics = kind_of(mujoco.mjtDyn(int(model.actuator_dyntype[index])))
        gain = kind_of(mujoco.mjtGain(int(model.actuator_gaintype[index])))
        bias = kind_of(mujoco.mjtBias(int(model.actuator_biastype[index])))
        terms = model.actuator_biasprm[index, :3] * (bias == "affine")
        gears = _gears(mujoco, model, index, dofs, named)
        is_linear = gain == "fixed" and bias in ("none", "affine") and not terms[0] and (terms <= 0).all()
        if len(gears) != 1 or not all(gears.values()):
            notes.append(f"the actuator {name!r} is left out: it does not drive one hinge or slider")
            continue
        if not is_linear or dynamics not in ("none", "filter", "filterexact", "integrator"):
            notes.append(f"the actuator {name!r} is left out: it is no torque, speed or position servo")
            continue
        if dynamics != "none" or model.actuator_delay[index]:
            notes.append(f"the actuator {name!r} acts at once, without its filter, integrator or delay")
        ((joint, gear),) = gears.items()
        span, control = np.array([-np.inf, np.inf]), model.actuator_ctrladr[index]
        if model.actuator_ctrllimited[control] and not terms.any():
            span = np.sort(model.actuator_gainprm[index, 0] * model.actuator_ctrlrange[control])
        if model.actuator_forcelimited[index]:
            span = span.clip(*model.actuator_forcerange[index])
        if span[0] != -span[1]:
            notes.append(f"the actuator {name!r} has its larger limit in both directions")
        found[joint].append((-terms[1] * gear**2, -terms[2] * gear**2, abs(span * gear).max()))
        for key, values in (("damping", model.actuator_damping), ("armature", model.actuator_armature)):
            named[joint].passive[key] += float(values[index]) * gear**2

    for joint, actuators in found.items():
        dof = named[joint]
        stiffness, damping, limit = np.sum(actuators, axis=0).tolist()
        dof.max_force = min(dof.max_force, limit)
        goal: Any = {"target" if stiffness else "speed" if damping else "force": 0.0}
        dof.motor = Motor(**goal, stiffness=abs(stiffness), damping=abs(damping), max_force=dof.max_force)
        if len(actuators) > 1:
            notes.append(
                f"the {len(actuators)} actuators of {joint!r} are one motor, with a {dof.motor.goal}"
            )


def _gears(mujoco: Any, model: Any, index: int, dofs: list[Dof], named: dict[str, Dof]) -> dict[str, float]:
    """The actuator's travel for a unit of each joint's. A joint that follows another counts as that one."""
    kind, target = kind_of(mujoco.mjtTrn(int(model.actuator_trntype[index]))), model.actuator_trnid[index, 0]
    terms = [(target, 1.0)] if kind in ("joint", "jointinparent") else []
    if kind == "tendon":
        path = slice(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
        if (model.wrap_type[path] == mujoco.mjtWrap.mjWRAP_JOINT.value).all():
            terms = list(zip(model.wrap_objid[path], model.wrap_prm[path], strict=True))
    gears: dict[str, float] = defaultdict(float)
    for joint, factor in terms:
        dof = dofs[joint]
        for _ in dofs:  # a cycle is refused later
            if follows := dof.follows:
                dof, factor = named[follows[0]], factor * follows[1]
        if dof.kind not in ("hinge", "slider"):
            return {}
        gears[dof.name] += float(factor * model.actuator_gear[model.actuator_outadr[index], 0])
    return gears
