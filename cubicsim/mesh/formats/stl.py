"""STL, in text and in binary. Corners in the same place become one vertex, in order of appearance."""

import re

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cursor import Cursor, plain_text
from cubicsim.mesh.mesh import Mesh

_HEADER_BYTES = 80
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_ALL_BUT_COORDINATES = re.compile(rb"^[ \t]*(?:vertex|(?:solid|facet|outer|end)[^\n]*)", re.M)


def read(data: bytes) -> Mesh:
    claimed = int.from_bytes(data[_HEADER_BYTES : _HEADER_BYTES + 4], "little")
    # Many binary files start with "solid" too, so the size decides first.
    text = b"" if len(data) == _HEADER_BYTES + 4 + claimed * _FACET.itemsize else plain_text(data)
    if text[:1024].lstrip().lower().startswith(b"solid") and b"\0" not in text[:1024]:
        return _joined(_text_corners(text.lower()))
    limits.check_elements(claimed, "read as binary STL, the header")
    cursor = Cursor(data, "<")
    cursor.position = _HEADER_BYTES + 4
    facets = cursor.records(claimed, _FACET, "triangles")
    if cursor.left >= _FACET.itemsize and data[cursor.position :].strip(b"\0"):
        raise SceneError(f"the header counts {claimed} triangles, but {cursor.left} more bytes follow them")
    return _joined(facets["corners"].reshape(-1, 3).astype(np.float64))


def _text_corners(text: bytes) -> np.ndarray:
    cursor = Cursor(_ALL_BUT_COORDINATES.sub(b"", text))
    facets = len(re.findall(rb"^[ \t]*end ?loop", text, re.M))
    if not re.match(rb"end ?solid", text.rstrip().rpartition(b"\n")[2].lstrip()):
        raise SceneError("the file does not end with `endsolid`: it is cut short")
    corners = cursor.table(3 * facets, "vertices").columns(0, 3)
    if cursor.words():
        raise SceneError(f"there are more vertices than 3 for each of the {facets} facets")
    return corners


def _joined(corners: np.ndarray) -> Mesh:
    order = np.lexsort(corners.T)  # Stable, so each run of equal corners starts with its first.
    ordered = corners[order]
    new = np.ones(len(corners), dtype=bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    first_equal = np.empty(len(corners), dtype=np.int64)
    first_equal[order] = order[new][np.cumsum(new) - 1]
    is_first = first_equal == np.arange(len(corners))
    return Mesh(corners[is_first], (np.cumsum(is_first) - 1)[first_equal].reshape(-1, 3))
