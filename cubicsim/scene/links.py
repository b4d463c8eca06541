"""What ties bodies to scripts and to each other: pins, pairs, stitches and joints."""

import math
from dataclasses import replace

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import format_point, suggestion
from cubicsim.base.validation import Table
from cubicsim.description.description import Body, Frames, Joint, Mimic, Motor, Pair, Pin, Plane, Stitch
from cubicsim.description.tears import seam_measures
from cubicsim.mesh.point_data import spelled
from cubicsim.mesh.topology import used_vertices
from cubicsim.scene.fields import point_data
from cubicsim.scene.placement import MeshFiles, Source
from cubicsim.scene.scripts import read_frames, read_motion

WORLD = "world"
_IN_A_MASK = 0.5

_ALONG_AN_AXIS = ("limits", "motor", "damping", "friction", "armature", "stiffness", "rest", "mimic")

Bodies = dict[str, Body | Plane]


def _find(name: str, bodies: Bodies, place: str) -> Body | Plane:
    if name not in bodies:
        raise SceneError(f"{place}: there is no body {name!r}. {suggestion(name, bodies)}")
    return bodies[name]


def carrier(name: str, bodies: Bodies, place: str) -> Body | Plane:
    """A body, or the one that a robot's link of that name is fixed in."""
    if name in bodies:
        return bodies[name]
    links = {mark.name: body for body in bodies.values() for mark in getattr(body, "landmarks", ())}
    return _find(name, links | bodies, place)


def deformable(name: str, bodies: Bodies, place: str) -> Body:
    body = _find(name, bodies, place)
    if isinstance(body, Plane) or body.kind == "collider":
        raise SceneError(f"{place}: {name!r} is a collider, which only its own motion or frames can move")
    if body.kind == "rigid":
        raise SceneError(f"{place}: {name!r} is rigid. Hold a rigid body with a joint.")
    return body


def _numbered(given: np.ndarray, body: Body, source: Source, place: str) -> np.ndarray:
    """The body's own numbers for vertices counted as in the mesh that it was given."""
    count = len(source.kept)
    if given.max() >= count:
        raise SceneError(f"{place}: {body.name!r} has vertices 0 to {count - 1}, and no {given.max()}")
    vertices = (np.cumsum(source.kept) - 1)[source.stand_ins[given]]
    unused = given[~(source.kept[source.stand_ins[given]] & used_vertices(body.mesh)[vertices])]
    if len(unused):
        raise SceneError(f"{place}: no element of {body.name!r} uses vertex {unused[0]}")
    return vertices


def read_pin(
    entry: Table, bodies: Bodies, sources: dict[str, Source], files: MeshFiles, place: str, pre_roll: float
) -> Pin:
    body = deformable(entry["body"], bodies, f"{place}.body")
    points, source = body.mesh.points, sources[body.name]
    vertices = chosen_vertices(entry, body, source, place)
    motion = read_motion(entry, points[vertices].mean(axis=0), place, pre_roll)
    pin = Pin(entry.get("name"), body.name, vertices, entry.get("until", math.inf), motion)
    if "stiffness" in entry:
        pin = replace(pin, stiffness=entry["stiffness"], key=place)
    if "parent" in entry:
        return replace(pin, parent=_parent(entry, bodies, place))
    if "frames" in entry:
        frames = read_frames(entry["frames"], points, vertices, source, files, f"{place}.frames", pre_roll)
        return replace(pin, script=frames)
    return pin


def _parent(entry: Table, bodies: Bodies, place: str) -> str:
    parent = carrier(entry["parent"], bodies, f"{place}.parent")
    if isinstance(parent, Body) and parent.kind != "collider":
        raise SceneError(
            f"{place}.parent must be a collider, and {parent.name!r} is of kind {parent.kind!r}. "
            "An attachment holds vertices to a body that they can pull on."
        )
    if entry.keys() & {"motion", "frames"}:
        raise SceneError(f"{place}: give a parent or a script of its own, not both")
    return parent.name


def chosen_vertices(entry: Table, body: Body, source: Source, place: str) -> np.ndarray:
    if sum(key in entry for key in ("inside", "vertices", "group")) != 1:
        raise SceneError(f"{place}: give either inside or vertices or group")
    if "inside" in entry:
        return _inside(body, np.array(entry["inside"]), f"{place}.inside")
    if "group" in entry:
        return in_group(entry["group"], body, source, f"{place}.group")
    vertices = _numbered(entry["vertices"], body, source, f"{place}.vertices")
    return vertices[np.sort(np.unique(vertices, return_index=True)[1])]


