"""The keys of the scene language. Files, Python, `--set` and the JSON Schema all use these tables."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic_core import core_schema as core

from cubicsim import shapes
from cubicsim.base import values as v
from cubicsim.base.limits import MAX_IMAGE_SIDE, MAX_PAD_SIDE
from cubicsim.base.validation import Invalid, Reader, must_be, table
from cubicsim.description.description import ALPHA, BACKWARD_EULER, Body, Pair, Sensor, Settings
from cubicsim.engine.potentials import barrier
from cubicsim.engine.potentials.library import pressure, weave
from cubicsim.engine.potentials.parameters import COMMON, Parameter
from cubicsim.engine.potentials.registry import DECLARED
from cubicsim.mesh.mesh import Mesh
from cubicsim.scene.fabrics import FABRICS
from cubicsim.scene.fields import or_field

FORMAT = 1
KINDS = ("springs", "solid", "shell", "rod", "rigid", "collider", "grains")
SHAPES = ("mesh", "box", "sphere", "cylinder", "capsule")
GEOMETRIES = (*SHAPES, "sheet", "line", "plane", "shapes")
DEFAULT_THICKNESS = 1e-3  # m
DEFAULT_RADIUS = 1e-3  # m

_ZERO = (0, 0, 0)
_FILE_NAME = core.str_schema(min_length=1)


def _as_path(value: Any, wanted: str = "a file's name") -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text:
        raise Invalid(must_be(wanted)(value))
    if any(letter < " " for letter in text):
        raise Invalid(
            f": {text!r} holds a control character, as a backslash in double quotes makes one. "
            "Write the path with / or in single quotes."
        )
    return text


def _as_mesh(value: Any) -> Mesh | shapes.PlaneShape | str:
    if isinstance(value, Mesh | shapes.PlaneShape):
        return value
    return _as_path(value, "a file's name, or in Python a cubicsim.Mesh")


def _as_animation(value: Any) -> str | bool:
    try:
        return v.boolean.read(value)
    except Invalid:
        return v.name.read(value)


def _as_part(value: Any) -> str | int:
    return (v.name if isinstance(value, str) else _vertex).read(value)


def _as_parts(value: Any) -> tuple[str | int, ...]:
    return _parts.read([value] if isinstance(value, str) else [*value] if isinstance(value, range) else value)


_vertex = v.integer_in(0, 10**15)
_parts = v.list_of(
    Reader().then(_as_part, core.union_schema([v.name.schema, _vertex.schema])),
    wanted="a group's name, or a list of names and vertex numbers",
)


def _path_or(other: Reader) -> Reader:
    return Reader().then(
        lambda value: _as_path(value) if isinstance(value, str | os.PathLike) else other.read(value),
        core.union_schema([_FILE_NAME, other.schema]),
    )


def _mesh_or(points: Reader) -> Reader:
    def convert(value: Any) -> Mesh | np.ndarray:
        return value if isinstance(value, Mesh) else points.read(value)

    return Reader().then(convert, points.schema)


def _or_infinite(reader: Reader, least: float | None = None) -> Reader:
    """Also takes an infinity of a sign that `reader` allows. `least` is its lower bound, for editors."""

    def convert(value: Any) -> float:
        if isinstance(value, float) and math.isinf(value):
            return reader.read(math.copysign(1.0, value)) * math.inf
        return reader.read(value)

    return Reader().then(convert, core.float_schema(ge=least))


def _shape(function: Callable[..., Any], text: str, **keys: tuple[Reader, str, str]) -> Reader:
    """The arguments of a function in `shapes`: each one's reader, description and unit."""
    parameters = inspect.signature(function).parameters
    readers = {
        key: reader.described(about, unit, parameters[key].default)
        for key, (reader, about, unit) in keys.items()
    }
    return table(readers).described(text)


