"""All the elements of a scene, and the pattern of the matrix that they make."""

from collections import defaultdict
from typing import Any

import jax
import numpy as np

from cubicsim.building import materials, mechanisms
from cubicsim.building.nodes import Numbering
from cubicsim.description.description import Description
from cubicsim.energies.element import corner_pairs
from cubicsim.model.model import Elements, Pattern

_LINKED = {"soft_bending": 3}  # corners that the Hessian links, where not all
_SPILL_COST = 2.5  # of an entry in the list, over one in a row
_WIDEST = 28  # rows are written out, so this bounds the compile time


def assemble(description: Description, numbering: Numbering) -> tuple[dict[str, Elements], Pattern]:
    parts: dict[str, list[Any]] = defaultdict(list)

    def add(body: str, group: materials.Group, nodes: np.ndarray, points: np.ndarray) -> None:
        if len(nodes):
            rest = (points[:, 1:] - points[:, :1]).transpose(1, 2, 0)
            parts[group.energy].append((nodes.T, np.full(len(nodes), numbering.row[body]), rest, group.shape))

    for name, body in numbering.bodies.items():
        if body.kind not in ("rigid", "collider"):
            clamped = np.zeros(len(body.rest_points), bool)
            for pin in description.pins:
                if pin.body == name and pin.until == np.inf:
                    clamped[pin.vertices] = True
            for group in materials.groups(body, clamped, description.settings.dt):
                add(name, group, numbering.nodes[name][group.corners], body.rest_points[group.corners])
    for name, group in mechanisms.groups(description, numbering):
        add(name, group, group.corners, numbering.node_points[group.corners])

    joined = {
        name: jax.tree.map(lambda *arrays: np.concatenate(arrays, -1), *found)
        for name, found in parts.items()
    }
    count = len(numbering.node_points)
    # Corners that are one node get the key count², which stands for no link.
    ends = {
        name: fields[0][np.array(corner_pairs(_LINKED.get(name, len(fields[0])))).T]
        for name, fields in joined.items()
    }
    keys = {
        name: np.where(a == b, count**2, np.minimum(a, b) * count + np.maximum(a, b))
        for name, (a, b) in ends.items()
    }
    links = np.unique(np.concatenate([[count**2], *(key.ravel() for key in keys.values())]))
    elements = {}
    for name, (a, b) in ends.items():
        nodes, body, rest, shape = joined[name]
        elements[name] = Elements(nodes, body, rest, shape, np.searchsorted(links, keys[name]) + (a == b))
    return elements, _pattern(np.stack(np.divmod(links[:-1], count)), count)


def _pattern(links: np.ndarray, count: int) -> Pattern:
    total = links.shape[1]
    rows, columns = np.concatenate([links, links[::-1]], axis=1)
    entry = np.tile(np.arange(total), 2)
    order = np.argsort(rows * count + columns)
    rows, columns, entry = rows[order], columns[order], entry[order]
    rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
    lengths = np.bincount(rows, minlength=count)
    width = min(
        range(1, _WIDEST + 1), key=lambda w: w * count + _SPILL_COST * np.maximum(lengths - w, 0).sum()
    )
    fits = rank < width

    neighbours, row_links = np.tile(np.arange(count), (width, 1)), np.full((width, count), total)
    neighbours[rank[fits], rows[fits]], row_links[rank[fits], rows[fits]] = columns[fits], entry[fits]
    fields: list[Any] = [links, neighbours, row_links, np.stack([rows[~fits], columns[~fits]]), entry[~fits]]
    return Pattern(*fields)
