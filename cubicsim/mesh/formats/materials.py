"""A mesh's materials, gathered in MTL's syntax with the images that they name."""

import base64
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.base import limits
from cubicsim.base.decoding import decoded
from cubicsim.base.errors import SceneError
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.files import Asset, contents

# A run keeps these files, and may be handed on. So nothing but an image is taken.
_IMAGES = re.compile(r"\.(avif|bmp|dds|exr|gif|hdr|jpe?g|ktx2|png|tga|tiff?|webp)", re.I)
_MAP = re.compile(
    r"^([ \t]*(?:map_\w+|bump|norm|disp|decal|refl)"
    r"(?:[ \t]+-(?:(?:type|imfchan)[ \t]+\w+|\w+(?:[ \t]+(?:on|off|[-+]?[\d.]+)(?=[ \t]))+))*[ \t]+)(\S.*)$",
    re.I | re.M,
)


def srgb(linear: ArrayLike) -> np.ndarray:
    """From the linear colours of glTF and USD. A fourth number is alpha, and stays."""
    colors = np.nan_to_num(np.array(linear, dtype=np.float64)).clip(0, 1)
    rgb = colors[..., :3]
    rgb[...] = np.where(rgb < 0.0031308, 12.92 * rgb, 1.055 * rgb ** (1 / 2.4) - 0.055)
    return colors.clip(0, 1)


class Library:
    def __init__(self, asset: Asset, notes: list[str]) -> None:
        self.asset, self._notes = asset, notes
        self._text: list[str] = []
        self._images: dict[str, bytes] = {}
        self._names: set[str] = set()

    def add(self, name: str, numbers: Mapping[str, ArrayLike], maps: dict[str, str | None]) -> str:
        """A material from MTL's keywords. Returns its name, made distinct."""
        name = _distinct(" ".join(name.split()), "", self._names)
        self._names.add(name)
        rows = {key: " ".join(f"{x:.6g}" for x in np.ravel(value)) for key, value in numbers.items()} | maps
        self._text.append(f"newmtl {name}\n" + "".join(f"{key} {row}\n" for key, row in rows.items() if row))
        return name

    def add_file(self, name: str) -> None:
        path = self.asset.find(name)
        try:
            if path.suffix.lower() not in (".mtl", ".mat"):
                raise SceneError("its name does not end in .mtl")
            text = "\n".join(decoded(contents(self.asset.uses(path))).splitlines())
        except SceneError as error:
            self._notes.append(f"exports will lack the material library {name!r}: {error}")
            return

        def kept(line: re.Match[str]) -> str:
            image = self.image_file(line[2].strip(), path.parent)
            return line[1] + image if image else line[0]

        self._text.append(_MAP.sub(kept, text) + "\n")

    def image_file(self, name: str, folder: Path | None = None) -> str | None:
        try:
            return self.image(name, contents(self.asset.uses(self.asset.find(name, folder))))
        except SceneError as error:
            self.lacks(name, str(error))
            return None

    def image(self, name: str, data: bytes) -> str | None:
        """Keeps an image, and returns the plain file name that it has here."""
        path = PurePosixPath(name.replace("\\", "/").strip('"'))
        if not _IMAGES.fullmatch(path.suffix):
            self.lacks(name, "its suffix is not an image's")
            return None
        if known := next((each for each, kept in self._images.items() if kept == data), None):
            return known
        if len(data) + sum(map(len, self._images.values())) > limits.MAX_TEXTURE_BYTES:
            self.lacks(name, f"a mesh keeps at most {limits.MAX_TEXTURE_BYTES // 2**20} MiB of textures")
            return None
        plain = _distinct(re.sub(r"[^\w-]", "_", path.stem)[:60], path.suffix, set(self._images))
        self._images[plain] = data
        return plain

    def lacks(self, name: str, reason: str) -> None:
        if (note := f"exports will lack the texture {name[:200]!r}: {reason}") not in self._notes:
            self._notes.append(note)

    def given_to(self, authored: Authored) -> Authored:
        return replace(
            authored,
            library="\n".join(self._text),
            texture_names=tuple(self._images),
            textures=tuple(base64.b64encode(data).decode() for data in self._images.values()),
        )


def _distinct(stem: str, suffix: str, taken: set[str]) -> str:
    name, number = stem + suffix, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}{suffix}"
    return name
