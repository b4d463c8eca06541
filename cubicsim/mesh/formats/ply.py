"""PLY, in text and in binary of either byte order, with any extra elements and properties."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cubicsim.base import limits
from cubicsim.base.decoding import decoded
from cubicsim.base.errors import SceneError
from cubicsim.mesh.authoring import labelled
from cubicsim.mesh.formats.cells import SEGMENT, Cells, by_vertex, unit_colors
from cubicsim.mesh.formats.cursor import Cursor, plain_text, quoted, spans, whole_numbers
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.formats.materials import Library, Map
from cubicsim.mesh.mesh import Mesh

_ORDERS = {b"ascii": None, b"binary_little_endian": "<", b"binary_big_endian": ">"}
_TYPES = {
    **{b"char": "i1", b"uchar": "u1", b"short": "i2", b"ushort": "u2", b"int": "i4", b"uint": "u4"},
    **{
        f"{kind}{bits}".encode(): f"{kind[0]}{bits // 8}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{b"float": "f4", b"float32": "f4", b"double": "f8", b"float64": "f8"},
}
_CORNERS = (b"vertex_indices", b"vertex_index")
_GEOMETRY = {
    b"vertex": (b"x", b"y", b"z"),
    b"face": _CORNERS,
    b"tristrips": _CORNERS,
    b"edge": (b"vertex1", b"vertex2"),
}
_LOOKS = (
    ("normals", (b"nx", b"ny", b"nz")),
    ("uvs", (b"s", b"t")),
    ("uvs", (b"u", b"v")),
    ("uvs", (b"texture_u", b"texture_v")),
    ("colors", (b"red", b"green", b"blue", b"alpha")),
    ("colors", (b"red", b"green", b"blue")),
    ("colors", (b"diffuse_red", b"diffuse_green", b"diffuse_blue")),
)
_TEXTURE = re.compile(rb"comment[ \t]+TextureFile[ \t]+([^\r\n]*\S)", re.I)
# For each property, its values one record after another, and how many each record has.
_Columns = dict[bytes, tuple[np.ndarray, np.ndarray]]


class _Property(NamedTuple):
    name: bytes
    dtype: np.dtype
    count_dtype: np.dtype | None  # of a list


@dataclass
class _Element:
    name: bytes
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def what(self) -> str:
        return f"{quoted(self.name)} elements"


def read(data: bytes, asset: Asset) -> Mesh:
    cursor = Cursor(plain_text(data, binary=rb"(?im)^[ \t]*format[ \t]+binary"))
    elements = _header(cursor)
    texture = _TEXTURE.search(cursor.data, 0, cursor.position)
    read_element = _binary_element if cursor.order else _text_element
    found = {each.name: read_element(cursor, each) for each in elements if each.count and each.properties}
    if not cursor.order and cursor.words():
        raise cursor.fail("more follows the elements that the header counts", cursor.position - 1)
    cells = Cells(_scalars(found.get(b"vertex", {}), "vertex", b"x", b"y", b"z"))
    if b"face" in found:
        cells.add_faces(*_corner_lists(found[b"face"]))
    if b"tristrips" in found:
        corners, counts = _corner_lists(found[b"tristrips"])
        corners = np.insert(corners, np.cumsum(counts), -1)  # -1 ends a strip
        cells.add_strips(corners[corners != -1], np.diff(np.flatnonzero(corners == -1), prepend=-1) - 1)
    if b"edge" in found:
        cells.add(SEGMENT, whole_numbers(_scalars(found[b"edge"], "edge", b"vertex1", b"vertex2"), "edges"))
    mesh = cells.mesh(keep_segments=True)
    _add_looks(mesh, elements, found)
    if texture and mesh._authored:
        library = Library(asset, mesh._notes)
        image = Map(library.image_file(decoded(texture[1])))
        name = library.add(asset.path.stem, {}, {"map_Kd": image}).name
        names, numbers = labelled([name], [len(mesh._authored.counts)])
        mesh._authored = library.given_to(replace(mesh._authored, materials=names, face_materials=numbers))
    return mesh


def _add_looks(mesh: Mesh, elements: list[_Element], found: dict[bytes, _Columns]) -> None:
    vertex, face = found[b"vertex"], found.get(b"face", {})
    tables, read = {}, {(element, name) for element, names in _GEOMETRY.items() for name in names}
    for field_name, names in _LOOKS:
        if field_name not in tables and all(
            name in vertex and (vertex[name][1] == 1).all() for name in names
        ):
            tables[field_name] = _scalars(vertex, "vertex", *names)
            read |= {(b"vertex", name) for name in names}
    if "colors" in tables:
        dtypes = [
            p.dtype
            for each in elements
            if each.name == b"vertex"
            for p in each.properties
            if b"red" in p.name
        ]
        most = 1 if dtypes[0].kind == "f" else 65535 if dtypes[0].itemsize == 2 else 255
        tables["colors"] = unit_colors(tables["colors"] / most)
    by_vertex(mesh, **tables)
    if (
        b"texcoord" in face
        and mesh._authored
        and np.array_equal(face[b"texcoord"][1], 2 * mesh._authored.counts)
    ):
        uvs, numbers = np.unique(
            np.nan_to_num(face[b"texcoord"][0]).reshape(-1, 2), axis=0, return_inverse=True
        )
        mesh._authored = replace(mesh._authored, uvs=uvs.astype(np.float64), corner_uvs=numbers.ravel())
        read.add((b"face", b"texcoord"))
    for name, (values, counts) in vertex.items():
        if (b"vertex", name) not in read and (counts == 1).all():
            mesh.point_data[decoded(name)] = values.astype(np.float64)
            read.add((b"vertex", name))
    if rest := [
        b".".join((each, name)) for each in found for name in found[each] if (each, name) not in read
    ]:
        mesh._notes.append(f"skipped properties that are not read: {', '.join(map(quoted, rest[:12]))}")


def _header(cursor: Cursor) -> list[_Element]:
    if [word.lower() for word in cursor.words()] != [b"ply"]:
        raise SceneError("the file does not start with `ply`")
    elements: list[_Element] = []
    order = None
    while True:
        match words := [word.lower() for word in cursor.words()]:
            case [b"end_header"]:
                cursor.order = order
                return elements
            case [b"format", encoding, *_] if encoding in _ORDERS:
                order = _ORDERS[encoding]
            case [b"element", name, count]:
                elements.append(_Element(name, cursor.count_from(count)))
                check = limits.check_vertices if name == b"vertex" else limits.check_elements
                check(elements[-1].count, "the header")
            case [b"property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, np.dtype(_TYPES[kind]), None))
            case [b"property", b"list", size, kind, name] if elements and {size, kind} <= _TYPES.keys():
                elements[-1].properties.append(
                    _Property(name, np.dtype(_TYPES[kind]), np.dtype(_TYPES[size]))
                )
            case []:
                raise SceneError("the header has no `end_header`")
            case [b"format" | b"element" | b"property", *_]:
                raise cursor.fail(f"cannot make sense of {quoted(b' '.join(words))}", cursor.position - 1)


def _text_element(cursor: Cursor, element: _Element) -> _Columns:
    table = cursor.table(element.count, element.what)
    used = np.zeros(element.count, dtype=np.int64)
    columns: _Columns = {}
    for name, _, count_dtype in element.properties:
        counts = np.ones(element.count, dtype=np.int64)
        if count_dtype is not None:
            table.require(used + 1)
            counts = whole_numbers(table.values[table.starts + used], "the lengths of lists")
            used = used + 1
        table.require(np.where(counts < 0, counts, used + counts))
        columns[name] = table.values[spans(table.starts + used, counts)], counts
        used = used + counts
    return columns


def _binary_element(cursor: Cursor, element: _Element) -> _Columns:
    # Usually every record is laid out as the first is. Otherwise they are walked one by one.
    size = _record_end(cursor, element, cursor.position) - cursor.position
    if size * element.count <= cursor.left:
        columns = _gather(cursor, element, cursor.position + size * np.arange(element.count), alike=True)
        if columns:
            cursor.position += size * element.count
            return columns
    if all(each.count_dtype is None for each in element.properties):
        raise cursor.cut_short(element.what)
    starts = []
    for _ in range(element.count):
        starts.append(cursor.position)
        cursor.position = _record_end(cursor, element, cursor.position)
    return _gather(cursor, element, np.array(starts), alike=False)


def _record_end(cursor: Cursor, element: _Element, position: int) -> int:
    for _, dtype, count_dtype in element.properties:
        count = 1
        if count_dtype is not None:
            raw = cursor.data[position : position + count_dtype.itemsize]
            count = int.from_bytes(raw, "little" if cursor.order == "<" else "big")
            position += count_dtype.itemsize
        position += count * dtype.itemsize
    if position > len(cursor.data):
        raise cursor.cut_short(element.what)
    return position


def _gather(cursor: Cursor, element: _Element, starts: np.ndarray, alike: bool) -> _Columns:
    """The records at `starts`; nothing if they were taken to be alike and are not."""

    def at(positions: np.ndarray, code: str) -> np.ndarray:
        dtype = np.dtype(f"{cursor.order}{code}")
        every_byte = np.ndarray(len(cursor.data) - dtype.itemsize + 1, dtype, cursor.data, strides=(1,))
        return every_byte[positions]

    columns: _Columns = {}
    for name, dtype, count_dtype in element.properties:
        counts = np.broadcast_to(1, len(starts))
        if count_dtype is not None:
            counts = at(starts, f"u{count_dtype.itemsize}").astype(np.int64)
            if alike and (counts != counts[0]).any():
                return {}
            starts = starts + count_dtype.itemsize
        columns[name] = at(spans(starts, counts, dtype.itemsize), dtype.str[1:]), counts
        starts = starts + counts * dtype.itemsize
    return columns


def _scalars(columns: _Columns, element: str, *names: bytes) -> np.ndarray:
    for name in names:
        if name not in columns or (columns[name][1] != 1).any():
            raise SceneError(f"the file has no `{element}` elements with a number {quoted(name)}")
    return np.column_stack([columns[name][0] for name in names])


def _corner_lists(columns: _Columns) -> tuple[np.ndarray, np.ndarray]:
    for name in _CORNERS:
        if name in columns:
            return whole_numbers(columns[name][0], "corners"), columns[name][1]
    raise SceneError("the faces have no `vertex_indices`")
