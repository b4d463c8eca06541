"""Geomview's OFF, in text and in binary, with or without normals and colours."""

import re

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import Cells
from cubicsim.mesh.formats.cursor import Cursor, plain_text, spans, whole_numbers, without_comments
from cubicsim.mesh.mesh import Mesh

_HEADER = re.compile(rb"(?:\s|#[^\n]*+)*+(ST)?(C)?(N)?OFF([ \t]+BINARY[^\n]*\n)?", re.I)


def read(data: bytes) -> Mesh:
    data = plain_text(data)
    header = _HEADER.match(data)
    if not header:
        raise SceneError("the file does not start with `OFF`")
    texture, colour, normal, binary = map(bool, header.groups())
    cursor = Cursor(data if binary else without_comments(data), ">" if binary else None)
    if binary:
        cursor.position = header.end()
        vertices, faces, _ = cursor.count(), cursor.count(), cursor.count()
    else:
        cursor.find(re.compile(rb"OFF", re.I))
        words = [*cursor.words(), b"", b""]
        vertices, faces = cursor.count_from(words[0]), cursor.count_from(words[1])
    limits.check_vertices(vertices, "the header")
    limits.check_elements(faces, "the header")
    if binary:
        width = 3 + 3 * normal + 4 * colour + 2 * texture
        cells = Cells(cursor.numbers(vertices * width, "f4", "vertices").reshape(-1, width)[:, :3])
        cells.add_faces(*_binary_faces(cursor, faces))
    else:
        cells = Cells(cursor.table(vertices, "vertices").columns(0, 3))
        table = cursor.table(faces, "faces")
        counts = whole_numbers(table.columns(0, 1)[:, 0], "the faces' sizes")
        table.require(np.where(counts < 0, counts, counts + 1))
        cells.add_faces(whole_numbers(table.values[spans(table.starts + 1, counts)], "corners"), counts)
        if cursor.words():
            raise cursor.fail(f"more follows the {faces} faces that the header counts", cursor.position - 1)
    return cells.mesh(keep_segments=True)


def _binary_faces(cursor: Cursor, faces: int) -> tuple[np.ndarray, np.ndarray]:
    """Each face is a counted list of corners, then a counted list of colours."""
    values = cursor.numbers(cursor.left // 4, "u4", "faces").astype(np.int64)
    starts, position = [], 0
    for _ in range(2 * faces):
        if position >= len(values):
            raise cursor.cut_short("faces")
        starts.append(position)
        position += 1 + values.item(position)
    first = np.array(starts[0::2], dtype=np.int64)
    return values[spans(first + 1, values[first])], values[first]
