"""The cell types that VTK's legacy and XML formats share."""

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import BRICK, POINT, PRISM, PYRAMID, QUAD, SEGMENT, TET, TRIANGLE, Cells
from cubicsim.mesh.formats.cursor import spans

POLYLINE, STRIP, POLYGON = 4, 6, 7
_CODES = {
    POINT: (1, 2),
    SEGMENT: (3, 21, 35, 68),
    TRIANGLE: (5, 22, 34, 69),
    QUAD: (8, 9, 23, 28, 70),
    TET: (10, 24, 71),
    PYRAMID: (14, 27),
    PRISM: (13, 26, 32, 73),
    BRICK: (11, 12, 25, 29, 72),
}
_SHAPES = {code: shape for shape, codes in _CODES.items() for code in codes}
_FIRST_ORDER = (1, 3, 5, 8, 9, 10, 11, 12, 13, 14)
_EMPTY, _PIXEL, _VOXEL = 0, 8, 11  # Pixels and voxels list their corners row by row.


def add_cells(cells: Cells, types: np.ndarray, nodes: np.ndarray, offsets: np.ndarray) -> None:
    """Cell i has `nodes[offsets[i]:offsets[i + 1]]`."""
    starts, counts = offsets[:-1], np.diff(offsets)
    if len(types) != len(counts):
        raise SceneError(f"there are {len(counts)} cells but {len(types)} cell types")
    if (counts < 0).any() or (offsets < 0).any() or (offsets > len(nodes)).any():
        raise SceneError("the cells' offsets do not fit their list of vertices")
    lists = {POLYLINE: cells.add_polylines, STRIP: cells.add_strips, POLYGON: cells.add_faces}
    for code in np.unique(types[types != _EMPTY]).tolist():
        which = np.flatnonzero(types == code)
        if code in lists:
            lists[code](nodes[spans(starts[which], counts[which])], counts[which])
            continue
        if code not in _SHAPES:
            raise SceneError(
                f"cell {which[0]} has VTK's type {code}, which is not read; cut it into simplices"
            )
        shape = _SHAPES[code]
        most = shape.corners if code in _FIRST_ORDER else len(nodes)
        if (wrong := which[(counts[which] < shape.corners) | (counts[which] > most)]).size:
            raise SceneError(
                f"cell {wrong[0]} has {counts[wrong[0]]} vertices, which does not fit type {code}"
            )
        corners = np.array([0, 1, 3, 2, 4, 5, 7, 6]) if code in (_PIXEL, _VOXEL) else np.arange(8)
        cells.add(shape, nodes[starts[which, None] + corners[: shape.corners]])
