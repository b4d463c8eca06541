"""From a robot's keys and its file to bodies and joints."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Table
from cubicsim.base.values import name as valid_name
from cubicsim.description.description import Body, Joint, Overlap, Pair, Plane, Sensor, Tendon, Tree
from cubicsim.mesh.formats.files import Asset
from cubicsim.scene.links import WORLD, read_motor
from cubicsim.scene.placement import MeshFiles, Placement

if TYPE_CHECKING:
    from cubicsim.robots.robot import Robot


_Tie = TypeVar("_Tie", Pair, Overlap, Tendon)


class Parts(NamedTuple):
    bodies: list[Body | Plane]
    joints: list[Joint]
    pairs: list[Pair]
    overlaps: list[Overlap]
    tendons: list[Tendon]
    trees: list[Tree]
    sensors: list[Sensor]


def read_robot(entry: Table, files: MeshFiles, notes: list[str], faceted: frozenset[str]) -> Parts:
    place = f"robots.{entry['name']}: {entry['file']}"
    try:
        robot = _read(entry, files)
        parts = _named(_parts(robot, entry, faceted), entry["name"])
    except SceneError as error:
        raise SceneError(f"{place}: {error}") from None
    notes.extend(f"{place}: {note}" for note in dict.fromkeys(robot.notes))
    return parts


def _read(entry: Table, files: MeshFiles) -> "Robot":
    from cubicsim.robots.collada import read_collada
    from cubicsim.robots.looks import Painted, painted_parts
    from cubicsim.robots.packages import located
    from cubicsim.robots.reading import read_file  # slow to import

    @cache
    def read_mesh(path: Path) -> list[Painted]:
        if path.suffix.lower() == ".dae":
            return read_collada(asset.uses(path))
        return painted_parts(files.mesh(str(asset.uses(path).absolute()), "its file"))

    packages = {name: files.path(folder) for name, folder in entry.get("packages", {}).items()}
    file = entry["file"]
    path = located(file, files.path("."), packages) if "://" in file else files.path(file)
    asset = Asset(path)
    robot = read_file(asset, packages, entry.get("convex"), entry.get("keyframe"), read_mesh)
    robot.notes += asset.notes()
    return robot


def _parts(robot: "Robot", entry: Table, faceted: frozenset[str]) -> Parts:
    from cubicsim.robots.joints import joints_of, tendons_of
    from cubicsim.robots.links import body_of
    from cubicsim.robots.lumping import lumps_of, with_single_dofs
    from cubicsim.robots.posing import starting_positions
    from cubicsim.robots.touching import rules_of, trees_of
    from cubicsim.robots.wheels import round_wheels

    scale, dofs = entry.get("scale", 1.0), robot.dofs
    given = {
        name: value / (scale if name in dofs and dofs[name].kind == "slider" else 1)
        for name, value in entry.get("joints", {}).items()
    }
    positions = starting_positions(robot, given)
    loose = [link for link in robot.links if link.dofs and link.dofs[0].kind == "free"]
    if loose and entry.get("fixed"):
        loose[0].dofs = []
    floats = not (loose or entry.get("fixed", True))
    round_wheels(robot, floats)
    robot = with_single_dofs(robot)
    lumps = lumps_of(robot, floats)

    placement, base = Placement.of(entry), np.eye(4)
    base[:3, :3], base[:3, 3] = scale * placement.rotation, placement.position
    poses = [base @ pose for pose in robot.poses(positions)]
    made = (
        body_of(robot, lump, poses, twist, scale, f"{entry['name']}/{robot.links[at].name}" in faceted)
        for at, (lump, twist) in enumerate(zip(lumps, robot.twists(poses), strict=True))
        if lump.link == at
    )
    bodies = [_as_stated(body, entry) for body in made if body]
    if all(body.ghost and body.kind == "collider" for body in bodies) and not robot.planes:
        raise SceneError("no link of it moves or has a shape that collides")
    limits.check_vertices(sum(len(body.mesh.points) for body in bodies), "the robot")
    joints = _with_motors(list(joints_of(robot, lumps, poses, positions, entry.get("hold", False))), entry)
    planes = [
        Plane(
            plane.name,
            tuple((base @ plane.pose)[:3, 3].tolist()),
            tuple((placement.rotation @ plane.pose[:3, 2]).tolist()),
            entry.get("friction", plane.friction),
        )
        for plane in robot.planes
    ]

    rules = rules_of(robot, lumps, entry.get("self_contact", True))
    touching = {frozenset(pair.bodies) for pair in rules.pairs}
    joints = [replace(joint, collide=frozenset(joint.bodies) in touching) for joint in joints]
    frictions = {body.name: body.friction for body in bodies} | {each.name: each.friction for each in planes}

    def is_implied(pair: Pair) -> bool:
        stated = [own for name in pair.bodies if (own := frictions[name]) is not None]
        return "friction" in entry or pair.friction == min(stated, default=None)

    sensors = []
    if robot.sensors and entry.get("sensors", True):
        from cubicsim.robots.sensors import sensors_of

        sensors = sensors_of(robot, lumps, poses, {body.name for body in bodies}, entry.get("camera_size"))
    return Parts(
        [*passing(bodies, rules.exempt), *planes],
        joints,
        [pair for pair in rules.pairs if not is_implied(pair)],
        rules.overlaps,
        list(tendons_of(robot, lumps, poses, scale)),
        [Tree(tuple(body.name for body in bodies if body.name in tree)) for tree in trees_of(robot)],
        sensors,
    )


def _as_stated(body: Body, entry: Table) -> Body:
    if "color" in entry and body.authored:
        bare = replace(
            body.authored, materials=(), face_materials=body.authored.face_materials[:0], library=""
        )
        body = replace(body, authored=bare)
    return replace(body, **{key: entry[key] for key in ("friction", "color") if key in entry})


def with_robots_pairs(own: list[Pair], robots: list[Parts]) -> tuple[Pair, ...]:
    """What a scene's own pair states goes over the file's friction."""
    theirs = {frozenset(pair.bodies): pair for robot in robots for pair in robot.pairs}
    merged = []
    for pair in own:
        under = theirs.pop(frozenset(pair.bodies), pair)
        merged.append(replace(pair, friction=under.friction) if pair.friction is None else pair)
    return *merged, *theirs.values()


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
            motor = read_motor(implied | keys, joint.unit, f"motors.{pattern}")
            if joint.motor and joint.motor.forces and "max_force" not in keys:
                motor = replace(motor, forces=joint.motor.forces)
            joints[row] = replace(joint, motor=motor)
    return joints


def passing(bodies: Sequence[Body], pairs: list[tuple[str, str]]) -> list[Body]:
    others = {body.name: {*body.passes_through} for body in bodies}
    for first, second in pairs:
        others[first].add(second)
    return [replace(body, passes_through=tuple(sorted(others[body.name]))) for body in bodies]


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

    def tie(old: _Tie) -> _Tie:
        return replace(old, bodies=tuple(map(full, old.bodies)))  # type: ignore[arg-type]

    return Parts(
        [body(each) for each in parts.bodies],
        [joint(each) for each in parts.joints],
        [tie(each) for each in parts.pairs],
        [tie(each) for each in parts.overlaps],
        [replace(tie(each), name=full(each.name)) for each in parts.tendons],
        [Tree(tuple(map(full, tree.links))) for tree in parts.trees],
        [replace(each, name=full(each.name), body=full(each.body)) for each in parts.sensors],
    )
