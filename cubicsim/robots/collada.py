"""A robot's COLLADA meshes, through pycollada. As in ROS, the file's unit counts and its up axis does not."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.description.description import Vector
from cubicsim.mesh.formats.files import contents
from cubicsim.mesh.mesh import Mesh, checked_points
from cubicsim.mesh.welding import first_equal, renumbered
from cubicsim.robots.looks import Painted


def read_collada(path: Path) -> list[Painted]:
    try:
        import collada
    except ImportError:
        raise SceneError(f'{path}: reading COLLADA needs pycollada: pip install "cubicsim[robots]"') from None
    try:
        data, found = io.BytesIO(contents(path)), []
        # A broken reference is mostly to a texture or a light.
        file = collada.Collada(
            data, ignore=[collada.common.DaeUnsupportedError, collada.common.DaeBrokenRefError]
        )
        for node in file.scene.objects("geometry") if file.scene else ():
            for part in node.primitives():
                faces = part.triangleset() if hasattr(part, "triangleset") else part
                if isinstance(faces, collada.triangleset.BoundTriangleSet) and len(faces):
                    limits.check_elements(len(faces), "its faces")
                    points = checked_points(faces.vertex.astype(float) * (file.assetInfo.unitmeter or 1))
                    stays, number = renumbered(first_equal(points))
                    triangles = number[faces.vertex_index][:, :: -1 if np.linalg.det(node.matrix) < 0 else 1]
                    found.append((Mesh(points[stays], triangles), _color(part.material)))
    except Exception as error:  # the library lets any kind out of a damaged file
        cause = error if isinstance(error, SceneError) else f"it is not valid COLLADA: {error}"
        raise SceneError(f"{path}: {cause}") from None
    if not found:
        raise SceneError(f"{path}: its scene has no faces" + "".join(f": {each}" for each in file.errors[:1]))
    return found


def _color(material: Any) -> Vector | None:
    diffuse = getattr(getattr(material, "effect", None), "diffuse", None)
    return tuple(np.clip(diffuse[:3], 0, 1).tolist()) if isinstance(diffuse, tuple) else None
