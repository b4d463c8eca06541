"""Ready-made geometry. Boxes, spheres and sheets are centred on the origin."""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.icosphere import unit_ball
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.topology import solid_mesh

__all__ = ["PlaneShape", "box", "line", "plane", "sheet", "sphere"]

# Four corners cut off a cell, and the tetrahedron that remains. `^ 1` gives the mirror image.
_CELL_TETS = np.array([[1, 0, 3, 5], [2, 0, 3, 6], [4, 0, 5, 6], [7, 3, 5, 6], [0, 3, 5, 6]])


@dataclass(frozen=True)
class PlaneShape:
    """An endless plane. Bodies stay on the side that the unit `normal` points to."""

    normal: tuple[float, float, float]


def box(size: ArrayLike = (1, 1, 1), cells: int | Sequence[int] = 1) -> Mesh:
    """A solid box with five tetrahedra a cell. Either argument is one number, or one for each axis."""
    lengths = _lengths(size, 3, "box.size")
    counts = _counts(cells, 3, "box.cells")
    limits.check_vertices(math.prod(count + 1 for count in counts), "box.cells")
    limits.check_elements(5 * math.prod(counts), "box.cells")
    points, corners = _grid(lengths, counts)
    # Mirroring every other cell makes the diagonals of neighbours meet.
    mirrored = np.indices(counts).sum(axis=0).reshape(-1, 1, 1) % 2 == 1
    tets = np.where(mirrored, corners[:, _CELL_TETS ^ 1], corners[:, _CELL_TETS])
    mesh = solid_mesh(points, tets.reshape(-1, 4))
    mesh._cells = corners
    return mesh


def sphere(radius: float = 0.5, subdivisions: int = 2) -> Mesh:
    """A solid icosphere with 20·4^subdivisions surface triangles. The surface's vertices come first."""
    (scale,) = _lengths(radius, 1, "sphere.radius")
    (levels,) = _counts(subdivisions, 1, "sphere.subdivisions", least=0)
    vertices = 1 + sum(10 * 4**level + 2 for level in range(min(levels, 64) + 1))
    limits.check_vertices(vertices, "sphere.subdivisions")
    points, tets = unit_ball(levels)
    return solid_mesh(scale * points, tets)


def sheet(size: ArrayLike = (1, 1), cells: int | Sequence[int] = 1) -> Mesh:
    """A rectangle in the xy plane, facing +z. The vertex at (i, j) is number i·(cells[1] + 1) + j."""
    lengths = _lengths(size, 2, "sheet.size")
    counts = _counts(cells, 2, "sheet.cells")
    limits.check_vertices(math.prod(count + 1 for count in counts), "sheet.cells")
    points, corners = _grid(lengths, counts)
    return Mesh(np.pad(points, ((0, 0), (0, 1))), corners[:, [[0, 2, 3], [0, 3, 1]]].reshape(-1, 3))


def line(start: ArrayLike = (0, 0, 0), end: ArrayLike = (1, 0, 0), cells: int = 1) -> Mesh:
    """A straight row of equal segments, numbered from `start`."""
    first, last = _numbers(start, 3, "line.start"), _numbers(end, 3, "line.end")
    (count,) = _counts(cells, 1, "line.cells")
    limits.check_vertices(count + 1, "line.cells")
    if first == last:
        raise SceneError(f"line.start and line.end are the same point, {first}")
    return Mesh(np.linspace(first, last, count + 1), edges=np.arange(count)[:, None] + [0, 1])


def plane(normal: ArrayLike = (0, 0, 1)) -> PlaneShape:
    """An endless plane through the body's `position`, for a collider."""
    x, y, z = _numbers(normal, 3, "plane.normal")
    length = math.hypot(x, y, z)
    if length == 0:
        raise SceneError("plane.normal must not be zero")
    return PlaneShape((x / length, y / length, z / length))


def _grid(lengths: list[float], counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """A centred grid's points, and each cell's corners. The last axis runs fastest in both."""
    axes = len(counts)
    shape = [count + 1 for count in counts]
    steps = np.indices(shape).reshape(axes, -1).T
    points = (steps - np.array(counts) / 2) / counts * lengths
    lowest = np.ravel_multi_index(tuple(np.indices(counts).reshape(axes, -1)), shape)
    offsets = np.ravel_multi_index(tuple(np.indices((2,) * axes).reshape(axes, -1)), shape)
    return points, np.add.outer(lowest, offsets)


def _numbers(value: Any, count: int, key: str, one_for_all: bool = False) -> list[Any]:
    plain = value.tolist() if hasattr(value, "tolist") else value
    items = list(plain) if isinstance(plain, list | tuple) else [plain] * (count if one_for_all else 1)
    if len(items) != count or any(isinstance(item, bool) or not isinstance(item, Real) for item in items):
        wanted = "a number" if count == 1 else f"{'one number or ' if one_for_all else ''}{count} numbers"
        raise SceneError(f"{key} must be {wanted}, not {reprlib.repr(plain)}")
    if not all(abs(item) <= limits.MAX_COORDINATE for item in items):
        raise SceneError(f"{key} must be finite, and below {limits.MAX_COORDINATE:g} in size")
    return items


def _lengths(value: Any, count: int, key: str) -> list[float]:
    items = _numbers(value, count, key, one_for_all=True)
    if min(items) <= 0:
        raise SceneError(f"{key} must be above zero, not {value}")
    return [float(item) for item in items]


def _counts(value: Any, count: int, key: str, least: int = 1) -> list[int]:
    items = _numbers(value, count, key, one_for_all=True)
    if any(item < least or item != int(item) for item in items):
        raise SceneError(f"{key} must be whole and at least {least}, not {value}")
    return [int(item) for item in items]
