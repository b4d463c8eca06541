"""A model and its first state, from a description."""

from typing import Any

import jax
import numpy as np

from cubicsim.building import elements, mechanisms, nodes, surface
from cubicsim.description.description import Body, Description, Frames, KeyedMotion, Motor
from cubicsim.description.masses import starting_velocities
from cubicsim.linalg.double_float import split
from cubicsim.model.model import Capacity, History, Layout, Model, Planes, Script, State
from cubicsim.model.values import UNSET, BodyValues, Values
from cubicsim.solver.memory import empty_memory, rounded_capacity

_NO_LIMIT = 1e30  # a motor's force, where none is given


def build(description: Description, capacity: int | None = None, device: Any = None) -> tuple[Model, State]:
    """`capacity` is the least number of contacts that there will be room for."""
    settings = description.settings
    dtype = np.float64 if settings.precision == "float64" else np.float32

    def wide(numbers: Any) -> Any:
        return np.stack(split(numbers, dtype))

    numbering, node_arrays, measure = nodes.number(description)
    element_arrays, pattern = elements.assemble(description, numbering)
    surface_arrays = surface.assemble(description, numbering, measure)
    points = np.concatenate([body.mesh.points for body in description.bodies])
    planes = sorted(description.planes, key=lambda plane: numbering.row[plane.name])
    handles, scripts = _scripts(description, numbering, points)
    layout = Layout(
        bodies=tuple(
            (name, numbering.first_vertex[name], len(numbering.bodies[name].mesh.points))
            if name in numbering.bodies
            else (name, 0, 0)
            for name in description.order
        ),
        body_keys=tuple((name, _body_keys(numbering.bodies.get(name))) for name in description.order),
        joints=tuple((joint.name, _motor_keys(joint.motor)) for joint in description.joints),
        barrier=settings.barrier,
        bdf2=settings.integrator == "bdf2",
        depth=numbering.depth,
        capacity=_capacity(int(surface_arrays.exposed.sum()), len(points), capacity or 0),
        wide_chunks=(device.platform if device else jax.default_backend()) != "cpu",
    )
    plane_rows: Any = np.array([numbering.row[plane.name] for plane in planes], int)
    model = Model(
        values=_values(description),
        nodes=node_arrays._replace(offset=wide(node_arrays.offset)),
        rigid=mechanisms.rigid_bodies(numbering),
        assemblies=mechanisms.assemblies(description, numbering),  # type: ignore[arg-type]
        pattern=pattern,
        elements=element_arrays,
        surface=surface_arrays,
        planes=Planes(
            plane_rows,
            *(wide(np.reshape([getattr(p, key) for p in planes], (-1, 3)).T) for key in ("point", "normal")),
        ),
        handles=handles,
        scripts={name: script._replace(start=wide(script.start)) for name, script in scripts.items()},
        layout=layout,
    )
    model = _narrowed(model, dtype)

    positions, zero = split(points, dtype), np.zeros(())
    past: Any = np.zeros_like(points.T)
    fields: list[Any] = [
        positions.value,
        starting_velocities(description),
        zero,
        positions.remainder,
        zero,
        np.zeros(len(description.joints)),
    ]
    state = State(*fields, History(past, past, zero) if layout.bdf2 else None, empty_memory(model))  # type: ignore[arg-type, call-arg]
    with jax.enable_x64(True):
        return jax.device_put((model, _narrowed(state, dtype)), device)


def _narrowed(tree: Any, dtype: type) -> Any:
    types = {"f": dtype, "i": np.int32, "b": bool}
    return jax.tree.map(lambda leaf: np.asarray(leaf, types[np.asarray(leaf).dtype.kind]), tree)


def _capacity(moving: int, vertices: int, reserved: int) -> Capacity:
    """Spare room costs only memory and growing costs a compile, so small scenes get plenty."""
    plenty = np.clip(vertices, 256, 4096) if vertices > 8 else 0
    contacts = max(2 * moving + 3 * plenty, reserved)
    return rounded_capacity(16 * contacts, 4 * contacts, contacts)


def _body_keys(body: Body | None) -> tuple[str, ...]:
    """The numbers that have an effect on a body, or on a plane."""
    if body is None:
        return ("friction",)
    keys = ["friction", *(key for key in ("thickness", "radius", "strain_limit") if getattr(body, key))]
    keys += ["density", "force"] * (body.kind != "collider")
    keys += ["young", "poisson", "damping"] * (body.kind not in ("collider", "rigid"))
    return (*keys, *["stiffness"] * (body.kind == "springs"))


def _motor_keys(motor: Motor | None) -> tuple[str, ...]:
    return () if motor is None else ("target" if motor.speed is None else "speed", "max_force")


def _values(description: Description) -> Values:
    settings = description.settings
    everything: list[Any] = [*description.bodies, *description.planes]
    named = {body.name: body for body in everything}

    def of_bodies(key: str) -> Any:
        missing = {"friction": UNSET, "stiffness": UNSET, "force": (0, 0, 0)}.get(key, 0)
        given = [getattr(named[name], key, None) for name in description.order]
        return np.array([missing if value is None else value for value in given], float).T

    motors = [joint.motor for joint in description.joints]
    units = [180 / np.pi if joint.kind == "hinge" else 1 for joint in description.joints]
    fields: list[Any] = [
        float(settings.dt),
        np.array(settings.gravity, float),
        float(settings.tolerance),
        int(settings.max_iterations),
        settings.retry,
        1.0,
        float(settings.gap),
        float(settings.friction),
        BodyValues(*map(of_bodies, BodyValues._fields)),
        np.array(
            [UNSET, *(UNSET if pair.friction is None else pair.friction for pair in description.pairs)], float
        ),
        np.array([(motor.speed or motor.target or 0) if motor else 0 for motor in motors], float) * units,
        np.array([min(motor.max_force, _NO_LIMIT) if motor else 0 for motor in motors], float),
    ]
    return Values(*fields)


def _scripts(
    description: Description, numbering: nodes.Numbering, points: np.ndarray
) -> tuple[dict[str, Any], dict[str, Script]]:
    handles, scripts = {}, {}
    moved = [
        (body.name, body.name, np.arange(len(body.mesh.points)), body.script)
        for body in description.bodies
        if body.kind == "collider"
    ]
    moved += [
        (pin.name or f"\0{index}", pin.body, pin.vertices, pin.script)
        for index, pin in enumerate(description.pins)
    ]
    for name, body, vertices, script in moved:
        handles[name] = numbering.first_vertex[body] + vertices
        if script is not None:
            scripts[name] = _script(script, points[handles[name]])
    for plane in description.planes:
        if plane.script is not None:
            scripts[plane.name] = _script(plane.script, np.array([plane.point], float))
    return handles, scripts


def _script(script: KeyedMotion | Frames, start: np.ndarray) -> Script:
    rows = np.minimum(
        np.arange(max(len(script.times), 2)), len(script.times) - 1
    )  # interpolation needs two keys
    times: Any = np.asarray(script.times, float)[rows] + (np.arange(len(rows)) - rows)
    first: Any = start.T
    if isinstance(script, Frames):
        return Script(times, first, None, (script.positions[rows] - start).transpose(2, 1, 0))
    keys: Any = np.hstack([script.translations, script.rotations, script.pivots - start[0]])[rows].T
    return Script(times, first, keys, None)
