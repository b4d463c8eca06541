"""Tying points to a mesh that does not have them as vertices."""

import numpy as np

_CANDIDATES = 16
_BATCH = 20_000


def embed(queries: np.ndarray, points: np.ndarray, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query, four vertices and their weights: of the tetrahedron or triangle that best holds it.

    Tetrahedra give the query back exactly, even from outside. Triangles give a point on them.
    """
    from scipy.spatial import KDTree  # slow to import

    corners = points[elements]
    sides = corners[:, 1:] - corners[:, :1]
    inverses, tree = np.linalg.pinv(sides), KDTree(corners.mean(axis=1))
    anchors, weights = [], []
    for batch in np.array_split(queries, 1 + len(queries) // _BATCH):
        near = tree.query(batch, [*range(1, 1 + min(_CANDIDATES, len(elements)))])[1]
        others = np.einsum("qni,qnik->qnk", batch[:, None] - corners[near, 0], inverses[near])
        exact = np.concatenate([1 - others.sum(axis=2, keepdims=True), others], axis=2)
        within = exact.clip(0) / exact.clip(0).sum(axis=2, keepdims=True)
        misses = np.linalg.norm(np.einsum("qnk,qnki->qni", within, corners[near]) - batch[:, None], axis=2)
        best = np.arange(len(batch)), misses.argmin(axis=1)
        anchors.append(elements[near[best]])
        weights.append((exact if elements.shape[1] == 4 else within)[best])
    spare = ((0, 0), (0, 4 - elements.shape[1]))
    return np.pad(np.vstack(anchors), spare, "edge"), np.pad(np.vstack(weights), spare)
