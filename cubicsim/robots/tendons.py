"""MJCF's tendons that act of themselves, by a spring, a damper or a range."""

from typing import Any

import numpy as np

from cubicsim.robots.geometry import kind_of
from cubicsim.robots.options import is_off
from cubicsim.robots.robot import Cable, Robot


def read_tendons(mujoco: Any, model: Any, robot: Robot) -> None:
    for index in range(model.ntendon):
        name = model.tendon(index).name or f"tendon{index}"
        stiffness = float(model.tendon_stiffness[index]) * (not is_off(mujoco, model, "spring"))
        damping = float(model.tendon_damping[index]) * (not is_off(mujoco, model, "damper"))
        is_limited = model.tendon_limited[index] and not is_off(mujoco, model, "limit", "constraint")
        if not (stiffness or damping or is_limited):
            continue
        path = range(model.tendon_adr[index], model.tendon_adr[index] + model.tendon_num[index])
        kinds = [kind_of(mujoco.mjtWrap(int(model.wrap_type[row]))) for row in path]
        if {*kinds} - {"site", "pulley"}:
            why = "it is a fixed one" if "joint" in kinds else "it wraps around a geom"
            robot.notes.append(f"the spring, damper and range of the tendon {name!r} are left out: {why}")
            continue
        sites, shares, divisor = [], [], 1.0
        for row, kind, before in zip(path, kinds, ["pulley", *kinds], strict=False):
            if kind == "pulley":
                divisor = float(model.wrap_prm[row])
            else:
                sites.append(model.wrap_objid[row])
                shares.append((before == "site") / divisor)
        limits = tuple(model.tendon_range[index].tolist()) if is_limited else None
        robot.cables.append(
            Cable(
                name,
                model.site_bodyid[sites].tolist(),
                model.site_pos[sites],
                np.array(shares[1:]),
                stiffness,
                damping,
                tuple(model.tendon_lengthspring[index].tolist()),
                limits,
            )
        )


def joints_of(mujoco: Any, model: Any, tendon: int) -> list[tuple[int, float]]:
    """Those of a fixed tendon, each with its coefficient. A spatial one has none."""
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    if (model.wrap_type[path] != mujoco.mjtWrap.mjWRAP_JOINT.value).any():
        return []
    return list(zip(model.wrap_objid[path].tolist(), model.wrap_prm[path].tolist(), strict=True))
