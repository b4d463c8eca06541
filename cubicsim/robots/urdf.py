"""URDF. MuJoCo parses it, and does not compile it: that would refuse many files that ROS takes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Invalid
from cubicsim.description.description import Motor, Vector
from cubicsim.mesh.joining import joined_solids
from cubicsim.mesh.mesh import Mesh
from cubicsim.robots import geometry
from cubicsim.robots.document import Document
from cubicsim.robots.looks import Painted
from cubicsim.robots.packages import located
from cubicsim.robots.robot import Dof, Link, Robot, Shape, pose_of

# The children that are read of each element. Any other is named in a note.
_READ = {
    "robot": "link joint material mujoco",
    "link": "inertial collision visual contact",
    "inertial": "origin mass inertia",
    "collision": "origin geometry material",
    "contact": "lateral_friction",
    "joint": "origin parent child axis limit dynamics mimic",
}
_NUMBERS = {
    "origin": "xyz rpy",
    "axis": "xyz",
    "mass": "value",
    "inertia": "ixx ixy ixz iyy iyz izz",
    "limit": "lower upper effort velocity",
    "dynamics": "damping friction",
    "mimic": "multiplier offset",
    "box": "size",
    "sphere": "radius",
    "cylinder": "radius length",
    "capsule": "radius length",
    "mesh": "scale filename",
    "lateral_friction": "value",
}
_SIGNED = ("origin", "axis", "mimic", "mesh", "lower", "upper", "inertia", "effort", "velocity")
_TOKEN = 1e-4  # of the largest moment of any link
_ROUNDING = 1e-10  # m²: a moment over its mass
_SHAPES = ("box", "sphere", "cylinder", "capsule", "mesh")
_KINDS = {"hinge": "hinge", "slide": "slider", "ball": "ball", "free": "free"}
_TYPES = ("revolute", "continuous", "prismatic", "fixed", "floating", "planar", "spherical")


def read_urdf(
    document: Document, packages: Mapping[str, Path], convex: bool, read_mesh: Callable[[Path], list[Painted]]
) -> Robot:
    robot = Robot([])
    _check_is_expanded(document)
    links, joints = _named(document, "link"), _named(document, "joint")
    joint_of = _checked_tree(document, links, joints)
    left_out = _checked_elements(document, document.root)
    if left_out := left_out + Counter(
        f"<{each.tag}>" for each in document.root.iterfind(".//material/texture")
    ):
        listed = ", ".join(f"{count} {what}" for what, count in left_out.items())
        robot.notes.append(f"these are left out: {listed}")
    warnings: list[str] = []
    with document.parser(warnings) as mujoco:
        spec = mujoco.MjSpec.from_string(document.text)
    robot.notes += [each for each in warnings if "limit ignored" not in each]  # limits are read here
    folders = [document.path.parent / spec.meshdir, document.path.parent]

    def parts(element: Element) -> list[Painted]:
        name, scale = element.get("filename", ""), _numbers(element, "scale", 1, 1, 1)
        beside = folders[0] / Path(name).name if spec.meshdir else None
        path = beside if beside and beside.is_file() else located(name, folders[1], packages)
        if not scale.all():
            raise SceneError("its scale must not be zero")
        order = [0, 2, 1] if scale.prod() < 0 else [0, 1, 2]
        return [
            (Mesh(mesh.points * scale, mesh.triangles[:, order]), color) for mesh, color in read_mesh(path)
        ]

    def shapes(holder: Element, solid: Element, color: Vector | None) -> list[Shape]:
        origin, pose = next(holder.iterfind("origin"), Element("origin")), np.eye(4)
        pose[:3, :3] = Rotation.from_euler("xyz", _numbers(origin, "rpy", 0, 0, 0)).as_matrix()
        pose[:3, 3] = _numbers(origin, "xyz", 0, 0, 0)
        if solid.tag != "mesh":
            size = np.append(_numbers(solid, "radius", 0), _numbers(solid, "length", 0) / 2)
            size = _numbers(solid, "size", 0, 0, 0) / 2 if solid.tag == "box" else size
            return [replace(geometry.primitive(solid.tag, size, pose), color=color)]
        found = parts(solid)
        if holder.tag == "visual":  # as in ROS, a mesh's own materials go over the link's
            return [Shape(mesh, pose, own or color) for mesh, own in found if len(mesh.triangles)]
        whole = found[0][0] if len(found) == 1 else joined_solids([mesh for mesh, _ in found])
        return [Shape(geometry.surface(whole, convex), pose, color)]

    materials = document.root.findall(".//material[color]")
    colors = {each.get("name"): each.findall("color")[0] for each in materials}
    number: dict[str, int] = {}
    unseen: list[str] = []
    for body in spec.bodies:
        element, joint = links.get(body.name, Element("link")), joint_of.get(body.name)
        link = Link(body.name, number[body.parent.name] if number else -1, pose_of(body.pos, body.quat))
        number[body.name] = len(robot.links)
        robot.links.append(link)
        if body.explicitinertial:
            _read_inertial(link, body)
        for holder in element.iterfind("collision[geometry]"):
            solid = holder.findall("geometry/*")[0]
            try:
                link.shapes += shapes(holder, solid, _color([*element], colors))
            except SceneError as error:
                raise document.fault(solid, str(error)) from None
        for holder in element.iterfind("visual[geometry]"):
            try:
                _checked_elements(document, holder.findall("geometry")[0])
                link.looks += shapes(holder, holder.findall("geometry/*")[0], _color([holder], colors))
            except SceneError as error:
                unseen.append(f"{document.place(holder)} is left out: {error}")
        if (friction := element.find("contact/lateral_friction[@value]")) is not None:
            for shape in link.shapes:
                shape.friction = float(friction.attrib["value"])
        if joint is not None:
            link.weld, link.dofs = (
                joint.get("name"),
                [_dof(each, document, joint, robot.notes) for each in body.joints],
            )
    robot.notes += unseen[:1] + [f"{len(unseen) - 1} more <visual> cannot be read either"] * (len(unseen) > 1)
    _mend_inertias(robot, document, links)
    _read_mimics(robot, document, joints)
    return robot


def _numbers(element: Element, key: str, *default: float) -> np.ndarray:
    with suppress(ValueError):
        found = np.array(element.get(key, "").split() or default, float)
        if np.isfinite(found).all():
            return np.broadcast_to(found, len(default))
    raise SceneError(f"{key}={element.get(key)!r} must be {len(default)} numbers")


def _color(holders: list[Element], colors: dict[str | None, Element]) -> Vector | None:
    """That of the first material that has a sound one."""
    for material in (each for holder in holders for each in holder.findall("material")):
        for color in [*material.findall("color"), colors.get(material.get("name"), Element("color"))]:
            with suppress(Invalid):
                return values.color.read(color.get("rgba", "").split()[:3])
    return None


def _read_inertial(link: Link, body: Any) -> None:
    link.mass, link.centre, turn = body.mass, body.ipos.copy(), pose_of(0, body.iquat)[:3, :3]
    full = body.fullinertia
    moments = np.diag(body.inertia) if np.isnan(full[0]) else full[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    link.moments = turn @ moments @ turn.T


def _mend_inertias(robot: Robot, document: Document, links: dict[str, Element]) -> None:
    """A negative moment is a fault, unless it is too small to matter beside the robot's others."""
    largest = max(np.linalg.eigvalsh(link.moments)[-1] for link in robot.links)
    for link in robot.links:
        moments, axes = np.linalg.eigh(link.moments)
        if -moments[0] > max(0.1 * moments[-1], _TOKEN * largest, _ROUNDING * link.mass):
            element = links[link.name].findall("inertial/inertia")[0]
            raise document.fault(element, f"it has a negative principal moment, {moments[0]:.3g}")
        if moments[0] < -1e-12 * abs(moments).max():
            link.moments = (axes * moments.clip(min=0)) @ axes.T
            robot.notes.append(
                f"the negative principal moment of {link.name!r}, {moments[0]:.3g}, is taken as 0"
            )


