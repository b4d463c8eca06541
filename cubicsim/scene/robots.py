"""From a robot's keys and its file to bodies and joints."""

from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Table
from cubicsim.base.values import name as valid_name
from cubicsim.description.description import Body, Description, Joint, Plane, Sensor, Settings
from cubicsim.description.surface import Surface
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.mesh import Mesh
from cubicsim.scene.clashes import find_clashes
from cubicsim.scene.links import WORLD, read_motor
from cubicsim.scene.placement import MeshFiles, Placement

if TYPE_CHECKING:
    from cubicsim.robots.robot import Robot


class Parts(NamedTuple):
    bodies: list[Body | Plane]
    joints: list[Joint]
    sensors: list[Sensor]


def read_robot(
    entry: Table, files: MeshFiles, settings: Settings, notes: list[str], faceted: frozenset[str]
) -> Parts:
    place = f"robots.{entry['name']}: {entry['file']}"
    try:
        robot = _read(entry, files)
        parts = _named(_parts(robot, entry, settings, faceted), entry["name"])
    except SceneError as error:
        raise SceneError(f"{place}: {error}") from None
    notes.extend(f"{place}: {note}" for note in dict.fromkeys(robot.notes))
    return parts


def _read(entry: Table, files: MeshFiles) -> "Robot":
    from cubicsim.robots.packages import located
    from cubicsim.robots.reading import read_file  # slow to import

    def read_mesh(path: Path) -> Mesh:
        if path.suffix.lower() == ".dae":
            raise SceneError(f"{path} is COLLADA, which is not read. Convert it to STL, OBJ or glTF.")
        return files.mesh(str(asset.uses(path).absolute()), "its file")

    packages = {name: files.path(folder) for name, folder in entry.get("packages", {}).items()}
    file = entry["file"]
    path = located(file, files.path("."), packages) if "://" in file else files.path(file)
    asset = Asset(path)
    robot = read_file(asset, packages, entry.get("convex"), entry.get("keyframe"), read_mesh)
    robot.notes += asset.notes()
    return robot


def _parts(robot: "Robot", entry: Table, settings: Settings, faceted: frozenset[str]) -> Parts:
    from cubicsim.robots.joints import joints_of
    from cubicsim.robots.links import body_of
    from cubicsim.robots.lumping import exempt_pairs, lumps_of, with_single_dofs
    from cubicsim.robots.posing import starting_positions

    scale, dofs = entry.get("scale", 1.0), robot.dofs
    given = {
        name: value / (scale if name in dofs and dofs[name].kind == "slider" else 1)
        for name, value in entry.get("joints", {}).items()
    }
    positions = starting_positions(robot, given)
    loose = [link for link in robot.links if link.dofs and link.dofs[0].kind == "free"]
    if loose and entry.get("fixed"):
        loose[0].dofs = []
    robot = with_single_dofs(robot)
    lumps = lumps_of(robot, floats=not (loose or entry.get("fixed", True)))

    placement, base = Placement.of(entry), np.eye(4)
    base[:3, :3], base[:3, 3] = scale * placement.rotation, placement.position
    poses = [base @ pose for pose in robot.poses(positions)]
    made = (
        body_of(
            robot, lump, poses, scale, settings.gravity, f"{entry['name']}/{robot.links[at].name}" in faceted
        )
        for at, lump in enumerate(lumps)
        if lump.link == at
    )
    stated = {key: entry[key] for key in ("friction", "color") if key in entry}
    bodies = [replace(body, **stated) for body in made if body]
    if not bodies:
        raise SceneError("no link of it moves or has a shape that collides")
    limits.check_vertices(sum(len(body.mesh.points) for body in bodies), "the robot")
    joints = _with_motors(list(joints_of(robot, lumps, poses, positions, entry.get("hold", False))), entry)

    exempt = [sorted(robot.links[index].name for index in pair) for pair in exempt_pairs(robot, lumps)]
    if not entry.get("self_contact", True):
        exempt = [list(pair) for pair in combinations([body.name for body in bodies], 2)]
    bodies = _passing(bodies, exempt)
    if overlaps := _overlaps(bodies, joints, settings):
        listed = "; ".join(" and ".join(map(repr, pair)) for pair in overlaps)
        robot.notes.append(f"these links start within contact.gap of each other, and never collide: {listed}")
    planes = [
        Plane(name, tuple((base @ pose)[:3, 3].tolist()), tuple((placement.rotation @ pose[:3, 2]).tolist()))
        for name, pose in robot.planes.items()
    ]
    sensors = []
    if robot.sensors and entry.get("sensors", True):
        from cubicsim.robots.sensors import sensors_of

        sensors = sensors_of(robot, lumps, poses, {body.name for body in bodies}, entry.get("camera_size"))
    return Parts([*_passing(bodies, overlaps), *planes], joints, sensors)