def in_group(name: str, body: Body, source: Source, place: str) -> np.ndarray:
    mesh = source.given
    assert mesh is not None
    group, mask = spelled(name, mesh._groups), point_data(mesh, name, place)
    if group is not None and mask is not None and (group == name) == (name in mesh.point_data):
        raise SceneError(f"{place}: the mesh has both a group and point data called {name!r}. Rename one.")
    if group is not None and name not in mesh.point_data:
        given = np.concatenate(mesh._groups[group])
        given = given[given < len(mesh.points)]
    elif mask is not None:
        given = np.flatnonzero(mask >= _IN_A_MASK)
    else:
        raise SceneError(
            f"{place}: the mesh of {body.name!r} has no group or point data {name!r}. "
            + suggestion(name, [*mesh._groups, *mesh.point_data])
        )
    given = source.stand_ins[given]
    vertices = np.unique((np.cumsum(source.kept) - 1)[given[source.kept[given]]])
    if not len(vertices := vertices[used_vertices(body.mesh)[vertices]]):
        rule = "" if mask is None else f": point data holds those where it is {_IN_A_MASK} or more"
        raise SceneError(f"{place}: {name!r} holds no vertex of {body.name!r}{rule}")
    return vertices


def _inside(body: Body, corners: np.ndarray, place: str) -> np.ndarray:
    used = np.flatnonzero(used_vertices(body.mesh))
    points = body.mesh.points[used]
    tolerance = 1e-9 * np.ptp(points, axis=0).max() + 1e-14 * np.abs(points).max()  # rounding in placement
    within = ((points >= corners.min(axis=0) - tolerance) & (points <= corners.max(axis=0) + tolerance)).all(
        axis=1
    )
    if not within.any():
        raise SceneError(
            f"{place} holds no vertex of {body.name!r}, which starts between "
            f"{format_point(points.min(axis=0))} and {format_point(points.max(axis=0))}"
        )
    return used[within]


def without_overlap(pins: dict[str, Pin], notes: list[str]) -> tuple[Pin, ...]:
    """Pins that hold alike may share vertices, as along a sheet's edges: the first keeps them.

    A soft pin leaves them to a rigid one that holds as long.
    """
    kept: dict[str, Pin] = {}
    for place, pin in sorted(pins.items(), key=lambda item: item[1].stiffness is not None):
        for other_place, other in kept.items():
            if other.body != pin.body or not (shared := np.isin(pin.vertices, other.vertices)).any():
                continue
            yields = pin.stiffness and not other.stiffness and other.until >= pin.until
            alike = (pin.until, pin.parent, pin.stiffness) == (other.until, other.parent, other.stiffness)
            if not yields and (pin.script or other.script or not alike):
                raise SceneError(
                    f"{other_place} and {place} both hold vertex {pin.vertices[shared][0]} of {pin.body!r}, "
                    "and a vertex can follow only one script"
                )
            if pin.name:
                notes.append(f"{place} leaves {shared.sum()} of its vertices to {other_place}")
            if isinstance(pin.script, Frames):
                pin = replace(pin, script=replace(pin.script, positions=pin.script.positions[:, ~shared]))
            pin = replace(pin, vertices=pin.vertices[~shared])
        if len(pin.vertices):
            kept[place] = pin
    return tuple(kept.values())


def read_pair(entry: Table, bodies: Bodies, place: str) -> Pair:
    for name in entry["bodies"]:
        body = _find(name, bodies, f"{place}.bodies")
        if "adhesion" in entry and any(each.name == "tear_stress" for each in body.numbers):
            raise SceneError(f"{place}.adhesion cannot act on {name!r}, which has a tear_stress")
    if len(entry) == 1:
        raise SceneError(f"{place}: give a friction, a restitution, an adhesion, or collide = false")
    if "adhesion" in entry and entry["bodies"][0] == entry["bodies"][1]:
        raise SceneError(f"{place}.adhesion needs two different bodies, not {entry['bodies'][0]!r} twice")
    if "adhesion" in entry and not entry.get("collide", True):
        raise SceneError(f"{place}.adhesion acts where bodies touch, which with collide = false they don't")
    return Pair(**entry)


def read_stitch(entry: Table, bodies: Bodies, sources: dict[str, Source], place: str) -> Stitch:
    first, second = (
        _numbered(given, deformable(name, bodies, f"{place}.bodies"), sources[name], f"{place}.vertices")
        for name, given in zip(entry["bodies"], entry["vertices"].T, strict=True)
    )
    if entry["bodies"][0] == entry["bodies"][1] and (first == second).any():
        raise SceneError(f"{place}.vertices: vertex {first[first == second][0]} is stitched to itself")
    if "tear_stress" in entry:
        measures = seam_measures(deformable(entry["bodies"][0], bodies, place), first)
        if not measures.all():
            raise SceneError(
                f"{place}.tear_stress needs a seam that follows the mesh of {entry['bodies'][0]!r}, but "
                f"vertex {entry['vertices'][measures.argmin(), 0]} has no stitched neighbours. "
                "Give a strength in N."
            )
    return Stitch(
        entry["bodies"], np.column_stack([first, second]), entry.get("strength"), entry.get("tear_stress")
    )


