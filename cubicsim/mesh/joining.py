"""Several solids as one surface."""

import numpy as np

from cubicsim.mesh.mesh import Mesh


def joined_solids(solids: list[Mesh]) -> Mesh:
    """Their surfaces as one mesh, without the points inside them."""
    points, triangles, count = [], [], 0
    for solid in solids:
        used, corners = np.unique(solid.triangles, return_inverse=True)
        points.append(solid.points[used])
        triangles.append(count + corners.reshape(-1, 3))
        count += len(used)
    return Mesh(np.concatenate(points), np.concatenate(triangles))
