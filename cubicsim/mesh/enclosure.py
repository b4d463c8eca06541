"""Whether points lie inside closed surfaces, by the parity of a ray's crossings."""

import numpy as np

from cubicsim.mesh.box_tree import BoxTree, element_boxes


def points_inside(queries: np.ndarray, points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """A mask of the queries that a closed surface encloses, however it is wound.

    A cavity is outside. A query on the surface may go either way.
    """
    queries = np.asarray(queries, dtype=np.float64).reshape(-1, 3)
    query, _ = triangles_above(queries, np.asarray(points, dtype=np.float64), triangles)
    return np.bincount(query, minlength=len(queries)) % 2 == 1


def triangles_above(
    queries: np.ndarray, points: np.ndarray, triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (query, triangle) pairs in which a ray from the query along +z meets the triangle."""
    coordinates = np.ascontiguousarray(points.T)
    rays = np.concatenate([queries.T, queries.T])
    rays[5] = np.inf
    found = [np.zeros((2, 0), dtype=np.int64)]
    for query, triangle in BoxTree(element_boxes(coordinates, triangles)).overlapping(rays):
        x, y, z = coordinates.take(triangles[triangle].T, axis=1) - rays[:3, None, query]
        x1, y1, x2, y2 = x[[1, 2, 0]], y[[1, 2, 0]], x[[2, 0, 1]], y[[2, 0, 1]]
        weights = x1 * y2 - y1 * x2
        # A ray through an edge or a vertex counts as moved by (ε, ε²), so just one neighbour gets it.
        turns = np.sign(np.where(weights != 0, weights, np.where(y1 != y2, y1 - y2, x2 - x1))).sum(axis=0)
        hit = (np.abs(turns) == 3) & ((weights * z).sum(axis=0) * turns > 0)
        found.append(np.stack([query[hit], triangle[hit]]))
    query, triangle = np.concatenate(found, axis=1)
    return query, triangle
