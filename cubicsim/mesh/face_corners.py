"""Which corners of a file's polygons a simulated triangle was cut from."""

import numpy as np

from cubicsim.mesh.authored import Authored


def corners_of(authored: Authored, triangles: np.ndarray) -> np.ndarray:
    """(triangles, 3), into `authored.corners`; -1 for a triangle that lies in no polygon, as after repair."""
    count = 1 + max(triangles.max(initial=0), authored.carriers.max(initial=0))
    faces, rows = np.repeat(np.arange(len(authored.counts)), authored.counts), np.arange(len(triangles))
    keys, first = np.unique(faces * count + authored.carriers[authored.corners], return_index=True)
    from scipy.sparse import csr_array  # slow to import

    of_faces = csr_array((np.ones(len(keys)), (keys % count, keys // count)), (count, len(authored.counts)))
    of_triangles = csr_array(
        (np.ones(triangles.size), (rows.repeat(3), triangles.ravel())), (len(rows), count)
    )
    shared = (of_triangles @ of_faces).tocoo()
    triangle, face = (each[shared.data == 3].astype(np.int64) for each in (shared.row, shared.col))
    corners = np.full(triangles.shape, -1)
    corners[triangle] = first[np.searchsorted(keys, face[:, None] * count + triangles[triangle])]
    return corners
