"""MJCF. MuJoCo compiles it, so that defaults, includes, frames and inertias are exactly its own."""

import os
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from scipy.spatial.transform import Rotation

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.mesh.formats.files import Asset
from cubicsim.robots.actuators import read_actuators
from cubicsim.robots.document import Document
from cubicsim.robots.equalities import read_equalities
from cubicsim.robots.geoms import read_geoms
from cubicsim.robots.mocap import drive_mocaps
from cubicsim.robots.options import is_off
from cubicsim.robots.robot import Dof, Link, Robot, pose_of, unused
from cubicsim.robots.tendons import read_tendons
from cubicsim.robots.unread import unread

_KINDS = ("free", "ball", "slider", "hinge")  # as MuJoCo numbers them


def read_mjcf(document: Document, asset: Asset, convex: bool, keyframe: str | None) -> Robot:
    paths, documents = _named_files(document)
    for path in paths:
        asset.uses(path)
    robot = Robot([])
    with document.parser(robot.notes) as mujoco:
        if document.is_plain:
            spec = mujoco.MjSpec.from_file(str(document.path))
        else:
            spec = mujoco.MjSpec.from_string(document.text, include=_included(document, {}))
            spec.modelfiledir = f"{document.path.parent}/"
        spec.compiler.fusestatic = False
        model = spec.compile()
    if is_weightless := is_off(mujoco, model, "gravity"):
        robot.notes.append("its links have no weight, because it disables gravity")
    names = _names([model.body(index).name for index in range(model.nbody)], "body")
    robot.links = [_link(model, index, name, is_weightless) for index, name in enumerate(names)]
    names = _names([model.joint(index).name for index in range(model.njnt)], "joint")
    dofs = [_dof(mujoco, model, index, name, robot.notes) for index, name in enumerate(names)]
    for dof, body in zip(dofs, model.jnt_bodyid, strict=True):
        robot.links[body].dofs.append(dof)
    key = None if keyframe is None else _key_number(model, keyframe)
    if key is not None:
        _read_keyframe(model, robot, dofs, key)
    read_geoms(mujoco, model, robot, convex, documents)
    read_equalities(mujoco, model, robot, dofs)
    read_tendons(mujoco, model, robot)
    keys = (each for own in documents for each in own.root.iter("key") if each.get("name") == keyframe)
    has_controls = any(each.attrib.keys() & {"ctrl", "act"} for each in keys)
    read_actuators(mujoco, model, dofs, key if has_controls else None, robot.notes)
    drive_mocaps(model, robot)
    taken = {link.name for link in robot.links}
    for site in map(model.site, range(model.nsite)):
        if site.name and site.name not in taken:
            robot.links.append(Link(site.name, int(site.bodyid[0]), pose_of(site.pos, site.quat)))
    if model.nsensor or model.ncam:
        from cubicsim.robots.mjcf_sensors import read_sensors

        read_sensors(mujoco, model, robot)
    robot.notes += _left_out(model, documents)
    return robot


def _named_files(document: Document) -> tuple[list[Path], list[Document]]:
    """What MuJoCo may open for it, which looks in several folders, and the XML among that.

    Textures do not reach a run.
    """
    documents = {os.path.realpath(document.path): document}
    while True:
        count, roots = len(documents), [each.root for each in documents.values()]
        folders = {each.path.parent for each in documents.values()}
        compilers = [each for root in roots for each in root.iter("compiler")]
        within = {"", *(each.get(key, "") for each in compilers for key in ("meshdir", "assetdir"))}
        naming = [each for root in roots for each in root.iterfind(".//*[@file]") if each.tag != "texture"]
        found = []
        for element, folder, inner in product(naming, sorted(folders), sorted(within)):
            if os.path.isfile(path := folder / inner / element.attrib["file"].replace("\\", "/")):
                found.append(path)
                if element.tag in ("include", "model") and os.path.realpath(path) not in documents:
                    with suppress(SceneError):  # MuJoCo says what is wrong with it
                        documents[os.path.realpath(path)] = Document(path)
        if len(documents) == count:
            return found, [*documents.values()]


def _included(document: Document, found: dict[str, bytes], folder: Path | None = None) -> dict[str, bytes]:
    folder = folder or document.path.parent
    for element in document.root.iterfind(".//include[@file]"):
        if (name := element.attrib["file"]) not in found:
            try:
                other = Document(folder / name)
            except SceneError as error:
                raise document.fault(element, f"{name}: {error}") from None
            found[name] = other.text.encode()
            _included(other, found, folder)
    return found


