"""MJCF's geoms: their shapes and colours, which of them touch, and with what friction."""

from itertools import permutations
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.mesh.mesh import Mesh
from cubicsim.robots import geometry
from cubicsim.robots.document import Document
from cubicsim.robots.options import is_off
from cubicsim.robots.robot import Ground, Link, Robot, Shape, pose_of, unused

_UNSTATED_FRICTION = (1, 0.005, 0.0001)
_UNSTATED_COLOR = (0.5, 0.5, 0.5, 1)
_SHOWN_GROUPS = 3  # MuJoCo's viewer starts with the groups below this


def read_geoms(mujoco: Any, model: Any, robot: Robot, convex: bool, documents: list[Document]) -> None:
    robot.frictions = frictions = _frictions(mujoco, model)
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    is_stated = (model.geom_friction != _UNSTATED_FRICTION).any(axis=1) | _states_the_default(documents)
    # Against a geom of MuJoCo's defaults, as which the scene's other bodies count.
    is_slick = (model.geom_condim == 1) & (model.geom_priority > 0)
    moves = (model.body_weldid > 0)[model.geom_bodyid] | (model.body_mocapid[model.body_rootid] >= 0)[
        model.geom_bodyid
    ]
    taken = {link.name for link in robot.links} | {model.site(index).name for index in range(model.nsite)}
    pieces: dict[int, dict[Any, Link]] = {}
    for index in range(model.ngeom):
        geom, owner = model.geom(index), int(model.geom_bodyid[index])
        kind, name = geometry.kind_of(mujoco.mjtGeom(int(geom.type[0]))), geom.name or f"geom{index}"
        link, pose = robot.links[owner], pose_of(geom.pos, geom.quat)
        friction = 0.0 if is_slick[index] else float(geom.friction[0]) if is_stated[index] else None
        is_own = geom.matid[0] < 0 or (geom.rgba != _UNSTATED_COLOR).any()
        rgba = (geom.rgba if is_own else model.mat_rgba[geom.matid[0]]).clip(0, 1)
        color = tuple(rgba[:3].tolist()) if (rgba != _UNSTATED_COLOR).any() else None
        is_shown = geom.group[0] < _SHOWN_GROUPS and rgba[3] > 0
        if kind == "plane" and collides[index]:
            robot.planes.append(Ground(unused(name, taken), robot.poses({})[owner] @ pose, index, friction))
            continue
        if kind not in (*geometry.SIZES, "mesh"):
            robot.notes += [f"the {kind} geom {name!r} is left out"] * bool(collides[index] or is_shown)
            continue
        drawn = _mesh(model, geom) if kind == "mesh" else None
        look = solid = Shape(drawn, pose) if drawn else geometry.primitive(kind, geom.size, pose)
        if collides[index]:
            try:
                solid = Shape(geometry.surface(drawn, convex), pose) if drawn else look
            except SceneError as error:
                raise SceneError(f"<geom name={name!r}> in <body name={link.name!r}>: {error}") from None
            if not moves[index]:  # a table and the ice on it can be two colliders
                own, manner = pieces.setdefault(owner, {}), (friction, frictions[index, moves].tobytes())
                if own and manner not in own:
                    robot.links.append(own.setdefault(manner, Link(unused(name, taken), owner, np.eye(4))))
                link = own.setdefault(manner, link)
            solid.geom, solid.friction, solid.color = index, friction, color
            link.shapes.append(solid)
        look.color = color
        link.looks += [look] * bool(is_shown)


def _mesh(model: Any, geom: Any) -> Mesh:
    index = geom.dataid[0]
    points = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
    return Mesh(points, model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]])


def _states_the_default(documents: list[Document]) -> bool:
    """The compiled model does not tell `friction="1"` from none."""
    stated = (each.get("friction", "").split() for own in documents for each in own.root.iter("geom"))
    return any(words and tuple(map(float, words)) == _UNSTATED_FRICTION[: len(words)] for words in stated)


def _frictions(mujoco: Any, model: Any) -> np.ndarray:
    """(geoms, geoms): Coulomb's μ, or NaN where the two do not collide."""
    own, priority, owners = model.geom_friction[:, 0], model.geom_priority, model.geom_bodyid
    mix = {"max": np.maximum, "min": np.minimum, "geometric": lambda a, b: np.sqrt(a * b)}
    mixed = mix[geometry.kind_of(mujoco.mjtFricMix(int(model.opt.fricmix)))]

    def agreed(values: np.ndarray, rule: Any) -> np.ndarray:
        order = priority[:, None] - priority
        return np.where(
            order > 0, values[:, None], np.where(order < 0, values, rule(values[:, None], values))
        )

    frictions, dimensions = agreed(own, mixed), agreed(model.geom_condim, np.maximum)
    matches = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    welds = model.body_weldid[owners]
    hangs = (model.body_weldid[model.body_parentid[welds]][:, None] == welds) & (welds > 0)
    collide = (matches | matches.T) & (welds[:, None] != welds)
    if not is_off(mujoco, model, "filterparent"):
        collide &= ~(hangs | hangs.T)
    for signature in model.exclude_signature:
        first, second = (owners == body for body in divmod(int(signature), 1 << 16))
        collide[np.ix_(first, second)] = collide[np.ix_(second, first)] = False
    for first, second in permutations((model.pair_geom1, model.pair_geom2)):
        collide[first, second], dimensions[first, second] = True, model.pair_dim
        frictions[first, second] = model.pair_friction[:, 0]
    is_driven = model.body_dofnum[welds] == 0  # by nothing, or as a mocap body
    collide &= ~np.outer(is_driven, is_driven)
    if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE.value:
        frictions[:] = model.opt.o_friction[0]
    collide &= not is_off(mujoco, model, "contact", "constraint")
    return np.where(collide, np.where(dimensions > 1, frictions, 0), np.nan)