def _by_name(item: Reader, wanted: str) -> Reader:
    """A table whose keys are names of the user's."""

    def convert(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise Invalid(must_be(wanted)(value))
        read = {}
        for key, each in value.items():
            try:
                read[v.name.read(key)] = item.read(each)
            except Invalid as error:
                raise Invalid(f".{key}{error}") from None
        return read

    return Reader().then(convert, core.dict_schema(core.str_schema(), item.schema))


def _as_moments(value: Any) -> tuple[Any, ...]:
    rows = value.tolist() if hasattr(value, "tolist") else value
    nested = v.is_sequence(rows) and any(v.is_sequence(row) or np.ndim(row) for row in rows)
    return (_tensor if nested else _moments).read(rows)


_INERTIA = "3 moments, or 3 rows of 3 numbers"
_moments, _tensor = v.list_of(v.non_negative, 3, _INERTIA), v.list_of(v.vector, 3, _INERTIA)


def _keys_of(parameters: Iterable[Parameter]) -> dict[str, Reader]:
    readers = {
        each: v.RANGES[each.range].described(each.help, each.unit, each.default)
        for each in parameters
        if "." not in each.name
    }
    return {each.name: reader if each.uniform else or_field(reader) for each, reader in readers.items()}


def _as_wind(value: Any) -> tuple[Any, ...]:
    is_keyed = v.is_sequence(value) and any(isinstance(each, Mapping) for each in value)
    return (_gusts if is_keyed else _steady_wind).read(value)


def _as_exponent(value: Any) -> float:
    try:
        return float(v.boolean.read(value))
    except Invalid:
        return _exponent.read(value)


def _as_warp(value: Any) -> Any:
    return (v.direction if v.is_sequence(value) or np.ndim(value) else v.number).read(value)


_GUST = {
    "time": v.non_negative.described("When the wind has this velocity.", "s"),
    "velocity": v.vector.described("Of the air.", "m/s"),
}
_gusts = v.list_of(table(_GUST, (*_GUST,)))
_steady_wind = v.list_of(
    v.number, 3, "3 numbers, or a list of keys such as [{ time = 1, velocity = [5, 0, 0] }]"
)
_exponent = v.number.where(core.float_schema(ge=0, le=10), "true, false, or an exponent from 0 to 10")
_WEAVE = {
    **{
        each.name.partition(".")[2]: or_field(v.positive.described(each.help, each.unit))
        for each in weave.MODULI
    },
    "direction": Reader()
    .then(_as_warp, core.union_schema([v.direction.schema, v.number.schema]))
    .described(
        "Of the warp: a vector in the mesh's own axes, or degrees from its UVs' u, or else from x.", default=0
    ),
}

EXTENSIONS = v.list_of(
    Reader().then(_as_path, _FILE_NAME), wanted='a list of files, such as ["mine.py"]'
).described("Python files that register barriers, energies or force fields. They run only with --trust.")
SIMULATION = {
    "dt": v.positive.described("The time step.", "s", Settings.dt),
    "duration": v.positive.described("Simulated time, rounded up to whole steps.", "s", Settings.duration),
    "pre_roll": v.non_negative.described(
        "Time before frame 0, to go from the rest pose to the animation's first frame and settle.",
        "s",
        Settings.pre_roll,
    ),
    "fps": v.positive.described("Stored frames a second. By default, every step is stored.", "1/s"),
    "gravity": v.vector.described("The acceleration of gravity.", "m/s²", Settings.gravity),
    "integrator": v.choice(Settings.integrator, BACKWARD_EULER, "bdf2", ALPHA).described(
        "The time integrator. backward-euler damps all motion, and generalized-alpha bounces.",
        default=Settings.integrator,
    ),
    "tolerance": v.positive.described(
        "Newton's last step, over dt, must be below this.", "m/s", Settings.tolerance
    ),
    "max_iterations": v.integer_in(1, 1_000_000).described(
        "Newton iterations in one solve.", default=Settings.max_iterations
    ),
    "retry": v.boolean.described("Cut a step that does not converge into substeps.", default=Settings.retry),
    "precision": v.choice("mixed", "float64").described("The arithmetic.", default=Settings.precision),
    "wind": Reader()
    .then(_as_wind, core.union_schema([_steady_wind.schema, _gusts.schema]))
    .described("The air's velocity, or keys of it over time. It acts on bodies with a drag.", "m/s", _ZERO),
    "air_density": v.non_negative.described("ρ in the air's drag.", "kg/m³", Settings.air_density),
    "air_pressure": v.non_negative.described("Around a shell that holds a gas.", "Pa", Settings.air_pressure),
}

CONTACT = {
    "barrier": Reader()
    .then(lambda name: v.choice(*barrier.names()).read(name), core.literal_schema([*barrier.BUILT_IN]))
    .described("The barrier function. An extension may add others.", default=Settings.barrier),
    "gap": v.positive.described("The barrier's range, d̂.", "m", Settings.gap),
    "friction": v.non_negative.described(
        "Coulomb's μ for pairs in which neither body gives one.", default=Settings.friction
    ),
    "restitution": v.fraction.described("A rebound's speed over the impact's, where neither body gives one."),
    "separate": v.boolean.described("Move apart bodies that start touching or intersecting.", default=False),
}

_count = v.integer_in(1, 10**15)
_two_bodies = v.list_of(v.name, 2, "a list of two bodies' names")
_entry_name = v.name.described("Unique among bodies, pins, attachments and joints, and not 'world'.")
# Another shape of the same mesh: only its points matter.
_pose = _path_or(_mesh_or(v.array((None, 3), "a file's name, a Mesh or an array of shape (vertices, 3)")))

_KEYFRAME = {
    "time": v.non_negative.described("When this pose is reached.", "s"),
    "translate": v.vector.described("The displacement from the starting pose.", "m", _ZERO),
    "rotate": v.vector.described("An axis scaled by its angle, from the starting pose.", "degrees", _ZERO),
    "pivot": v.vector.described("The centre of this rotation. By default, the motion's pivot.", "m"),
}

_FRAMES = {
    "times": v.list_of(v.non_negative).described("The time of each frame, rising.", "s"),
    "meshes": _path_or(v.list_of(_pose)).described("A list of files or a pattern, placed like the body."),
    "positions": v.array((None, None, 3), "an array of shape (frames, vertices, 3)").described(
        "In place of meshes: (frames, vertices, 3) in world coordinates.", "m"
    ),
}

_SCRIPT = {
    "motion": v.list_of(
        table(_KEYFRAME, ("time",)), wanted="a list of keys, such as [{ time = 1, translate = [0, 0, 1] }]"
    ).described("Keyframes of a rigid motion, interpolated linearly."),
    "pivot": v.vector.described("The centre of the motion's rotations. By default, the mean vertex.", "m"),
    "frames": table(_FRAMES, ("times",)).described("Vertex positions over time, interpolated linearly."),
}

_ROUND = {
    "segments": (v.integer_in(3, 10**6), "The number of sides.", ""),
    "cells": (_count, "Layers along the height.", ""),
}

BODY = {
    "name": _entry_name,
    "kind": v.choice(*KINDS).described("How the body is modelled."),
    "mesh": Reader().then(_as_mesh, _FILE_NAME).described("A mesh file, relative to the scene file."),
    "part": v.name.described("The object to read from a glTF or USD file. By default, all of them."),
    "animation": Reader()
    .then(_as_animation, core.union_schema([core.bool_schema(), v.name.schema]))
    .described("The name of a glTF file's animation, or false for none.", default=True),
    "repair": v.boolean.described(
        "Make a solid or a shell of a mesh with holes or crossings.", default=False
    ),
    "box": _shape(
        shapes.box,
        "A solid box, centred on the origin.",
        size=(v.one_or(v.positive, 3), "The side lengths: one number or three.", "m"),
        cells=(v.one_or(_count, 3), "Cells along each axis: one number or three.", ""),
    ),
    "sphere": _shape(
        shapes.sphere,
        "A solid icosphere, centred on the origin.",
        radius=(v.positive, "The sphere's radius.", "m"),
        subdivisions=(v.integer_in(0, 100), "The surface has 20·4^subdivisions triangles.", ""),
    ),
    "cylinder": _shape(
        shapes.cylinder,
        "A solid cylinder along z, centred on the origin.",
        radius=(v.positive, "The cylinder's radius.", "m"),
        height=(v.positive, "From end to end.", "m"),
        **_ROUND,
    ),
    "capsule": _shape(
        shapes.capsule,
        "A solid cylinder along z with round ends, centred on the origin.",
        radius=(v.positive, "The capsule's radius.", "m"),
        height=(v.positive, "Between the centres of its ends.", "m"),
        **_ROUND,
    ),
    "sheet": _shape(
        shapes.sheet,
        "A rectangle in the xy plane, centred on the origin.",
        size=(v.one_or(v.positive, 2), "The side lengths: one number or two.", "m"),
        cells=(v.one_or(_count, 2), "Cells along each axis: one number or two.", ""),
    ),
    "line": _shape(
        shapes.line,
        "A straight row of equal segments.",
        start=(v.vector, "The first vertex.", "m"),
        end=(v.vector, "The last vertex.", "m"),
        cells=(_count, "The number of segments.", ""),
    ),
    "plane": _shape(
        shapes.plane,
        "An infinite plane through position, for a collider.",
        normal=(v.direction, "Points to the side on which bodies stay.", ""),
    ),
    "scale": v.one_or(v.non_zero, 3).described(
        "One factor or three, applied first. A negative one mirrors.", default=1
    ),
    "rotation": v.vector.described("About the fixed x, then y, then z axis.", "degrees", _ZERO),
    "position": v.vector.described("Where the mesh's origin is placed.", "m", _ZERO),
    "velocity": v.vector.described("The starting velocity of the centre of mass.", "m/s", Body.velocity),
    "spin": v.vector.described("The starting angular velocity.", "degrees/s", Body.spin),
    "density": v.positive.described("Mass per volume.", "kg/m³", Body.density),
    "mass": v.positive.described("Of a rigid body, in place of density.", "kg"),
    "center_of_mass": v.vector.described("Of a rigid body, from its position and in its own axes.", "m"),
    "inertia": Reader()
    .then(_as_moments, core.union_schema([_moments.schema, _tensor.schema]))
    .described("Of a rigid body, about its centre of mass and in its own axes: 3 moments, or 3×3.", "kg·m²"),
    "young": v.positive.described("Young's modulus.", "Pa", Body.young),
    "poisson": v.poisson_ratio.described(
        "Poisson's ratio. It gives a rod's shear modulus.", default=Body.poisson
    ),
    "damping": v.non_negative.described("Stiffness-proportional damping.", "s", Body.damping),
    "thickness": v.non_negative.described("Of a sheet. A collider's default is 0.", "m", DEFAULT_THICKNESS),
    "radius": v.non_negative.described(
        "Of a line, or of each grain. A collider's default is 0.", "m", DEFAULT_RADIUS
    ),
    "count": _count.described("How many grains to keep, from the bottom of their shape. By default, all."),
    "twist": v.boolean.described("Whether a rod resists twist. By default, only if it has a yield_stress."),
    "rest_mesh": _pose.described("The same vertices in the stress-free shape. By default, the mesh."),
    **_keys_of(DECLARED.values()),
    "gas": Reader()
    .then(_as_exponent, core.union_schema([core.bool_schema(), _exponent.schema]))
    .described(pressure.GAS.help, default=False),
    "weave": table(_WEAVE).described("Makes a shell woven cloth, with these moduli in place of young."),
    "fabric": v.choice(*FABRICS).described(
        "Gives a shell that cloth's weave, bending, density and thickness."
    ),
    "friction": v.non_negative.described("Coulomb's μ. By default, contact.friction."),
    "self_contact": v.boolean.described("Whether the body collides with itself.", default=Body.self_contact),
    "force": v.vector.described("A constant force, distributed by mass.", "N", Body.force),
    "color": v.color.described('In pictures and exports: a CSS name, "#rrggbb", or 3 numbers from 0 to 1.'),
    "ignore": Reader()
    .then(_as_parts, core.union_schema([v.name.schema, _parts.schema]))
    .described("Groups, point data or vertex numbers of a collider's mesh that touch nothing."),
    **_SCRIPT,
}

BODY |= {each.name: or_field(BODY[each.name]) for each in COMMON if each.name in BODY and not each.uniform}
BODY["shapes"] = v.list_of(
    table({key: BODY[key] for key in (*SHAPES, "part", "scale", "rotation", "position")}),
    wanted="a list of shapes, such as [{ box = { size = 0.1 }, position = [0, 0, 1] }]",
).described("Several solids as one rigid body or collider, each placed in the body's own frame.")

PIN = {
    "name": _entry_name,
    "body": v.name.described("The deformable body whose vertices are held."),
    "inside": v.list_of(
        v.list_of(_or_infinite(v.number), 3, "a list of 3 numbers"), 2, "two corners"
    ).described("Two corners of a box. The vertices that start inside it are held.", "m"),
    "vertices": v.indices((None,), "a list of vertex numbers").described(
        "In place of inside: vertex numbers, counted from 0 as in the mesh file."
    ),
    "group": v.name.described("In place of those: a group of the mesh, or point data that is 0.5 or more."),
    "stiffness": v.positive.described("Of a spring at each vertex. By default, it is held rigidly.", "N/m"),
    "parent": v.name.described("The collider to follow, in place of a motion or frames."),
    "until": _or_infinite(v.non_negative, 0).described("When the pin lets go. By default, never.", "s"),
    **_SCRIPT,
}

ATTACHMENT = {
    **{key: PIN[key] for key in ("name", "body", "inside", "vertices", "group")},
    "to": v.name.described("Any other body, or a robot's link, which carries them where they start."),
    "stiffness": PIN["stiffness"],
}

PAIR = {
    "bodies": _two_bodies.described("The names of two bodies."),
    "friction": v.non_negative.described("Coulomb's μ between them. By default, the smaller of theirs."),
    "restitution": v.fraction.described("Between them. By default, the smaller of theirs."),
    "adhesion": v.non_negative.described("The pull that parts them, for each area in touch.", "Pa"),
    "collide": v.boolean.described("false lets them pass through each other.", default=Pair.collide),
}

STITCH = {
    "bodies": _two_bodies.described("The names of two deformable bodies, which may be the same."),
    "vertices": v.indices((None, 2), "a list of pairs of vertex numbers").described(
        "Pairs of vertex numbers: one of the first body, then one of the second."
    ),
    "strength": v.positive.described("The pull at which each pair parts. By default, none does.", "N"),
    "tear_stress": v.positive.described("Or the stress in the first body, across the seam.", "Pa"),
}

_MOTOR = {
    "speed": v.number.described("The speed to hold.", "degrees/s or m/s"),
    "target": v.number.described("In place of speed: the position to hold.", "degrees or m"),
    "force": v.number.described("In place of speed or target: the torque or force to apply.", "N·m or N"),
    "stiffness": v.non_negative.described("The gain on the way to a target.", "N·m/rad or N/m"),
    "damping": v.non_negative.described("The gain on the error in speed.", "N·m·s/rad or N·s/m"),
    "max_force": _or_infinite(v.non_negative, 0).described("The limit. By default, none.", "N·m or N"),
    "max_speed": _or_infinite(v.positive, 0).described(
        "Of a motor with a target and no gains. By default, none.", "degrees/s or m/s"
    ),
}

JOINT = {
    "name": _entry_name,
    "kind": v.choice("hinge", "ball", "slider", "weld").described("Which relative motion is allowed."),
    "bodies": _two_bodies.described("The names of two rigid bodies, or of one and 'world'."),
    "point": v.vector.described("The joint's centre at the start. A hinge and a ball need it.", "m"),
    "axis": v.direction.described("The joint's axis at the start. A hinge and a slider need it."),
    "limits": v.list_of(_or_infinite(v.number), 2, "a list of 2 numbers").described(
        "The lowest and highest position, measured from the start. By default, none.", "degrees or m"
    ),
    "motor": table(_MOTOR).described("Drives a hinge or a slider."),
    "damping": v.non_negative.described("Viscous resistance.", "N·m·s/rad or N·s/m", 0),
    "friction": v.non_negative.described("Dry resistance, whatever the load.", "N·m or N", 0),
    "armature": v.non_negative.described("The inertia of a geared rotor.", "kg·m² or kg", 0),
    "stiffness": v.non_negative.described("Of a spring.", "N·m/rad or N/m", 0),
    "rest": v.number.described("The position at which that spring is slack.", "degrees or m", 0),
    "mimic": table(
        {
            "joint": v.name.described("The hinge or slider to follow."),
            "multiplier": v.number.described("This joint's travel for a unit of that one's.", default=1),
        },
        ("joint",),
    ).described("Gears this joint to another."),
}

_path = Reader().then(_as_path, _FILE_NAME)
_pixels = v.list_of(v.integer_in(1, MAX_IMAGE_SIDE), 2, "a width and a height in pixels")

ROBOT = {
    "name": v.name.described("Its links are the bodies NAME/LINK, and its joints NAME/JOINT."),
    "file": _path.described("A URDF or MJCF file, relative to the scene file."),
    "packages": _by_name(_path, "a table of packages' folders").described(
        "The folder of each package://NAME. By default, it is looked for."
    ),
    "scale": v.positive.described("Of all lengths. Masses go by its cube.", default=1),
    "rotation": BODY["rotation"],
    "position": v.vector.described("Where the file's origin is placed.", "m", _ZERO),
    "fixed": v.boolean.described("false lets the base float. By default, it does only if the file says so."),
    "keyframe": v.name.described("The MJCF keyframe to start from."),
    "joints": _by_name(v.number, "a table of joints' positions").described(
        "The starting pose.", "degrees or m"
    ),
    "hold": v.boolean.described("Position motors on every joint, set to that pose.", default=False),
    "motors": _by_name(table(_MOTOR), "a table of motors").described(
        "In place of the file's, by joint. A name may have * and ?."
    ),
    "convex": v.boolean.described("Collide by each mesh's convex hull. By default, true for MJCF only."),
    "self_contact": v.boolean.described("Whether its links collide with each other.", default=True),
    "friction": v.non_negative.described("Coulomb's μ of every link. By default, the file's or the scene's."),
    "color": BODY["color"],
    "sensors": v.boolean.described("Whether an MJCF file's sensors and cameras are read.", default=True),
    "camera_size": _pixels.described("Of its cameras. By default the file's, scaled down to at most 160."),
}

SENSOR = {
    "name": v.name.described("Unique among sensors."),
    "kind": v.choice("camera", "tactile", "force", "imu").described("What it measures."),
    "body": v.name.described("The rigid body, link or collider that carries it.", default="world"),
    "position": v.vector.described("In that body's own frame.", "m", _ZERO),
    "rotation": v.vector.described(
        "Likewise. A camera looks along its −z with +y up, and a pad faces its +z.", "degrees", _ZERO
    ),
    "size": v.list_of(v.positive, wanted="a list of numbers, such as [84, 84]").described(
        "A camera's width and height in pixels, or a pad's in m. A third length makes a pad a box."
    ),
    "fov": v.positive.where(core.float_schema(le=170), "at most 170").described(
        "A camera's angle, from the top of its image to the bottom.", "degrees", 45
    ),
    "near": v.positive.described("A camera sees nothing at a smaller depth.", "m", Sensor.near),
    "far": v.positive.described("A camera's depth where it sees nothing.", "m", Sensor.far),
    "taxels": v.list_of(v.integer_in(1, MAX_PAD_SIDE), 2, "a list of rows and columns").described(
        "A pad's rows and columns.", default=(8, 8)
    ),
}

SETTINGS = {
    "simulation": table(SIMULATION).described("Time stepping and the solver."),
    "contact": table(CONTACT).described("The contact model."),
}
LISTS = {
    "bodies": table(BODY, ("name", "kind")).described("A body, with exactly one geometry."),
    "pins": table(PIN, ("body",)).described("Holds vertices of a deformable body, still or on a script."),
    "attachments": table(ATTACHMENT, ("body", "to")).described("Holds vertices of one body to another."),
    "pairs": table(PAIR, ("bodies",)).described("Overrides the contact between two bodies."),
    "stitches": table(STITCH, ("bodies", "vertices")).described("Pulls pairs of vertices together."),
    "joints": table(JOINT, ("kind", "bodies")).described("Joins two rigid bodies, or one and the world."),
    "robots": table(ROBOT, ("name", "file")).described("Links, joints and motors from a URDF or MJCF file."),
    "sensors": table(SENSOR, ("name", "kind")).described(
        "A camera, a tactile pad, a force sensor or an IMU."
    ),
}


def declare(parameters: Iterable[Parameter]) -> None:
    """Gives bodies the keys of a user's energy."""
    BODY.update(_keys_of(parameters))
    LISTS["bodies"] = replace(table(BODY, ("name", "kind")), annotations=LISTS["bodies"].annotations)


def place_of(section: str, index: int, entry: Any) -> str:
    """An entry's dotted path, as `--set` would spell it."""
    name = entry.get("name") if isinstance(entry, Mapping) else None
    return f"{section}.{name if isinstance(name, str) and name.isprintable() and name else index}"


def setting_path(key: str) -> str | None:
    """The dotted path of a bare setting such as `dt`."""
    return f"simulation.{key}" if key in SIMULATION else f"contact.{key}" if key in CONTACT else None
