"""Ready-made geometry. All but lines are centred on the origin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import core_schema as core

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Invalid, Reader, must_be
from cubicsim.mesh.icosphere import unit_ball
from cubicsim.mesh.mesh import Core, Mesh
from cubicsim.mesh.topology import solid_mesh

__all__ = ["PlaneShape", "box", "capsule", "cylinder", "line", "plane", "sheet", "sphere"]

# Four corners cut off a cell, and the tetrahedron that remains. `^ 1` gives the mirror image.
_CELL_TETS = np.array([[1, 0, 3, 5], [2, 0, 3, 6], [4, 0, 5, 6], [7, 3, 5, 6], [0, 3, 5, 6]])


@dataclass(frozen=True)
class PlaneShape:
    """An endless plane. Bodies stay on the side that the unit `normal` points to."""

    normal: tuple[float, float, float]


def box(size: ArrayLike = (1, 1, 1), cells: int | Sequence[int] = 1) -> Mesh:
    """A solid box with five tetrahedra a cell. Either argument is one number, or one for each axis."""
    lengths = _lengths(3)(size, "box.size")
    counts = _counts(3)(cells, "box.cells")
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
    (scale,) = _lengths(1)(radius, "sphere.radius")
    (levels,) = _counts(1, least=0)(subdivisions, "sphere.subdivisions")
    vertices = 1 + sum(10 * 4**level + 2 for level in range(min(levels, 64) + 1))
    limits.check_vertices(vertices, "sphere.subdivisions")
    points, tets = unit_ball(levels)
    return solid_mesh(scale * points, tets)._drawing(Core(np.zeros((2, 3)), scale))


def cylinder(radius: float = 0.5, height: float = 1.0, segments: int = 32, cells: int = 1) -> Mesh:
    """A solid cylinder along z, with `segments` sides, and `cells` layers along its height."""
    return _round("cylinder", radius, height, segments, cells)


def capsule(radius: float = 0.5, height: float = 1.0, segments: int = 32, cells: int = 1) -> Mesh:
    """A solid cylinder along z with a hemisphere on each end. `height` is between their centres."""
    return _round("capsule", radius, height, segments, cells)


def _round(shape: str, radius: Any, height: Any, segments: Any, cells: Any) -> Mesh:
    (wide,), (tall,) = _lengths(1)(radius, f"{shape}.radius"), _lengths(1)(height, f"{shape}.height")
    (sides,), (layers,) = _counts(1, 3)(segments, f"{shape}.segments"), _counts(1)(cells, f"{shape}.cells")
    rings = max(sides // 4, 1) if shape == "capsule" else 1  # from the equator towards each pole
    limits.check_vertices((sides + 1) * (layers + 2 * rings), f"{shape}.segments")
    latitudes = np.pi / 2 * np.arange(1, rings) / rings
    cap_heights, cap_radii = tall / 2 + wide * np.sin(latitudes), wide * np.cos(latitudes)
    heights = np.concatenate([-cap_heights[::-1], np.linspace(-tall / 2, tall / 2, layers + 1), cap_heights])
    radii = np.concatenate([cap_radii[::-1], np.full(layers + 1, wide), cap_radii])

    turn = np.arange(sides)
    disc = np.append(0, np.exp(2j * np.pi * turn / sides)) * radii[:, None]
    points = np.column_stack([disc.real.ravel(), disc.imag.ravel(), heights.repeat(sides + 1)])
    # With its corners in rising order, each wedge is cut as its neighbours are.
    fan = np.sort(np.column_stack([0 * turn, 1 + turn, 1 + (turn + 1) % sides]))
    fans = fan + (sides + 1) * np.arange(len(heights))[:, None, None]
    wedges = np.concatenate([fans[:-1], fans[1:]], axis=2).reshape(-1, 6)
    tets = [wedges[:, first : first + 4] for first in range(3)]
    if shape == "capsule":
        tets += [np.insert(fans[end], 3, len(points) - end, axis=1) for end in (0, -1)]
        points = np.vstack([points, np.outer([-1, 1], [0, 0, tall / 2 + wide])])
    core = Core(np.outer([-1, 1], [0, 0, tall / 2]), wide) if shape == "capsule" else None
    return solid_mesh(points, np.concatenate(tets))._drawing(core)


def sheet(size: ArrayLike = (1, 1), cells: int | Sequence[int] = 1) -> Mesh:
    """A rectangle in the xy plane, facing +z. The vertex at (i, j) is number i·(cells[1] + 1) + j."""
    lengths = _lengths(2)(size, "sheet.size")
    counts = _counts(2)(cells, "sheet.cells")
    limits.check_vertices(math.prod(count + 1 for count in counts), "sheet.cells")
    points, corners = _grid(lengths, counts)
    return Mesh(np.pad(points, ((0, 0), (0, 1))), corners[:, [[0, 2, 3], [0, 3, 1]]].reshape(-1, 3))


def line(start: ArrayLike = (0, 0, 0), end: ArrayLike = (1, 0, 0), cells: int = 1) -> Mesh:
    """A straight row of equal segments, numbered from `start`."""
    first, last = _numbers(3)(start, "line.start"), _numbers(3)(end, "line.end")
    (count,) = _counts(1)(cells, "line.cells")
    limits.check_vertices(count + 1, "line.cells")
    if first == last:
        raise SceneError(f"line.start and line.end are the same point, {first}")
    return Mesh(np.linspace(first, last, count + 1), edges=np.arange(count)[:, None] + [0, 1])


def plane(normal: ArrayLike = (0, 0, 1)) -> PlaneShape:
    """An endless plane through the body's `position`, for a collider."""
    x, y, z = _numbers(3)(normal, "plane.normal")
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


@cache
def _numbers(count: int, one_for_all: bool = False) -> Reader:
    """Reads a list of `count` real numbers. The bounds are those of a Mesh, and wider than a scene's."""
    wanted = "a number" if count == 1 else f"{'one number or ' if one_for_all else ''}{count} numbers"

    def convert(value: Any) -> list[Any]:
        plain = value.tolist() if hasattr(value, "tolist") else value
        items = list(plain) if isinstance(plain, list | tuple) else [plain] * (count if one_for_all else 1)
        if len(items) != count or any(isinstance(item, bool) or not isinstance(item, Real) for item in items):
            raise Invalid(must_be(wanted)(plain))
        return items

    most = limits.MAX_COORDINATE
    bounded = core.list_schema(core.float_schema(ge=-most, le=most))
    return Reader().then(convert).where(bounded, lambda _: f" must be finite, and below {most:g} in size")


@cache
def _lengths(count: int) -> Reader:
    return (
        _numbers(count, one_for_all=True)
        .where(core.list_schema(core.float_schema(gt=0)), lambda value: f" must be above zero, not {value}")
        .then(lambda items: [float(item) for item in items])
    )


@cache
def _counts(count: int, least: int = 1) -> Reader:
    whole = core.list_schema(core.int_schema(ge=least))
    return (
        _numbers(count, one_for_all=True)
        .then(lambda items: [int(item) if item == int(item) else None for item in items])
        .where(whole, lambda value: f" must be whole and at least {least}, not {value}")
    )
