"""Read a mesh file."""

import os

import numpy as np

from cubicsim.errors import SceneError
from cubicsim.meshes.mesh import Mesh
from cubicsim.meshes.topology import solid_mesh


def read_mesh(path: str | os.PathLike[str]) -> Mesh:
    import meshio

    try:
        read = meshio.read(path, "gmsh" if str(path).endswith(".msh") else None)
    except (Exception, SystemExit) as error:
        raise SceneError(f"{path}: {error}") from None
    cells = read.cells_dict
    if "tetra" in cells:
        return solid_mesh(np.asarray(read.points), cells["tetra"].astype(np.int64))
    return Mesh(read.points[:, :3], triangles=cells.get("triangle"), edges=cells.get("line"))