def _dof(joint: Any, document: Document, element: Element, notes: list[str]) -> Dof:
    kind, length = _KINDS[geometry.kind_of(joint.type)], float(np.linalg.norm(joint.axis))
    if kind in ("ball", "free"):
        return Dof(joint.name, kind, np.zeros(3), np.eye(3)[2])
    if not length:
        raise document.fault(element, "its axis has no length")
    dof = Dof(joint.name, kind, np.zeros(3), joint.axis / length)
    dof.passive = {"damping": float(joint.damping[0]), "friction": joint.frictionloss}
    limit = {
        key: float(each)
        for one in element.findall("limit")
        for key, each in one.items()
        if key in _NUMBERS["limit"].split()
    }
    low, high = limit.get("lower", 0.0), limit.get("upper", 0.0)
    if element.get("type") in ("revolute", "prismatic") and (low or high):
        if low > high:
            raise document.fault(element, f"its lower limit, {low:g}, is above its upper, {high:g}")
        dof.limits = low, high
    elif element.get("type") in ("revolute", "prismatic"):
        notes.append(f"{dof.name!r} moves without limits, because its lower and upper are both 0 or absent")
    # Exporters write 0 or -1 for what nobody filled in.
    most, dof.max_speed = (max(limit.get(key, 0), 0) or math.inf for key in ("effort", "velocity"))
    dof.forces = -most, most
    dof.motor = dof.limited(Motor(force=0.0))
    return dof


