"""What `repair = true` does to a solid and to a shell. Each step is taken only if those before it fail."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.mesh import meshers, thickening, topology
from cubicsim.mesh.closure import SOLID, closure, spanned
from cubicsim.mesh.degenerate import has_repeated_corner
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.mending import mend
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.welding import weld_rims
from cubicsim.xla import cache_folder

_THICKNESSES = (1e-2, 3e-3, 1e-3)  # to try where none is given, as fractions of the mesh's size
_SLIT = 2e-5  # of the mesh's size: parts of a solid that are this near meet, but for rounding
_RETREATS = 10
_RETREAT = 0.05  # of the way from a vertex to the middle of its neighbours, each time


def is_thin(mesh: Mesh) -> bool:
    """Whether it is a sheet or a line, and not the surface of something."""
    if len(mesh.tets) or topology.is_closed(mesh.triangles):
        return False
    return not len(mesh.triangles) or closure(mesh.points, mesh.triangles) < SOLID


def solid_inside(mesh: Mesh, fill: Callable[[Mesh], Mesh], label: str, notes: list[str]) -> Mesh:
    """Its first points are the mesh's, which are unused if it had to be meshed anew."""
    with suppress(SceneError):
        if len(mesh.tets):
            return _sound(mesh)
    points, triangles = spanned(mesh.points, mesh.triangles)
    holes = len(points) - len(mesh.points)
    if holes:
        notes.append(f"{label}: repair spanned {holes:,} hole{'s' * (holes > 1)}")
    with suppress(SceneError):
        surface = mend(Mesh(points, triangles), label)[0]
        slit = _SLIT * np.ptp(points[triangles], axis=(0, 1)).max()
        if topology.is_closed(surface.triangles) and not _touching(surface, slit).size:
            return fill(surface)
    return remeshed(mesh.points, Mesh(points, triangles), label, notes)


def solid_around(mesh: Mesh, size: float | None, label: str, notes: list[str]) -> Mesh:
    """A sheet of that thickness, or a line of that radius."""
    key, thicken = ("thickness", thickening.slab) if len(mesh.triangles) else ("radius", thickening.tube)
    extent = np.ptp(mesh.points[topology.used_vertices(mesh)], axis=0).max()
    sizes = [size] if size else [float(f"{extent * fraction:.1g}") for fraction in _THICKNESSES]
    solid = None
    for each in sizes:
        with suppress(SceneError):
            solid = _sound(thicken(mesh, each))
            break
    what = "an open sheet" if len(mesh.triangles) else "lines"
    notes.append(f"{label}: repair made a solid around {what}, with {key} = {each if solid else sizes[0]:g}")
    if solid:
        return solid
    thick = thicken(mesh, sizes[0])
    return remeshed(mesh.points, Mesh(thick.points, thick.triangles), label, notes)


def skin(solid: Mesh) -> Mesh:
    """The boundary of tetrahedra that may be flat, flipped or repeated."""
    tets = solid.tets[topology.first_occurrences(solid.tets)]
    tets = topology.positive_tets(solid.points, tets[~has_repeated_corner(tets)])
    return Mesh(solid.points, topology.boundary_triangles(tets))


def _sound(solid: Mesh) -> Mesh:
    solid = mend(solid, "")[0]
    if _touching(solid).size:
        raise SceneError("it intersects itself")
    return solid


def remeshed(given: np.ndarray, surface: Mesh, label: str, notes: list[str]) -> Mesh:
    """Where the surface's winding number is over a half, in new vertices that follow the `given` ones."""
    used, triangles = np.unique(surface.triangles, return_inverse=True)
    triangles, centre = triangles.reshape(-1, 3), surface.points[used].mean(axis=0)
    size = np.ptp(surface.points[used], axis=0).max()
    unit = (surface.points[used] - centre) / size
    if np.linalg.det(unit[triangles]).sum() < 0:
        triangles = triangles[:, ::-1]
    points, tets = _tetrahedra(unit, triangles, label)
    if not len(tets):
        raise SceneError(f"{label}: repair found no volume in the surface. A thickness would make it a wall.")
    kept, tets = np.unique(tets, return_inverse=True)
    solid = Mesh(np.vstack([given, centre + size * points[kept]]), tets=len(given) + tets.reshape(-1, 4))
    notes.append(f"{label}: repair meshed it anew with fTetWild, so it has {len(kept):,} other vertices")
    return mend(solid, f"{label}, as repaired")[0]


