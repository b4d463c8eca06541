"""Pinned vertices that ride on a collider, each in the frame of its nearest triangle."""

from typing import Any, NamedTuple

import numpy as np

from cubicsim.mesh.footing import coordinates, footing
from cubicsim.mesh.mesh import Mesh


class Followers(NamedTuple):
    vertices: Any  # (followers,), in the scene's numbering
    corners: Any  # (3, followers), in the collider's
    weights: Any  # (3, followers): of its nearest point
    offsets: Any  # (3, followers), m: from there, along the triangle's axes
    shift: Any  # (3, followers), m: the same in the world's axes, from a line, which has none of its own

    @staticmethod
    def of(vertices: np.ndarray, points: np.ndarray, parent: Mesh) -> "Followers":
        corners, misses = footing(points, parent)
        weights, _ = coordinates(points - misses, parent.points[corners])
        on_line = corners[:, 1] == corners[:, 2]
        offsets = np.einsum("aqi,qi->aq", _axes(*parent.points[corners.T]), misses)
        return Followers(vertices, corners.T, weights.T, offsets * ~on_line, misses.T * on_line)

    def at(self, positions: Any) -> Any:
        """(..., followers, 3), from the collider's (..., vertices, 3). Either may be traced."""
        first, second, third = (positions[..., each, :] for each in self.corners)
        foot = (
            first + self.weights[1, :, None] * (second - first) + self.weights[2, :, None] * (third - first)
        )
        axes = _axes(first, second, third)
        return (
            foot
            + sum(offset[:, None] * axis for offset, axis in zip(self.offsets, axes, strict=True))
            + self.shift.T
        )


def _axes(first: Any, second: Any, third: Any) -> list[Any]:
    xp = first.__array_namespace__()

    def unit(vectors: Any) -> Any:
        square = (vectors**2).sum(axis=-1, keepdims=True)
        return vectors / xp.sqrt(xp.where(square > 0, square, 1))

    along, normal = unit(second - first), unit(xp.cross(second - first, third - second))
    return [along, xp.cross(normal, along), normal]
