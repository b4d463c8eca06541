"""TetGen's pair of .node and .ele files, and the same pair from Triangle."""

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.cells import TET, TRIANGLE, Cells
from cubicsim.mesh.formats.cursor import Cursor, plain_text, whole_numbers, without_comments
from cubicsim.mesh.mesh import Mesh

_SHAPES = {3: TRIANGLE, 6: TRIANGLE, 4: TET, 10: TET}


def read(node_data: bytes, element_data: bytes) -> Mesh:
    nodes = _rows(node_data, ".node", "vertices", limits.MAX_VERTICES, (3, 2))
    elements = _rows(element_data, ".ele", "elements", limits.MAX_ELEMENTS, (4, 10, 3, 6))
    cells = Cells(nodes[:, 1:], names=whole_numbers(nodes[:, 0], "vertex numbers"))
    cells.add(_SHAPES[elements.shape[1] - 1], whole_numbers(elements[:, 1:], "corners"))
    return cells.mesh()


def _rows(data: bytes, suffix: str, what: str, limit: int, widths: tuple[int, ...]) -> np.ndarray:
    """Each row's own number, and as many values as the header says: the first of `widths` if it doesn't."""
    cursor = Cursor(without_comments(plain_text(data)))
    try:
        header = cursor.words() or [b""]
        count = cursor.count_from(header[0])
        limits.check_limit(count, limit, what, "the header")
        width = cursor.count_from(header[1]) if len(header) > 1 else widths[0]
        if width not in widths:
            raise SceneError(f"the header's second number must be one of {sorted(widths)}, not {width}")
        rows = cursor.table(count, what).columns(0, 1 + width)
        if cursor.words():
            raise cursor.fail(f"more follows the {count} {what} that the header counts", cursor.position - 1)
    except SceneError as error:
        raise SceneError(f"in the {suffix} file: {error}") from None
    return rows
