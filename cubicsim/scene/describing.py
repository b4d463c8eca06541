"""From a scene's tables to a Description, with the checks that span several entries."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.description.description import Body, Description, Joint, Pin, Plane, Settings
from cubicsim.mesh.mesh import Mesh
from cubicsim.scene import links
from cubicsim.scene.air import check_air, read_wind
from cubicsim.scene.attachments import overlaps, read_attachment
from cubicsim.scene.bodies import read_body
from cubicsim.scene.placement import MeshFiles, Source
from cubicsim.scene.robots import Parts, read_robot, with_robots_pairs
from cubicsim.scene.schema import place_of

MAX_STEPS = 1_000_000_000

_MAX_DISTANCE = 1e11  # from the origin, in units of d̂: a double-float position has about 14 digits


@dataclass(frozen=True)
class Draft:
    """A validated scene, before the test for intersections."""

    description: Description
    notes: list[str]  # what was mended or ignored
    solid_colliders: frozenset[str]  # the other colliders are hollow, and may enclose a body
    sources: dict[str, Source]


def describe(
    tables: Table,
    folder: Path,
    earlier: Description | None = None,
    faceted: frozenset[str] = frozenset(),
    ready: Mapping[str, Parts] | None = None,
) -> Draft:
    """The spheres and capsules of the bodies named in `faceted` stay meshes. `ready` robots are not read."""
    notes: list[str] = []
    settings = _settings(tables["simulation"] | tables["contact"], notes)
    _check_names(tables, [])
    files = MeshFiles(folder)
    bodies, sources = _bodies(tables["bodies"], files, notes, earlier, faceted, settings.pre_roll)
    robots = [
        (ready or {}).get(entry["name"]) or read_robot(entry, files, notes, faceted)
        for entry in tables["robots"]
    ]
    _check_names(
        tables, [part.name for robot in robots for part in (*robot.bodies, *robot.joints) if part.name]
    )
    bodies |= {body.name: body for robot in robots for body in robot.bodies}
    pins = {
        at: links.read_pin(pin, bodies, sources, files, at, settings.pre_roll)
        for at, pin in _entries(tables, "pins")
    }
    attached = {
        at: read_attachment(entry, bodies, sources, at) for at, entry in _entries(tables, "attachments")
    }
    pins |= {at: each for at, each in attached.items() if isinstance(each, Pin)}
    hollow = {name for name, source in sources.items() if not source.has_volume}
    solid = {*bodies} - hollow | {name for name in hollow if getattr(bodies[name], "kind", "") == "rigid"}
    description = Description(
        settings=settings,
        bodies=tuple(body for body in bodies.values() if isinstance(body, Body)),
        planes=tuple(body for body in bodies.values() if isinstance(body, Plane)),
        pins=links.without_overlap(pins, notes),
        pairs=with_robots_pairs(
            [links.read_pair(entry, bodies, at) for at, entry in _entries(tables, "pairs")], robots
        ),
        stitches=tuple(
            links.read_stitch(entry, bodies, sources, at) for at, entry in _entries(tables, "stitches")
        ),
        joints=_joints(tables, bodies, [joint for robot in robots for joint in robot.joints]),
        written_order=tuple(bodies),
        attachments=tuple(each for each in attached.values() if not isinstance(each, Pin)),
        overlaps=(
            *overlaps([*attached.values()], bodies, solid, settings),
            *(each for robot in robots for each in robot.overlaps),
        ),
        tendons=tuple(each for robot in robots for each in robot.tendons),
        trees=tuple(each for robot in robots for each in robot.trees),
    )
    if not description.bodies:
        raise SceneError("the scene has no body with a mesh, so there is nothing to simulate")
    for body in description.bodies:
        if (distance := abs(body.mesh.points).max()) > _MAX_DISTANCE * settings.gap:
            raise SceneError(
                f"bodies.{body.name} reaches {distance:.3g} m from the origin, "
                f"where a contact.gap of {settings.gap:g} m is lost in rounding"
            )
    for names, count in Counter(tuple(sorted(pair.bodies)) for pair in description.pairs).items():
        if count > 1:
            raise SceneError(f"pairs: {names[0]!r} and {names[1]!r} are given {count} times")
    if tables["sensors"] or any(robot.sensors for robot in robots):
        from cubicsim.scene.sensors import with_sensors

        description = with_sensors(description, tables, [own for robot in robots for own in robot.sensors])
    notes += [*files.notes, *check_air(description)]
    walls = hollow | {body.name for body in description.bodies if body.thickness}
    colliders = frozenset(body.name for body in description.bodies if body.kind == "collider")
    return Draft(description, notes, colliders - walls, sources)


def step_count(settings: Settings) -> int:
    """The steps that cover the duration."""
    return max(1, math.ceil(settings.duration / settings.dt - 1e-6))


def _entries(tables: Table, section: str) -> Iterator[tuple[str, Table]]:
    return ((place_of(section, index, entry), entry) for index, entry in enumerate(tables[section]))


def _settings(keys: Table, notes: list[str]) -> Settings:
    fps, dt = keys.pop("fps", None), keys.get("dt", Settings.dt)
    keys.pop("separate", None)
    if "wind" in keys:
        keys["wind"] = read_wind(keys["wind"])
    stride = max(1, math.ceil(1 / (fps * dt) - 1e-3)) if fps else 1
    if fps and abs(fps * dt * stride - 1) > 1e-9:
        keys["dt"] = 1 / (fps * stride)
        notes.append(
            f"dt = {dt:g} does not divide a frame at fps = {fps:g}, so the step is {keys['dt']:.6g} s"
        )
    if keys.get("pre_roll"):
        step: float = keys.get("dt", Settings.dt)
        if (steps := max(1, math.ceil(keys["pre_roll"] / step - 1e-6))) > MAX_STEPS:
            raise SceneError(
                f"simulation: pre_roll / dt is {steps:.3g} steps, and the limit is {MAX_STEPS:,}"
            )
        keys["pre_roll"] = steps * step
    settings = Settings(steps_per_frame=stride, **keys)
    steps = step_count(settings)
    if steps > MAX_STEPS:
        raise SceneError(f"simulation: duration / dt is {steps:.3g} steps, and the limit is {MAX_STEPS:,}")
    limits.check_frames(steps // stride + 1, "simulation.duration at this simulation.fps")
    if steps % stride:
        notes.append(
            f"the last stored frame is at {steps // stride * stride * settings.dt:g} s, before the run's end"
        )
    return settings


def _joints(tables: Table, bodies: links.Bodies, of_robots: list[Joint]) -> tuple[Joint, ...]:
    own = [(links.read_joint(entry, bodies, at), entry, at) for at, entry in _entries(tables, "joints")]
    named = {joint.name: joint for joint in [*(each[0] for each in own), *of_robots] if joint.name}
    return *(links.with_mimic(joint, entry, named, at) for joint, entry, at in own), *of_robots


def _check_names(tables: Table, of_robots: list[str]) -> None:
    for name, count in Counter(entry["name"] for entry in tables["robots"]).items():
        if count > 1:
            raise SceneError(f"robots: the name {name!r} is used twice")
    seen = set(of_robots)
    for section in ("bodies", "pins", "joints", "attachments"):
        for name in (entry["name"] for entry in tables[section] if "name" in entry):
            if name == links.WORLD:
                raise SceneError(f"{section}: the name 'world' is kept for the fixed side of a joint")
            if name in seen:
                raise SceneError(f"{section}: the name {name!r} is used twice")
            seen.add(name)


def _bodies(
    entries: list[Table],
    files: MeshFiles,
    notes: list[str],
    earlier: Description | None,
    faceted: frozenset[str],
    pre_roll: float,
) -> tuple[links.Bodies, dict[str, Source]]:
    for entry, total in zip(entries, accumulate(map(_least_vertices, entries)), strict=True):
        limits.check_vertices(total, f"the scene, up to bodies.{entry['name']}")
    bodies: links.Bodies = {}
    sources, stored = {}, {body.name: body for body in earlier.bodies} if earlier else {}
    vertices = 0
    for entry in entries:
        name = entry["name"]
        bodies[name], sources[name] = read_body(
            entry, files, notes, stored.get(name), name in faceted, pre_roll
        )
        vertices += int(sources[name].kept.sum())
        limits.check_vertices(vertices, f"the scene, up to bodies.{name}")
    return bodies, sources


def _least_vertices(entry: Table) -> int:
    """A lower bound on a body's vertices, so that a huge scene is refused before any mesh is made."""
    if entry["kind"] == "grains":
        return 1
    if isinstance(entry.get("mesh"), Mesh):
        return len(entry["mesh"].points)
    if "sphere" in entry:
        return 10 * 4 ** entry["sphere"].get("subdivisions", 0)
    cells = next((entry[shape].get("cells", 1) for shape in ("box", "sheet", "line") if shape in entry), 0)
    return math.prod(count + 1 for count in cells) if isinstance(cells, tuple) else cells
