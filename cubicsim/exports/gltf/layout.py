"""A piece in glTF's terms: triangles, on vertices that have one UV and one normal each."""

import numpy as np

from cubicsim.exports.pieces import Piece
from cubicsim.mesh.formats.polygons import triangulate


class Layout:
    """The piece's vertices come first, in their order. Copies for the other sides of seams follow."""

    def __init__(self, piece: Piece) -> None:
        mesh = piece.mesh
        normals = piece.normals.of_corners if len(mesh.normals) else np.zeros_like(mesh.corners)
        keys = np.column_stack([mesh.corners, piece.corner_uvs, normals])
        kinds, of_corners = np.unique(keys, axis=0, return_inverse=True)
        is_copy = np.diff(kinds[:, 0], prepend=-1) == 0
        places = np.where(is_copy, piece.size + np.cumsum(is_copy) - 1, kinds[:, 0])
        self.vertices = np.concatenate([np.arange(piece.size), kinds[is_copy, 0]])
        self.uvs, self.normals = np.full(len(self.vertices), -1), np.zeros(len(self.vertices), int)
        self.uvs[places], self.normals[places] = kinds[:, 1:].T

        self.triangles = places[of_corners.ravel()][_cut(piece)]
        self.face_of = np.repeat(np.arange(len(mesh.counts)), mesh.counts - 2)

    def fans(self, faces: np.ndarray) -> np.ndarray:
        """These faces' triangles in FB_ngon_encoding: a polygon is a run of them with one first vertex.

        Readers that do not know it see the same triangles. A polygon that is not a fan stays triangles.
        """
        triangles, face_of = self.triangles[faces[self.face_of]], self.face_of[faces[self.face_of]]
        if len(triangles) == faces.sum() and np.diff(triangles[:, 0]).all():
            return triangles
        rows: list[list[int]] = []
        for polygon in np.split(triangles, np.flatnonzero(np.diff(face_of)) + 1):
            own = polygon.tolist()
            for fan in [own] if _hub(own, rows) is not None else [[each] for each in own]:
                hub = _hub(fan, rows)
                turns = [each.index(hub) if hub in each else 0 for each in fan]
                fan = [each[turn:] + each[:turn] for each, turn in zip(fan, turns, strict=True)]
                rows += fan[::-1] if len(fan) == 2 and fan[0][2] != fan[1][1] else fan
        return np.array(rows)


def _hub(triangles: list[list[int]], before: list[list[int]]) -> int | None:
    """A vertex of all the triangles, that the polygon before did not start from."""
    taken = before[-1][0] if before else None
    return next((v for v in triangles[0] if v != taken and all(v in each for each in triangles)), None)


def _cut(piece: Piece) -> np.ndarray:
    """(triangles, 3), into the corners. A quad is cut along the diagonal that was simulated."""
    mesh, simulated = piece.mesh, piece.body.mesh
    triangles = triangulate(piece.positions(0)[mesh.corners], np.arange(len(mesh.corners)), mesh.counts)
    quads = np.flatnonzero(mesh.counts == 4)
    firsts = (np.cumsum(mesh.counts) - mesh.counts)[quads]
    sides = simulated.triangles * len(simulated.points) + np.roll(simulated.triangles, 1, axis=1)
    for turn in (1, 0):
        a, c = (mesh.carriers[mesh.corners[firsts + turn + corner]] for corner in (0, 2))
        found = np.isin(a * len(simulated.points) + c, sides) & (len(mesh.anchors) == 0)
        halves = (np.array([[0, 1, 2], [0, 2, 3]]) + turn) % 4
        triangles[(firsts - 2 * quads)[found, None] + [0, 1]] = firsts[found, None, None] + halves
    return triangles