def _tetrahedra(points: np.ndarray, triangles: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    """fTetWild gives another mesh each time. The first is cached, so that runs repeat and resume."""
    key = hashlib.sha256(points.astype(np.float32).tobytes() + triangles.tobytes()).hexdigest()
    folder = cache_folder.location(None)
    path = None if cache_folder.is_bucket(folder) else Path(folder, f"mesh-{key}")
    if path and (kept := cache_folder.read(path)):
        with np.load(io.BytesIO(kept)) as solid:
            return solid["points"], solid["tets"]
    if not meshers.is_installed("pytetwild"):
        raise SceneError(
            f'{label}: repairing this mesh needs the extra `repair` (in the clone: pip install ".[repair]")'
        )
    with meshers.started("pytetwild", label) as mesher:
        mesher.begin(points, triangles)
        points, tets = mesher.result()
    if path:
        np.savez(data := io.BytesIO(), points=points, tets=tets)
        cache_folder.write(path, data.getvalue())
    return points, tets


def shell_apart(mesh: Mesh, may_remesh: bool, label: str, notes: list[str]) -> tuple[Mesh, np.ndarray]:
    """A surface that touches itself nowhere, and for each vertex, itself or the one that it was welded to."""
    joined = np.arange(len(mesh.points))
    if not _touching(mesh).size:
        return mesh, joined
    joined, _ = weld_rims(mesh.points, mesh.triangles)
    if welded := np.count_nonzero(joined != np.arange(len(joined))):
        notes.append(f"{label}: repair welded {welded:,} vertices to others in the same place")
        mesh = mend(Mesh(mesh.points, joined[mesh.triangles]), label)[0]
    if apart := _retreated(mesh):
        moves = np.linalg.norm(apart.points - mesh.points, axis=1)
        if moves.any():
            notes.append(
                f"{label}: repair moved {np.count_nonzero(moves):,} vertices by up to {moves.max():.2g} m, "
                "clear of the rest of the surface"
            )
        return apart, joined
    if may_remesh and topology.is_closed(mesh.triangles):
        solid = remeshed(mesh.points, mesh, label, notes)
        return Mesh(solid.points, solid.triangles), joined
    cut = _cut(mesh)
    notes.append(
        f"{label}: repair cut out {len(mesh.triangles) - len(cut.triangles):,} triangles that cross others"
    )
    return cut, joined


def _touching(mesh: Mesh, within: float = 0.0) -> np.ndarray:
    """The vertices of the elements that touch or cross."""
    close = find_close_pairs(mesh.points, mesh.triangles, offset=within / 2)
    return np.unique(
        np.concatenate([np.hstack([p.first_vertices, p.second_vertices]).ravel() for p in close])
    )


def _retreated(mesh: Mesh) -> Mesh | None:
    """Draws vertices back towards their neighbours, which clears a touch or a shallow crossing."""
    edges = topology.unique_edges(mesh.triangles)
    first, second = np.vstack([edges, edges[:, ::-1]]).T
    moved = Mesh(mesh.points, mesh.triangles)
    for _ in range(_RETREATS + 1):
        vertices = _touching(moved)
        if not vertices.size:
            return moved
        sums = np.zeros_like(moved.points)
        np.add.at(sums, first, moved.points[second] - moved.points[first])
        moved.points[vertices] += _RETREAT * sums[vertices] / np.bincount(first)[vertices, None]
    return None


def _cut(mesh: Mesh) -> Mesh:
    """Of each two elements that meet, the later goes, so that one of the layers stays whole."""
    triangles = mesh.triangles
    while close := find_close_pairs(mesh.points, triangles):
        gone = np.zeros(len(triangles), dtype=bool)
        for pairs in filter(len, close):
            is_first = pairs.first_vertices.max(axis=1) > pairs.second_vertices.max(axis=1)
            for rows in (pairs.first_vertices[is_first], pairs.second_vertices[~is_first]):
                parts = (triangles.reshape(-1, 1), topology.sides(triangles), triangles)[rows.shape[1] - 1]
                ours, met = np.split(topology.set_keys(np.vstack([parts, rows])), [len(parts)])
                gone |= np.isin(ours, met).reshape(len(triangles), -1).any(axis=1)
        triangles = triangles[~gone]
    return Mesh(mesh.points, triangles)