def read_joint(entry: Table, bodies: Bodies, place: str) -> Joint:
    kind, names = entry["kind"], entry["bodies"]
    if names[0] == names[1]:
        raise SceneError(f"{place}.bodies: a joint needs two different bodies, not {names[0]!r} twice")
    joined = [_rigid(name, bodies, f"{place}.bodies") for name in names if name != WORLD]
    has_axis = kind in ("hinge", "slider")
    for key in _ALONG_AN_AXIS:
        if key in entry and not has_axis:
            raise SceneError(f"{place}.{key} applies only to a hinge or a slider")
    if has_axis and "axis" not in entry:
        raise SceneError(f"{place}: a {kind} needs an axis")
    if kind in ("hinge", "ball") and "point" not in entry:
        raise SceneError(f"{place}: a {kind} needs a point")

    if "rest" in entry and "stiffness" not in entry:
        raise SceneError(f"{place}.rest is where a spring is slack, so it needs a stiffness")

    unit = math.radians(1) if kind == "hinge" else 1.0
    limits = None
    if "limits" in entry:
        low, high = entry["limits"]
        if not (low <= 0 <= high and low < high):
            raise SceneError(
                f"{place}.limits are measured from the starting pose, so they must run from a lower "
                f"to a higher value with 0 between, not from {low:g} to {high:g}"
            )
        limits = (low * unit, high * unit)
    mesh = joined[0].mesh
    return Joint(
        name=entry.get("name"),
        kind=kind,
        bodies=names,
        point=entry.get("point", tuple(mesh.points[used_vertices(mesh)].mean(axis=0).tolist())),
        axis=entry.get("axis", (0.0, 0.0, 1.0)),
        limits=limits,
        motor=read_motor(entry["motor"], unit, f"{place}.motor") if "motor" in entry else None,
        rest=entry.get("rest", 0.0) * unit,
        **{key: entry[key] for key in ("damping", "friction", "armature", "stiffness") if key in entry},
    )


def with_mimic(joint: Joint, entry: Table, joints: dict[str, Joint], place: str) -> Joint:
    """`joints` are all that have a name."""
    if "mimic" not in entry:
        return joint
    name = entry["mimic"]["joint"]
    if name not in joints:
        raise SceneError(f"{place}.mimic.joint: there is no joint {name!r}. {suggestion(name, joints)}")
    if name == joint.name or joints[name].kind not in ("hinge", "slider"):
        raise SceneError(f"{place}.mimic.joint must be another hinge or slider, which {name!r} is not")
    return replace(
        joint, mimic=Mimic(name, entry["mimic"].get("multiplier", 1.0) * joint.unit / joints[name].unit)
    )


def _rigid(name: str, bodies: Bodies, place: str) -> Body:
    if name not in bodies:
        raise SceneError(f"{place}: there is no body {name!r}. {suggestion(name, [*bodies, WORLD])}")
    body = bodies[name]
    if isinstance(body, Plane) or body.kind != "rigid":
        raise SceneError(f"{place}: {name!r} is not rigid. A joint joins rigid bodies, or one and 'world'.")
    return body


def read_motor(entry: Table, unit: float, place: str) -> Motor:
    if sum(key in entry for key in ("speed", "target", "force")) != 1:
        raise SceneError(f"{place}: give either a speed or a target or a force")
    gains = [key for key in ("stiffness", "damping") if key in entry]
    if "stiffness" in entry and "target" not in entry:
        raise SceneError(f"{place}.stiffness pulls towards a target, and there is none")
    if "damping" in entry and not ("speed" in entry or "stiffness" in entry):
        raise SceneError(
            f"{place}.damping needs a speed, or a target and a stiffness. A joint has its own too."
        )
    if gains and not any(entry[key] for key in gains):
        raise SceneError(f"{place}: its gains are zero. Leave them out for a rigid motor, or give force = 0.")
    if "max_speed" in entry and (gains or "target" not in entry):
        raise SceneError(f"{place}.max_speed applies only to a motor with a target and no gains")
    travels = ("speed", "target", "max_speed")
    return Motor(**{key: value * unit if key in travels else value for key, value in entry.items()})
