"""All the elements of a scene, and the pattern of the matrix that they make."""

from collections import defaultdict
from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building import attachments, mechanisms
from cubicsim.building.nodes import Numbering
from cubicsim.building.spins import spin_vertices
from cubicsim.building.values import numbers_of
from cubicsim.description.description import Body, Description
from cubicsim.description.masses import cell_volumes, simplices
from cubicsim.engine.potentials.potential import Energy, Group, Part, corner_pairs
from cubicsim.engine.potentials.registry import ENERGIES
from cubicsim.linalg.indexing import NOWHERE
from cubicsim.linalg.sparse import WIDTH, Pattern
from cubicsim.model.model import Elements
from cubicsim.engine.potentials.parameters import ELASTIC, MOVING


def assemble(description: Description, numbering: Numbering) -> tuple[dict[str, Elements], Pattern, float]:
    """Also returns the size of the largest element."""
    parts: dict[str, list[Any]] = defaultdict(list)

    def add(energy: str, body: str, group: Group, nodes: np.ndarray, points: np.ndarray) -> None:
        if count := len(nodes):
            offsets = (points[:, 1:] - points[:, :1]).transpose(1, 2, 0)
            rows, stand_in = np.full(count, numbering.row[body]), np.full(count, group.stand_in)
            parts[energy].append((nodes.T, rows, offsets, group.shape, stand_in))

    for name, body in numbering.bodies.items():
        if body.kind not in MOVING:
            continue
        part = (rigid_part if body.kind == "rigid" else elastic_part)(body, description, numbering)
        for energy in ENERGIES.values():
            if group := group_of(energy, part, name):
                points = np.vstack([part.points, part.points[spin_vertices(body)]])
                nodes, points = numbering.nodes[name][group.corners], points[group.corners]
                if energy.anchored:
                    nodes, points = np.insert(nodes, 0, numbering.world[-1], 1), np.insert(points, 0, 0, 1)
                add(energy.name, name, group, nodes, points)
    for energy_name, name, group in (
        *mechanisms.groups(description, numbering),
        *attachments.groups(description, numbering),
        *attachments.grips(description, numbering),
    ):
        add(energy_name, name, group, group.corners, numbering.node_points[group.corners])

    joined = {
        name: jax.tree.map(lambda *arrays: np.concatenate(arrays, -1), *found)
        for name, found in parts.items()
    }
    count, keys, flipped = len(numbering.node_points), {}, {}
    for name, (nodes, *_, stand_in) in joined.items():
        pairs = np.array(corner_pairs(len(nodes)))
        a, b = nodes[pairs.T]
        linked = (a != b) & ~(stand_in & (pairs[:, 1:] > 2)) & (ENERGIES[name].pool is None)
        keys[name], flipped[name] = np.where(linked, np.minimum(a, b) * count + np.maximum(a, b), -1), a > b
    links = np.unique(np.concatenate([[-1], *(key.ravel() for key in keys.values())]))[1:]
    elements = {}
    for name, (nodes, rows, offsets, shape, stand_in) in joined.items():
        own: Any = np.where(keys[name] < 0, NOWHERE, 2 * np.searchsorted(links, keys[name]) + flipped[name])
        length: Any = len(rows)
        elements[name] = Elements(nodes, rows, ENERGIES[name].rest(offsets), shape, own, stand_in, length)
    size = max(
        (
            float(abs(fields[2]).max())
            for name, fields in joined.items()
            if not (ENERGIES[name].anchored or ENERGIES[name].pool or name == "tethers")
        ),
        default=0.0,
    )
    return elements, _pattern(np.stack(np.divmod(links, count)), count), size


def group_of(energy: Energy, part: Part, body: str) -> Group | None:
    if not energy.elements or (part.kind not in ELASTIC and not energy.anchored):
        return None
    try:
        return energy.elements(part)
    except SceneError as error:
        raise SceneError(f"bodies.{body}: {error}") from None


def rigid_part(body: Body, description: Description, numbering: Numbering) -> Part:
    frame, no_cells = numbering.frames[body.name], (np.zeros((0, 8), int), np.zeros(0))
    whole = np.arange(4)[None], np.array([frame.volume])
    free, dt, measures = np.zeros(4, bool), description.settings.dt, np.full(4, frame.volume / 4)
    return Part("rigid", frame.nodes, *whole, *no_cells, free, numbers_of(body), dt, measures, mesh=body.mesh)


def elastic_part(body: Body, description: Description, numbering: Numbering) -> Part:
    clamped = np.zeros(len(body.rest_points), bool)
    for pin in description.pins:
        if pin.body == body.name and pin.until == np.inf and pin.stiffness is None:
            clamped[pin.vertices] = True
    elements, sizes = simplices(body)
    boxes = len(body.mesh._cells) and len(body.mesh.tets)
    cells, volumes = (body.mesh._cells, cell_volumes(body)) if boxes else (np.zeros((0, 8), int), np.zeros(0))
    return Part(
        body.kind,
        body.rest_points,
        elements,
        sizes,
        cells,
        volumes,
        clamped,
        numbers_of(body),
        description.settings.dt,
        numbering.measures[body.name],
        mesh=body.mesh,
        warp=body.weave.warp if body.weave else None,
        twist=body.twist,
    )


def _pattern(links: np.ndarray, count: int) -> Pattern:
    """A row's neighbours are dealt round its segments, so that its first has some from every side."""
    rows, neighbours = np.concatenate([links, links[::-1]], axis=1)
    order = np.argsort(rows * count + neighbours)
    rows, neighbours, link = rows[order], neighbours[order], np.tile(np.arange(links.shape[1]), 2)[order]
    further = np.maximum(-(-np.bincount(rows, minlength=count) // WIDTH) - 1, 0)
    slot, turn = np.divmod(np.arange(len(rows)) - np.searchsorted(rows, rows), 1 + further[rows])
    segment = np.where(turn > 0, count + (np.cumsum(further) - further)[rows] + turn - 1, rows)

    owners = np.concatenate([np.arange(count), np.repeat(np.arange(count), further)])
    columns, segment_links = np.tile(owners, (1 + WIDTH, 1)), np.full((WIDTH, len(owners)), NOWHERE)
    columns[1 + slot, segment], segment_links[slot, segment] = neighbours, link
    fields: list[Any] = [links, columns, segment_links]
    return Pattern(*fields)
