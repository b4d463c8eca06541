"""STL, in text and in binary. Corners in one place become one vertex, in order of appearance."""

import re
from dataclasses import replace
from itertools import chain

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.authoring import authored_polygons, labelled
from cubicsim.mesh.formats.cursor import Cursor, plain_text
from cubicsim.mesh.mesh import Mesh, checked_points
from cubicsim.mesh.welding import first_equal, renumbered, weld_rims

_HEADER_BYTES = 80
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
# Words may be spread over lines in any way, so a name runs to the end of its line, or to the first facet.
_SOLID = re.compile(rb"(?<!\S)(end ?)?solid((?:(?!\bfacet\s+normal\b)[^\n])*)", re.I)
_VERTEX = re.compile(rb"vertex\s*(\S+)\s+(\S+)\s+(\S+)")
_VERTEX_OR_END = re.compile(rb"vertex|end ?loop")


def read(data: bytes) -> Mesh:
    claimed = int.from_bytes(data[_HEADER_BYTES : _HEADER_BYTES + 4], "little")
    # Many binary files start with "solid" too, so the size decides first.
    text = b"" if len(data) == _HEADER_BYTES + 4 + claimed * _FACET.itemsize else plain_text(data)
    head = text[:1024].lstrip().lower()
    if re.search(rb"outer\s*loop", head) or (head.startswith(b"solid") and b"\0" not in head):
        return _read_text(text.rstrip(b"\0"))
    limits.check_elements(claimed, "it does not start with `solid`, and read as binary STL, its header")
    cursor = Cursor(data, "<")
    cursor.position = _HEADER_BYTES + 4
    facets = cursor.records(claimed, _FACET, "triangles")
    if cursor.left >= _FACET.itemsize and data[cursor.position :].strip(b"\0"):
        raise SceneError(f"the header counts {claimed} triangles, but {cursor.left} more bytes follow them")
    return _welded(facets["corners"].reshape(-1, 3).astype(np.float64))


def _read_text(text: bytes) -> Mesh:
    marks = list(_SOLID.finditer(text))
    cursor = Cursor(_SOLID.sub(b"", text).lower() + b" endsolid" * 3)  # No vertex can then run short.
    if (nul := cursor.data.find(b"\0")) >= 0:
        raise cursor.fail("there is a NUL byte in the text: the file is damaged", nul)
    if not marks or not marks[-1][1] or text[marks[-1].end() :].strip():
        raise SceneError("the file does not end with `endsolid`: it is cut short")
    mesh = _welded(_text_corners(cursor))
    solids = [mark for mark in marks if not mark[1]]
    ends = [*(mark.start() for mark in solids[1:]), len(text)]
    runs = [
        text[mark.end() : end].lower().count(b"vertex") // 3 for mark, end in zip(solids, ends, strict=False)
    ]
    if mesh._authored and sum(runs) == len(mesh.triangles):
        names, numbers = labelled([mark[2].replace(b"\0", b"").decode().strip() for mark in solids], runs)
        mesh._authored = replace(mesh._authored, objects=names, face_objects=numbers)
    return mesh


def _text_corners(cursor: Cursor) -> np.ndarray:
    corners = 0
    for word in _VERTEX_OR_END.finditer(cursor.data):
        ends = word[0] != b"vertex"
        if ends != (corners == 3):
            raise cursor.fail(f"a facet needs 3 vertices, not {corners if ends else 'more'}", word.start())
        corners = 0 if ends else corners + 1
    if corners:
        raise SceneError("the last facet has no `endloop`")
    found = _VERTEX.findall(cursor.data)
    return cursor.floats(list(chain.from_iterable(found)), 0).reshape(-1, 3)


def _welded(corners: np.ndarray) -> Mesh:
    stays, number = renumbered(first_equal(corners))
    points, triangles = checked_points(corners[stays]), number.reshape(-1, 3)
    joined, _ = weld_rims(points, triangles)
    stays, number = renumbered(joined)
    mesh = Mesh(points[stays], number[triangles])
    mesh._authored = authored_polygons(len(mesh.points), mesh.triangles.ravel(), np.full(len(triangles), 3))
    if not stays.all():
        furthest = np.linalg.norm(points - points[joined], axis=1).max()
        mesh._notes.append(
            f"welded {np.count_nonzero(~stays):,} corners to others at most {furthest:.2g} away, "
            f"in a mesh {np.ptp(points, axis=0).max():.3g} across"
        )
    return mesh
