"""Geomview's OFF, in text and in binary, with or without normals and colours."""

import re

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import Cells, by_vertex, unit_colors
from cubicsim.mesh.formats.cursor import Cursor, plain_text, spans, whole_numbers, without_comments
from cubicsim.mesh.mesh import Mesh

_HEADER = re.compile(rb"(?:\s|#[^\n]*+)*+(ST)?(C)?(N)?OFF([ \t]+BINARY[^\n]*\n)?", re.I)
_LINE = re.compile(rb"\S[^\n]*")
# The vertices' rows, the faces' corners and counts, and whether faces have colours.
_Found = tuple[np.ndarray, np.ndarray, np.ndarray, bool]


def read(data: bytes) -> Mesh:
    data = plain_text(data, binary=rb"(?i)OFF[ \t]+BINARY")
    header = _HEADER.match(data)
    if not header:
        raise SceneError("the file does not start with `OFF`")
    texture, colour, normal, binary = map(bool, header.groups())
    width = 3 + 3 * normal + 4 * colour + 2 * texture
    if binary:
        cursor = Cursor(data, ">")
        cursor.position = header.end()
        vertices, faces = _within_limits(cursor.count(), cursor.count())
        cursor.count()
        rows = cursor.numbers(vertices * width, "f4", "vertices").reshape(-1, width)
        corners, counts, has_colours = _binary_faces(cursor, faces)
    else:
        text = re.sub(rb"(?i)(ST)?C?N?OFF", b"", without_comments(data), count=1)
        try:
            rows, corners, counts, has_colours = _by_lines(Cursor(text), width)
        except SceneError as error:
            try:
                rows, corners, counts, has_colours = _by_words(Cursor(text), width)
            except SceneError:
                raise error from None
    cells = Cells(rows[:, :3])
    cells.add_faces(corners, counts)
    mesh = cells.mesh(keep_segments=True)
    first, end = 3 + 3 * normal, rows.shape[1] - 2 * texture
    if end >= first:
        tables = {
            "normals": rows[:, 3:first],
            "colors": unit_colors(rows[:, first:end]),
            "uvs": rows[:, end:],
        }
        by_vertex(
            mesh, **{name: each for name, each in tables.items() if each.shape[1] > 1 + (name == "colors")}
        )
    if has_colours:
        mesh._notes.append("skipped the colours of faces, which are not read")
    return mesh


def _within_limits(vertices: int, faces: int) -> tuple[int, int]:
    limits.check_vertices(vertices, "the header")
    limits.check_elements(faces, "the header")
    return vertices, faces


def _by_lines(cursor: Cursor, width: int) -> _Found:
    """Each vertex and face starts a line. A face may run on, and the rest of its last line is a colour."""
    words = [*cursor.words(), b"", b""]
    vertices, faces = _within_limits(cursor.count_from(words[0]), cursor.count_from(words[1]))
    table = cursor.table(vertices, "vertices")
    rows = table.columns(0, max(3, int(table.lengths.min(initial=width))))
    table = cursor.table(len(_LINE.findall(cursor.data, cursor.position)), "faces")
    starts, ends = table.starts, table.starts + table.lengths
    if (table.values[starts] >= table.lengths).any():
        chosen, row = [], 0
        while row < len(starts):
            size = table.values[starts[row]]
            last = int(np.searchsorted(ends, starts[row] + size, side="right")) if size > 0 else row
            if last == len(starts):
                raise table.fail(row, f"expected {size:g} corners, but the file ends")
            chosen.append((starts[row], ends[last]))
            row = last + 1
        starts, ends = np.array(chosen).T
    if len(starts) < faces:
        raise cursor.cut_short("faces")
    if len(starts) > faces:
        row = int(np.searchsorted(table.starts, starts[faces]))
        raise table.fail(row, f"more follows the {faces} faces that the header counts")
    counts = whole_numbers(table.values[starts], "the faces' sizes")
    if (counts < 0).any():
        raise SceneError(f"a face has {counts.min()} corners")
    corners = whole_numbers(table.values[spans(starts + 1, counts)], "corners")
    return rows, corners, counts, bool((ends - starts > counts + 1).any())


def _by_words(cursor: Cursor, width: int) -> _Found:
    """Lines mean nothing, so faces can have no colours."""
    vertices, faces = _within_limits(cursor.count(), cursor.count())
    cursor.count()
    rows = cursor.numbers(vertices * width, "f8", "vertices").reshape(-1, width)
    values = cursor.integers(len(cursor.data[cursor.position :].split()), "i4", "faces")
    starts, end = _list_starts(cursor, values, faces)
    if end != len(values):
        raise cursor.fail("more follows the faces")
    return rows, values[spans(starts + 1, values[starts])], values[starts], False


def _binary_faces(cursor: Cursor, faces: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each face is a counted list of corners, then a counted list of colours."""
    values = cursor.numbers(cursor.left // 4, "u4", "faces").astype(np.int64)
    starts, _ = _list_starts(cursor, values, 2 * faces)
    first = starts[0::2]
    return values[spans(first + 1, values[first])], values[first], bool(values[starts[1::2]].any())


def _list_starts(cursor: Cursor, values: np.ndarray, lists: int) -> tuple[np.ndarray, int]:
    starts, position = [], 0
    for _ in range(lists):
        if position >= len(values) or values.item(position) < 0:
            raise cursor.cut_short("faces")
        starts.append(position)
        position += 1 + values.item(position)
    return np.array(starts, dtype=np.int64), position
