"""The tables of a scene that can tear."""

from itertools import combinations
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building.levels import Tables, listed
from cubicsim.building.nodes import Nodes
from cubicsim.building.parts import Rows
from cubicsim.building.surface import Touching
from cubicsim.description.tears import can_tear, has_weak_seams, tearing_count, tearing_triangles
from cubicsim.engine.events import seams, tears
from cubicsim.engine.potentials.library.stitches import STITCHES
from cubicsim.engine.potentials.potential import Potential
from cubicsim.mesh.topology import set_keys

# Of an element of bending: its triangle, and those across its hinges.
_WITH_FLAPS = np.array([[0, 1, 2], [1, 2, 3], [2, 0, 4], [0, 1, 5]])


class Tears:
    """The items are those of `description/tears.py`: the triangles, and then the stitches."""

    def __init__(self, nodes: Nodes, found: dict[Potential, Rows], assembly: np.ndarray) -> None:
        self._nodes, self._found, self._assembly, description = nodes, found, assembly, nodes.description
        self._triangles = nodes.of_vertex[nodes.surface.triangles[tearing_triangles(description)]]
        self._stitches = found[STITCHES] if has_weak_seams(description) else None
        ends = self._stitches.corners.T[:, [0, 1, 1]] if self._stitches else self._triangles[:0]
        self._corners, self.count = np.concatenate([self._triangles, ends]), tearing_count(description)
        self._order, self.places, self._ranges = listed(nodes.body[self._corners[:, 0]], nodes.meshes)
        self.mates = np.zeros((0, 2), np.int64)  # (pairs, 2): vertices that a chain of stitches ties
        if self._stitches:
            seam_of = nodes.surface.seam_of
            sewn = np.flatnonzero(np.bincount(seam_of)[seam_of] > 1)
            sewn = sewn[np.argsort(seam_of[sewn], kind="stable")]
            groups = np.split(sewn, np.flatnonzero(np.diff(seam_of[sewn])) + 1)
            self.mates = np.array([pair for group in groups for pair in combinations(group, 2)])
        owners = assembly[nodes.body[nodes.held[self.mates[:, 0]]]]
        self._mate_order, self.mate_places, self._mate_ranges = listed(owners, nodes.meshes)

    def supports(self) -> dict[Potential, np.ndarray]:
        """For the potentials that a tear can take elements from, `Elements.support`."""
        bodies, found = self._nodes.description.bodies, {}
        for potential, rows in self._found.items() if self.count else ():
            corners, can = (
                rows.corners[int(potential.anchored) :],
                np.array([*map(can_tear, bodies)])[rows.source],
            )
            if potential is STITCHES and self._stitches:
                items = len(self._triangles) + np.arange(len(can))[None]
            elif not potential.elements and len(corners) == 5 and len(self._triangles):
                items = _found(corners[1:4].T, self._triangles)[
                    None
                ]  # an attachment goes with what carries it
            elif potential.elements and potential.evaluate and can.any() and len(corners) > 1:
                if len(corners) not in (3, 6) and not potential.anchored:
                    raise SceneError(
                        f"bodies.{bodies[rows.source[can][0]].name}.tear_stress cannot be used with "
                        f"{potential.parameters[0].name}, which does not act on triangles"
                    )
                wanted = corners[_WITH_FLAPS[: 4 if len(corners) == 6 else 1]]
                items = _found(wanted.swapaxes(1, 2).reshape(-1, 3), self._triangles).reshape(len(wanted), -1)
            else:
                continue
            found[potential] = np.append(self.places, -1)[
                np.pad(items, ((0, 4 - len(items)), (0, 0)), constant_values=-1).T
            ]
        return found

    def tables(self, touching: Touching, leaves: np.ndarray) -> Tables:
        """`leaves` are the corners of those in the broad phase's tree."""
        if not self.count:
            return {}
        nodes, triangles, stitches = self._nodes, self._triangles, len(self._corners) - len(self._triangles)
        shapes = triangles[:, [[0, 1, 2], [0, 1, 1], [1, 2, 2], [2, 0, 0]]].reshape(-1, 3)
        own = np.pad(
            _found(_lower_first(shapes), _lower_first(leaves)).reshape(-1, 4), ((0, stitches), (0, 0))
        )
        rest = nodes.by_node(np.concatenate([body.rest_points for body in nodes.description.bodies]))
        sides = np.diff(rest[triangles], axis=1)
        areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
        seam = np.append(np.full(len(triangles), -1), self._stitches.entry if self._stitches else [])
        fields: Any = (each[self._order] for each in (self._corners, own, seam, np.arange(self.count)))
        tables: Tables = {
            tears.ITEMS.ranges: self._ranges,
            tears.ITEM: tears.Item(*fields),
            tears.AREA: np.pad(areas, (0, stitches))[self._order],
        }
        return tables | (self._seams(touching) if self._stitches else {})

    def _seams(self, touching: Touching) -> Tables:
        mates = np.sort(self._nodes.held[self.mates])[self._mate_order]
        links = np.concatenate(
            [touching.edges, touching.edges[:, ::-1], np.unique(mates)[:, None].repeat(2, axis=1)]
        )
        links = np.unique(links[np.isin(links[:, 0], mates)], axis=0)
        ranges: Any = (np.searchsorted(links[:, 0], mates, side) for side in ("left", "right"))  # type: ignore[call-overload]
        return {
            seams.MATES.ranges: self._mate_ranges,
            seams.MATE: seams.Mates(mates, self._nodes.body[mates], *ranges),  # type: ignore[arg-type]
            seams.AROUND: links[:, 1],
        }


def _lower_first(leaves: np.ndarray) -> np.ndarray:
    """An edge's leaf repeats a node: here its higher one."""
    is_edge = leaves[:, 1:2] == leaves[:, 2:]
    return np.where(is_edge, np.sort(leaves[:, :2])[:, [0, 1, 1]], leaves)


def _found(rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The row of the table with the same nodes as each, or -1."""
    kinds = np.unique(set_keys(np.concatenate([table, rows]).astype(np.int64)), return_inverse=True)[1]
    places = np.full(kinds.max() + 1, -1)
    places[kinds[: len(table)]] = np.arange(len(table))
    return places[kinds[len(table) :]]
