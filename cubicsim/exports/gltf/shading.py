"""The library's materials and textures in a glTF document."""

import io
import logging
from typing import Any

from PIL import Image

from cubicsim.exports.gltf.document import Document
from cubicsim.exports.materials import Library, Material
from cubicsim.mesh.formats.materials import has_alpha

_TRANSFORM = "KHR_texture_transform"
_CLAMP = 33071
_log = logging.getLogger("cubicsim")


class Shading:
    """Adds each on its first use."""

    def __init__(self, document: Document, library: Library) -> None:
        self._document, self.library = document, library
        self._materials: dict[tuple[str | None, bool], int] = {}
        self._images: dict[tuple[str | None, str | None], int | None] = {}
        self._textures: dict[tuple[int, bool], int] = {}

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
            "alphaMode": material.alpha_mode,
            "doubleSided": True,
        }
        for owner, slot, key in (
            (surface, "baseColorTexture", "map_Kd"),
            (entry, "emissiveTexture", "map_Ke"),
            (entry, "normalTexture", "norm"),
        ):
            if has_uvs and (texture := self._texture(material, key)):
                owner[slot] = texture
        return entry | ({"alphaCutoff": material.cutoff} if material.alpha_mode == "MASK" else {})

    def _texture(self, material: Material, key: str) -> dict[str, Any] | None:
        """glTF has the map of opacity in the colour's alpha."""
        file, mask = (
            name if name in self.library.textures else None
            for name in (material.texture(key), material.texture("map_d") if key == "map_Kd" else None)
        )
        if not (file or mask):
            return None
        key = key if file else "map_d"
        if (file, mask) not in self._images:
            self._images[file, mask] = self._add_image(file, mask)
        if (source := self._images[file, mask]) is None:
            return None
        if (wanted := (source, material.is_clamped(key))) not in self._textures:
            clamps = (
                {"sampler": self._document.add("samplers", wrapS=_CLAMP, wrapT=_CLAMP)} if wanted[1] else {}
            )
            self._textures[wanted] = self._document.add("textures", source=source, **clamps)
        texture: dict[str, Any] = {"index": self._textures[wanted]}
        scale, offset = material.placement(key)
        if (scale, offset) != ([1, 1], [0, 0]):  # glTF's v runs downwards
            texture["extensions"] = {
                _TRANSFORM: {"scale": scale, "offset": [offset[0], 1 - scale[1] - offset[1]]}
            }
            self._document.uses(_TRANSFORM)
        return texture

    def _add_image(self, file: str | None, mask: str | None) -> int | None:
        """glTF takes only PNG and JPEG."""
        name = file or mask or ""
        content = self.library.textures[name]
        try:
            with Image.open(io.BytesIO(content)) as image:
                is_masked = mask and not (mask == file and has_alpha(content))
                if (kind := image.format) not in ("PNG", "JPEG") or is_masked:
                    colors = image.convert("RGBA") if file else Image.new("RGBA", image.size, "white")
                    if mask:
                        colors.putalpha(self._opacity(mask).resize(image.size))
                    colors.save(converted := io.BytesIO(), kind := "PNG")
                    content = converted.getvalue()
        except (OSError, ValueError, Image.DecompressionBombError):
            _log.warning(
                "the texture %r is left out: glTF needs PNG or JPEG, and it cannot be converted", name
            )
            return None
        view = self._document.view(content)
        return self._document.add("images", name=name, mimeType=f"image/{kind}".lower(), bufferView=view)

    def _opacity(self, mask: str) -> Image.Image:
        with Image.open(io.BytesIO(self.library.textures[mask])) as image:
            return (
                image.convert("RGBA").getchannel("A") if image.has_transparency_data else image.convert("L")
            )
