"""Medit's mesh format, in text (.mesh) and in binary (.meshb)."""

import re

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import BRICK, PRISM, PYRAMID, QUAD, SEGMENT, TET, TRIANGLE, Cells, Shape
from cubicsim.mesh.formats.cursor import Cursor, plain_text, quoted, without_comments
from cubicsim.mesh.mesh import Mesh

# For each shape, its name in text, and for orders 1 to 4 its codes in binary and its numbers of nodes.
_SHAPES = (
    (SEGMENT, "edges", "p", (5, 25, 92, 93), (2, 3, 4, 5)),
    (TRIANGLE, "triangles", "p", (6, 24, 90, 91), (3, 6, 10, 15)),
    (QUAD, "quadrilaterals", "q", (7, 27, 88, 89), (4, 9, 16, 25)),
    (TET, "tetrahedra", "p", (8, 30, 96, 97), (4, 10, 20, 35)),
    (PYRAMID, "pyramids", "p", (49, 87, 100, 101), (5, 14, 30, 55)),
    (PRISM, "prisms", "p", (9, 86, 102, 103), (6, 18, 40, 75)),
    (BRICK, "hexahedra", "q", (10, 33, 98, 99), (8, 27, 64, 125)),
)
_BY_NAME = {
    (f"{name}{letter}{order}" if order > 1 else name).encode(): (shape, nodes)
    for shape, name, letter, _, counts in _SHAPES
    for order, nodes in enumerate(counts, 1)
} | {b"pentahedra": (PRISM, 6)}
_BY_CODE = {
    code: (shape, nodes)
    for shape, _, _, codes, counts in _SHAPES
    for code, nodes in zip(codes, counts, strict=True)
}
# These only label what the other sections hold.
_LABELS = re.compile(rb"meshversionformatted|end|corners|ridges|required\w+|normal\w+|tangent\w+")
_LABEL_CODES = frozenset((*range(13, 23), 59, 60, 61))
_DIMENSION, _VERTICES, _END = 3, 4, 54
_KEYWORD = re.compile(rb"(?<![\w.])[A-Za-z]\w+")
_Blocks = list[tuple[Shape, np.ndarray]]


def read(data: bytes) -> Mesh:
    order = {b"\1\0\0\0": "<", b"\0\0\0\1": ">"}.get(data[:4])
    skipped: dict[str, None] = {}
    points, blocks = (
        _binary(Cursor(data, order), skipped)
        if order
        else _text(Cursor(without_comments(plain_text(data))), skipped)
    )
    if points is None:
        raise SceneError("there is no `Vertices` section: of .mesh files, only Medit's are read")
    cells = Cells(points, first=1)
    for shape, nodes in blocks:
        cells.add(shape, nodes)
    mesh = cells.mesh()
    if skipped:
        mesh._notes.append(f"skipped sections that are not read: {', '.join([*skipped][:12])}")
    return mesh


def _text(cursor: Cursor, skipped: dict[str, None]) -> tuple[np.ndarray | None, _Blocks]:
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
            shape, nodes = _BY_NAME[name]
            blocks.append(_block(cursor, shape, nodes, "i4"))
        else:
            if not _LABELS.fullmatch(name):
                skipped[quoted(keyword[0])] = None
            continue
        cursor.skip_space()
        if cursor.left and not _KEYWORD.match(cursor.data, cursor.position):
            raise cursor.fail(f"more {name.decode()} follow than their section counts")
    return points, blocks


def _binary(cursor: Cursor, skipped: dict[str, None]) -> tuple[np.ndarray | None, _Blocks]:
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
            if code not in _LABEL_CODES:
                skipped[f"number {code}"] = None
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
