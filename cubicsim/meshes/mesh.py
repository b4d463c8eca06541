"""The mesh that every body is made from."""

import numpy as np
from numpy.typing import ArrayLike


class Mesh:
    """Points, with the triangles, tetrahedra and line segments that join them."""

    def __init__(
        self,
        points: ArrayLike,
        triangles: ArrayLike | None = None,
        tets: ArrayLike | None = None,
        edges: ArrayLike | None = None,
    ) -> None:
        self.points = np.array(points, dtype=np.float64)
        self.triangles = _indices(triangles, 3)
        self.tets = _indices(tets, 4)
        self.edges = _indices(edges, 2)
        # A box's cells, corner 4i + 2j + k at (i, j, k): springs on them favour no corner.
        self._cells = _indices(None, 8)


def _indices(rows: ArrayLike | None, width: int) -> np.ndarray:
    return np.array([] if rows is None else rows, dtype=np.int64).reshape(-1, width)
