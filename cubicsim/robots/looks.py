"""A link's visual shapes, as the mesh that rides on its body in pictures and exports."""

import numpy as np

from cubicsim.description.description import Vector
from cubicsim.description.masses import affine_weights, spread_four
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.joining import joined_solids
from cubicsim.mesh.mesh import Mesh

Painted = tuple[Mesh, Vector | None]

_NONE = np.zeros(0, np.int64)
UNSEEN = Authored(_NONE, _NONE, _NONE, is_drawn=True)  # of a link that only joins two joints


def riding(parts: list[Painted], on: Mesh) -> Authored:
    """Each colour is a material. Faces without one have the body's."""
    whole = joined_solids([mesh for mesh, _ in parts])
    colors = [*dict.fromkeys(color for _, color in parts if color)]
    names = ["color_" + "".join(f"{round(255 * part):02x}" for part in color) for color in colors]
    anchors = spread_four(on.points, np.unique(on.triangles))
    weights = affine_weights(on.points[anchors], whole.points).T
    return Authored(
        carriers=anchors[weights.argmax(axis=1)],
        counts=np.full(len(whole.triangles), 3),
        corners=whole.triangles.ravel(),
        materials=tuple(names),
        face_materials=np.repeat(
            [colors.index(color) if color else -1 for _, color in parts],
            [len(mesh.triangles) for mesh, _ in parts],
        ),
        library="".join(
            f"newmtl {name}\nKd {' '.join(f'{part:.6g}' for part in color)}\n"
            for name, color in zip(names, colors, strict=True)
        ),
        anchors=np.tile(anchors, (len(weights), 1)),
        weights=weights,
        is_drawn=True,
    )


def painted_parts(mesh: Mesh) -> list[Painted]:
    """A mesh file's faces, by the plain colour of their material."""
    authored = mesh._authored
    if authored is None or not len(authored.face_materials):
        return [(mesh, None)]
    labels, colors = np.repeat(authored.face_materials, authored.counts - 2), authored.material_colors
    if len(labels) != len(mesh.triangles):
        return [(mesh, None)]
    return [
        (Mesh(mesh.points, mesh.triangles[labels == each]), [*colors, None][each])
        for each in np.unique(labels)
    ]