def _read_mimics(robot: Robot, document: Document, joints: dict[str, Element]) -> None:
    dofs = robot.dofs
    for name, joint in joints.items():
        if (mimic := joint.find("mimic")) is not None and name in dofs:
            leader = mimic.get("joint", "")
            if leader not in dofs:
                cause = f"there is no revolute or prismatic joint {leader!r}. {suggestion(leader, dofs)}"
                raise document.fault(mimic, cause)
            dofs[name].follows = leader, float(mimic.get("multiplier", 1)), float(mimic.get("offset", 0))
            dofs[name].motor = None


def _check_is_expanded(document: Document) -> None:
    read = {each for part in document.root if part.tag in ("link", "joint") for each in part.iter()}
    for element in document.root.iter():
        if element.tag.startswith("xacro:") or (element in read and "${" in "".join(element.attrib.values())):
            raise document.fault(element, "this is xacro. Expand it first: xacro FILE > robot.urdf")


def _named(document: Document, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in document.root.findall(tag):
        if not (name := element.get("name")):
            raise document.fault(element, "it has no name")
        if found.setdefault(name, element) is not element:
            raise document.fault(element, f"an earlier {tag} has that name")
    return found


def _checked_tree(
    document: Document, links: dict[str, Element], joints: dict[str, Element]
) -> dict[str, Element]:
    """The joint that each link hangs by."""
    joint_of: dict[str, Element] = {}
    parent_of = {}
    for joint in joints.values():
        if (kind := joint.get("type", "")) not in _TYPES:
            raise document.fault(joint, f"its type {kind!r} is not known. {suggestion(kind, _TYPES)}")
        parent, child = (_link_named(document, joint, side, links) for side in ("parent", "child"))
        if (other := joint_of.setdefault(child, joint)) is not joint:
            raise document.fault(joint, f"{child!r} is already the child of {other.get('name')!r}")
        parent_of[child] = parent
    for name in parent_of:
        seen = {above := name}
        while above in parent_of:
            if (above := parent_of[above]) in seen:
                raise document.fault(joint_of[above], f"it closes a cycle: {above!r} hangs from itself")
            seen.add(above)
    roots = [name for name in links if name not in parent_of]
    if not roots:
        raise document.fault(document.root, "it has no <link>")
    if len(roots) > 1:
        raise document.fault(links[roots[1]], f"no joint ties it to {roots[0]!r}, and a robot has one root")
    return joint_of


def _link_named(document: Document, joint: Element, side: str, links: dict[str, Element]) -> str:
    if (element := joint.find(f"{side}[@link]")) is None:
        raise document.fault(joint, f'it has no <{side} link="…"/>')
    if (name := element.attrib["link"]) not in links:
        raise document.fault(element, f"there is no link {name!r}. {suggestion(name, links)}")
    return name


def _checked_elements(document: Document, element: Element) -> Counter[str]:
    """Checks the numbers that will be read, which the parser doesn't, and counts what will not be."""
    left_out: Counter[str] = Counter()
    if element.tag == "geometry" and (len(element) != 1 or element[0].tag not in _SHAPES):
        found = " and ".join(f"<{each.tag}>" for each in element) or "nothing"
        raise document.fault(element, f"it must hold one box, sphere, cylinder, capsule or mesh, not {found}")
    for key, text in element.items() if element.tag in _NUMBERS else ():
        if key in ("filename", "joint", "name"):
            continue
        if key not in _NUMBERS[element.tag].split():
            left_out[f"{key}= of <{element.tag}>"] += 1
            continue
        words = (re.sub("(?i)inf(inity)?", "0", text) if element.tag == "limit" else text).split()
        if not words or not all(
            re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", each) for each in words
        ):
            raise document.fault(element, f"{key}={text!r} is not made of numbers with a decimal point")
        if max(abs(float(each)) for each in words) > values.LARGEST and element.tag != "limit":
            raise document.fault(element, f"{key}={text!r} is larger than {values.LARGEST:g}")
        if min(map(float, words)) < 0 and not {element.tag, key} & {*_SIGNED}:
            raise document.fault(element, f"{key}={text!r} must not be negative")
    for child in element if element.tag in (*_READ, "geometry") else ():
        if element.tag == "geometry" or child.tag in _READ[element.tag].split():
            left_out += _checked_elements(document, child)
        else:
            left_out[f"<{child.tag}>"] += 1
    return left_out
