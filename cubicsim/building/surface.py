"""The contact surface: its trees, its margins, and which bodies pass through which."""

from typing import Any

import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.building.ordering import aligned_places
from cubicsim.collision.tree import EMPTY, FAN, MOST_LEVELS, Tree
from cubicsim.description.description import Description
from cubicsim.description.surface import Surface as SceneSurface
from cubicsim.description.tears import has_weak_seams
from cubicsim.linalg.indexing import NOWHERE
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.topology import components, unique_edges
from cubicsim.model.model import Surface

_MARGIN = 0.2  # of a vertex's shortest edge: more would make candidates of a mesh's own neighbours
_FAR = 1e30


def assemble(
    description: Description, numbering: Numbering, measure: np.ndarray
) -> tuple[Surface, np.ndarray]:
    """Also returns which vertices a plane can touch."""
    bodies = description.bodies
    points = np.concatenate([body.mesh.points for body in bodies])
    sizes = [len(body.mesh.points) for body in bodies]
    row = np.repeat([numbering.row[body.name] for body in bodies], sizes)
    triangles = np.concatenate([body.mesh.triangles + numbering.first_vertex[body.name] for body in bodies])
    lines = np.concatenate([body.mesh.edges + numbering.first_vertex[body.name] for body in bodies])
    edges = np.concatenate([unique_edges(triangles), lines])
    on_surface = np.unique(edges)
    # A segment is also a triangle of no area, for points to touch, and so is a grain.
    leaves = [
        on_surface[:, None].repeat(3, axis=1),
        np.concatenate([triangles, lines[:, [0, 1, 1]]]),
        edges[edges[:, 0] != edges[:, 1]][:, [0, 1, 1]],
    ]

    collider = np.repeat([body.kind == "collider" for body in bodies], sizes)
    margin = margins(description, edges)
    shapes = [body.rest_points for body in bodies], [body.mesh.points for body in bodies]
    centred = np.stack([np.concatenate([own - own.mean(axis=0) for own in shape]) for shape in shapes])
    reference = np.pad(centred, ((0, 0), (0, 0), (0, 1)))
    # Inner vertices too: a crushed body's may come out through its own surface.
    rigid = np.repeat([body.kind == "rigid" for body in bodies], sizes)
    exposed = (np.isin(np.arange(len(points)), on_surface) | ((measure > 0) & ~rigid)) & ~collider
    tree = _tree(points, row, leaves, labels(description, numbering, len(points)))
    fields: list[Any] = [
        row,
        measure,
        margin,
        start_gaps(description),
        reference,
        *exception_table(description, numbering),
        _excused(description, numbering),
    ]
    return Surface(tree, *fields), exposed


def margins(description: Description, edges: np.ndarray) -> np.ndarray:
    """How far each vertex may stray before pairs are looked for again."""
    bodies, sizes = description.bodies, [len(body.mesh.points) for body in description.bodies]
    points = np.concatenate([body.mesh.points for body in bodies])
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    diameters = np.repeat([2 * body.radius for body in bodies], sizes)
    lengths = np.where(edges[:, 0] == edges[:, 1], diameters[edges[:, 0]], lengths)
    shortest = np.full(len(points), lengths.max())
    np.minimum.at(shortest, edges.ravel(), lengths.repeat(2))
    still = np.repeat([body.kind == "collider" and body.script is None for body in bodies], sizes)
    typical = _typical(shortest, np.repeat(np.arange(len(bodies)), sizes), np.unique(edges))
    return np.where(still, 0, _MARGIN * np.clip(shortest, 0.5 * typical, 2 * typical))


def _excused(description: Description, numbering: Numbering) -> np.ndarray | None:
    """Scenes with attachments share a program, whether or not any overlaps."""
    if not description.attachments and not description.overlaps:
        return None
    surface = SceneSurface(description)
    return np.array([*(numbering.row[name] for name in surface.names), -1])[surface.excused]


def start_gaps(description: Description) -> np.ndarray:
    """Pairs within one mesh are left out: their range is never more than their distance at the start."""
    surface, d_hat = SceneSurface(description), description.settings.gap
    gaps, count = np.full(len(surface.points), _FAR), len(surface.bodies)
    for plane in description.planes:
        heights = (surface.points - plane.point) @ plane.normal - surface.offset
        near = surface.collides[surface.number_of[plane.name], surface.body_of] & (heights < d_hat)
        gaps[near] = np.minimum(gaps, heights)[near]
    collides = surface.collides[:count, :count] & ~surface.within_meshes
    if collides.any():
        close = find_close_pairs(
            surface.points,
            surface.triangles,
            surface.lines,
            surface.offset + d_hat / 2,
            body_of=surface.body_of,
            collides=collides,
        )
        for pairs in close:
            for vertices in (pairs.first_vertices, pairs.second_vertices):
                np.minimum.at(gaps, vertices, (pairs.distance - pairs.offset + d_hat)[:, None])
    return np.where(gaps > 0, gaps, _FAR)  # what overlaps, as a seam does, makes no contact


