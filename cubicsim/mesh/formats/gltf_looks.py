"""A glTF file's materials and textures."""

from urllib.parse import unquote

import numpy as np

from cubicsim.mesh.formats.gltf_data import Document, Entry, reading
from cubicsim.mesh.formats.materials import Library, Look, Map, srgb, uv_transform

_SLOTS = {"map_Kd": "baseColorTexture", "norm": "normalTexture", "map_Ke": "emissiveTexture"}
_FLIP = np.array([[1.0, 0, 0], [0, -1, 1], [0, 0, 1]])  # glTF's v runs downwards
_CLAMP = 33071


class Materials:
    def __init__(self, document: Document, notes: list[str]) -> None:
        self._document = document
        self.library = Library(document.asset, notes)
        self._looks: dict[int, Look] = {}

    def of(self, primitive: Entry) -> Look:
        look = Look()
        if "material" in primitive:
            material = self._document.entry("materials", index := primitive["material"])
            if index not in self._looks:
                with reading(f"materials[{index}]"):
                    self._looks[index] = self._added(self._document.name("materials", index), material)
            look = self._looks[index]
        return look if look.uv_set in primitive["attributes"] else look._replace(uv_set="TEXCOORD_0")

    def _added(self, name: str, material: Entry) -> Look:
        pbr = material.get("pbrMetallicRoughness", {})
        color, given = srgb(pbr.get("baseColorFactor", (1, 1, 1, 1))), material | pbr
        cutoff = float(material.get("alphaCutoff", 0.5))
        alpha = {"BLEND": "BLEND", "MASK": f"MASK {cutoff:.6g}"}.get(material.get("alphaMode", ""), "")
        numbers = {
            "Kd": color[:3],
            "d": color[3] if alpha else 1,
            "Ke": srgb(material.get("emissiveFactor", (0, 0, 0))),
            "Pr": pbr.get("roughnessFactor", 1),
            "Pm": pbr.get("metallicFactor", 1),
        }
        maps = {key: self._map(given[slot]) for key, slot in _SLOTS.items() if slot in given}
        if alpha and "map_Kd" in maps and self.library.has_alpha(maps["map_Kd"].file):
            maps["map_d"] = maps["map_Kd"]
        for slot in sorted(given.keys() & {"metallicRoughnessTexture", "occlusionTexture"}):
            self.library.lacks(slot, "only colour, normal and emission maps are kept")
        return self.library.add(name, numbers, maps, alpha)

    def _map(self, use: Entry) -> Map:
        document, placing = self._document, use.get("extensions", {}).get("KHR_texture_transform", {})
        texture = document.entry("textures", use["index"])
        sampler = document.entry("samplers", texture["sampler"]) if "sampler" in texture else {}
        transform = uv_transform(
            placing.get("scale", (1, 1)), -placing.get("rotation", 0), placing.get("offset", (0, 0))
        )
        return Map(
            self._image(use["index"]),
            f"TEXCOORD_{placing.get('texCoord', use.get('texCoord', 0))}",
            _FLIP @ transform @ _FLIP,
            sampler.get("wrapS") == sampler.get("wrapT") == _CLAMP,
        )

    def _image(self, texture: int) -> str | None:
        document = self._document
        source = document.entry("textures", texture).get("source")
        if source is None:
            self.library.lacks(document.name("textures", texture), "its image is in an extension")
            return None
        image = document.entry("images", source)
        uri = image.get("uri", "data:")
        if not uri.startswith("data:"):
            return self.library.image_file(unquote(uri))
        data = document.linked(uri) if "uri" in image else bytes(document.view(image["bufferView"]))
        suffix = ".jpg" if data.startswith(b"\xff\xd8") else ".png"
        return self.library.image(document.name("images", source).removesuffix(suffix) + suffix, data)
