"""Pinned vertices that ride on a collider, each in the frame of its nearest triangle."""

from typing import Any, NamedTuple

import numpy as np

from cubicsim.linalg.vectors import cross, total, unit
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
        offsets = np.einsum("aiq,qi->aq", _axes(*parent.points[corners].transpose(1, 2, 0)), misses)
        return Followers(vertices, corners.T, weights.T, offsets * ~on_line, misses.T * on_line)

    def at(self, positions: Any) -> Any:
        """(..., followers, 3), from the collider's (..., vertices, 3). Either may be traced."""
        xp = positions.__array_namespace__()
        first, second, third = (xp.moveaxis(positions[..., each, :], -1, 0) for each in self.corners)
        foot = first + self.weights[1] * (second - first) + self.weights[2] * (third - first)
        axes = _axes(first, second, third)
        foot += total(offset * axis for offset, axis in zip(self.offsets, axes, strict=True))
        return xp.moveaxis(foot, 0, -1) + self.shift.T


def _axes(first: Any, second: Any, third: Any) -> list[Any]:
    along, normal = unit(second - first), unit(cross(second - first, third - second))
    return [along, cross(normal, along), normal]
