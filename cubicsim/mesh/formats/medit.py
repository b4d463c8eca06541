"""Medit's mesh format, in text (.mesh) and in binary (.meshb)."""

import re

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import BRICK, PRISM, PYRAMID, QUAD, SEGMENT, TET, TRIANGLE, Cells, Shape
from cubicsim.mesh.formats.cursor import Cursor, plain_text, without_comments
from cubicsim.mesh.mesh import Mesh

# Each section's name in text, its code in binary, its shape and its number of nodes.
_SECTIONS = (
    (b"edges", 5, SEGMENT, 2),
    (b"edgesp2", 25, SEGMENT, 3),
    (b"triangles", 6, TRIANGLE, 3),
    (b"trianglesp2", 24, TRIANGLE, 6),
    (b"quadrilaterals", 7, QUAD, 4),
    (b"quadrilateralsq2", 27, QUAD, 9),
    (b"tetrahedra", 8, TET, 4),
    (b"tetrahedrap2", 30, TET, 10),
    (b"pyramids", 49, PYRAMID, 5),
    (b"prisms", 9, PRISM, 6),
    (b"hexahedra", 10, BRICK, 8),
    (b"hexahedraq2", 33, BRICK, 27),
)
_BY_NAME = {name: (shape, nodes) for name, _, shape, nodes in _SECTIONS}
_BY_CODE = {code: (shape, nodes) for _, code, shape, nodes in _SECTIONS}
_DIMENSION, _VERTICES, _END = 3, 4, 54
_KEYWORD = re.compile(rb"\b[A-Za-z]\w+")
_Blocks = list[tuple[Shape, np.ndarray]]


def read(data: bytes) -> Mesh:
    order = {b"\1\0\0\0": "<", b"\0\0\0\1": ">"}.get(data[:4])
    points, blocks = (
        _binary(Cursor(data, order)) if order else _text(Cursor(without_comments(plain_text(data))))
    )
    if points is None:
        raise SceneError("there is no `Vertices` section: of .mesh files, only Medit's are read")
    cells = Cells(points, first=1)
    for shape, nodes in blocks:
        cells.add(shape, nodes)
    return cells.mesh()


def _text(cursor: Cursor) -> tuple[np.ndarray | None, _Blocks]:
    points, blocks, dimension = None, [], 3
    while keyword := cursor.find(_KEYWORD):
        name = keyword[0].lower()
        if name == b"dimension":
            dimension = _dimension(cursor)
            continue
        if name == b"vertices":
            if points is not None:
                raise cursor.fail("there is a second Vertices section; save one mesh to a file")
            count = cursor.count()
            limits.check_vertices(count, "Vertices")
            start = cursor.position
            # gmsh declares a flat mesh to have two dimensions, and writes three.
            width = 4 if len(cursor.words()) == 4 else dimension + 1
            cursor.position = start
            points = cursor.numbers(count * width, "f8", "vertices").reshape(-1, width)[:, :-1]
        elif name in _BY_NAME:
            blocks.append(_block(cursor, *_BY_NAME[name], "i4"))
        else:
            continue
        cursor.skip_space()
        if cursor.left and not _KEYWORD.match(cursor.data, cursor.position):
            raise cursor.fail(f"more {name.decode()} follow than their section counts")
    return points, blocks


def _binary(cursor: Cursor) -> tuple[np.ndarray | None, _Blocks]:
    _, version = cursor.count(), cursor.count()
    if not 1 <= version <= 4:
        raise SceneError(f"Medit's binary version {version} is not read; 1 to 4 are")
    real, address, whole = (
        "f8" if version > 1 else "f4",
        "i8" if version > 2 else "i4",
        "i8" if version > 3 else "i4",
    )
    points, blocks, dimension = None, [], 3
    while cursor.left and (code := cursor.count()) != _END:
        following = cursor.count(address)
        if code == _DIMENSION:
            dimension = _dimension(cursor)
        elif code == _VERTICES:
            count = cursor.count(whole)
            limits.check_vertices(count, "Vertices")
            record = np.dtype([("point", f"{cursor.order}{real}", dimension), ("label", whole)])
            points = cursor.records(count, record, "vertices")["point"]
        elif code in _BY_CODE:
            blocks.append(_block(cursor, *_BY_CODE[code], whole))
        elif cursor.position <= following <= len(cursor.data):
            cursor.position = following
        elif following == 0:
            break
        else:
            raise cursor.cut_short("sections")
    return points, blocks


def _dimension(cursor: Cursor) -> int:
    dimension = cursor.count()
    if dimension not in (2, 3):
        raise SceneError(f"the dimension must be 2 or 3, not {dimension}")
    return dimension


def _block(cursor: Cursor, shape: Shape, nodes: int, dtype: str) -> tuple[Shape, np.ndarray]:
    count = cursor.count(dtype)
    limits.check_elements(count, "a section's header")
    return shape, cursor.integers(count * (nodes + 1), dtype, "elements").reshape(-1, nodes + 1)
