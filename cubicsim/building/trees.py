"""The trees of the broad phase."""

import numpy as np

from cubicsim.building.levels import Levels, Tables
from cubicsim.building.nodes import Nodes, in_patches
from cubicsim.building.surface import Touching
from cubicsim.engine.collision import tree
from cubicsim.engine.scene import Range
from cubicsim.kernel.tables import TILE


def assemble(nodes: Nodes, touching: Touching) -> Tables:
    meshes, edges = nodes.meshes, touching.edges
    # A segment is also a triangle of no area, for points to touch, and so is a sphere.
    kinds = [
        np.unique(edges)[:, None].repeat(3, axis=1),
        np.concatenate([touching.triangles, touching.lines[:, [0, 1, 1]]]),
        edges[edges[:, 0] != edges[:, 1]][:, [0, 1, 1]],
    ]
    owners, levels = [nodes.body[leaves[:, 0]] for leaves in kinds], Levels()
    counts = np.stack([np.bincount(own, minlength=meshes) for own in owners], axis=1)
    firsts = np.array([levels.add(*own) for own in counts.tolist()])
    levels.skip(len(nodes.description.planes))
    sums = [np.bincount(nodes.body + 1, own, meshes + 1)[1:] for own in (*nodes.points.T, None)]
    body_leaves = in_patches(
        np.stack(sums[:3], axis=1) / sums[3][:, None], np.zeros(meshes, int), levels.add(meshes)
    )

    parents, count = np.array(levels.parents), TILE * len(levels.parents)
    corners, body, children = np.zeros((count, 3), np.int64), np.full(count, -1), np.full(count, -1)
    children[parents[parents >= 0]] = np.flatnonzero(parents >= 0)
    for leaves, own, first in zip(kinds, owners, firsts.T, strict=True):
        places = in_patches(nodes.points[leaves].mean(axis=1), own, first)
        corners[places], body[places] = leaves, own
    body[body_leaves] = np.arange(meshes)
    return levels.tables(tree.LEVELS) | {
        tree.ALL.ranges: Range(*levels.spans(0, -1).T),
        tree.TOP: levels.spans(-1, -1)[:, 0],
        tree.BODY_LEAF: body_leaves,
        tree.CHILDREN: children,
        tree.ROOT: np.where((body >= 0) | (children >= 0), np.repeat(levels.trees, TILE), -1),
        tree.LEAF: tree.Leaf(corners, body),
        tree.LABELS: touching.labels()[corners],
        tree.BOX: tree.Box(np.full((count, 2, 3), np.inf), np.full((count, 2, 3), -np.inf)),
    }
