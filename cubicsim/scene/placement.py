"""Where a body's mesh comes from, and how it is put into the world."""

import glob
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.mesh.filling import fill
from cubicsim.mesh.formats.scenes import Choice
from cubicsim.mesh.mesh import Core, Mesh
from cubicsim.mesh.reading import read_with_notes

_WHOLE_AND_STILL = Choice(animation=False)


@dataclass(frozen=True)
class Placement:
    scale: np.ndarray  # (3,)
    rotation: np.ndarray  # (3, 3)
    position: np.ndarray  # (3,), m

    @classmethod
    def of(cls, body: Table) -> "Placement":
        return cls(
            np.array(body.get("scale", (1.0, 1.0, 1.0))),
            _rotation(np.array(body.get("rotation", (0.0, 0.0, 0.0)))),
            np.array(body.get("position", (0.0, 0.0, 0.0))),
        )

    def apply(self, points: np.ndarray) -> np.ndarray:
        return self.pose(points * self.scale)

    def pose(self, scaled_points: np.ndarray) -> np.ndarray:
        return scaled_points @ self.rotation.T + self.position

    def core(self, ends: np.ndarray, radius: float) -> Core | None:
        """A sphere or a capsule as placed, unless the scale makes another shape of it."""
        sizes = np.abs(self.scale)
        return None if np.ptp(sizes) else Core(self.apply(ends), radius * float(sizes[0]))

    def scaled(self, mesh: Mesh, points: np.ndarray) -> Mesh:
        """The mesh on these points, scaled. A mirror turns its elements too, so that their fronts stay."""
        scaled = with_points(mesh, points * self.scale)
        if np.count_nonzero(self.scale < 0) % 2:
            scaled.triangles, scaled.tets = scaled.triangles[:, [0, 2, 1]], scaled.tets[:, [0, 1, 3, 2]]
        return scaled


def _rotation(angles: np.ndarray) -> np.ndarray:
    if not angles.any():
        return np.eye(3)
    # SciPy's arithmetic to the bit, which a sweep's worlds are known by, without its slow import.
    x, y, z, w = 0.0, 0.0, 0.0, 1.0
    for axis, angle in enumerate(np.radians(angles).tolist()):
        (a, b, c), d = (math.sin(angle / 2) if k == axis else 0.0 for k in range(3)), math.cos(angle / 2)
        turned = (
            d * x + w * a + (b * z - c * y),
            d * y + w * b + (c * x - a * z),
            d * z + w * c + (a * y - b * x),
        )
        x, y, z, w = (*turned, d * w - a * x - b * y - c * z) if axis else (a, b, c, d)
    matrix = np.array(
        [
            [x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), -x * x + y * y - z * z + w * w, 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), -x * x - y * y + z * z + w * w],
        ]
    )
    # A quarter turn must leave faces exactly level.
    return matrix if (angles % 90).any() else np.round(matrix)


def with_points(mesh: Mesh, points: np.ndarray) -> Mesh:
    """The same elements on other points."""
    moved = Mesh(points, mesh.triangles, mesh.tets, mesh.edges)
    moved._cells = mesh._cells
    return moved


@dataclass(frozen=True)
class Source:
    """How a body relates to the mesh that it was given, whose numbering the scene's other keys use."""

    placement: Placement
    kept: np.ndarray  # (given vertices,), a mask: a body that is only a surface drops the interior
    has_volume: bool
    stand_ins: np.ndarray  # (given vertices,): each itself, or what welding or repair put in its place
    given: Mesh | None = None  # with its point data and its groups


class MeshFiles:
    """Reads the meshes that a scene names, relative to its folder, and fills them. Both are cached."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.notes: list[str] = []  # on what those files read from outside their own folders
        self._read: dict[tuple[Path, Choice], Mesh] = {}
        self._filled: dict[tuple[bytes, bytes], Mesh] = {}

    def path(self, name: str) -> Path:
        return self._folder / os.path.expanduser(_portable(name))

    def mesh(self, name: str, place: str, choice: Choice = _WHOLE_AND_STILL) -> Mesh:
        key = self.path(name), choice
        if key not in self._read:
            outside: list[str] = []
            try:
                self._read[key] = read_with_notes(*key, outside)
            except SceneError as error:
                raise SceneError(f"{place}: {error}") from None
            self.notes += [f"{name}: {note}" for note in outside]
        return self._read[key]

    def filled(self, surface: Mesh, place: str, scale: np.ndarray) -> Mesh:
        if len(surface.tets):
            return surface
        key = surface.points.tobytes(), surface.triangles.tobytes()
        if key not in self._filled:
            self._filled[key] = fill(surface, place, scale)
        return self._filled[key]

    def points(self, pose: Any, place: str) -> np.ndarray:
        """The points of a file, a Mesh or an array."""
        if isinstance(pose, str):
            pose = self.mesh(pose, place)
        return pose.points if isinstance(pose, Mesh) else pose

    def matching(self, pattern: str, place: str) -> list[str]:
        """The files that match, with 2 sorted before 10."""
        names = glob.glob(_portable(pattern), root_dir=self._folder)
        if not names:
            raise SceneError(f"{place}: no file matches {pattern!r} in {self._folder}")
        return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _portable(name: str) -> str:
    return name.replace("\\", "/")
