"""Read a mesh file, choosing its format by the suffix."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats import gmsh, medit, obj, off, ply, stl, tetgen, vtk, vtu
from cubicsim.mesh.mesh import Mesh

_READERS: dict[str, Callable[[bytes], Mesh]] = {
    ".obj": obj.read,
    ".ply": ply.read,
    ".stl": stl.read,
    ".off": off.read,
    ".msh": gmsh.read,
    ".vtk": vtk.read,
    ".vtu": vtu.read,
    ".mesh": medit.read,
    ".meshb": medit.read,
}
_TETGEN_SUFFIXES = (".node", ".ele")


def read_mesh(path: str | os.PathLike[str]) -> Mesh:
    """The mesh in an OBJ, PLY, STL, OFF, gmsh, VTK, VTU, Medit or TetGen file, in the file's vertex order.

    Polygons are cut into triangles and other solid cells into tetrahedra. Where there are tetrahedra,
    `triangles` is their boundary. Any fault in the file raises `SceneError`.
    """
    if not isinstance(path, str | os.PathLike):
        raise SceneError(f"a mesh file is named by a path, not by {type(path).__name__}")
    try:
        # A damaged file may hold any bit pattern. What that leads to is refused, and needs no warning.
        with np.errstate(all="ignore"):
            mesh = _read(Path(path))
    except SceneError as error:
        raise SceneError(f"{os.fspath(path)}: {error}") from None
    except MemoryError:
        raise SceneError(f"{os.fspath(path)}: there is not enough memory to read it") from None
    if not len(mesh.points):
        raise SceneError(f"{os.fspath(path)}: the file holds no vertices")
    return mesh


def _read(path: Path) -> Mesh:
    suffix = path.suffix.lower()
    if suffix in _TETGEN_SUFFIXES:
        return tetgen.read(*(_partner(path, wanted) for wanted in _TETGEN_SUFFIXES))
    if suffix not in _READERS:
        known = ", ".join([*_READERS, *_TETGEN_SUFFIXES])
        raise SceneError(f"the name must end in the suffix of a known mesh format: {known}")
    return _READERS[suffix](_contents(path))


def _partner(path: Path, suffix: str) -> bytes:
    if path.suffix.lower() == suffix:
        return _contents(path)
    upper = path.with_suffix(suffix.upper())
    try:
        return _contents(upper if os.path.exists(upper) else path.with_suffix(suffix))
    except SceneError as error:
        raise SceneError(f"a TetGen mesh also needs {path.with_suffix(suffix).name}: {error}") from None


def _contents(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SceneError("it is not a plain file")
        limits.check_limit(status.st_size, limits.MAX_MESH_FILE_BYTES, "bytes", "the file's size")
        data = path.read_bytes()
    except FileNotFoundError:
        raise SceneError("no such file") from None
    except (OSError, ValueError) as error:
        raise SceneError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None
    if not data:
        raise SceneError("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise SceneError("the file is a Git LFS pointer and not the mesh; run `git lfs pull`")
    return data
