"""MJCF's actuators as motors. Those whose force is linear in a joint's position and speed are read."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from cubicsim.description.description import Motor
from cubicsim.robots.geometry import kind_of
from cubicsim.robots.options import is_off
from cubicsim.robots.robot import Dof
from cubicsim.robots.tendons import joints_of

_UNLIMITED = (-np.inf, np.inf)


@dataclass
class _Actuator:
    """As its joint feels it."""

    stiffness: float
    damping: float
    drive: float  # its force at the position and the speed 0, under the keyframe's control
    span: np.ndarray  # (2,): of its force
    shared: tuple[float, ...]  # the span of all the actuators of its tendon together
    tendon: int  # or -1


def read_actuators(mujoco: Any, model: Any, dofs: list[Dof], key: int | None, notes: list[str]) -> None:
    """`key` is the keyframe to take the controls of."""
    found: dict[str, list[_Actuator]] = defaultdict(list)
    named = {dof.name: dof for dof in dofs}
    for index in range(len(model.actuator_trntype)):
        name, group = model.actuator(index).name or f"actuator{index}", int(model.actuator_group[index])
        dynamics = kind_of(mujoco.mjtDyn(int(model.actuator_dyntype[index])))
        gain = kind_of(mujoco.mjtGain(int(model.actuator_gaintype[index])))
        bias = kind_of(mujoco.mjtBias(int(model.actuator_biastype[index])))
        terms = model.actuator_biasprm[index, :3] * (bias == "affine")
        gears, length = _gears(mujoco, model, index, dofs, named)
        is_linear = gain == "fixed" and bias in ("none", "affine") and not terms[0] and (terms <= 0).all()
        if len(gears) != 1 or not all(gears.values()):
            notes.append(f"the actuator {name!r} is left out: it does not drive one hinge or slider")
            continue
        ((joint, gear),) = gears.items()
        damping = float(model.actuator_damping[index]) * (not is_off(mujoco, model, "damper"))
        named[joint].passive["damping"] += damping * gear**2
        named[joint].passive["armature"] += float(model.actuator_armature[index]) * gear**2
        if is_off(mujoco, model, "actuation") or (0 <= group < 31 and model.opt.disableactuator >> group & 1):
            continue
        if not is_linear or dynamics not in ("none", "filter", "filterexact", "integrator"):
            notes.append(f"the actuator {name!r} is left out: it is no torque, speed or position servo")
            continue
        if dynamics != "none" or model.actuator_delay[index]:
            notes.append(f"the actuator {name!r} acts at once, without its filter, integrator or delay")
        found[joint].append(
            _actuator(mujoco, model, index, terms, gear, length, key, dynamics == "integrator")
        )
    for joint, actuators in found.items():
        _give_motor(named[joint], actuators, key is not None, notes)


def _actuator(
    mujoco: Any,
    model: Any,
    index: int,
    terms: np.ndarray,
    gear: float,
    length: float,
    key: int | None,
    integrates: bool,
) -> _Actuator:
    gain, control = model.actuator_gainprm[index, 0], model.actuator_ctrladr[index]
    is_clamped = model.actuator_ctrllimited[control] and not is_off(mujoco, model, "clampctrl")
    controls = model.actuator_ctrlrange[control] if is_clamped else _UNLIMITED
    signal = 0.0 if key is None else np.clip(model.key_ctrl[key, control], *controls)
    if integrates:
        is_limited = model.actuator_actlimited[index]
        controls = model.actuator_actrange[index] if is_limited else _UNLIMITED
        signal = 0.0 if key is None else model.key_act[key, model.actuator_actadr[index]]
    span = np.sort(gain * np.array(controls)) if gain and not terms.any() else np.array(_UNLIMITED)
    if model.actuator_forcelimited[index]:
        span = span.clip(*model.actuator_forcerange[index])
    by_tendon = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_TENDON.value
    tendon = int(model.actuator_trnid[index, 0]) if by_tendon else -1
    shared = (
        model.tendon_actfrcrange[tendon] if by_tendon and model.tendon_actfrclimited[tendon] else _UNLIMITED
    )
    return _Actuator(
        float(-terms[1] * gear**2),
        float(-terms[2] * gear**2),
        float(gear * (gain * signal + terms[1] * length)),
        np.sort(gear * span),
        tuple(np.sort(gear * np.array(shared))),
        tendon,
    )


def _give_motor(dof: Dof, actuators: list[_Actuator], is_keyed: bool, notes: list[str]) -> None:
    stiffness, damping, drive = np.sum(
        [(each.stiffness, each.damping, each.drive) for each in actuators], 0
    ).tolist()
    span = np.zeros(2)
    for tendon, shared in dict.fromkeys((each.tendon, each.shared) for each in actuators):
        span += np.sum([each.span for each in actuators if each.tendon == tendon], axis=0).clip(*shared)
    dof.forces = least, most = tuple(np.clip(span, dof.forces[0], dof.forces[1]).tolist())
    goal: Any = (
        {"target": 0.0}
        if stiffness
        else {"speed": drive / damping}
        if damping
        else {"force": min(max(drive, least), most)}
    )
    dof.motor = dof.limited(Motor(**goal, stiffness=abs(stiffness), damping=abs(damping)))
    dof.target = drive / stiffness if stiffness and is_keyed else None
    if len(actuators) > 1:
        notes.append(f"the {len(actuators)} actuators of {dof.name!r} are one motor, with a {dof.motor.goal}")


def _gears(
    mujoco: Any, model: Any, index: int, dofs: list[Dof], named: dict[str, Dof]
) -> tuple[dict[str, float], float]:
    """The actuator's travel for a unit of each joint's, and its length where they are 0.

    A joint that follows another counts as that one.
    """
    kind, target = kind_of(mujoco.mjtTrn(int(model.actuator_trntype[index]))), model.actuator_trnid[index, 0]
    terms = [(target, 1.0)] if kind in ("joint", "jointinparent") else []
    gears: dict[str, float] = defaultdict(float)
    length = 0.0
    for joint, coefficient in joints_of(mujoco, model, target) if kind == "tendon" else terms:
        dof, factor = dofs[joint], float(coefficient * model.actuator_gear[model.actuator_outadr[index], 0])
        for _ in dofs:  # a cycle is refused later
            if follows := dof.follows:
                dof, factor, length = named[follows[0]], factor * follows[1], length + factor * follows[2]
        if dof.kind not in ("hinge", "slider"):
            return {}, 0.0
        gears[dof.name] += factor
    return gears, length
