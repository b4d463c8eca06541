"""The trees of the broad phase."""

import numpy as np

from cubicsim.building.surface import labels
from cubicsim.engine.collision import tree
from cubicsim.engine.scene import Range
from cubicsim.engine.setup.levels import Levels, Tables
from cubicsim.engine.setup.nodes import Nodes, in_patches
from cubicsim.kernel.tables import TILE


def assemble(nodes: Nodes, edges: np.ndarray) -> Tables:
    surface, meshes = nodes.surface, len(nodes.description.bodies)
    # A segment is also a triangle of no area, for points to touch.
    kinds = [
        np.unique(edges)[:, None].repeat(3, axis=1),
        np.concatenate([surface.triangles, surface.lines[:, [0, 1, 1]]]),
        edges[:, [0, 1, 1]],
    ]
    owners, levels = [surface.body_of[leaves[:, 0]] for leaves in kinds], Levels()
    counts = np.stack([np.bincount(own, minlength=meshes) for own in owners], axis=1)
    firsts = np.array([levels.add(*own) for own in counts.tolist()])
    levels.skip(len(nodes.description.planes))
    centres = np.add.reduceat(surface.points, surface.starts[:-1]) / np.diff(surface.starts)[:, None]
    body_leaves = in_patches(centres, np.zeros(meshes, int), levels.add(meshes))

    parents, count = np.array(levels.parents), TILE * len(levels.parents)
    corners, body, children = np.zeros((count, 3), np.int64), np.full(count, -1), np.full(count, -1)
    children[parents[parents >= 0]] = np.flatnonzero(parents >= 0)
    for leaves, own, first in zip(kinds, owners, firsts.T, strict=True):
        places = in_patches(surface.points[leaves].mean(axis=1), own, first)
        corners[places], body[places] = nodes.of_vertex[leaves], own
    body[body_leaves] = np.arange(meshes)
    is_used = (body >= 0) | (children >= 0)
    return levels.tables(tree.LEVELS) | {
        tree.ALL.ranges: Range(*levels.spans(0, -1).T),
        tree.TOP: levels.spans(-1, -1)[:, 0],
        tree.BODY_LEAF: body_leaves,
        tree.CHILDREN: children,
        tree.IN_EDGES: is_used & (np.repeat(levels.trees, TILE) == tree.EDGES),
        tree.LEAF: tree.Leaf(corners, body),
        tree.LABELS: nodes.by_node(labels(nodes.description, nodes.numbering, len(surface.points)))[corners],
        tree.BOX: tree.Box(np.full((count, 2, 3), np.inf), np.full((count, 2, 3), -np.inf)),
    }
