"""glTF 2.0, as .gltf or .glb: the scene's meshes where its nodes, skins and morph targets put them."""

from collections import Counter
from typing import Any

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh import authoring
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.formats.gltf_data import Document, Entry, reading
from cubicsim.mesh.formats.gltf_looks import Materials
from cubicsim.mesh.formats.gltf_nodes import Nodes
from cubicsim.mesh.formats.materials import srgb
from cubicsim.mesh.formats.scenes import Choice, add_joints, assembled, check_part, limbs, listing
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.point_data import add_parts, optional_data

_POINTS, _LINES, _LINE_LOOP, _LINE_STRIP, _TRIANGLES, _STRIP, _FAN = range(7)
_READ = ("POSITION", "NORMAL", "TANGENT", "COLOR_0", "JOINTS_", "WEIGHTS_")


def read(data: bytes, asset: Asset, choice: Choice) -> Mesh:
    notes: list[str] = []
    with reading("the file"):
        document = Document(data, asset)
        nodes, materials = Nodes(document, choice.animation, notes), Materials(document, notes)
        parts = _primitives(document, nodes, materials, choice.part, notes)
        looks = authoring.concatenated([part.authored(materials) for part in parts])

        def poses(times: np.ndarray) -> np.ndarray:
            known: dict[int, np.ndarray] = {}
            return np.concatenate([part.at(times, known) for part in parts], axis=1)

        # glTF splits a vertex wherever its UVs or normals differ, which would cut a garment at each seam.
        places = np.concatenate([np.insert(part.points, 0, part.node, axis=1) for part in parts])

        def from_rest(shares: np.ndarray) -> np.ndarray:
            return poses(shares - 1)

        keys = nodes.keys
        mesh = assembled(
            materials.library.given_to(looks), poses, keys, from_rest if len(keys) else None, places
        )
        add_parts(mesh, [(len(part.points), part.point_data(notes)) for part in parts])
        add_joints(mesh, [(len(part.points), part.limbs()) for part in parts])
    mesh._notes += notes
    return mesh


def _primitives(
    document: Document, nodes: Nodes, materials: Materials, part: str | None, notes: list[str]
) -> "list[_Primitive]":
    root = document.root
    holders = [index for index, node in enumerate(root.get("nodes", ())) if "mesh" in node]
    names = {
        node: [document.name("meshes", root["nodes"][node]["mesh"])]
        + [document.name("nodes", each) for each in nodes.lineage(node)]
        for node in holders
    }
    check_part(part, dict.fromkeys(name for each in names.values() for name in each))
    chosen = [node for node in holders if part is None or part in names[node]]
    if part is None and root.get("scenes"):
        tops = set(document.entry("scenes", root.get("scene", 0)).get("nodes", ()))
        chosen = [node for node in holders if tops.intersection(nodes.lineage(node))]
        if outside := sorted(set(holders) - set(chosen)):
            notes.append(
                f"left out what is not in the file's scene: {listing(names[n][-1] for n in outside)}"
            )

    def is_shown(node: int) -> bool:
        """What is asked for by name is, whatever it or its ancestors say."""
        named = [at for at, name in enumerate([*names[node][1:], names[node][0]]) if name == part]
        return all(map(nodes.is_visible, nodes.lineage(node)[max(named, default=-1) + 1 :]))

    if hidden := [node for node in chosen if not is_shown(node)]:
        notes.append(
            f"left out what is invisible, which `part` can name: {listing(names[n][-1] for n in hidden)}"
        )
        chosen = sorted(set(chosen) - set(hidden))
    parts, skipped, vertices = [], [], 0
    for node in chosen:
        number = root["nodes"][node]["mesh"]
        if "EXT_mesh_gpu_instancing" in root["nodes"][node].get("extensions", ()):
            raise SceneError(
                f"{names[node][-1]!r} is instanced on the GPU, which is not read; export its copies"
            )
        with reading(f"meshes[{number}]"):
            entries = root["meshes"][number]["primitives"]
            uses = Counter(entry["attributes"].get("POSITION") for entry in entries)
            for entry in entries:
                if entry.get("mode") == _POINTS or "POSITION" not in entry["attributes"]:
                    notes.append(f"left out a part of {names[node][-1]!r} that has no faces or lines")
                    continue
                parts.append(
                    _Primitive(document, nodes, node, entry, uses[entry["attributes"]["POSITION"]] > 1)
                )
                vertices += len(parts[-1].points)
                limits.check_vertices(vertices, "its meshes")
                uv_set = materials.of(entry).uv_set
                skipped += [
                    name
                    for name in entry["attributes"]
                    if name != uv_set and not name.startswith((*_READ, "_"))
                ]
    if not vertices:
        raise SceneError("; ".join(["its scene holds no mesh with faces or lines", *notes]))
    if skipped:
        notes.append(f"skipped attributes that are not read: {listing(skipped)}")
    return parts


