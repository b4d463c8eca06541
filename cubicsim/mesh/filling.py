"""Fill a closed surface with tetrahedra."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.mesh import topology
from cubicsim.mesh.enclosure import points_inside
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.mending import mend
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.slivers import relax_slivers

_WORKER = Path(__file__).with_name("tetgen_worker.py")
_SECONDS = 120.0  # that the mesher may take, and as much again for each 10,000 triangles


def fill(mesh: Mesh, label: str = "mesh") -> Mesh:
    """The solid inside a closed surface, cavities left empty. A mesh with tetrahedra is returned as it is.

    The surface is kept as it is: its vertices keep their numbers, and the new interior ones follow.
    """
    if len(mesh.tets):
        return mesh
    surface, _ = mend(mesh, label)
    _check_encloses_volume(surface, label)
    if find_spec("tetgen") is None:
        raise SceneError(
            f"{label}: filling a surface with tetrahedra needs the extra `mesher` "
            '(in the clone: pip install ".[mesher]"); or give a mesh that has tetrahedra'
        )
    used, triangles = np.unique(surface.triangles, return_inverse=True)
    triangles = triangles.reshape(-1, 3)
    low, high = surface.points[used].min(axis=0), surface.points[used].max(axis=0)
    centre, size = (low + high) / 2, (high - low).max()
    unit = (surface.points[used] - centre) / size
    points, tets = _run_mesher(unit, triangles, label)
    if not np.array_equal(points[: len(unit)], unit):
        raise SceneError(f"{label}: the mesher could not keep the surface's vertices; remesh the surface")

    tets = tets[points_inside(points[tets].mean(axis=1), unit, triangles)]
    points = relax_slivers(points, topology.positive_tets(points, tets), fixed=len(unit))
    added = np.unique(tets[tets >= len(unit)])
    number = np.zeros(len(points), dtype=np.int64)
    number[: len(unit)] = used
    number[added] = len(surface.points) + np.arange(len(added))
    solid = topology.solid_mesh(np.vstack([surface.points, centre + size * points[added]]), number[tets])
    return mend(solid, label)[0]


def _check_encloses_volume(surface: Mesh, label: str) -> None:
    if not len(surface.triangles):
        raise SceneError(f"{label}: a mesh of segments alone encloses no volume to fill")
    edges = topology.sides(surface.triangles)
    odd = edges[topology.sharing_counts(edges) % 2 == 1]
    if len(odd):
        raise SceneError(
            f"{label}: the surface is not closed, so it cannot be filled with tetrahedra: "
            f"{len(odd):,} edges are open, the first between vertices {odd[0, 0]} and {odd[0, 1]}"
        )
    for pairs in find_close_pairs(surface.points, surface.triangles):
        if len(pairs):
            near = ", ".join(f"{value:.6g}" for value in pairs.position[0])
            raise SceneError(
                f"{label}: the surface intersects itself, so it cannot be filled with tetrahedra: vertices "
                f"{pairs.first_vertices[0].tolist()} meet {pairs.second_vertices[0].tolist()} at ({near})"
            )


def _run_mesher(points: np.ndarray, triangles: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    """In a process of its own, because TetGen prints, drops files in the working folder and can crash."""
    seconds = _SECONDS * (1 + len(triangles) / 10_000)
    with tempfile.TemporaryDirectory(prefix="cubicsim-") as folder:
        np.savez(Path(folder, "surface.npz"), points=points, triangles=triangles)
        try:
            command = [sys.executable, "-P", str(_WORKER)]
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=seconds, check=False)
        except subprocess.TimeoutExpired:
            raise SceneError(f"{label}: the mesher did not fill the surface in {seconds:.0f} s") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SceneError(f"{label}: the mesher could not fill the surface ({said or 'it crashed'})")
        with np.load(Path(folder, "solid.npz")) as solid:
            return solid["points"], solid["tets"].astype(np.int64)
