"""Read a mesh file, choosing its format by the suffix."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.mesh.formats import gltf, gmsh, medit, obj, off, ply, stl, tetgen, usd, vtk, vtu
from cubicsim.mesh.formats.files import Asset, contents
from cubicsim.mesh.formats.scenes import Choice
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.point_data import add_authored

_READERS: dict[str, Callable[[bytes], Mesh]] = {
    ".stl": stl.read,
    ".off": off.read,
    ".msh": gmsh.read,
    ".vtk": vtk.read,
    ".vtu": vtu.read,
    ".mesh": medit.read,
    ".meshb": medit.read,
}
_WITH_MATERIALS = {".obj": obj.read, ".ply": ply.read}  # which lie in other files
_TETGEN = (".node", ".ele")
_GLTF = (".gltf", ".glb")
_USD = (".usd", ".usda", ".usdc", ".usdz")
# How files start, what they then are, and the suffixes that go with that.
_SIGNATURES = (
    (rb"\x1f\x8b", "packed with gzip; unpack it", ()),
    (rb"PK\x03\x04", "a zip archive; unpack it", _USD),
    (rb"(?i)\s*<(!doctype html|html)", "a web page; download the raw file", ()),
    (rb"Kaydara FBX", "FBX, which is not read; export glTF or USD", ()),
    (rb"ply\s", "PLY; name it .ply", (".ply",)),
    (rb"glTF", "binary glTF; name it .glb", _GLTF),
    (rb"\$MeshFormat", "gmsh's; name it .msh", (".msh",)),
    (rb"OFF\s", "OFF; name it .off", (".off",)),
    (rb"solid.*\s+facet normal", "STL; name it .stl", (".stl",)),
)

_log = logging.getLogger("cubicsim")


def read_mesh(path: str | os.PathLike[str], part: str | None = None, animation: str | bool = True) -> Mesh:
    """The mesh in an OBJ, PLY, STL, OFF, glTF, USD, gmsh, VTK, VTU, Medit or TetGen file.

    Polygons are cut into triangles and other solid cells into tetrahedra. Where there are tetrahedra,
    `triangles` is their boundary. Any fault in the file raises `SceneError`, and whatever is left out or
    welded is logged. In glTF and USD, `part` names the object to read, and `animation` what it plays.
    """
    if not isinstance(part, str | None):
        raise refusal("part", "a name", part)
    if not isinstance(animation, str | bool):
        raise refusal("animation", "a name, True or False", animation)
    mesh = read_with_notes(path, Choice(part, animation))
    while mesh._notes:
        _log.warning("%s: %s", os.fspath(path), mesh._notes.pop(0))
    return mesh


def read_with_notes(path: str | os.PathLike[str], choice: Choice, outside: list[str] | None = None) -> Mesh:
    """Leaves the reader's notes in the mesh. Those on files from outside its folder may go to `outside`."""
    if not isinstance(path, str | os.PathLike):
        raise SceneError(f"a mesh file is named by a path, not by {type(path).__name__}")
    asset = Asset(Path(path))
    try:
        # A damaged file may hold any bit pattern. What that leads to is refused, and needs no warning.
        with np.errstate(all="ignore"):
            mesh = _read(asset, choice)
    except SceneError as error:
        raise SceneError(f"{os.fspath(path)}: {error}") from None
    except MemoryError:
        raise SceneError(f"{os.fspath(path)}: there is not enough memory to read it") from None
    if not len(mesh.points):
        raise SceneError(f"{os.fspath(path)}: the file holds no vertices")
    (mesh._notes if outside is None else outside).extend(asset.notes())
    add_authored(mesh)
    mesh._as_read = mesh._checksums()
    return mesh


def _read(asset: Asset, choice: Choice) -> Mesh:
    path, suffix = asset.path, asset.path.suffix.lower()
    known = [*_WITH_MATERIALS, *_READERS, *_TETGEN, *_GLTF, *_USD]
    if suffix not in known:
        raise SceneError(f"the name must end in the suffix of a known mesh format: {', '.join(known)}")
    if suffix not in (*_GLTF, *_USD) and (choice.part is not None or isinstance(choice.animation, str)):
        raise SceneError("`part` and `animation` choose among what a glTF or USD file holds")
    if suffix in _TETGEN:
        return tetgen.read(*(_partner(asset, wanted) for wanted in _TETGEN))
    data = contents(path)
    try:
        if suffix in _USD:
            return usd.read(asset, choice)
        if suffix in _GLTF:
            return gltf.read(data, asset, choice)
        return _READERS[suffix](data) if suffix in _READERS else _WITH_MATERIALS[suffix](data, asset)
    except SceneError:
        for start, what, suffixes in _SIGNATURES:
            if suffix not in suffixes and re.match(start, data[:1024]):
                raise SceneError(f"the file is {what}") from None
        raise


def _partner(asset: Asset, suffix: str) -> bytes:
    path = asset.path
    if path.suffix.lower() == suffix:
        return contents(path)
    upper = path.with_suffix(suffix.upper())
    try:
        return contents(asset.uses(upper if os.path.exists(upper) else path.with_suffix(suffix)))
    except SceneError as error:
        raise SceneError(f"a TetGen mesh also needs {path.with_suffix(suffix).name}: {error}") from None
