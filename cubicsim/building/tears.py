"""The tables of a scene that can tear."""

from itertools import combinations
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building.memory import bucket
from cubicsim.building.nodes import Numbering
from cubicsim.collision.tree import Tree
from cubicsim.description.description import Description
from cubicsim.description.surface import Surface
from cubicsim.description.tears import (
    can_tear,
    has_weak_seams,
    seam_measures,
    tearing_count,
    tearing_triangles,
)
from cubicsim.engine.potentials.registry import ENERGIES
from cubicsim.linalg.indexing import NOWHERE
from cubicsim.mesh.topology import set_keys, unique_edges
from cubicsim.model.model import Elements
from cubicsim.model.tears import Tears

# Of an element of bending: its triangle, and those across its hinges.
_WITH_FLAPS = np.array([[0, 1, 2], [1, 2, 3], [2, 0, 4], [0, 1, 5]])


def assemble(description: Description, numbering: Numbering, tree: Tree) -> Tears | None:
    if not tearing_count(description):
        return None
    surface = Surface(description)
    triangles = surface.triangles[tearing_triangles(description)]
    seams = description.stitches if has_weak_seams(description) else ()
    ends = [seam.vertices + [numbering.first_vertex[name] for name in seam.bodies] for seam in seams]
    corners = np.concatenate([triangles, *(each[:, [0, 1, 1]] for each in ends)])
    rows = np.array([numbering.row[body.name] for body in description.bodies])
    measures = [seam_measures(numbering.bodies[seam.bodies[0]], seam.vertices[:, 0]) for seam in seams]
    sides = np.diff(np.concatenate([body.rest_points for body in description.bodies])[triangles], axis=1)
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
    shapes = triangles[:, [[0, 1, 2], [0, 1, 1], [1, 2, 2], [2, 0, 0]]].reshape(-1, 3)
    leaves = _found(_lower_first(shapes), _lower_first(np.asarray(tree.leaves).T)).reshape(-1, 4).T
    fields: list[Any] = [
        rows[surface.body_of[corners[:, 0]]],
        corners.T,
        np.repeat(np.arange(-1, len(ends)), [len(triangles), *map(len, ends)]),
        np.concatenate([areas, *measures]),
        np.pad(leaves, ((0, 0), (0, len(corners) - len(triangles))), constant_values=NOWHERE),
        *_mates(surface, bool(seams)),
    ]
    return Tears(*fields)


def with_supports(
    description: Description, numbering: Numbering, elements: dict[str, Elements]
) -> dict[str, Elements]:
    """Tells the elements that a tear can take away which items they rest on."""
    shells = [body for body in description.bodies if can_tear(body)]
    triangles = [numbering.nodes[body.name][body.mesh.triangles] for body in shells]
    table, supported = np.concatenate([np.zeros((0, 3), int), *triangles]), dict(elements)
    for name, own in elements.items():
        energy, tearing = ENERGIES[name], np.isin(own.body, [numbering.row[body.name] for body in shells])
        nodes = np.asarray(own.nodes)[int(energy.anchored) :]
        support: Any = None
        if name == "stitches" and has_weak_seams(description):
            support = len(table) + np.arange(len(own.body))[None]
        elif name in ("attachments", "tethers") and shells:  # they go with the triangle that carries them
            support = _found(nodes[1:4].T, table)[None]
        elif energy.elements and tearing.any() and len(nodes) > 1:
            if len(nodes) not in (3, 6) and not (energy.anchored or energy.pool):
                body = description.order[own.body[tearing][0]]
                raise SceneError(
                    f"bodies.{body}.tear_stress cannot be used with {energy.parameters[0].name}, "
                    "which does not act on triangles"
                )
            wanted = nodes[_WITH_FLAPS[: 4 if len(nodes) == 6 else 1]]
            support = _found(wanted.swapaxes(1, 2).reshape(-1, 3), table).reshape(len(wanted), -1)
        supported[name] = own._replace(support=support)
    return supported


def padded(tears: Tears, size: int) -> Tears:
    items, pairs = bucket(len(tears.body), 3 * size), bucket(tears.mates.shape[1], size // 4)
    lengths = [items] * 5 + [pairs, bucket(tears.around.shape[1], 12 * pairs)]
    fills = 0, NOWHERE, -1, 0, NOWHERE, 0, NOWHERE
    return Tears._make(
        np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, length - each.shape[-1])], constant_values=fill)
        for each, length, fill in zip(tears, lengths, fills, strict=True)
    )


def _lower_first(leaves: np.ndarray) -> np.ndarray:
    """An edge's leaf repeats a vertex: here its higher one."""
    is_edge = leaves[:, 1:2] == leaves[:, 2:]
    return np.where(is_edge, np.sort(leaves[:, :2])[:, [0, 1, 1]], leaves)


def _found(rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The row of the table with the same vertices as each, or NOWHERE."""
    kinds = np.unique(set_keys(np.concatenate([table, rows]).astype(np.int64)), return_inverse=True)[1]
    places = np.full(kinds.max() + 1, NOWHERE)
    places[kinds[: len(table)]] = np.arange(len(table))
    return places[kinds[len(table) :]]


def _mates(surface: Surface, has_seams: bool) -> tuple[np.ndarray, np.ndarray]:
    if not has_seams:
        return np.zeros((2, 0), int), np.zeros((2, 0), int)
    sewn = np.flatnonzero(np.bincount(surface.seam_of)[surface.seam_of] > 1)
    sewn = sewn[np.argsort(surface.seam_of[sewn], kind="stable")]
    groups = np.split(sewn, np.flatnonzero(np.diff(surface.seam_of[sewn])) + 1)
    mates = np.array([pair for group in groups for pair in combinations(group, 2)])
    edges, count = np.concatenate([surface.lines, unique_edges(surface.triangles)]), len(surface.body_of)
    links = np.concatenate([edges, edges[:, ::-1], np.column_stack([sewn, sewn])])
    from scipy.sparse import csr_array  # slow to import

    neighbours = csr_array((np.ones(len(links)), tuple(links.T)), (count, count))
    return mates.T, np.stack(neighbours[mates.ravel()].nonzero())
