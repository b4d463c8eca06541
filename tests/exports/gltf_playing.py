"""Playing a glTF file as its specification says, on what pygltflib parses."""

import numpy as np
from pygltflib import GLTF2
from scipy.spatial.transform import Rotation


class Played:
    def __init__(self, path):
        self.file = GLTF2().load(str(path))
        uri = self.file.buffers[0].uri
        self.data = self.file.get_data_from_buffer_uri(uri) if uri else self.file.binary_blob()
        self.numbers = {node.name: number for number, node in enumerate(self.file.nodes)}

    def array(self, number):
        accessor = self.file.accessors[number]
        width = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}[accessor.type]
        dtype = {5125: "<u4", 5126: "<f4"}[accessor.componentType]
        start = self.file.bufferViews[accessor.bufferView].byteOffset
        return np.frombuffer(self.data, dtype, accessor.count * width, start).reshape(-1, width)

    def primitives(self, name):
        return self.file.meshes[self.file.nodes[self.numbers[name]].mesh].primitives

    def keyed(self, node, path, time, default):
        """`time` must be that of a key."""
        for animation in self.file.animations:
            for channel in animation.channels:
                if (channel.target.node, channel.target.path) == (node, path):
                    sampler = animation.samplers[channel.sampler]
                    times = self.array(sampler.input)[:, 0]
                    (key,) = np.flatnonzero(abs(times - time) < 1e-6)
                    return self.array(sampler.output).reshape(len(times), -1)[key]
        return getattr(self.file.nodes[node], path, None) or default

    def attribute(self, name, key, time=0):
        primitive = self.primitives(name)[0]
        values = self.array(getattr(primitive.attributes, key)).astype(float)
        weights = self.keyed(self.numbers[name], "weights", time, [])
        for weight, target in zip(weights, primitive.targets, strict=True):
            values += weight * self.array(target[key]) if key in target else 0
        return values

    def in_world(self, name, time, key="POSITION"):
        """With z up again."""
        values = self.attribute(name, key, time)
        for node in (self.numbers[name], *self.file.scenes[0].nodes):
            values = Rotation.from_quat(self.keyed(node, "rotation", time, [0, 0, 0, 1])).apply(values)
            values += self.keyed(node, "translation", time, 0) if key == "POSITION" else 0
        return values[:, [0, 2, 1]] * [1, -1, 1]

    def polygons(self, name):
        """By FB_ngon_encoding: triangles in a row with the same first vertex are a fan."""
        polygons = []
        for primitive in self.primitives(name):
            own, joins = [], "FB_ngon_encoding" in primitive.extensions
            for first, second, third in self.array(primitive.indices).reshape(-1, 3).tolist():
                if joins and own and own[-1][0] == first:
                    assert own[-1][-1] == second
                    own[-1].append(third)
                else:
                    own.append([first, second, third])
            polygons += own
        return polygons


def from_lowest(polygon, labels=None):
    """The same cycle, from the corner with the lowest label."""
    return np.roll(polygon, -np.argmin(polygon if labels is None else labels), axis=0).tolist()
