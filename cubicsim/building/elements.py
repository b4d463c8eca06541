"""The potentials that a scene has, and the tables of their elements."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.building import attachments, mechanisms
from cubicsim.building.elements import elastic_part, group_of, rigid_part
from cubicsim.building.values import joint_values
from cubicsim.description.forest import forest_of
from cubicsim.engine.potentials.potential import Group
from cubicsim.engine.potentials.registry import ENERGIES
from cubicsim.engine.potentials import joints, library, pressure
from cubicsim.engine.potentials.elements import Topology, elements_of
from cubicsim.engine.potentials.library.membrane import MEMBRANE
from cubicsim.engine.potentials.potential import Potential
from cubicsim.engine.potentials.library.rod_bending import ROD_BENDING
from cubicsim.engine.potentials.library.shell_bending import SHELL_BENDING
from cubicsim.engine.potentials.library.solid import SOLID
from cubicsim.engine.potentials.library.springs import SPRINGS
from cubicsim.engine.potentials.library.strain_limits import ROD_LIMIT, SHELL_LIMIT
from cubicsim.engine.scene import Material
from cubicsim.engine.setup import links, materials
from cubicsim.engine.setup.levels import Tables, by_body
from cubicsim.engine.setup.nodes import Nodes
from cubicsim.engine.potentials.parameters import COMMON
from cubicsim.model.values import JointValues

POTENTIALS = SPRINGS, SOLID, MEMBRANE, SHELL_BENDING, ROD_BENDING, SHELL_LIMIT, ROD_LIMIT
# The other energies run as the library has them.
_OWN = {potential.name: potential for potential in POTENTIALS}
_OF_JOINTS = "joints", "mimics"


class Rows(NamedTuple):
    """All the elements of one energy. Each array has them along its last axis."""

    corners: np.ndarray
    body: np.ndarray  # whose material each takes
    shape: Any
    stand_in: np.ndarray


def assemble(
    nodes: Nodes, numbers: materials.Numbers, assemblies: np.ndarray
) -> tuple[dict[Potential, np.ndarray], Tables, np.ndarray, list[int]]:
    """`Setup.potentials`, their tables, each mesh's largest element's size, and the bodies in a field."""
    meshes, parts = len(nodes.description.bodies), defaultdict(list)
    for name, body, group in _groups(nodes):
        if count := len(group.corners):
            shape = np.zeros(count) if group.shape is None else group.shape
            row = np.full(count, nodes.surface.number_of[body])
            parts[name].append(Rows(group.corners.T, row, shape, np.full(count, group.stand_in)))
    found = {
        name: jax.tree.map(lambda *own: np.concatenate(own, -1), *parts[name])
        for name in ENERGIES
        if name in parts
    }
    inflated = found.pop("pressure", None)
    linked, tables = links.assemble(nodes, [(rows.corners.T, rows.stand_in) for rows in found.values()])

    tables |= _gas(nodes, numbers, inflated) if inflated else {}
    potentials, sizes, places_of = {}, np.zeros(meshes), {}
    for name in sorted(found, key="mimics".__eq__):  # which must know where their joints are
        rows, own_links = found[name], linked[[*found].index(name)]
        corners = rows.corners.T
        # A mechanism's joints are its first body's, so that they fill their tiles.
        owners = assemblies[rows.body] if name in _OF_JOINTS else rows.body
        order = np.lexsort((corners.min(axis=1), owners))  # neighbours share cache lines
        places, ranges = by_body(owners[order], meshes)
        source = np.zeros(places[-1] + 1, np.int64)
        source[places], places_of[name] = order, places[np.argsort(order)]
        potential, shape = _potential(nodes, name, rows, places_of.get("joints"))
        elements = elements_of(potential)
        tables[elements.parts.ranges], tables[elements.shape] = ranges, shape[source]
        tables[elements.topology] = Topology(corners[source], own_links[source], rows.stand_in[source])
        if potential.parameters:
            read = {key: own for key, own in numbers.items() if key in potential.parameters}
            own = materials.of_elements(nodes, read, ENERGIES[name], rows.body, corners)
            tables[elements.material] = np.stack(materials.columns(own, potential.parameters), axis=1)[source]
        if name == "joints":
            tables |= _drives(nodes, source)
        if name != "tethers" and not ENERGIES[name].anchored:
            np.maximum.at(sizes, rows.body, abs(np.diff(nodes.points[corners], axis=1)).max(axis=(1, 2)))
        potentials[potential] = places_of[name]
    for name, frame in nodes.numbering.frames.items():
        np.maximum.at(sizes, nodes.surface.number_of[name], frame.extents.max())
    in_field = [
        body for name, rows in found.items() if ENERGIES[name].anchored for body in np.unique(rows.body)
    ]
    return potentials, tables, sizes, in_field


def _groups(nodes: Nodes) -> Iterator[tuple[str, str, Group]]:
    """Each after its energy and its body. The corners are nodes."""
    description, numbering = nodes.description, nodes.numbering
    for name, own in numbering.nodes.items():
        body = numbering.bodies[name]
        part = (rigid_part if body.kind == "rigid" else elastic_part)(body, description, numbering)
        for energy in ENERGIES.values():
            if group := group_of(energy, part, name):
                corners = own[group.corners]
                corners = np.insert(corners, 0, numbering.world[-1], 1) if energy.anchored else corners
                yield energy.name, name, group._replace(corners=corners)
    yield from mechanisms.groups(description, numbering)
    yield from attachments.groups(description, numbering)
    yield from attachments.grips(description, numbering)


def _potential(nodes: Nodes, name: str, rows: Rows, joint_places: Any) -> tuple[Potential, np.ndarray]:
    """Also returns a row of its shape for each element."""
    description, shape = nodes.description, rows.shape
    if name in _OWN:
        varies = any(description.bodies[body].variation for body in np.unique(rows.body))
        return replace(_OWN[name], parameters=Material._fields if varies else ()), np.moveaxis(shape, -1, 0)
    if name == "tethers":
        shape = shape, np.array([each.stiffness for each in description.tethers])[shape.entry]
    elif name == "mimics":
        shape = shape._replace(rows=joint_places[shape.rows])
    elif name == "joints":
        _, most, *values = np.array([joint_values(joint) for joint in description.joints], float).T
        mass = (nodes.body_masses[shape.bodies] * (shape.volumes > 0)).max(axis=0)
        columns: Any = np.arange(len(mass))
        shape = joints.Told(shape, JointValues(*values), most, mass, columns)
    form, numbers = library.Form.of(shape)
    declared = (each.name for each in (*COMMON, *ENERGIES[name].parameters) if each.name != "tear_stress")
    make = joints.potential_of if name in _OF_JOINTS else library.potential_of
    return make(name, len(rows.corners), form, tuple(declared)), numbers


def _gas(nodes: Nodes, numbers: materials.Numbers, rows: Rows) -> Tables:
    places, ranges = by_body(rows.body, len(nodes.description.bodies))
    corners, gas = np.zeros((places[-1] + 1, 4), np.int64), np.zeros((4, len(numbers["gas"])))
    corners[places], outside = rows.corners.T, np.full(len(places), nodes.description.settings.air_pressure)
    gas[:, rows.body] = rows.shape[0], numbers["pressure"][rows.body], outside, numbers["gas"][rows.body]
    return {pressure.TRIANGLES.ranges: ranges, pressure.CORNERS: corners, pressure.GAS: pressure.Gas(*gas)}


def _drives(nodes: Nodes, source: np.ndarray) -> Tables:
    rank = forest_of(nodes.description).rank
    ranked = np.zeros(len(rank) + 1, np.int64)
    ranked[[*rank.values()]] = [nodes.surface.number_of[name] for name in rank]
    goals = np.array([joint_values(joint)[0] for joint in nodes.description.joints], float)
    return {joints.GOAL: goals[source], joints.RANKED: ranked}
