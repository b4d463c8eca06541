"""A model and its first state, from a description. Each array is as long as its list."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cubicsim.building import adhesion, elements, mechanisms, nodes, scripts, skeleton, surface, tears, values
from cubicsim.building.memory import blank_state, rounded_capacity
from cubicsim.description.description import ALPHA, Description, Plane
from cubicsim.description.masses import starting_spins, starting_velocities
from cubicsim.energies.barrier import REGISTERED
from cubicsim.energies.registry import ENERGIES, parameters_with
from cubicsim.linalg.double_float import split
from cubicsim.model.model import Capacity, Layout, Lengths, Model, Names, Planes, Surface
from cubicsim.model.parameters import RESTITUTION, ROLLING
from cubicsim.model.state import State


def build(description: Description, capacity: int | None = None, device: Any = None) -> tuple[Model, State]:
    """`capacity` is the least number of contacts that the lists will hold."""
    built = build_on_host(description, capacity, device.platform if device else jax.default_backend())
    with jax.enable_x64(True):
        return jax.device_put(built, device)


def build_on_host(
    description: Description,
    capacity: int | None = None,
    platform: str = "cpu",
    contact: tuple[Surface, np.ndarray, tuple[Plane, ...]] | None = None,
) -> tuple[Model, State]:
    """The same with NumPy's arrays. A pack gives its surface, its exposed vertices and its planes."""
    dtype = np.float64 if description.settings.precision == "float64" else np.float32
    numbering, node_arrays, measure = nodes.number(description)
    element_arrays, pattern, element_size = elements.assemble(description, numbering)
    surface_arrays, exposed, touched = contact or (
        *surface.assemble(description, numbering, measure),
        description.planes,
    )
    points = np.concatenate([body.mesh.points for body in description.bodies])
    planes = sorted(touched, key=lambda plane: numbering.row[plane.name])
    handles, followers = scripts.handles(description, numbering)
    tables = scripts.assemble([*handles.values()], planes, points, dtype)

    def double_floats(numbers: Any) -> Any:
        return np.stack(split(numbers, dtype))

    rows: Any = np.array([numbering.row[plane.name] for plane in planes], int)
    group, links = surface_arrays.group, pattern.links.shape[1]
    touches = exposed & (surface_arrays.exceptions[group[rows, None], group[surface_arrays.body]] >= 0)
    grains = nodes.grains(numbering)
    touching = int(exposed.sum() + (grains.vertices.sum() if grains else 0))  # a grain has more neighbours
    held = _capacity(touching, len(points), capacity or 0)
    if surface_arrays.excused is not None:
        touches &= (surface_arrays.excused[:, None] != rows[:, None]).all(axis=0)
    lengths: dict[str, Any] = {
        "vertices": len(points),
        "nodes": len(numbering.node_points),
        "links": links,
        "segments": pattern.columns.shape[1] if links else 0,
        "planes": len(planes),
        "shapes": 1 + (not np.allclose(np.diff(surface_arrays.reference, axis=0), 0, 0, 1e-12)),
        "levels": numbering.depth,
        "capacity": np.array(held),
    }
    parameters = parameters_with(
        element_arrays, {each.name for body in description.bodies for each in body.numbers}
    )
    numbers, sticking = values.assemble(description), adhesion.assemble(description, planes)
    parameters += [ROLLING.name] * bool(grains) + [RESTITUTION.name] * (numbers.restitution is not None)
    pushed: list[Any] = [
        each.body
        for name, each in element_arrays.items()
        if ENERGIES[name].outside or ENERGIES[name].anchored
    ]
    pushed += [[numbering.row[pin.body]] for pin in description.pins if pin.stiffness]
    assemblies = mechanisms.assemblies(description, numbering)
    assemblies[np.isin(assemblies, assemblies[np.concatenate([np.zeros(0, int), *pushed])])] = 0
    extents = [frame.extents.max() for frame in numbering.frames.values()]
    fields: dict[str, Any] = {
        "values": values.only(numbers, parameters),
        "lengths": Lengths(**lengths),
        "nodes": node_arrays._replace(fixed=double_floats(node_arrays.fixed)),
        "rigid": mechanisms.rigid_bodies(description, numbering),
        "assemblies": assemblies,
        "ties": mechanisms.ties(description, numbering),
        "pattern": pattern,
        "elements": element_arrays,
        "element_size": float(max([element_size, *extents])),
        "surface": surface_arrays,
        "planes": Planes(
            rows,
            double_floats(np.reshape([plane.point for plane in planes], (-1, 3)).T),
            double_floats(np.reshape([plane.normal for plane in planes], (-1, 3)).T),
            touches,
        ),
        "scripts": tables if tables.bounds.shape[1] > 1 else None,
        "handles": {name: vertices for name, (vertices, _) in handles.items()},
        "followers": followers,
        "skeleton": skeleton.assemble(description, numbering, double_floats),
        "names": _names(description, numbering, parameters),
        "grains": grains,
        "adhesion": sticking and sticking[0],
        "layout": Layout(
            held,
            numbering.depth,
            False,
            platform == "cpu",
            REGISTERED.get(description.settings.barrier),
            description.settings.integrator == ALPHA,
        ),
    }
    if own := tears.assemble(description, numbering, surface_arrays.tree):
        fields |= {"tears": own, "elements": tears.with_supports(description, numbering, element_arrays)}
    model = narrowed(Model(**fields), dtype)
    positions: Any = split(points, dtype)
    velocities: Any = starting_velocities(description).astype(dtype)
    state = replace(
        blank_state(model), positions=positions.value, _remainder=positions.remainder, velocities=velocities
    )
    if grains:
        spins: Any = starting_spins(description).astype(dtype)
        state = replace(state, _spins=spins)
    if sticking:
        bonds: Any = sticking[1]
        state = replace(state, _memory=state._memory._replace(bonds=bonds))
    return model, state


def narrowed(tree: Any, dtype: Any) -> Any:
    types = {"f": dtype, "i": np.int32, "b": bool}
    return jax.tree.map(lambda leaf: np.asarray(leaf, types[np.asarray(leaf).dtype.kind]), tree)


def _capacity(moving: int, vertices: int, reserved: int) -> Capacity:
    """Spare capacity costs only memory and growing may cost a compile, so small scenes get plenty."""
    plenty = np.clip(vertices, 256, 4096) if vertices > 8 else 0
    contacts = max(2 * moving + 3 * plenty, reserved)
    return rounded_capacity(16 * contacts, 4 * contacts, contacts)


def _names(description: Description, numbering: nodes.Numbering, parameters: list[str]) -> Names:
    return Names(
        bodies=tuple(
            (name, numbering.first_vertex[name], len(numbering.bodies[name].mesh.points))
            if name in numbering.bodies
            else (name, 0, 0)
            for name in description.order
        ),
        body_keys=tuple(
            (name, values.body_keys(numbering.bodies.get(name), parameters)) for name in description.order
        ),
        joints=tuple((joint.name, values.joint_keys(joint)) for joint in description.joints),
        rig=skeleton.rig(description),
        tethers=tuple(each.key for each in description.tethers),
        adhering=tuple(row for row, pair in enumerate(description.pairs) if pair.adhesion is not None),
    )
