"""Errors about holes and crossings, each with a mesh file that shows where they are."""

import re
import tempfile

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import format_point
from cubicsim.mesh import topology
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.mesh import Mesh

_CURE = "Mend it, or give the body repair = true."


def refuse_holes(surface: Mesh, label: str, scale: ArrayLike = 1.0) -> None:
    """Places are given as in the file, which `scale` turned into `surface`."""
    edges, points = topology.open_edges(surface.triangles), surface.points / scale
    if not len(edges):
        return
    hole = np.unique(topology.components(len(points), *edges.T)[edges[:, 0]], return_inverse=True)[1]
    lengths = np.bincount(hole, np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1))
    rim = edges[hole == lengths.argmax()]
    which = "its hole" if len(lengths) == 1 else f"the largest of its {len(lengths):,} holes"
    middle = format_point(points[rim].mean(axis=(0, 1)))
    raise SceneError(
        f"{label}: a solid needs a closed surface, and this is not closed: {len(edges):,} edges are open, "
        f"and {which} is around {middle}, with vertices {rim[0, 0]} and {rim[0, 1]} on the rim. {_CURE} "
        f"{shown_in_file(points, surface.triangles, edges, label, 'holes')}"
    )


def refuse_crossings(surface: Mesh, label: str, scale: ArrayLike = 1.0) -> None:
    found = [pairs for pairs in find_close_pairs(surface.points, surface.triangles) if len(pairs)]
    if not found:
        return
    first = found[0]
    edges = np.concatenate(
        [
            topology.unique_edges(rows)
            for pairs in found
            for rows in (pairs.first_vertices, pairs.second_vertices)
            if rows.shape[1] > 1
        ]
    )
    raise SceneError(
        f"{label}: the surface intersects itself, so it cannot be filled with tetrahedra: vertices "
        f"{first.first_vertices[0].tolist()} meet {first.second_vertices[0].tolist()} at "
        f"{format_point(first.position[0] / scale)}. {_CURE} "
        f"{shown_in_file(surface.points / scale, surface.triangles, edges, label, 'crossings')}"
    )


def shown_in_file(
    points: np.ndarray, triangles: np.ndarray, edges: np.ndarray, label: str, fault: str
) -> str:
    """Writes the surface as OBJ, and returns a sentence that names the file.

    The edges at fault are an object of their own, and their vertices are red.
    """
    colors = np.full(points.shape, 0.8)
    colors[edges] = (1, 0, 0)
    prefix = re.sub(r"[^\w-]", "_", f"{label.removeprefix('bodies.')[:40]}-{fault}-", flags=re.ASCII)
    try:
        with tempfile.NamedTemporaryFile("w", prefix=prefix, suffix=".obj", delete=False) as file:
            np.savetxt(file, np.hstack([points, colors]), "v %.9g %.9g %.9g %g %g %g")
            np.savetxt(file, triangles + 1, "f %d %d %d", header="o surface", comments="")
            np.savetxt(file, edges + 1, "l %d %d", header=f"o {fault}", comments="")
    except OSError as error:
        return f"No mesh that shows it could be written: {error.strerror}."
    return f"The {fault} are marked in red in {file.name}"
