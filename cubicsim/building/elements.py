"""The tables of a scene's elements, and the bodies that those tie together."""

from typing import NamedTuple

import numpy as np

from cubicsim.building import links
from cubicsim.building.levels import Tables, listed
from cubicsim.building.nodes import Nodes
from cubicsim.building.parts import Rows
from cubicsim.engine.potentials.elements import Elements, Topology, elements_of
from cubicsim.engine.potentials.forms import Form
from cubicsim.engine.potentials.parameters import COMMON
from cubicsim.engine.potentials.potential import Potential
from cubicsim.engine.scene import Material
from cubicsim.mesh.topology import components


class Placed(NamedTuple):
    """Where one potential's elements are in its tables. All but the first have a row for each of those."""

    places: np.ndarray  # of each element, in the order that the bodies list them
    source: np.ndarray
    entry: np.ndarray
    sampled: np.ndarray  # (rows, any): the vertices whose numbers it takes the mean of, or -1


class Ties(NamedTuple):
    """Of each body."""

    assembly: np.ndarray  # the first that joints, seams and attachments tie it to
    is_held: np.ndarray  # whether that is tied to the world, or lies in a field

    @staticmethod
    def of(nodes: Nodes, found: dict[Potential, Rows]) -> "Ties":
        ends, held = (
            [np.zeros((2, 0), np.int64)],
            [np.flatnonzero(nodes.is_collider), np.arange(nodes.meshes, len(nodes.source))],
        )
        for potential, rows in found.items():
            if not potential.elements or potential.anchored or potential.outside:
                bodies = nodes.body[rows.corners]
                last = bodies.max(axis=0)
                ends += [np.stack([np.where(own < 0, last, own), last]) for own in bodies]
                held.append(last[(bodies < 0).any(axis=0) | potential.outside])
        labels = components(len(nodes.source), *np.concatenate(ends, axis=1))
        _, first, which = np.unique(labels, return_index=True, return_inverse=True)
        return Ties(first[which], np.isin(labels, labels[np.concatenate(held)]))


def assemble(
    nodes: Nodes, found: dict[Potential, Rows], ties: Ties, supports: dict[Potential, np.ndarray]
) -> tuple[dict[Elements, Placed], Tables]:
    stored = {potential: rows for potential, rows in found.items() if potential.evaluate}
    linked, tables = links.assemble(nodes, [(rows.corners.T, rows.stand_in) for rows in stored.values()])
    links_of, placed = dict(zip(stored, linked, strict=True)), {}
    for potential, rows in found.items():
        corners, (form, shape) = rows.corners.T, Form.of(rows.shape)
        # What ties an assembly together is its first body's, so that it fills its tiles.
        owners = nodes.body[corners].max(axis=1)
        owners = owners if potential.elements else ties.assembly[owners]
        # Neighbours share cache lines.
        order, places, ranges = listed(owners, nodes.meshes, corners.min(axis=1))
        elements = elements_of(
            potential, corners.shape[1], form, _columns(nodes, potential, rows), potential in supports
        )
        own_links = links_of[potential][order] if potential in links_of else 0
        tables |= {
            elements.parts.ranges: ranges,
            elements.shape: shape[order].reshape(-1, *form.shape),
            elements.topology: Topology(corners[order], own_links, rows.stand_in[order]),  # type: ignore[arg-type]
        }
        if potential in supports:
            tables[elements.support] = supports[potential][order]
        sampled = corners[order, int(potential.anchored) :][
            :, : potential.sampled or (None if potential.elements else 1)
        ]
        placed[elements] = Placed(places, rows.source[order], rows.entry[order], nodes.sampled[sampled])
    return placed, tables


def _columns(nodes: Nodes, potential: Potential, rows: Rows) -> tuple[str, ...]:
    """None, if its bodies' own `Material` has all that it reads."""
    names = *(each.name for each in (*COMMON, *potential.parameters)), "section", *potential.entries
    varies = any(nodes.description.bodies[source].variation for source in np.unique(rows.source))
    return () if potential.elements and not varies and set(names) <= set(Material._fields) else names


def sizes_of(nodes: Nodes, found: dict[Potential, Rows]) -> np.ndarray:
    """Of each mesh's largest element, or of its frame."""
    sizes = nodes.extents.max(axis=1)
    for potential, rows in found.items():
        if potential.elements and potential.evaluate and not potential.anchored:
            own = abs(np.diff(nodes.points[rows.corners], axis=0)).max(axis=(0, 2))
            np.maximum.at(sizes, nodes.body[rows.corners[0]], own)
    return sizes
