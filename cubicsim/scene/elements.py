"""The elements that each kind of body is made of, from whatever its mesh has."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.mesh import repair, thickening
from cubicsim.mesh.mending import mend_and_join
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.topology import is_closed
from cubicsim.scene.schema import DEFAULT_RADIUS, DEFAULT_THICKNESS


class Elements(NamedTuple):
    mesh: Mesh  # on the given points, and then any that were added
    joined: np.ndarray  # (given vertices,): each one itself, or the one that it was welded to
    spent: str = ""  # "thickness" or "radius", where the mesh was thickened by it
    thickness: float = 0.0  # of a rigid body whose mass is a thin shell's


def elements_for(
    entry: Table, given: Mesh, fill: Callable[[Mesh], Mesh], place: str, notes: list[str]
) -> Elements:
    kind, repairs = entry["kind"], entry.get("repair", False)
    try:
        mesh, mended, joined = mend_and_join(given, place, may_open=repairs or kind in ("rigid", "collider"))
    except SceneError:
        if not (repairs and kind == "solid" and len(given.tets)):
            raise
        return Elements(
            repair.remeshed(given.points, repair.skin(given), place, notes), np.arange(len(given.points))
        )
    notes.extend(mended)
    if kind == "rod":
        if not len(mesh.edges):
            raise SceneError(f"{place}: a rod needs line elements, and its mesh has none")
        if len(mesh.triangles):
            notes.append(f"{place}: a rod uses only its mesh's line elements, and not the triangles")
        return Elements(Mesh(mesh.points, edges=mesh.edges), joined)

    takes_lines = kind == "collider" or (kind == "springs" and not len(mesh.tets))
    makes_tubes = kind == "rigid" or (kind == "solid" and repairs)
    if not len(mesh.triangles) and not (takes_lines or makes_tubes):
        cure = "Try a rod, or repair = true for a tube." if kind == "solid" else "Try a rod."
        raise SceneError(
            f"{place}: kind {kind!r} needs triangles or tetrahedra, and its mesh has none. {cure}"
        )
    if len(mesh.edges) and len(mesh.triangles) and not takes_lines:
        notes.append(f"{place}: kind {kind!r} leaves out its mesh's {len(mesh.edges)} line elements")
        mesh = Mesh(mesh.points, mesh.triangles)

    if kind == "rigid":
        return _rigid(entry, Elements(mesh, joined), place, notes)
    if kind != "solid":
        return Elements(mesh, joined)
    if not repairs:
        return Elements(fill(mesh), joined)
    key = "thickness" if len(mesh.triangles) else "radius"
    if repair.is_thin(mesh) or (entry.get(key) and not len(mesh.tets)):
        if "rest_mesh" in entry:
            raise SceneError(
                f"{place}: a solid that repair makes around a sheet or a line can have no rest_mesh"
            )
        return Elements(repair.solid_around(mesh, entry.get(key), place, notes), joined, key)
    return Elements(repair.solid_inside(mesh, fill, place, notes), joined)


def _rigid(entry: Table, elements: Elements, place: str, notes: list[str]) -> Elements:
    """A rigid body's pose is read from its vertices, so a flat or a line one is given a volume."""
    mesh = elements.mesh
    key, default = ("thickness", DEFAULT_THICKNESS) if len(mesh.triangles) else ("radius", DEFAULT_RADIUS)
    size = entry.get(key, default)
    if not entry.get(key) and not repair.is_thin(mesh):
        if not is_closed(mesh.triangles):
            notes.append(
                f"{place}: its surface has holes, but by its winding number it is a solid's, so its mass "
                "is that of the solid with the holes spanned. A thickness would make it a thin shell."
            )
        return elements
    if size == 0:
        raise SceneError(f"{place}.{key} must be positive: it sets the body's mass")
    if key == "radius":
        if key not in entry:
            notes.append(f"{place}: its mesh is lines, so it is a wire with radius = {size:g}")
        return _skin_of(thickening.tube(mesh, size), elements, key)
    if key not in entry:
        notes.append(
            f"{place}: its surface is open, so its mass is a thin shell's, with thickness = {size:g}"
        )
    points = mesh.points[np.unique(mesh.triangles)]
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    if np.ptp(points @ normal) < size / 2:
        return _skin_of(thickening.slab(mesh, size, normal), elements, key)
    return elements._replace(thickness=size)


def _skin_of(solid: Mesh, elements: Elements, key: str) -> Elements:
    return elements._replace(mesh=Mesh(solid.points, solid.triangles), spent=key)
