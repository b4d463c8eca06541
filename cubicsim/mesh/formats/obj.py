"""Wavefront OBJ. Only `v`, `f` and `l` shape the mesh, so seams in textures and normals split nothing."""

import io
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.authoring import authored_polygons, labelled
from cubicsim.mesh.formats.cells import Cells, unit_colors
from cubicsim.mesh.formats.cursor import not_a_number, plain_text, quoted
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.formats.materials import Library
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.point_data import add_to_group

_COMMON = frozenset((b"v", b"f", b"l", b"vt", b"vn", b"vp", b"g", b"o", b"s", b"p", b"usemtl", b"mtllib"))
# Other statements are skipped, but not what may be a damaged vertex or face: that would shift the rest.
_OTHER_STATEMENT = re.compile(rb"[a-z][a-z_]+[0-9]?")
_LABELS = {b"o": "objects", b"g": "groups", b"usemtl": "materials"}
_BY_CORNER = {b"vt": ("uvs", 2), b"vn": ("normals", 3)}


def read(data: bytes, asset: Asset) -> Mesh:
    coordinates = array("d")
    corners = {b"f": array("q"), b"l": array("q")}
    counts = {b"f": array("q"), b"l": array("q")}
    looks, groups = _Looks(), _Groups()
    highest, highest_line = 0, 0
    for number, words in _statements(plain_text(data)):
        keyword = words[0].lower()
        try:
            if keyword == b"v":
                if len(words) < 4:
                    raise SceneError(f"line {number}: a vertex needs 3 coordinates, not {len(words) - 1}")
                if len(words) > 6:
                    looks.add_color(len(coordinates) // 3, words[4:7])
                coordinates.extend(map(float, words[1:4]))
                if len(coordinates) > 3 * limits.MAX_VERTICES:
                    limits.check_vertices(len(coordinates) // 3, f"line {number}")
            elif keyword in corners:
                if len(words) < (4 if keyword == b"f" else 3):
                    raise SceneError(f"line {number}: {quoted(b' '.join(words))} has too few vertices")
                indices = [int(word.partition(b"/")[0]) for word in words[1:]]
                if min(indices) < 1:
                    indices = _absolute(indices, len(coordinates) // 3, number)
                if max(indices) > highest:
                    highest, highest_line = max(indices), number
                corners[keyword].extend(indices)
                counts[keyword].append(len(indices))
                groups.add(indices)
                if keyword == b"f":
                    looks.add_face(words[1:])
            elif keyword == b"p":
                groups.add_points(words[1:], len(coordinates) // 3)
            elif keyword == b"surf":
                raise SceneError(f"line {number}: free-form surfaces are not read; export polygons")
            elif keyword in _COMMON or _OTHER_STATEMENT.fullmatch(keyword):
                looks.add(keyword, words[1:], len(counts[b"f"]))
                if keyword in (b"g", b"o"):
                    groups.begin(keyword, words[1:])
            else:
                raise SceneError(f"line {number}: {quoted(words[0])} starts no OBJ statement")
        except (ValueError, OverflowError):
            raise SceneError(f"line {number}: {_bad_number(words)}") from None
    points = np.array(coordinates).reshape(-1, 3)
    if highest > len(points):
        raise SceneError(f"line {highest_line}: vertex {highest} is used, but the file has {len(points)}")
    faces, lines = ((np.array(corners[key]) - 1, np.array(counts[key])) for key in (b"f", b"l"))
    cells = Cells(points)
    cells.add_faces(*faces)
    cells.add_polylines(*lines)
    mesh = cells.mesh(keep_segments=True)
    fields = looks.fields(len(points), len(counts[b"f"]), mesh._notes)
    authored = authored_polygons(len(points), *faces, line_corners=lines[0], line_counts=lines[1], **fields)
    mesh._authored = looks.library(asset, mesh._notes).given_to(authored)
    groups.give(mesh)
    return mesh


class _Groups:
    """The vertices of the faces, lines and points of each group and object. `g a b` begins two groups."""

    def __init__(self) -> None:
        self._vertices = array("q")  # from 1
        self._begun: dict[bytes, list[tuple[list[bytes], int]]] = {b"g": [], b"o": []}
        self._loose = 0

    def begin(self, keyword: bytes, words: list[bytes]) -> None:
        names = dict.fromkeys([b" ".join(words), *(words if keyword == b"g" else ())])
        self._begun[keyword].append(([*names], len(self._vertices)))

    def add(self, vertices: list[int]) -> None:
        self._vertices.extend(vertices)

    def add_points(self, words: list[bytes], so_far: int) -> None:
        numbers = [int(word) for word in words if re.fullmatch(rb"-?\d{1,12}", word)]
        self.add([number if number >= 0 else so_far + 1 + number for number in numbers])
        self._loose += not self._begun[b"g"] or len(numbers) < len(words)

    def give(self, mesh: Mesh) -> None:
        vertices = np.array(self._vertices, np.int64) - 1
        known = (vertices >= 0) & (vertices < len(mesh.points))
        for begun in self._begun.values():
            taken = {*mesh._groups}  # a group goes before an object of its name
            for (names, first), (_, end) in pairwise([*begun, ([], len(vertices))]):
                for name in (each.decode() for each in names):
                    if name not in taken:
                        add_to_group(mesh, name, vertices[first:end][known[first:end]])
        if self._loose or not known.all():
            mesh._notes.append("skipped points of 'p' statements that are in no group, or are no vertex")


class _Looks:
    """All that does not shape the mesh. A fault in it earns a note, since the mesh can still be simulated."""

    def __init__(self) -> None:
        self._values = {keyword: array("d") for keyword in _BY_CORNER}
        self._indices = {keyword: array("d") for keyword in _BY_CORNER}  # from 1, and 0 for none
        self._labels: dict[bytes, list[tuple[str, int]]] = {keyword: [("", 0)] for keyword in _LABELS}
        self._colors = array("d")  # a vertex's number, and its colour
        self._libraries: dict[str, None] = {}
        self._skipped: Counter[bytes] = Counter()

    def add(self, keyword: bytes, words: list[bytes], faces: int) -> None:
        if keyword in _BY_CORNER:
            self._values[keyword].extend(map(_number, [*words, b"", b"", b""][: _BY_CORNER[keyword][1]]))
        elif keyword in _LABELS:
            self._labels[keyword].append((b" ".join(words).decode(), faces))
        elif keyword == b"mtllib":
            self._libraries[b" ".join(words).decode()] = None
        elif keyword != b"s":
            self._skipped[keyword] += 1

    def add_color(self, vertex: int, words: list[bytes]) -> None:
        self._colors.extend((vertex, *map(_number, words)))

    def add_face(self, words: list[bytes]) -> None:
        parts = [(word + b"//").split(b"/", 3) for word in words]
        for place, (keyword, (_, width)) in enumerate(_BY_CORNER.items(), 1):
            indices = [_number(each[place]) for each in parts]
            if min(indices) < 0:
                end = len(self._values[keyword]) // width + 1
                indices = [(index + end or -1) if index < 0 else index for index in indices]
            self._indices[keyword].extend(indices)

    def fields(self, vertices: int, faces: int, notes: list[str]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for keyword, (name, width) in _BY_CORNER.items():
            values, indices = (
                np.array(self._values[keyword]).reshape(-1, width),
                np.array(self._indices[keyword]),
            )
            known = (indices >= 1) & (indices <= len(values))
            numbers = np.where(known, indices, 0).astype(np.int64) - 1
            numbers[~np.append(np.isfinite(values).all(axis=1), False)[numbers]] = -1
            if lost := np.count_nonzero((numbers < 0) & (indices != 0)):
                notes.append(f"{lost:,} corners name a `{keyword.decode()}` that is missing or not a number")
            if (numbers >= 0).any():
                fields[name], fields[f"corner_{name}"] = np.where(np.isfinite(values), values, 0), numbers
        for keyword, name in _LABELS.items():
            names, starts = zip(*self._labels[keyword], strict=True)
            fields[name], fields[f"face_{name}"] = labelled(names, np.diff([*starts, faces]))
        if self._colors:
            rows = np.array(self._colors).reshape(-1, 4)
            fields["colors"] = np.ones((vertices, 3))
            fields["colors"][rows[:, 0].astype(np.int64)] = unit_colors(rows[:, 1:])
        if self._skipped:
            counted = (f"{count:,} of {quoted(word)}" for word, count in self._skipped.most_common(5))
            notes.append(f"skipped statements that are not read: {', '.join(counted)}")
        return fields

    def library(self, asset: Asset, notes: list[str]) -> Library:
        library = Library(asset, notes)
        for line in self._libraries:  # One name with spaces in it, or several.
            for name in [line] if os.path.exists(asset.find(line)) else re.split(r"(?i)(?<=\.mtl) ", line):
                library.add_file(name)
        return library


def _number(word: bytes) -> float:
    try:
        return float(word) if word else 0.0
    except ValueError:
        return np.nan


def _statements(text: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Each statement's words and the number of its last line, without comments."""
    begun: list[bytes] = []
    number = 0
    # Files joined end to end keep their byte-order marks and their own line ends.
    text = re.sub("\ufeff|ï»¿".encode(), b"", text).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for number, line in enumerate(io.BytesIO(text), 1):
        line = line.partition(b"#")[0].rstrip()
        continued = line.endswith(b"\\")
        words = (line[:-1] if continued else line).split()
        if begun:
            if words and words[0].lower() in _COMMON:  # That backslash ended a Windows folder's name.
                yield number - 1, begun
            else:
                begun.extend(words)
                words = begun
            begun = []
        if continued:
            begun = words
        elif words:
            yield number, words
    if begun:
        yield number, begun


def _absolute(indices: list[int], vertices: int, line: int) -> list[int]:
    for index in indices:
        if index == 0 or index < -vertices:
            raise SceneError(
                f"line {line}: there is no vertex {index}: OBJ counts from 1, "
                f"or back from -1 through the {vertices} so far"
            )
    return [index if index > 0 else vertices + 1 + index for index in indices]


def _bad_number(words: list[bytes]) -> str:
    whole = words[0].lower() != b"v"
    for word in words[1:]:
        try:
            int(word.partition(b"/")[0]) if whole else float(word)
        except ValueError:
            return not_a_number(word, whole)
    return "a vertex number is too large"
