"""Several pieces as one mesh, for formats that have no objects."""

import numpy as np

from cubicsim.exports.materials import vertex_colors
from cubicsim.exports.pieces import Piece


class Joined:
    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        sizes = [piece.size for piece in pieces]
        self.starts = np.cumsum(sizes) - sizes
        self.body = np.repeat([piece.number for piece in pieces], sizes).astype(np.int32)
        self.counts = np.concatenate([piece.mesh.counts for piece in pieces])
        self.corners = self.renumbered([piece.mesh.corners for piece in pieces])
        self.segments = self.renumbered([piece.segments for piece in pieces])
        self.colors = self.corner_uvs = self.uvs = None
        if any(len(piece.mesh.colors) or piece.body.color for piece in pieces):
            self.colors = np.concatenate([vertex_colors(piece) for piece in pieces])
        if any(len(piece.mesh.uvs) for piece in pieces):
            self.corner_uvs = np.concatenate([piece.padded_uvs[piece.corner_uvs] for piece in pieces])
            self.uvs = np.zeros((len(self.body), 2))  # on a seam, that of one side
            self.uvs[self.corners] = self.corner_uvs

    def renumbered(self, vertices: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([each + start for each, start in zip(vertices, self.starts, strict=True)])

    def at(self, frame: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The positions and the attributes, among them `normal` if any piece has normals."""
        points = [piece.positions(frame) for piece in self.pieces]
        values = [piece.attributes(frame) for piece in self.pieces]
        if any(len(piece.mesh.normals) for piece in self.pieces):
            for piece, own, each in zip(self.pieces, points, values, strict=True):
                each["normal"] = piece.normals.at_vertices(own)
        return np.concatenate(points), {
            name: np.concatenate([each[name] for each in values]) for name in values[0]
        }