def _typical(shortest: np.ndarray, row: np.ndarray, on_surface: np.ndarray) -> np.ndarray:
    """The geometric mean over each vertex's body."""
    count = np.bincount(row[on_surface], minlength=row.max() + 1)
    return np.exp(
        np.bincount(row[on_surface], np.log(shortest[on_surface]), row.max() + 1) / np.maximum(count, 1)
    )[row]


def labels(description: Description, numbering: Numbering, count: int) -> np.ndarray:
    """What shares a label doesn't collide: a vertex, a seam, a body with no self-contact, all colliders.

    Seams that can part are labelled as they go.
    """
    seams = [
        stitch.vertices + [numbering.first_vertex[name] for name in stitch.bodies]
        for stitch in (() if has_weak_seams(description) else description.stitches)
    ]
    joined = components(count, *np.concatenate([np.zeros((0, 2), np.int64), *seams]).T).astype(np.int64)
    renamed = np.arange(count + 1)
    for body in description.bodies:
        own = joined[numbering.first_vertex[body.name] :][: len(body.mesh.points)]
        if body.kind in ("collider", "rigid") or not body.self_contact:
            renamed[own] = count if body.kind == "collider" else own[0]
    return renamed[joined]


def exception_table(description: Description, numbering: Numbering) -> tuple[np.ndarray, np.ndarray]:
    entries = [
        (joint.bodies, -1) for joint in description.joints if set(joint.bodies) <= numbering.row.keys()
    ]
    entries += [
        (pair.bodies, index + 1 if pair.collide else -1) for index, pair in enumerate(description.pairs)
    ]
    entries += [((body.name, other), -1) for body in description.bodies for other in body.passes_through]
    ghosts = [numbering.row[body.name] for body in description.bodies if body.ghost]
    named = sorted({numbering.row[name] for names, _ in entries for name in names} | {*ghosts})
    group = np.zeros(len(numbering.row), np.int64)
    group[named] = 1 + np.arange(len(named))
    table = np.zeros((len(named) + 1, len(named) + 1), np.int64)
    for names, entry in entries:
        a, b = (group[numbering.row[name]] for name in names)
        table[a, b] = table[b, a] = -1 if table[a, b] < 0 else entry
    table[group[ghosts]] = table[:, group[ghosts]] = -1
    return group, table


def _tree(points: np.ndarray, body: np.ndarray, kinds: list[np.ndarray], labels: np.ndarray) -> Tree:
    """Three trees of one depth, over the points, the triangles and the edges, numbered level by level."""
    padded = []
    for leaves in kinds:
        places, count = aligned_places(points[leaves].mean(axis=1), body[leaves[:, 0]])
        padded.append(np.full((count, 3), len(points)))
        padded[-1][places] = leaves
    leaves = np.concatenate(padded)
    levels = [np.append(labels, EMPTY)[leaves].reshape(-1, FAN, 3)]
    sizes = [len(part) // FAN for part in padded]
    first_child, first_group = [np.arange(len(levels[0])) * FAN], 0
    while max(sizes) > 1:
        below = levels[-1].reshape(len(levels[-1]), -1)
        highest = below.max(axis=1)
        shared = np.where(((below == highest[:, None]) | (below == EMPTY)).all(axis=1), highest, -1)
        rows = []
        for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
            index = np.arange(-(-size // FAN) * FAN)
            rows.append(np.where(index < size, start + index, len(below)).reshape(-1, FAN))
        children = np.concatenate(rows)
        first_child.append(first_group + children[:, 0])
        levels.append(np.append(shared, EMPTY)[children][..., None].repeat(3, axis=2))
        first_group, sizes = first_group + len(below), [len(part) for part in rows]
    roots = first_group + np.array([[0, 2], [1, 2]])
    fields: list[Any] = [
        np.where(leaves < len(points), leaves, NOWHERE).T,
        np.concatenate(levels).swapaxes(1, 2),
        np.concatenate(first_child),
        np.cumsum([0, *map(len, levels), *[0] * (MOST_LEVELS - len(levels))]),
        len(levels),
        roots,
    ]
    return Tree(*fields)
