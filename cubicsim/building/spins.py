"""The nodes that hold the spins of a rod's segments. `engine/dofs/spins.py` moves them."""

import numpy as np

from cubicsim.description.description import Body
from cubicsim.description.masses import simplices

TRACE = 1e-6  # of its segment's rotary inertia, that such a node has as mass. Any at all makes it free.


def spin_vertices(body: Body) -> np.ndarray:
    """For each of those nodes, the vertex that it rides on."""
    return body.mesh.edges[:, 0] if body.twist else np.zeros(0, np.int64)


def spin_measures(body: Body) -> np.ndarray:
    lengths = simplices(body)[1]
    return TRACE * np.minimum(body.radius**2 / (2 * lengths), lengths)


def unrolled(body: Body, points: np.ndarray) -> np.ndarray:
    """The points by which to order a body's nodes. A rod's lie along it, each spin beside its vertex.

    The preconditioner's patches are then pieces of wire, and not bits of a coil's neighbouring turns.
    """
    if not len(riders := spin_vertices(body)):
        return points
    from scipy.sparse import coo_array  # slow to import
    from scipy.sparse.csgraph import depth_first_order

    edges, count = body.mesh.edges, len(body.mesh.points)
    used, degrees = np.unique(edges, return_counts=True)
    # One more vertex leads to all, so that one walk takes in every piece. It goes to loose ends first.
    label = np.zeros(count, np.int64)
    label[used[np.argsort(degrees > 1, kind="stable")]] = np.arange(len(used))
    ends = np.vstack([label[edges], label[edges[:, ::-1]], np.column_stack([0 * used + count, label[used]])])
    graph = coo_array((np.ones(len(ends)), tuple(ends.T)), (count + 1,) * 2).tocsr()
    walk, rank = depth_first_order(graph, count, return_predecessors=False), np.zeros(count + 1)
    rank[walk] = np.arange(len(walk))
    along = np.append(rank[label[used]], rank[label[riders]] + 0.5)
    return points.mean(axis=0) + np.outer(along - along.mean(), [body.radius, 0, 0])
