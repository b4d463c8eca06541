"""Smooth shading that keeps creases sharp."""

import numpy as np
from scipy.sparse import csr_array

from cubicsim.mesh.topology import components, sides, twins

CREASE = 35.0  # degrees between two faces at rest


class Smoothed:
    """Triangles with their vertices split along creases. Those are found at rest, so none comes or goes."""

    def __init__(self, triangles: np.ndarray, rest_points: np.ndarray) -> None:
        self._unsplit = triangles
        edges, faces = sides(triangles), unit(_area_vectors(rest_points, triangles))
        first, second = twins(edges)
        is_flat = np.sum(faces[first // 3] * faces[second // 3], axis=1) > np.cos(np.radians(CREASE))
        is_smooth = is_flat & (edges[first, 0] == edges[second, 1])
        first, second = first[is_smooth], second[is_smooth]
        # A side has its first corner's number. Corners that meet across a smooth edge are one vertex.
        fans = components(len(edges), np.append(first, _next(first)), np.append(_next(second), second))
        self.triangles = fans.reshape(-1, 3)
        self.vertices = triangles.ravel()[np.unique(fans, return_index=True)[1]]  # that each was split from
        along = unit(rest_points[edges[:, 1]] - rest_points[edges[:, 0]]).reshape(-1, 3, 3)
        angles = np.arccos(np.clip(-np.sum(along * np.roll(along, 1, axis=1), axis=2), -1, 1))
        self._weights = csr_array((angles.ravel(), (fans, np.arange(len(fans)) // 3)))

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Weighted by angle and by area, so that a wide face stays flat beside a narrow bevel."""
        return unit(self._weights @ _area_vectors(points, self._unsplit))


def unit(vectors: np.ndarray) -> np.ndarray:
    """A vector of no length becomes z."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(lengths > 0, vectors / np.where(lengths > 0, lengths, 1), (0.0, 0.0, 1.0))


def _area_vectors(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = points[triangles.T]
    return np.cross(b - a, c - a)


def _next(corners: np.ndarray) -> np.ndarray:
    return corners - corners % 3 + (corners + 1) % 3
