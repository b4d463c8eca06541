"""MJCF. MuJoCo compiles it, so that defaults, includes, frames and inertias are exactly its own."""

import os
from contextlib import suppress
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.mesh import Mesh
from cubicsim.robots import geometry
from cubicsim.robots.actuators import read_actuators
from cubicsim.robots.document import Document
from cubicsim.robots.robot import Dof, Link, Loop, Robot, pose_of

_KINDS = ("free", "ball", "slider", "hinge")  # as MuJoCo numbers them
_UNSTATED_FRICTION = (1, 0.005, 0.0001)
_UNSTATED_COLOR = 0.5


def read_mjcf(document: Document, asset: Asset, convex: bool, keyframe: str | None) -> Robot:
    for path in _named_files(document):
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
    robot.links = [_link(model, body) for body in range(model.nbody)]
    dofs = [_dof(model, joint, robot.notes) for joint in range(model.njnt)]
    for dof, body in zip(dofs, model.jnt_bodyid, strict=True):
        robot.links[body].dofs.append(dof)
    _read_geoms(mujoco, model, robot, convex)
    _read_equalities(mujoco, model, robot, dofs)
    read_actuators(mujoco, model, dofs, robot.notes)
    if keyframe is not None:
        _read_keyframe(model, robot, dofs, keyframe)
    taken = {link.name for link in robot.links}
    for site in map(model.site, range(model.nsite)):
        if site.name and site.name not in taken:
            robot.links.append(Link(site.name, int(site.bodyid[0]), pose_of(site.pos, site.quat)))
    if model.nsensor or model.ncam:
        from cubicsim.robots.mjcf_sensors import read_sensors

        read_sensors(mujoco, model, robot)
    robot.notes += _left_out(model)
    return robot


def _named_files(document: Document) -> list[Path]:
    """What MuJoCo may open for it, which looks in several folders. Textures do not reach a run."""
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
            return found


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


def _link(model: Any, index: int) -> Link:
    body = model.body(index)
    turn = pose_of(0, body.iquat)[:3, :3]
    return Link(
        body.name or f"body{index}",
        int(body.parentid[0]) if index else -1,
        pose_of(body.pos, body.quat),
        mass=float(body.mass[0]),
        centre=body.ipos.copy(),
        moments=(turn * body.inertia) @ turn.T,
        lift=float(model.body_gravcomp[index]),
    )


def _dof(model: Any, index: int, notes: list[str]) -> Dof:
    joint, row = model.joint(index), model.jnt_dofadr[index]
    dof = Dof(joint.name or f"joint{index}", _KINDS[joint.type[0]], joint.pos.copy(), joint.axis.copy())
    passive = {
        "damping": float(model.dof_damping[row]),
        "friction": float(model.dof_frictionloss[row]),
        "armature": float(model.dof_armature[row]),
        "stiffness": float(model.jnt_stiffness[index]),
    }
    unread = {
        "nonlinear stiffness": model.jnt_stiffnesspoly[index].any(),
        "nonlinear damping": model.dof_dampingpoly[row].any(),
        "plasticity": model.jnt_plasticadr[index] >= 0,
    }
    if dof.kind in ("free", "ball"):
        unread |= passive | {"range": joint.limited[0]}
    else:
        dof.zero, dof.passive = float(joint.qpos0[0]), passive | {"rest": float(joint.qpos_spring[0])}
        dof.limits = tuple(joint.range.tolist()) if joint.limited[0] else None
        if model.jnt_actfrclimited[index]:
            dof.max_force = float(abs(model.jnt_actfrcrange[index]).max())
    if keys := [key for key, value in unread.items() if value]:
        notes.append(f"of the {dof.kind} joint {dof.name!r}, these are left out: {', '.join(keys)}")
    return dof


def _read_geoms(mujoco: Any, model: Any, robot: Robot, convex: bool) -> None:
    kinds, partners, owners = model.geom_contype, model.geom_conaffinity, model.geom_bodyid
    collides = (kinds | partners) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    for index in map(int, np.argsort(collides, kind="stable")):  # the visible ones give the color
        geom, link = model.geom(index), robot.links[owners[index]]
        kind, name = geometry.kind_of(mujoco.mjtGeom(int(geom.type[0]))), geom.name or f"geom{index}"
        pose = pose_of(geom.pos, geom.quat)
        color = (geom.rgba if geom.matid[0] < 0 else model.mat_rgba[geom.matid[0]])[:3]
        if link.color is None and (color != _UNSTATED_COLOR).any():
            link.color = tuple(color.clip(0, 1).tolist())
        if not collides[index] and (collides[owners == owners[index]].any() or not link.parent >= 0):
            continue
        if kind == "plane" and collides[index]:
            robot.planes[name] = robot.poses({})[owners[index]] @ pose
        elif kind in (*geometry.SIZES, "mesh"):
            try:
                mesh = (
                    _mesh(model, geom, convex or not collides[index])
                    if kind == "mesh"
                    else geometry.primitive(kind, geom.size)
                )
            except SceneError as error:
                if collides[index]:
                    raise SceneError(f"<geom name={name!r}> in <body name={link.name!r}>: {error}") from None
                continue
            (link.shapes if collides[index] else link.looks).append(geometry.placed(mesh, pose))
            if collides[index] and (geom.friction != _UNSTATED_FRICTION).any():
                link.friction = max(link.friction or 0, float(geom.friction[0]))
        elif collides[index]:
            robot.notes.append(f"the {kind} geom {name!r} is left out")

    solid = [index for index, link in enumerate(robot.links) if link.shapes]
    masks = model.body_contype, model.body_conaffinity
    robot.exempt = {
        frozenset((a, b))
        for a, b in combinations(solid, 2)
        if not (masks[0][a] & masks[1][b] or masks[0][b] & masks[1][a])
    }
    robot.exempt |= {frozenset(divmod(int(each), 1 << 16)) for each in model.exclude_signature}
    robot.exempt -= {frozenset(divmod(int(each), 1 << 16)) for each in model.pair_signature}


