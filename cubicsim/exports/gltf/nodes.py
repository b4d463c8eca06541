"""A node for each body, and the one animation that moves them all."""

from functools import cached_property
from typing import Any

import numpy as np

from cubicsim.description.description import Plane
from cubicsim.exports.gltf.document import INDICES, VERTICES, Document, check_size
from cubicsim.exports.gltf.layout import Layout
from cubicsim.exports.gltf.shading import Shading
from cubicsim.exports.materials import linear, vertex_colors
from cubicsim.exports.pieces import Piece
from cubicsim.exports.staging import Staging

_LINES = 1
_POLYGONS = "FB_ngon_encoding"
_RIGID = 1e-5  # of a body's size: the most that a pose may miss its vertices by

Poses = tuple[np.ndarray, np.ndarray]  # translations, and quaternions as x, y, z and w


class Nodes:
    def __init__(self, document: Document, shading: Shading, staging: Staging, times: np.ndarray) -> None:
        self._document, self._shading, self._staging, self._times = document, shading, staging, times
        self.samplers: list[dict] = []
        self.channels: list[dict] = []

    def add_piece(self, piece: Piece) -> int:
        """One that keeps its shape is moved as a whole. Any other has a morph target for each later frame."""
        layout, poses, count = Layout(piece), _poses(piece), len(self._times)
        middle = poses[0][0] if poses else self._staging.origin
        start = _moving(piece, layout, 0, middle, with_attributes=not poses)
        shape: dict[str, Any] = {"attributes": self._accessors(start | _fixed(piece, layout))}
        if not poses and count > 1:
            check_size(4 * count * (count + sum(each.size for each in start.values())))
            later = (_moving(piece, layout, frame, middle, with_attributes=True) for frame in range(1, count))
            shape["targets"] = [
                self._accessors({key: now[key] - start[key] for key in start}) for now in later
            ]
        primitives = [shape | each for each in self._primitives(piece, layout)]
        node = self._add_node(piece.name, primitives, poses and (poses[0] - self._staging.origin, poses[1]))
        if "targets" in shape:
            self._document.lists["meshes"][-1]["extras"] = {
                "targetNames": [f"frame {n}" for n in range(1, count)]
            }
            self._animate(node, "weights", self._weights)
        return node

    def add_plane(self, plane: Plane) -> int:
        corners = self._staging.side / 2 * np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
        material = self._shading.library.add_plain(plane.name, plane.color) if plane.color else None
        primitive = {
            "attributes": self._accessors({"POSITION": corners}),
            "indices": self._document.accessor(np.array([0, 1, 2, 0, 2, 3]), INDICES),
            "material": self._shading.material(material),
        }
        return self._add_node(plane.name, [primitive], self._staging.poses(plane, self._times))

    def _primitives(self, piece: Piece, layout: Layout) -> list[dict]:
        """One for each object, group and material that faces have together, and one for the lines."""
        mesh, materials, primitives = piece.mesh, self._shading.library.names[piece.name], []
        labels = np.column_stack([piece.labels(kind) for kind in ("objects", "groups", "materials")])
        for first in np.sort(np.unique(labels, axis=0, return_index=True)[1]):
            owner, group, material = labels[first]
            faces = (labels == labels[first]).all(axis=1)
            has_polygons = (mesh.counts[faces] > 3).any()
            triangles = layout.fans(faces) if has_polygons else layout.triangles[faces[layout.face_of]]
            primitive: dict[str, Any] = {
                "indices": self._document.accessor(triangles.ravel(), INDICES),
                "material": self._shading.material(materials[material], len(mesh.uvs) > 0),
            }
            names = {"object": (*mesh.objects, None)[owner], "group": (*mesh.groups, None)[group]}
            if extras := {key: name for key, name in names.items() if name is not None}:
                primitive["extras"] = extras
            if has_polygons:
                primitive["extensions"] = {_POLYGONS: {}}
                self._document.uses(_POLYGONS)
            primitives.append(primitive)
        if len(piece.segments):
            indices = self._document.accessor(piece.segments.ravel(), INDICES)
            primitives.append(
                {"indices": indices, "mode": _LINES, "material": self._shading.material(materials[-1])}
            )
        return primitives

    def _add_node(self, name: str, primitives: list[dict], poses: Poses | None) -> int:
        mesh = self._document.add("meshes", name=name, primitives=primitives)
        node = self._document.add("nodes", name=name, mesh=mesh)
        for path, values in zip(("translation", "rotation"), poses or (), strict=False):
            self._document.lists["nodes"][node][path] = values[0].tolist()
            if (values != values[0]).any():
                self._animate(node, path, self._document.accessor(values))
        return node

    def _accessors(self, arrays: dict[str, np.ndarray]) -> dict[str, int]:
        return {
            key: self._document.accessor(each, VERTICES, key == "POSITION") for key, each in arrays.items()
        }

    def _animate(self, node: int, path: str, output: int) -> None:
        self.channels.append({"sampler": len(self.samplers), "target": {"node": node, "path": path}})
        self.samplers.append({"input": self._keys, "output": output, "interpolation": "LINEAR"})

    @cached_property
    def _keys(self) -> int:
        return self._document.accessor(self._times, bounded=True)

    @cached_property
    def _weights(self) -> int:
        return self._document.accessor(np.eye(len(self._times), len(self._times) - 1, -1, np.float32).ravel())


