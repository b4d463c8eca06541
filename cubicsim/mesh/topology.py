"""Mesh connectivity. Each function costs a sort or two."""

from itertools import combinations

import numpy as np

from cubicsim.mesh.mesh import Mesh

# Wound outwards on a tetrahedron of positive volume; face i lies opposite corner i.
TET_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])
TRIANGLE_SIDES = np.array([[0, 1], [1, 2], [2, 0]])


def set_keys(rows: np.ndarray) -> np.ndarray:
    """One integer per row, equal for rows with the same vertex set, in the sorted rows' order."""
    keys = np.zeros(len(rows), dtype=np.int64)
    base = int(rows.max(initial=0)) + 1
    for column in np.sort(rows, axis=1).T:
        if (int(keys.max(initial=0)) + 1) * base >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * base + column
    return keys


def first_occurrences(rows: np.ndarray) -> np.ndarray:
    """The numbers of the rows, in order, that repeat no earlier row's vertices."""
    return np.sort(np.unique(set_keys(rows), return_index=True)[1])


def sharing_counts(rows: np.ndarray) -> np.ndarray:
    """For each row, how many rows hold the same vertices, itself included."""
    _, inverse, counts = np.unique(set_keys(rows), return_inverse=True, return_counts=True)
    return counts[inverse]


def twins(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that hold the same vertices as each other and as no third row."""
    paired = np.flatnonzero(sharing_counts(rows) == 2)
    paired = paired[np.argsort(set_keys(rows[paired]), kind="stable")]
    return paired[0::2], paired[1::2]


def sides(triangles: np.ndarray) -> np.ndarray:
    """Directed edges: row 3t + i runs from corner i of triangle t to the next."""
    return triangles[:, TRIANGLE_SIDES].reshape(-1, 2)


def faces(tets: np.ndarray) -> np.ndarray:
    """Row 4t + i is the face of tetrahedron t opposite its corner i."""
    return tets[:, TET_FACES].reshape(-1, 3)


def boundary_triangles(tets: np.ndarray) -> np.ndarray:
    """The faces that belong to exactly one tetrahedron, wound outwards if the volumes are positive."""
    every = faces(tets)
    return every[sharing_counts(every) == 1]


def boundary_edges(triangles: np.ndarray) -> np.ndarray:
    """The edges that belong to exactly one triangle."""
    every = sides(triangles)
    return every[sharing_counts(every) == 1]


def open_edges(triangles: np.ndarray) -> np.ndarray:
    """The sides at which an odd number of triangles meet."""
    every = sides(triangles)
    return every[sharing_counts(every) % 2 == 1]


def unique_edges(elements: np.ndarray) -> np.ndarray:
    """Each edge of some segments, triangles or tetrahedra once: lower vertex first, rows sorted."""
    every = elements[:, list(combinations(range(elements.shape[1]), 2))].reshape(-1, 2)
    return np.sort(every[np.unique(set_keys(every), return_index=True)[1]], axis=1)


def is_closed(triangles: np.ndarray) -> bool:
    """Whether the surface encloses a volume: an even number of triangles meet at each edge."""
    return len(triangles) > 0 and not len(open_edges(triangles))


def used_vertices(mesh: Mesh) -> np.ndarray:
    """A mask of the vertices that some element uses."""
    used = np.zeros(len(mesh.points), dtype=bool)
    for elements in (mesh.triangles, mesh.tets, mesh.edges):
        used[elements] = True
    return used


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A label from 0 for each of `count` items, shared by those that the links `first`-`second` join."""
    # By hooking and pointer jumping. Importing SciPy's takes a sixth of a small scene's whole run.
    labels = np.arange(count, dtype=np.int64)
    while len(first):
        first, second = labels[first], labels[second]
        np.minimum.at(labels, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(labels, above := labels[labels]):
            labels = above
        apart = labels[first] != labels[second]
        first, second = first[apart], second[apart]
    return (np.cumsum(labels == np.arange(count)) - 1)[labels]


def signed_volumes(points: np.ndarray, tets: np.ndarray) -> np.ndarray:
    a, b, c = (points[tets[:, corner]] - points[tets[:, 0]] for corner in (1, 2, 3))
    return np.einsum("ij,ij->i", np.cross(a, b), c) / 6


def positive_tets(points: np.ndarray, tets: np.ndarray) -> np.ndarray:
    """The same tetrahedra, with two corners swapped in those of negative volume."""
    return np.where(signed_volumes(points, tets)[:, None] < 0, tets[:, [0, 1, 3, 2]], tets)


def solid_mesh(points: np.ndarray, tets: np.ndarray) -> Mesh:
    """A mesh of these tetrahedra, made positive, with their outward boundary."""
    tets = positive_tets(points, tets)
    return Mesh(points, triangles=boundary_triangles(tets), tets=tets)


def surface_only(mesh: Mesh) -> Mesh:
    """The mesh without its tetrahedra and their interior points. The other points keep their order."""
    if not len(mesh.tets):
        return mesh
    triangles = boundary_triangles(positive_tets(mesh.points, mesh.tets))
    kept = np.ones(len(mesh.points), dtype=bool)
    kept[mesh.tets] = False
    kept[triangles] = kept[mesh.edges] = True
    number = np.cumsum(kept) - 1
    return Mesh(mesh.points[kept], triangles=number[triangles], edges=number[mesh.edges])