def _mesh(model: Any, geom: Any, convex: bool) -> Mesh:
    index = geom.dataid[0]
    points = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
    triangles = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
    return geometry.surface(Mesh(points, triangles), convex)


def _read_equalities(mujoco: Any, model: Any, robot: Robot, dofs: list[Dof]) -> None:
    driven = {
        *model.actuator_trnid[model.actuator_trntype <= mujoco.mjtTrn.mjTRN_JOINTINPARENT.value, 0].tolist()
    }
    for index in range(model.neq):
        kind, data = geometry.kind_of(mujoco.mjtEq(int(model.eq_type[index]))), model.eq_data[index]
        first, second = int(model.eq_obj1id[index]), int(model.eq_obj2id[index])
        name, active = model.eq(index).name or f"{kind}{index}", model.eq_active0[index]
        if active and kind in ("connect", "weld"):
            points = data[:6].reshape(2, 3).copy()
            if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value:
                points, (first, second) = (
                    model.site_pos[[first, second]],
                    model.site_bodyid[[first, second]].tolist(),
                )
            robot.loops.append(Loop(name, "ball" if kind == "connect" else "weld", (first, second), points))
        elif active and kind == "joint" and second >= 0 and data[1] and not data[2:5].any():
            multiplier = float(data[1])
            offset = dofs[first].zero + float(data[0]) - multiplier * dofs[second].zero
            # The constraint has no direction. The joint that has an actuator leads, or else the earlier.
            swaps = (first not in driven, first) < (second not in driven, second)
            if dofs[first].follows or (swaps and not dofs[second].follows):
                first, second, multiplier, offset = second, first, 1 / multiplier, -offset / multiplier
            if dofs[first].follows:
                robot.notes.append(f"the equality {name!r} is left out: both its joints follow others")
            else:
                dofs[first].follows = dofs[second].name, multiplier, offset
        else:
            why = "only linear ones between two joints are read" if kind == "joint" else "it is not supported"
            robot.notes.append(
                f"the {kind} equality {name!r} is left out: {why if active else 'it is not active'}"
            )


def _read_keyframe(model: Any, robot: Robot, dofs: list[Dof], name: str) -> None:
    known = [model.key(index).name for index in range(model.nkey)]
    if name not in known:
        raise SceneError(f"there is no keyframe {name!r}. {suggestion(name, known) if known else ''}".strip())
    positions = model.key_qpos[known.index(name)]
    for dof, body, row in zip(dofs, model.jnt_bodyid, model.jnt_qposadr, strict=True):
        link = robot.links[body]
        if dof.kind == "free":
            link.pose = pose_of(positions[row : row + 3], positions[row + 3 : row + 7])
        elif dof.kind == "ball":
            link.pose = link.pose @ pose_of(dof.point, positions[row : row + 4]) @ pose_of(-dof.point)
        else:
            robot.keyframe[dof.name] = float(positions[row])


def _left_out(model: Any) -> list[str]:
    slack = [
        model.tendon_limited,
        model.tendon_stiffness,
        model.tendon_damping,
        model.tendon_frictionloss,
        model.tendon_armature,
    ]
    tendons = [
        model.tendon(int(each)).name or f"tendon{each}" for each in np.flatnonzero(np.any(slack, axis=0))
    ]
    counts = {
        "flexes": model.nflex,
        "plugins": model.nplugin,
        "mocap bodies' motion": model.nmocap,
        "friction of contact pairs": model.npair,
    }
    found = [f"{what} ({count})" for what, count in counts.items() if count]
    found += [f"the spring, damper and range of the tendons {', '.join(map(repr, tendons))}"] * bool(tendons)
    found += ["the medium's density and viscosity"] * bool(model.opt.density or model.opt.viscosity)
    found += ["rolling and torsional friction"] * bool((model.geom_condim > 3).any())
    found += ["its gravity, for which the scene's holds"] * bool((model.opt.gravity != (0, 0, -9.81)).any())
    return [f"these are left out: {'; '.join(found)}"] * bool(found)