def _fixed(piece: Piece, layout: Layout) -> dict[str, np.ndarray]:
    arrays = {}
    if len(piece.mesh.uvs):
        arrays["TEXCOORD_0"] = piece.padded_uvs[layout.uvs] * [1, -1] + [0, 1]  # glTF's v points down
    if len(piece.mesh.colors):
        colors = vertex_colors(piece)[layout.vertices].clip(0, 1)
        arrays["COLOR_0"] = np.column_stack([linear(colors[:, :3]), colors[:, 3]])
    if len(layout.vertices) > piece.size:
        arrays["_VERTEX"] = layout.vertices.astype(float)
    return arrays


def _moving(
    piece: Piece, layout: Layout, frame: int, middle: np.ndarray, with_attributes: bool
) -> dict[str, np.ndarray]:
    points = piece.positions(frame)
    arrays = {"POSITION": (points - middle)[layout.vertices]}
    if len(piece.mesh.normals):
        arrays["NORMAL"] = piece.normals.at(points)[layout.normals]
    if with_attributes:
        arrays |= {
            f"_{name.upper()}": each[layout.vertices] for name, each in piece.attributes(frame).items()
        }
    return arrays


def _poses(piece: Piece) -> Poses | None:
    """The motion of a rigid body or a collider, fitted to the stored frames. None if it changes shape."""
    if piece.body.kind not in ("rigid", "collider"):
        return None
    from scipy.spatial.transform import Rotation, Slerp  # slow to import

    start, stored = piece.stored_positions(0), 1 if piece.is_still else piece.timeline.stored_frames
    start = start - start.mean(axis=0)
    middles, matrices = np.empty((stored, 3)), np.empty((stored, 3, 3))
    for frame in range(stored):
        points = piece.stored_positions(frame)
        middles[frame] = points.mean(axis=0)
        if not np.isfinite(middles[frame]).all():
            return None
        left, _, right = np.linalg.svd((points - middles[frame]).T @ start)
        matrices[frame] = (left * [1, 1, np.linalg.det(left @ right)]) @ right if frame else np.eye(3)
        if np.abs(start @ matrices[frame].T + middles[frame] - points).max() > _RIGID * np.ptp(start):
            return None
    turns = Rotation.from_matrix(matrices)
    if stored == 1:
        return middles, turns.as_quat()
    places = piece.timeline.places
    quaternions = Slerp(np.arange(stored), turns)(places).as_quat()
    flips = (quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0  # or a player may turn the long way round
    quaternions[1:] *= np.cumprod(np.where(flips, -1, 1))[:, None]
    return np.column_stack([np.interp(places, np.arange(stored), each) for each in middles.T]), quaternions
