"""Wavefront OBJ. Only `v`, `f` and `l` shape the mesh, so seams in textures and normals split nothing."""

import io
import re
from array import array
from collections.abc import Iterator

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import Cells
from cubicsim.mesh.formats.cursor import not_a_number, plain_text, quoted
from cubicsim.mesh.mesh import Mesh

_COMMON = frozenset((b"v", b"f", b"l", b"vt", b"vn", b"vp", b"g", b"o", b"s", b"p", b"usemtl", b"mtllib"))
# Other statements are skipped, but not what may be a damaged vertex or face: that would shift the rest.
_OTHER_STATEMENT = re.compile(rb"[a-z][a-z_]+[0-9]?")


def read(data: bytes) -> Mesh:
    coordinates = array("d")
    corners = {b"f": array("q"), b"l": array("q")}
    counts = {b"f": array("q"), b"l": array("q")}
    highest, highest_line = 0, 0
    for number, words in _statements(plain_text(data)):
        keyword = words[0].lower()
        try:
            if keyword == b"v":
                if len(words) < 4:
                    raise SceneError(f"line {number}: a vertex needs 3 coordinates, not {len(words) - 1}")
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
            elif keyword == b"surf":
                raise SceneError(f"line {number}: free-form surfaces are not read; export polygons")
            elif keyword not in _COMMON and not _OTHER_STATEMENT.fullmatch(keyword):
                raise SceneError(f"line {number}: {quoted(words[0])} starts no OBJ statement")
        except (ValueError, OverflowError):
            raise SceneError(f"line {number}: {_bad_number(words)}") from None
    points = np.array(coordinates).reshape(-1, 3)
    if highest > len(points):
        raise SceneError(f"line {highest_line}: vertex {highest} is used, but the file has {len(points)}")
    cells = Cells(points, first=1)
    cells.add_faces(np.array(corners[b"f"]), np.array(counts[b"f"]))
    cells.add_polylines(np.array(corners[b"l"]), np.array(counts[b"l"]))
    return cells.mesh(keep_segments=True)


def _statements(text: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Each statement's words and the number of its last line, without comments."""
    begun: list[bytes] = []
    number = 0
    # Files joined end to end keep their byte-order marks and their own line ends.
    text = text.replace(b"\xef\xbb\xbf", b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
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
