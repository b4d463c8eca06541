"""The mesh that every body is made from."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.authored import Authored


class Animation(NamedTuple):
    times: np.ndarray  # (frames,), s, from 0
    positions: np.ndarray  # (frames, vertices, 3), m


class Core(NamedTuple):
    """The true shape of a sphere's or a capsule's mesh: all that lies within `radius` of a segment."""

    ends: np.ndarray  # (2, 3), m
    radius: float


class Mesh:
    """Points, with the triangles, tetrahedra and line segments that join them.

    `points` is `(n, 3)` in float64. `triangles`, `tets` and `edges` are rows of 3, 4 and 2 vertex numbers,
    counted from 0, and have no rows where the mesh has none. `point_data` has a number for each vertex
    under each name. The arrays are copies of what was given.
    """

    def __init__(
        self,
        points: ArrayLike,
        triangles: ArrayLike | None = None,
        tets: ArrayLike | None = None,
        edges: ArrayLike | None = None,
        point_data: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.points = checked_points(points)
        self.triangles = _indices(triangles, 3, "triangles", len(self.points))
        self.tets = _indices(tets, 4, "tets", len(self.points))
        self.edges = _indices(edges, 2, "edges", len(self.points))
        self.point_data = checked_point_data({} if point_data is None else point_data, len(self.points))
        # (cells, 8): a box's hexahedra, corner 4i + 2j + k at (i, j, k). Springs on them are symmetric.
        self._cells = np.zeros((0, 8), dtype=np.int64)
        # What else its file held, and what its reader left out or changed.
        self._authored: Authored | None = None
        self._animation: Animation | None = None
        self._lead_in: Animation | None = None  # from its rest pose at 0 to its points at 1
        self._groups: dict[str, list[np.ndarray]] = {}  # the vertices of each, in pieces
        self._notes: list[str] = []
        self._as_read = (0, 0)  # checksums, by which edits to the arrays are noticed
        self._drawn: tuple[Core, tuple[int, ...]] | None = None  # with the checksums that it holds for

    @property
    def _core(self) -> Core | None:
        """The sphere or capsule that it draws, unless its arrays have been edited since."""
        return self._drawn[0] if self._drawn and self._drawn[1] == self._solid_checksums() else None

    def _drawing(self, core: Core | None) -> "Mesh":
        """Marks it as drawing that shape, and returns it."""
        self._drawn = core and (core, self._solid_checksums())
        return self

    def _solid_checksums(self) -> tuple[int, ...]:
        return *self._checksums(), zlib.crc32(np.ascontiguousarray(self.tets).data)

    def _checksums(self) -> tuple[int, int]:
        points, triangles = (np.ascontiguousarray(each) for each in (self.points, self.triangles))
        return zlib.crc32(points.data), zlib.crc32(triangles.data, len(points))

    def __repr__(self) -> str:
        counts = (f"{len(getattr(self, name))} {name}" for name in ("points", "triangles", "tets", "edges"))
        return f"Mesh({', '.join(counts)})"


def checked_points(points: ArrayLike) -> np.ndarray:
    array = _rows(points, 3, "points")
    limits.check_vertices(len(array), "points")
    with np.errstate(invalid="ignore", over="ignore"):
        array = array.astype(np.float64, order="C")
    sound = np.abs(array) <= limits.MAX_COORDINATE
    if not sound.all():
        vertex = np.argmin(sound.all(axis=1))
        raise SceneError(
            f"vertex {vertex} is at {array[vertex].tolist()}: "
            f"coordinates must be finite, and below {limits.MAX_COORDINATE:g} in size"
        )
    return array


def checked_point_data(data: Mapping[str, ArrayLike], vertices: int) -> dict[str, np.ndarray]:
    if not isinstance(data, Mapping) or not all(isinstance(name, str) for name in data):
        raise SceneError("point_data must be a dict from names to arrays")
    checked = {}
    for name, values in data.items():
        wanted = f"point_data[{name!r}] must be a number for each of the {vertices} vertices"
        try:
            checked[name] = np.array(values, dtype=np.float64)
        except (TypeError, ValueError):
            raise SceneError(wanted) from None
        if checked[name].shape != (vertices,):
            raise SceneError(f"{wanted}, not an array of shape {checked[name].shape}")
    return checked


def _indices(rows: ArrayLike | None, width: int, name: str, vertices: int) -> np.ndarray:
    array = _rows([] if rows is None else rows, width, name)
    limits.check_elements(len(array), name)
    sound = (array >= 0) & (array < vertices)
    if array.dtype.kind == "f":
        sound &= array == np.floor(array)
    if not sound.all():
        row = np.argmin(sound.all(axis=1))
        raise SceneError(
            f"{name}[{row}] is {array[row].tolist()}, but the mesh has {vertices} vertices, "
            "numbered with whole numbers from 0"
        )
    return array.astype(np.int64, order="C")


def _rows(values: ArrayLike, width: int, name: str) -> np.ndarray:
    wanted = f"{name} must be rows of {width} numbers"
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise SceneError(f"{wanted}, all of the same length") from None
    if array.dtype.kind not in "iuf":
        raise SceneError(f"{wanted}, not {type(values).__name__} holding {array.dtype.name}")
    if array.size == 0:
        return array.reshape(0, width)
    if array.ndim != 2 or array.shape[1] != width:
        raise SceneError(f"{wanted}, not an array of shape {array.shape}")
    return array
