"""The library's materials and textures in a glTF document."""

import io
import logging
from typing import Any

from PIL import Image

from cubicsim.exports.gltf.document import Document
from cubicsim.exports.materials import Library, Material

_log = logging.getLogger("cubicsim")


class Shading:
    """Adds each on its first use."""

    def __init__(self, document: Document, library: Library) -> None:
        self._document, self.library = document, library
        self._materials: dict[tuple[str | None, bool], int] = {}
        self._textures: dict[str, int | None] = {}

    def material(self, name: str | None, has_uvs: bool = False) -> int:
        """Faces without one get a matt white: glTF's default is a metal that cannot be seen from behind."""
        if (name, has_uvs) not in self._materials:
            material = self.library.materials[name] if name else Material((("Kd", "1"),))
            entry = self._entry(material, has_uvs)
            self._materials[name, has_uvs] = self._document.add("materials", name=name or "default", **entry)
        return self._materials[name, has_uvs]

    def _entry(self, material: Material, has_uvs: bool) -> dict[str, Any]:
        surface: dict[str, Any] = {
            "baseColorFactor": [*material.color.tolist(), material.opacity],
            "metallicFactor": material.metallic,
            "roughnessFactor": material.roughness,
        }
        entry: dict[str, Any] = {
            "pbrMetallicRoughness": surface,
            "emissiveFactor": material.emission.tolist(),
            "alphaMode": "BLEND" if material.opacity < 1 else "OPAQUE",
            "doubleSided": True,
        }
        for owner, slot, key in (
            (surface, "baseColorTexture", "map_Kd"),
            (entry, "emissiveTexture", "map_Ke"),
            (entry, "normalTexture", "norm"),
        ):
            file = material.texture(key)
            if has_uvs and file in self.library.textures:
                if file not in self._textures:
                    self._textures[file] = self._add_texture(file)
                if self._textures[file] is not None:
                    owner[slot] = {"index": self._textures[file]}
        return entry

    def _add_texture(self, name: str) -> int | None:
        """glTF takes only PNG and JPEG."""
        content = self.library.textures[name]
        try:
            with Image.open(io.BytesIO(content)) as image:
                if (kind := image.format) not in ("PNG", "JPEG"):
                    image.convert("RGBA").save(converted := io.BytesIO(), kind := "PNG")
                    content = converted.getvalue()
        except (OSError, ValueError, Image.DecompressionBombError):
            _log.warning(
                "the texture %r is left out: glTF needs PNG or JPEG, and it cannot be converted", name
            )
            return None
        view = self._document.view(content)
        source = self._document.add("images", name=name, mimeType=f"image/{kind}".lower(), bufferView=view)
        return self._document.add("textures", source=source)
