"""A skinned, animated glTF character, and a garment for it. Both are made here from closed forms."""

import base64
import json
import struct

import numpy as np

HEIGHT, RADIUS, WAIST = 1.0, 0.12, 0.5  # m. In a scene it stands on the origin, along z.
LEAN, SECONDS = 20.0, 1.0  # Its upper half leans so many degrees towards +x in this time.
_RINGS, _AROUND = 9, 12
_CODES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class Gltf:
    """Collects a file's arrays. `root` is its JSON."""

    def __init__(self):
        self.root = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}
        self.data = b""

    def view(self, data, **more):
        self.root["bufferViews"].append(
            {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data), **more}
        )
        self.data += data + bytes(-len(data) % 4)
        return len(self.root["bufferViews"]) - 1

    def array(self, values, dtype="float32", **more):
        values = np.asarray(values, dtype).reshape(len(values), -1)
        accessor = {"componentType": _CODES[dtype], "count": len(values), "type": _TYPES[values.shape[1]]}
        bounds = {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        self.root["accessors"].append({"bufferView": self.view(values.tobytes())} | accessor | bounds | more)
        return len(self.root["accessors"]) - 1

    def animate(self, name, node, path, times, values, interpolation="LINEAR"):
        sampler = {"input": self.array(times), "output": self.array(values), "interpolation": interpolation}
        channel = {"sampler": 0, "target": {"node": node, "path": path}}
        self.root.setdefault("animations", []).append(
            {"name": name, "samplers": [sampler], "channels": [channel]}
        )

    def save(self, path):
        buffer = {"byteLength": len(self.data)}
        if path.suffix == ".gltf":
            buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        text = json.dumps(self.root | {"buffers": [buffer]}).encode()
        if path.suffix == ".glb":
            text += b" " * (-len(text) % 4)
            chunks = struct.pack("<I4s", len(text), b"JSON") + text
            chunks += struct.pack("<I4s", len(self.data), b"BIN") + self.data
            text = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
        path.write_bytes(text)
        return path


def _tube(radii, heights, around):
    """Points with z up, quads, and UVs. The first and last column coincide, as at a UV seam."""
    u, v = np.meshgrid(np.arange(around + 1) / around, np.linspace(0, 1, len(heights)))
    turn, radii = 2 * np.pi * (u % 1), np.reshape(radii, (-1, 1))
    points = np.dstack([radii * np.cos(turn), radii * np.sin(turn), heights[:, None] + 0 * u]).reshape(-1, 3)
    at = np.arange(len(points)).reshape(u.shape)
    quads = np.dstack([at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]]).reshape(-1, 4)
    return points, quads, np.dstack([u, v]).reshape(-1, 2)


def _upper_share(points):
    return np.clip((points[:, 2] - WAIST) / 0.4 + 0.5, 0, 1)


def leaning(points, time):
    """Where the character's points, given at rest with z up, are at a time."""
    angle = np.radians(LEAN) * min(time / SECONDS, 1)
    x, y, z = (points - [0, 0, WAIST]).T
    turned = np.column_stack(
        [x * np.cos(angle) + z * np.sin(angle), y, WAIST + z * np.cos(angle) - x * np.sin(angle)]
    )
    return points + _upper_share(points)[:, None] * (turned - points)


def character():
    """A closed column with two joints, and the animations "lean" and "twist"."""
    points, quads, uvs = _tube(RADIUS, np.linspace(0, HEIGHT, _RINGS), _AROUND)
    rim, top, ends = np.arange(_AROUND), len(points) - _AROUND - 1, len(points) + np.zeros(_AROUND, int)
    caps = [np.column_stack([rim + 1, rim, ends]), np.column_stack([top + rim, top + rim + 1, ends + 1])]
    triangles = np.vstack([quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), *caps])
    points, uvs = np.vstack([points, [[0, 0, 0], [0, 0, HEIGHT]]]), np.vstack([uvs, [[0.5, 0], [0.5, 1]]])
    upper = _upper_share(points)

    file = Gltf()
    attributes = {
        "POSITION": file.array(points[:, [0, 2, 1]] * [1, 1, -1]),
        "TEXCOORD_0": file.array(uvs),
        "JOINTS_0": file.array(np.tile([0, 1, 0, 0], (len(points), 1)), "uint8"),
        "WEIGHTS_0": file.array(np.column_stack([1 - upper, upper, 0 * upper, 0 * upper])),
    }
    unbind = np.tile(np.eye(4), (2, 1, 1))
    unbind[1, 3, 1] = -WAIST  # stored by columns
    file.root |= {
        "scene": 0,
        "scenes": [{"nodes": [0, 1]}],
        "nodes": [
            {"name": "body", "mesh": 0, "skin": 0},
            {"name": "hips", "children": [2]},
            {"name": "spine", "translation": [0, WAIST, 0]},
        ],
        "meshes": [
            {"primitives": [{"attributes": attributes, "indices": file.array(triangles.ravel(), "uint16")}]}
        ],
        "skins": [{"joints": [1, 2], "inverseBindMatrices": file.array(unbind)}],
    }
    sine, cosine = np.sin(np.radians(LEAN / 2)), np.cos(np.radians(LEAN / 2))
    file.animate("lean", 2, "rotation", [0, SECONDS], [[0, 0, 0, 1], [0, 0, -sine, cosine]])
    file.animate("twist", 2, "rotation", [0, SECONDS], [[0, 0, 0, 1], [0, 0.6, 0, 0.8]])
    return file


def write_character(path):
    """`path` ends in .glb or .gltf."""
    return character().save(path)


def write_garment(path, around=16, rings=5):
    """An OBJ poncho of quads with a UV seam, whose neck is too narrow to slide over the character."""
    radii = np.interp(np.arange(rings), [0, rings - 2, rings - 1], [1.6, 1.25, 0.5]) * RADIUS
    heights = HEIGHT + np.interp(np.arange(rings), [0, rings - 2, rings - 1], [-0.2, 0.005, 0.01])
    points, quads, uvs = _tube(radii, heights, around)
    ring, column = np.divmod(np.arange(len(points)), around + 1)
    vertex = ring * around + column % around
    lines = [f"v {x:.9g} {y:.9g} {z:.9g}" for x, y, z in points[column < around]]
    lines += [f"vt {u:.9g} {v:.9g}" for u, v in uvs]
    lines += ["f " + " ".join(f"{vertex[corner] + 1}/{corner + 1}" for corner in quad) for quad in quads]
    path.write_text("\n".join(lines) + "\n")
    return path
