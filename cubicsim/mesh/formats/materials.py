"""A mesh's materials, gathered in MTL's syntax with the images that they name."""

import base64
import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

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


def has_alpha(image: bytes) -> bool:
    """Without that channel, a map of opacity gives it by its brightness."""
    from PIL import Image

    with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(io.BytesIO(image)) as opened:
        return opened.has_transparency_data
    return False


class Map(NamedTuple):
    file: str | None  # as the library has it
    uv_set: str = ""
    transform: np.ndarray = np.eye(3)  # (3, 3): from the set's (u, v, 1) to the image's, both with v upwards
    is_clamped: bool = False


class Look(NamedTuple):
    """A material, and the UVs that it takes."""

    name: str | None = None
    uv_set: str = ""
    transform: np.ndarray = np.eye(3)

    def placed(self, uvs: np.ndarray) -> np.ndarray:
        return np.nan_to_num(uvs @ self.transform[:2, :2].T + self.transform[:2, 2])


def uv_transform(scale: ArrayLike, angle: float, offset: ArrayLike) -> np.ndarray:
    """(3, 3): it scales, turns from u towards v, and shifts."""
    cosine, sine, matrix = np.cos(angle), np.sin(angle), np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = (
        np.array([[cosine, -sine], [sine, cosine]]) * np.array(scale, float),
        offset,
    )
    if not np.isfinite(matrix).all():
        raise SceneError("a texture's transform is not finite")
    return matrix


class Library:
    def __init__(self, asset: Asset, notes: list[str]) -> None:
        self.asset, self._notes = asset, notes
        self._text: list[str] = []
        self._images: dict[str, bytes] = {}
        self._names: set[str] = set()

    def add(
        self, name: str, numbers: Mapping[str, ArrayLike], maps: Mapping[str, Map], alpha: str = ""
    ) -> Look:
        """A material from MTL's keywords. `alpha` is glTF's mode, with a mask's cutoff.

        A mesh has one set of UVs, which become those of the first map. The others are placed from there.
        """
        name = _distinct(" ".join(name.split()), "", self._names)
        self._names.add(name)
        rows = {key: " ".join(f"{x:.6g}" for x in np.ravel(value)) for key, value in numbers.items()}
        first = next(iter(maps.values()), Map(None))
        for key, own in maps.items():
            relative = own.transform @ np.linalg.pinv(first.transform)
            relative = np.eye(3) if np.array_equal(own.transform, first.transform) else relative
            (u, turn, du), (back, v, dv) = relative[:2]
            if own.file and (own.uv_set != first.uv_set or max(abs(turn), abs(back)) > 1e-9):
                self.lacks(own.file, f"its UVs are not those of the other maps of {name!r}")
            elif own.file:
                is_placed = not np.allclose(relative, np.eye(3))
                options = f"-s {u:.9g} {v:.9g} 1 -o {du:.9g} {dv:.9g} 0 " * is_placed
                rows[key] = options + "-clamp on " * own.is_clamped + own.file
        rows["alpha_mode"] = alpha
        self._text.append(f"newmtl {name}\n" + "".join(f"{key} {row}\n" for key, row in rows.items() if row))
        return Look(name, first.uv_set, first.transform)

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

    def has_alpha(self, image: str | None) -> bool:
        return image is not None and has_alpha(self._images[image])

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
