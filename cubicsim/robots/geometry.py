"""The surfaces of a robot file's primitives and meshes."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from cubicsim import shapes
from cubicsim.base.errors import SceneError
from cubicsim.mesh.mending import mend_and_join
from cubicsim.mesh.mesh import Core, Mesh
from cubicsim.robots.robot import Shape, carried

SIZES = {"box": 3, "sphere": 1, "ellipsoid": 3, "cylinder": 2, "capsule": 2}  # the numbers that each has

_SEGMENTS = 16
_HULL_ERROR = 1e-3  # of a mesh's size: a hull leaves out the vertices that would move it less


def kind_of(value: Any) -> str:
    """One of MuJoCo's constants as a word: mjGEOM_BOX is "box"."""
    return value.name.partition("_")[2].lower()


def primitive(kind: str, size: np.ndarray, pose: np.ndarray) -> Shape:
    """`size` is radii and half-lengths."""
    cylinder = (float(size[0]), float(2 * size[1])) if kind == "cylinder" else None
    return Shape(_primitive(kind, size), pose, cylinder=cylinder)


def _primitive(kind: str, size: np.ndarray) -> Mesh:
    if not (size[: SIZES[kind]] > 0).all():
        if kind == "capsule" and size[0] > 0 == size[1]:
            return _primitive("sphere", size)
        raise SceneError(f"a {kind}'s size must be positive")
    if kind == "box":
        return shapes.box(2 * size)
    if kind in ("cylinder", "capsule"):
        return getattr(shapes, kind)(size[0], 2 * size[1], _SEGMENTS)
    ball = shapes.sphere(1, 2)
    if kind == "ellipsoid":
        return Mesh(ball.points * size, ball.triangles)
    return Mesh(ball.points * size[0], ball.triangles)._drawing(Core(np.zeros((2, 3)), float(size[0])))


def surface(mesh: Mesh, convex: bool) -> Mesh:
    """A mesh made fit to collide. Such meshes are seldom clean, and their mending is not worth a note."""
    if convex:
        size = np.ptp(mesh.points, axis=0).max() or 1
        try:
            rough = ConvexHull(mesh.points / size, qhull_options=f"Qt Q12 W{_HULL_ERROR}")
            points = mesh.points[np.unique(rough.simplices)]
            mesh = Mesh(points, ConvexHull(points).simplices)
        except QhullError:
            raise SceneError("the mesh is flat, and has no convex hull") from None
    mended = mend_and_join(mesh, "the mesh", may_open=True)[0]
    if not len(mended.triangles):
        raise SceneError("the mesh has no triangles")
    return mended


def placed(mesh: Mesh, pose: np.ndarray) -> Mesh:
    """`pose` may have a uniform scale in it."""
    if core := mesh._core:
        core = Core(carried(pose, core.ends), core.radius * float(np.linalg.norm(pose[:3, 0])))
    return Mesh(carried(pose, mesh.points), mesh.triangles)._drawing(core)