class _Primitive:
    def __init__(self, document: Document, nodes: Nodes, node: int, entry: Entry, shares: bool) -> None:
        self._document, self._nodes, self.node, self._entry = document, nodes, node, entry
        self._count = len(document.array(entry["attributes"]["POSITION"], 3))
        self._indices = (
            document.array(entry["indices"], 1)[:, 0] if "indices" in entry else np.arange(self._count)
        )
        if self._indices.dtype.kind != "i" or ((self._indices < 0) | (self._indices >= self._count)).any():
            raise ValueError(f"its indices must be whole numbers below its {self._count} vertices")
        self._rows = np.arange(self._count)
        if shares:  # its vertices with other primitives, so it takes just those that it uses
            self._rows, self._indices = np.unique(self._indices, return_inverse=True)
        self.points = self._attribute("POSITION", 3).astype(np.float64)
        targets = entry.get("targets", ())
        self._morphs = np.zeros((len(targets), *self.points.shape))
        for morph, target in zip(self._morphs, targets, strict=True):
            if "POSITION" in target:
                morph[:] = self._attribute("POSITION", 3, among=target)
        self._joints, self._unbind, self._influence = self._skin()

    def _attribute(self, name: str, *widths: int, among: Entry | None = None) -> np.ndarray:
        values = self._document.array((among or self._entry["attributes"])[name], *widths)
        if len(values) != self._count:
            raise ValueError(f"{name} has {len(values)} values for {self._count} vertices")
        return values[self._rows]

    def point_data(self, notes: list[str]) -> dict[str, np.ndarray]:
        """The attributes that are its author's own."""
        found = {}
        for name in (name for name in self._entry["attributes"] if name.startswith("_")):
            with optional_data(notes, f"the attribute {name!r}"), reading("its accessor"):
                found[name] = self._attribute(name, 1)[:, 0]
        return found

    def _skin(self) -> tuple[list[int], np.ndarray, Any]:
        """The nodes that move it, their inverse bind matrices, and each one's share of each vertex."""
        from scipy.sparse import csr_array  # slow to import

        node, count = self._document.entry("nodes", self.node), len(self.points)
        sets = [
            name.removeprefix("JOINTS") for name in self._entry["attributes"] if name.startswith("JOINTS_")
        ]
        if "skin" not in node or not sets:
            return [self.node], np.eye(4)[None], csr_array(np.ones((count, 1)))
        skin = self._document.entry("skins", node["skin"])
        joints = skin["joints"]
        unbind = np.tile(np.eye(4), (len(joints), 1, 1))
        if "inverseBindMatrices" in skin:
            unbind[:] = (
                self._document.array(skin["inverseBindMatrices"], 16).reshape(-1, 4, 4).mT[: len(joints)]
            )
        which, weights = (
            np.hstack([self._attribute(kind + n, 4) for n in sets]) for kind in ("JOINTS", "WEIGHTS")
        )
        totals = weights.sum(axis=1, keepdims=True)
        if not (totals > 0).all():
            raise ValueError(f"no joint of its skin carries vertex {self._rows[np.argmin(totals > 0)]}")
        vertex, slot = np.nonzero(weights)
        shares = (weights / totals)[vertex, slot], (vertex, which[vertex, slot])
        return joints, unbind, csr_array(shares, shape=(count, len(joints)))

    def limbs(self) -> dict[str, np.ndarray]:
        if "skin" not in self._document.entry("nodes", self.node):
            return {}
        names = {joint: self._document.name("nodes", joint) for joint in self._joints}
        lineages = [
            [names[each] for each in self._nodes.lineage(joint) if each in names] for joint in self._joints
        ]
        return limbs(self._influence, lineages)

    def _matrices(self, times: np.ndarray, known: dict[int, np.ndarray]) -> np.ndarray:
        """(times, joints, 12): three rows of each joint's matrix."""
        world = np.stack([self._nodes.world(joint, times, known) for joint in self._joints], axis=1)
        return (world @ self._unbind)[:, :, :3].reshape(len(times), -1, 12)

    def at(self, times: np.ndarray, known: dict[int, np.ndarray]) -> np.ndarray:
        positions = np.tile(self.points, (len(times), 1, 1))
        if len(self._morphs):
            positions += np.tensordot(
                self._nodes.weights(self.node, times, len(self._morphs)), self._morphs, 1
            )
        for frame, matrices in zip(positions, self._matrices(times, known), strict=True):
            blended = (self._influence @ matrices).reshape(-1, 3, 4)
            frame[:] = np.einsum("vij,vj->vi", blended[:, :, :3], frame) + blended[:, :, 3]
        return positions

    def authored(self, materials: Materials) -> Authored:
        linear = (self._influence @ self._matrices(np.zeros(1), {})[0]).reshape(-1, 3, 4)[:, :, :3]
        triangles, lines = _elements(self._indices, self._entry.get("mode", _TRIANGLES))
        attributes, corners, faces = self._entry["attributes"], triangles.ravel(), [len(triangles)]
        fields: dict[str, Any] = {
            "line_corners": lines.ravel(),
            "line_counts": np.full(len(lines), lines.shape[1]),
        }
        look = materials.of(self._entry)
        if look.uv_set in attributes:
            uvs = self._attribute(look.uv_set, 2) * [1.0, -1.0] + [0, 1]
            fields |= {"uvs": look.placed(uvs), "corner_uvs": corners}
        if "NORMAL" in attributes:
            normals = np.einsum("vij,vj->vi", authoring.normal_map(linear), self._attribute("NORMAL", 3))
            fields |= {"normals": np.nan_to_num(normals), "corner_normals": corners}
        if "COLOR_0" in attributes:
            fields["colors"] = srgb(self._attribute("COLOR_0", 3, 4))
        fields["materials"], fields["face_materials"] = authoring.labelled([look.name], faces)
        name = self._document.name("nodes", self.node)
        fields["objects"], fields["face_objects"] = authoring.labelled([name], faces)
        authored = authoring.authored_polygons(len(self.points), corners, np.full(faces, 3), **fields)
        return authoring.reversed_polygons(authored) if np.linalg.det(linear).sum() < 0 else authored


def _elements(indices: np.ndarray, mode: int) -> tuple[np.ndarray, np.ndarray]:
    """Triangles, and polylines of equal length."""
    none = np.zeros((0, 3), dtype=np.int64)
    if mode in (_LINES, _TRIANGLES) and len(indices) % (2 if mode == _LINES else 3):
        raise SceneError(f"a primitive's {len(indices)} indices do not make whole triangles or lines")
    if mode in (_LINES, _LINE_LOOP, _LINE_STRIP):
        line = np.append(indices, indices[:1]) if mode == _LINE_LOOP else indices
        return none, indices.reshape(-1, 2) if mode == _LINES else line[None]
    first = np.arange(len(indices[2:]), dtype=np.int64)[:, None]
    if mode == _STRIP:
        return indices[first + np.where(first % 2, [1, 0, 2], [0, 1, 2])], none
    if mode == _FAN:
        return indices[first * np.array([0, 1, 1]) + np.arange(3)], none
    if mode != _TRIANGLES:
        raise SceneError(f"a primitive has the mode {mode!r}, which glTF does not know")
    return indices.reshape(-1, 3), none