def _with_motors(joints: list[Joint], entry: Table) -> list[Joint]:
    """A motor keeps the file's limit unless it has its own, and its target is by default the start."""
    rows = {joint.name or "": row for row, joint in enumerate(joints) if joint.kind in ("hinge", "slider")}
    for pattern, keys in entry.get("motors", {}).items():
        matches = [name for name, row in rows.items() if fnmatchcase(name, pattern) and not joints[row].mimic]
        if not matches and pattern not in rows:
            raise SceneError(f"motors: there is no hinge or slider {pattern!r}. {suggestion(pattern, rows)}")
        for row in (rows[name] for name in ([pattern] if pattern in rows else matches)):
            joint = joints[row]
            implied = {} if keys.keys() & {"speed", "force"} else {"target": joint.start / joint.unit}
            implied |= {"max_force": joint.motor.max_force} if joint.motor else {}
            joints[row] = replace(joint, motor=read_motor(implied | keys, joint.unit, f"motors.{pattern}"))
    return joints


def _passing(bodies: list[Body], pairs: list[list[str]]) -> list[Body]:
    others = {body.name: {*body.passes_through} for body in bodies}
    for first, second in pairs:
        others[first].add(second)
    return [replace(body, passes_through=tuple(sorted(others[body.name]))) for body in bodies]


def _overlaps(bodies: list[Body], joints: list[Joint], settings: Settings) -> list[list[str]]:
    between = tuple(joint for joint in joints if all(joint.bodies))
    # By their meshes, so that two links that only true shapes bring together go on colliding.
    meshes = tuple(replace(body, rounds=()) for body in bodies)
    surface = Surface(Description(settings, meshes, joints=between))
    solid = frozenset(body.name for body in bodies if body.kind == "collider")
    return [
        list(clash.bodies) for clash in find_clashes(surface, surface.points, 0.0, settings.gap, solid, False)
    ]


def _named(parts: Parts, robot: str) -> Parts:
    """A file's links and joints may share a name. Bodies and joints are looked up apart, so they keep it."""

    def full(name: str | None) -> str:
        return valid_name(f"{robot}/{name}", f"the name {name!r}") if name else WORLD

    def body(old: Body | Plane) -> Body | Plane:
        if isinstance(old, Body):
            marks = tuple(replace(each, name=full(each.name)) for each in old.landmarks)
            old = replace(old, passes_through=tuple(map(full, old.passes_through)), landmarks=marks)
        return replace(old, name=full(old.name))

    def joint(old: Joint) -> Joint:
        mimic = old.mimic and replace(old.mimic, joint=full(old.mimic.joint))
        return replace(
            old, name=full(old.name), bodies=(full(old.bodies[0]), full(old.bodies[1])), mimic=mimic
        )

    for named in ([each.name for each in parts.bodies], [each.name or "" for each in parts.joints]):
        if twice := [name for name, count in Counter(named).items() if count > 1]:
            raise SceneError(f"two of its parts have the name {twice[0]!r}")
    sensors = [replace(each, name=full(each.name), body=full(each.body)) for each in parts.sensors]
    return Parts([body(each) for each in parts.bodies], [joint(each) for each in parts.joints], sensors)
