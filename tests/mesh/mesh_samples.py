"""Sample meshes, files and measures for the tests of meshes."""

from pathlib import Path

import meshio
import numpy as np
import pytest

from cubicsim import shapes
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.topology import TET_FACES, surface_only

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data" / "meshes"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data/meshes is absent")

# A file's name, meshio's writer, and its options.
SOLID_FORMATS = {
    "22-text.msh": (meshio.gmsh.write, {"fmt_version": "2.2", "binary": False}),
    "22-binary.msh": (meshio.gmsh.write, {"fmt_version": "2.2", "binary": True}),
    "40-text.msh": (meshio.gmsh.write, {"fmt_version": "4.0", "binary": False}),
    "41-text.msh": (meshio.gmsh.write, {"fmt_version": "4.1", "binary": False}),
    "41-binary.msh": (meshio.gmsh.write, {"fmt_version": "4.1", "binary": True}),
    "42-text.vtk": (meshio.vtk.write, {"fmt_version": "4.2", "binary": False}),
    "42-binary.vtk": (meshio.vtk.write, {"fmt_version": "4.2", "binary": True}),
    "51-text.vtk": (meshio.vtk.write, {"fmt_version": "5.1", "binary": False}),
    "51-binary.vtk": (meshio.vtk.write, {"fmt_version": "5.1", "binary": True}),
    "text.vtu": (meshio.vtu.write, {"binary": False}),
    "plain.vtu": (meshio.vtu.write, {"compression": None}),
    "zlib.vtu": (meshio.vtu.write, {"compression": "zlib"}),
    "lzma.vtu": (meshio.vtu.write, {"compression": "lzma", "header_type": "UInt64"}),
    "text.mesh": (meshio.medit.write, {}),
    "binary.meshb": (meshio.medit.write, {}),
    "pair.node": (meshio.tetgen.write, {}),
}
SURFACE_FORMATS = {
    "text.obj": (meshio.obj.write, {}),
    "text.off": (meshio.off.write, {}),
    "text.ply": (meshio.ply.write, {"binary": False}),
    "binary.ply": (meshio.ply.write, {"binary": True}),
    "text.stl": (meshio.stl.write, {"binary": False}),
    "binary.stl": (meshio.stl.write, {"binary": True}),
}
FORMATS = SOLID_FORMATS | SURFACE_FORMATS


def save(folder: Path, name: str, mesh: Mesh) -> Path:
    write, options = FORMATS[name]
    cells = ("tetra", mesh.tets) if len(mesh.tets) else ("triangle", mesh.triangles)
    write(folder / name, meshio.Mesh(mesh.points.copy(), [(cells[0], cells[1].astype(np.int32))]), **options)
    return folder / name


def save_sample(folder: Path, name: str, cells: tuple[int, int, int] = (2, 1, 2)) -> tuple[Path, Mesh]:
    """A solid where the format can hold one, else its surface. Its coordinates are exact in float32."""
    solid = shapes.box((1, 2, 3), cells)
    mesh = solid if name in SOLID_FORMATS else surface_only(solid)
    return save(folder, name, mesh), mesh


def assert_same(mesh: Mesh, expected: Mesh) -> None:
    for name in ("points", "triangles", "tets", "edges"):
        np.testing.assert_array_equal(getattr(mesh, name), getattr(expected, name), err_msg=name)


def enclosed_volume(mesh: Mesh) -> float:
    return float(np.linalg.det(mesh.points[mesh.triangles]).sum() / 6)


def tet_volumes(mesh: Mesh) -> np.ndarray:
    corners = mesh.points[mesh.tets]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6


def area_vectors(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = np.moveaxis(points[triangles], -2, 0)
    return np.cross(b - a, c - a) / 2


def dihedral_angles(mesh: Mesh) -> np.ndarray:
    normals = area_vectors(mesh.points, mesh.tets[:, TET_FACES])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    first, second = np.triu_indices(4, 1)
    return np.degrees(np.arccos(-(normals[:, first] * normals[:, second]).sum(axis=2)))


def joined(*meshes: Mesh) -> Mesh:
    firsts = np.cumsum([0, *(len(mesh.points) for mesh in meshes[:-1])])
    triangles = [mesh.triangles + first for mesh, first in zip(meshes, firsts, strict=True)]
    return Mesh(np.vstack([mesh.points for mesh in meshes]), np.vstack(triangles))
