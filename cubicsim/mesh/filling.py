"""Fill a closed surface with tetrahedra."""

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.base.errors import SceneError
from cubicsim.mesh import faults, meshers, topology
from cubicsim.mesh.box_tree import BoxTree, element_boxes
from cubicsim.mesh.degenerate import flat_tets
from cubicsim.mesh.enclosure import points_inside
from cubicsim.mesh.mending import mend
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.slivers import relax_slivers

_TRIANGLES_A_SEED = 60
_QUICK = 3000  # triangles, up to which a surface needs no seeds


def fill(mesh: Mesh, label: str = "mesh", scale: ArrayLike = 1.0) -> Mesh:
    """The solid inside a closed surface, cavities left empty. A mesh with tetrahedra is returned as it is.

    The surface is kept as it is: its vertices keep their numbers, and the new interior ones follow.
    An error gives its place as it was before `scale`.
    """
    if len(mesh.tets):
        return mesh
    with meshers.started("tetgen", label) as mesher:
        surface, _ = mend(mesh, label)
        if not len(surface.triangles):
            raise SceneError(f"{label}: a mesh of segments alone encloses no volume to fill")
        faults.refuse_holes(surface, label, scale)
        used, triangles = np.unique(surface.triangles, return_inverse=True)
        triangles = triangles.reshape(-1, 3)
        low, high = surface.points[used].min(axis=0), surface.points[used].max(axis=0)
        centre, size = (low + high) / 2, (high - low).max()
        unit = (surface.points[used] - centre) / size
        mesher.begin(np.vstack([unit, _seeds(unit, triangles)]), triangles)
        faults.refuse_crossings(surface, label, scale)
        if not meshers.is_installed("tetgen"):
            raise SceneError(
                f"{label}: filling a surface with tetrahedra needs the extra `mesher` "
                '(in the clone: pip install ".[mesher]"); or give a mesh that has tetrahedra'
            )
        points, tets = mesher.result()
    if not np.array_equal(points[: len(unit)], unit):
        raise SceneError(f"{label}: the mesher could not keep the surface's vertices; try repair = true")

    if not _is_one_skin(triangles):
        tets = tets[points_inside(points[tets].mean(axis=1), unit, triangles)]
    tets = topology.positive_tets(points, tets)
    points = relax_slivers(points, tets, fixed=len(unit))
    added = np.unique(tets[tets >= len(unit)])
    number = np.zeros(len(points), dtype=np.int64)
    number[: len(unit)] = used
    number[added] = len(surface.points) + np.arange(len(added))
    points, tets = np.vstack([surface.points, centre + size * points[added]]), number[tets]
    solid = Mesh(points, topology.boundary_triangles(tets), tets)
    if (flat := tets[flat_tets(points, tets)]).size:
        place = ", ".join(f"{value:.6g}" for value in points[flat[0]].mean(axis=0) / scale)
        raise SceneError(
            f"{label}: the surface leaves a tetrahedron no volume, near ({place}); try repair = true"
        )
    return solid


def _is_one_skin(triangles: np.ndarray) -> bool:
    """Then it has no cavity, which TetGen would fill too."""
    first, second = topology.twins(topology.sides(triangles))
    return (
        2 * len(first) == triangles.size
        and not topology.components(len(triangles), first // 3, second // 3).any()
    )


def _seeds(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """A few points well clear of the surface, on both sides.

    Many points of a smooth surface lie nearly on one sphere, and alone they take TetGen three times as long.
    """
    random = np.random.default_rng(0)
    count = len(triangles) // _TRIANGLES_A_SEED if len(triangles) > _QUICK else 0
    corners = points[random.choice(triangles, count, replace=False)]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= random.choice([-1, 1], (len(corners), 1)) / np.linalg.norm(normals, axis=1, keepdims=True)
    sizes = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1, keepdims=True)
    seeds = corners.mean(axis=1) + normals * sizes * random.uniform(2, 3, sizes.shape)
    boxes = np.vstack([(seeds - 0.4 * sizes).T, (seeds + 0.4 * sizes).T])
    clear = np.ones(len(seeds), dtype=bool)
    for seed, _ in BoxTree(element_boxes(np.ascontiguousarray(points.T), triangles)).overlapping(boxes):
        clear[seed] = False
    for _, second in BoxTree(boxes).overlapping_pairs():
        clear[second] = False
    return seeds[clear]