def _names(stated: list[str], kind: str) -> list[str]:
    """What has no name gets one that nothing else has."""
    taken = set(stated)
    return [name or unused(f"{kind}{index}", taken) for index, name in enumerate(stated)]


def _link(model: Any, index: int, name: str, is_weightless: bool) -> Link:
    body = model.body(index)
    turn = pose_of(0, body.iquat)[:3, :3]
    return Link(
        name,
        int(body.parentid[0]) if index else -1,
        pose_of(body.pos, body.quat),
        mass=float(body.mass[0]),
        centre=body.ipos.copy(),
        moments=(turn * body.inertia) @ turn.T,
        lift=1.0 if is_weightless else float(model.body_gravcomp[index]),
    )


def _dof(mujoco: Any, model: Any, index: int, name: str, notes: list[str]) -> Dof:
    joint, row = model.joint(index), model.jnt_dofadr[index]
    dof = Dof(name, _KINDS[joint.type[0]], joint.pos.copy(), joint.axis.copy())
    passive = {
        "damping": float(model.dof_damping[row]) * (not is_off(mujoco, model, "damper")),
        "friction": float(model.dof_frictionloss[row])
        * (not is_off(mujoco, model, "frictionloss", "constraint")),
        "armature": float(model.dof_armature[row]),
        "stiffness": float(model.jnt_stiffness[index]) * (not is_off(mujoco, model, "spring")),
    }
    is_limited = joint.limited[0] and not is_off(mujoco, model, "limit", "constraint")
    unread = {
        "nonlinear stiffness": model.jnt_stiffnesspoly[index].any(),
        "nonlinear damping": model.dof_dampingpoly[row].any(),
    }
    if dof.kind == "free":
        unread |= passive
    elif dof.kind == "ball":
        unread["frictionloss"], dof.passive = passive.pop("friction"), passive
        dof.limits = (-float(joint.range.max()), float(joint.range.max())) if is_limited else None
    else:
        dof.zero, dof.passive = float(joint.qpos0[0]), passive | {"rest": float(joint.qpos_spring[0])}
        dof.limits = tuple(joint.range.tolist()) if is_limited else None
        if model.jnt_actfrclimited[index]:
            dof.forces = tuple(model.jnt_actfrcrange[index].tolist())
    if keys := [key for key, value in unread.items() if value]:
        notes.append(f"of the {dof.kind} joint {dof.name!r}, these are left out: {', '.join(keys)}")
    return dof


def _key_number(model: Any, name: str) -> int:
    known = [model.key(index).name for index in range(model.nkey)]
    if name not in known:
        raise SceneError(f"there is no keyframe {name!r}. {suggestion(name, known) if known else ''}".strip())
    return known.index(name)


def _read_keyframe(model: Any, robot: Robot, dofs: list[Dof], key: int) -> None:
    for index, dof in enumerate(dofs):
        positions, count = (
            model.key_qpos[key, model.jnt_qposadr[index] :],
            {"free": 6, "ball": 3}.get(dof.kind, 1),
        )
        dof.speeds[:count] = model.key_qvel[key, model.jnt_dofadr[index] :][:count]
        if dof.kind == "free":
            robot.links[model.jnt_bodyid[index]].pose = pose_of(positions[:3], positions[3:7])
        elif dof.kind == "ball":
            dof.turn = Rotation.from_matrix(pose_of(0, positions[:4])[:3, :3]).as_rotvec()
        else:
            robot.keyframe[dof.name] = float(positions[0])
    for link, row in zip(robot.links, model.body_mocapid, strict=True):
        if row >= 0:
            link.pose = pose_of(model.key_mpos[key, 3 * row :][:3], model.key_mquat[key, 4 * row :][:4])


def _left_out(model: Any, documents: list[Document]) -> list[str]:
    counts = {
        "flexes": model.nflex,
        "plugins": model.nplugin,
    }
    found = [f"{what} ({count})" for what, count in counts.items() if count]
    is_uneven = model.pair_friction[:, 0] != model.pair_friction[:, 1]
    is_nonlinear = (
        model.tendon_stiffnesspoly.any() or model.tendon_dampingpoly.any() or model.actuator_dampingpoly.any()
    )
    found += ["rolling and torsional friction"] * bool(
        (model.geom_condim > 3).any() or (model.pair_dim > 3).any()
    )
    found += ["the second friction of a <pair>"] * bool((is_uneven & (model.pair_dim > 1)).any())
    found += ["nonlinear springs and dampers of tendons and actuators"] * bool(is_nonlinear)
    found += ["its gravity, for which the scene's holds"] * bool((model.opt.gravity != (0, 0, -9.81)).any())
    found += unread(documents)
    return [f"these are left out: {'; '.join(found)}"] * bool(found)
