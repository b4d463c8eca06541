"""The materials and textures of all exported bodies, under names that do not clash."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath

import numpy as np

from cubicsim.exports.pieces import Piece

GREY = (0.8, 0.8, 0.8)


@dataclass(frozen=True)
class Material:
    statements: tuple[tuple[str, ...], ...]  # the words of each line, in MTL's syntax

    def numbers(self, key: str, *default: float) -> np.ndarray:
        """From 0 to 1. What is not plain numbers, such as a spectral colour, gives the default."""
        try:
            found = np.array(self._words(key)[: len(default)], float)
            return np.broadcast_to(np.nan_to_num(found).clip(0, 1), len(default))
        except ValueError:
            return np.array(default)

    def texture(self, key: str) -> str | None:
        return next(reversed(self._words(key)), None)

    def placement(self, key: str) -> tuple[list[float], list[float]]:
        """A map's scale and offset in u and v."""
        return self._option(key, "-s", 1.0), self._option(key, "-o", 0.0)

    def is_clamped(self, key: str) -> bool:
        return ("-clamp", "on") in pairwise(self._words(key))

    @property
    def alpha_mode(self) -> str:
        """As in glTF."""
        if (given := self._words("alpha_mode")[:1]) in (("BLEND",), ("MASK",)):
            return given[0]
        return "BLEND" if self.opacity < 1 or self.texture("map_d") else "OPAQUE"

    @property
    def cutoff(self) -> float:
        """The least opacity that a mask shows."""
        return max(self._option("alpha_mode", "MASK", 0.5)[0], 0)

    def _option(self, key: str, option: str, default: float) -> list[float]:
        words, found = self._words(key), [default, default]
        with suppress(ValueError):  # at the first word that is no number
            for place, word in enumerate(words[words.index(option) + 1 :][:2]):
                found[place] = float(word) if np.isfinite(float(word)) else default
        return found

    @property
    def color(self) -> np.ndarray:
        """Linear. With a texture it is a factor, which Maya writes as black."""
        if self.texture("map_Kd") and not self.numbers("Kd", 0, 0, 0).any():
            return np.ones(3)
        return linear(self.numbers("Kd", *GREY))

    @property
    def opacity(self) -> float:
        return float(self.numbers("d", 1 - self.numbers("Tr", 0)[0])[0])

    @property
    def roughness(self) -> float:
        return float(self.numbers("Pr", 0.5)[0])

    @property
    def metallic(self) -> float:
        return float(self.numbers("Pm", 0)[0])

    @property
    def emission(self) -> np.ndarray:
        return linear(self.numbers("Ke", *[1.0 if self.texture("map_Ke") else 0.0] * 3))

    def _words(self, key: str) -> tuple[str, ...]:
        return next((words[1:] for words in reversed(self.statements) if words[0].lower() == key.lower()), ())


class Library:
    """A body's `color` is the material of those faces that the file gave none."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.materials: dict[str, Material] = {}
        self.textures: dict[str, bytes] = {}
        # For each body, the names here of its mesh's materials, and last that for the label -1.
        self.names: dict[str, list[str | None]] = {piece.name: self._add(piece) for piece in pieces}

    def add_plain(self, name: str, color: tuple[float, ...]) -> str:
        return _entered(self.materials, name, Material((("Kd", *(f"{part:.6g}" for part in color)),)))

    def _add(self, piece: Piece) -> list[str | None]:
        mesh, files = piece.mesh, {}
        for name, content in zip(mesh.texture_names, mesh.textures, strict=True):
            plain = re.sub(r"[^\w.\-]|^\.|^$", "_", name)[-100:]
            files[name] = _entered(self.textures, plain, base64.b64decode(content))
        defined: dict[str, list[tuple[str, ...]]] = {}
        statements: list[tuple[str, ...]] = []
        for words in filter(None, map(str.split, mesh.library.splitlines())):
            if words[0] == "newmtl":
                statements = defined[" ".join(words[1:])] = []
            elif not words[0].startswith("#"):
                statements.append((*words[:-1], files.get(words[-1], words[-1])))
        names = [
            _entered(self.materials, name, Material(tuple(defined.get(name, ()))))
            for name in (" ".join(name.split()) for name in mesh.materials)
        ]
        is_needed = len(mesh.line_counts) or (piece.labels("materials") < 0).any()
        return [
            *names,
            self.add_plain(piece.name, piece.body.color) if piece.body.color and is_needed else None,
        ]


def _entered(table: dict, name: str, content: object) -> str:
    """The name under which the content is in the table. Names that differ only in case clash too."""
    name = re.sub(r"[\s#\\]", "_", name) or "_"
    stem, suffix = (PurePath(name).stem, PurePath(name).suffix) if isinstance(content, bytes) else (name, "")
    number = 1
    taken = {each.lower() for each in table}
    while table.get(name) != content and name.lower() in taken:
        number += 1
        name = f"{stem}_{number}{suffix}"
    table[name] = content
    return name


def linear(colors: np.ndarray) -> np.ndarray:
    """From sRGB."""
    return np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)


def vertex_colors(piece: Piece) -> np.ndarray:
    """(vertices, 4): sRGB and opacity. A mesh without its own has its body's colour, or white."""
    colors = np.ones((piece.size, 4))
    own = piece.mesh.colors if len(piece.mesh.colors) else np.array(piece.body.color or (1, 1, 1))
    colors[:, : own.shape[-1]] = own
    return colors
