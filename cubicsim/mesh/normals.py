"""The user's normals, turned with the faces that they belong to, so that creases stay creases."""

import numpy as np

from cubicsim.mesh.authored import Authored


class Normals:
    """A normal that several vertices share in the file becomes one for each, as they may turn apart.

    Corners that the file gives none get the smooth normal of their vertex.
    """

    def __init__(self, mesh: Authored, start: np.ndarray) -> None:
        self._mesh = mesh
        self._firsts = np.cumsum(mesh.counts) - mesh.counts
        self._face_of = np.repeat(np.arange(len(mesh.counts)), mesh.counts)
        self._following = np.arange(len(mesh.corners)) + 1
        self._following[self._firsts + mesh.counts - 1] = self._firsts

        given = mesh.corner_normals if len(mesh.normals) else np.full(len(mesh.corners), -1)
        keys = (given + 1) * (mesh.carriers.max(initial=0) + 1) + mesh.carriers[mesh.corners]
        distinct, self.of_corners = np.unique(keys, return_inverse=True)
        self.count = len(distinct)
        at_start = unit(np.vstack([mesh.normals, [0, 0, 0]]))[given]
        self._local = np.einsum("cki,ci->ck", self._frames(start)[0], at_start)
        self._local[~self._local.any(axis=1)] = 0, 0, 1

    def at(self, points: np.ndarray) -> np.ndarray:
        """(count, 3), of unit length."""
        frames, areas = self._frames(points)
        turned = np.einsum("cki,ck->ci", frames, self._local * areas[:, None])
        normals = unit(np.column_stack([np.bincount(self.of_corners, each, self.count) for each in turned.T]))
        normals[~normals.any(axis=1)] = 0, 0, 1  # of faces without area
        return normals

    def at_vertices(self, points: np.ndarray) -> np.ndarray:
        """For formats with one normal a vertex."""
        sums = np.zeros_like(points)
        np.add.at(sums, self._mesh.corners, self.at(points)[self.of_corners])
        return unit(sums)

    def _frames(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each corner, three axes of which the last is its face's normal, and that face's area."""
        if not len(self._face_of):
            return np.zeros((0, 3, 3)), np.zeros(0)
        corners = points[self._mesh.corners]
        corners = corners - corners[self._firsts][self._face_of]
        following = corners[self._following]
        areas = np.add.reduceat(np.cross(corners, following), self._firsts)[self._face_of]
        normal = unit(areas)
        across = unit(np.cross(normal, following - corners))
        return np.stack([np.cross(across, normal), across, normal], axis=1), np.linalg.norm(areas, axis=1)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
