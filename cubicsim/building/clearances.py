"""The barrier's range for bodies that start closer than it, so that they stay as they were drawn.

Most such pairs begin with their own gap for a range, which then opens. But a body between two others has no
room to make way, and would be pressed hard or lift all that lies on it. So two solid bodies keep
their starting gap as a range if either is hemmed in, or if they touch. A fit, as of a shaft in its bore,
keeps half of it, since its facets come closer as it turns.
"""

from typing import NamedTuple

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.nodes import Nodes
from cubicsim.description.rounds import near_rounds
from cubicsim.engine.collision import candidates
from cubicsim.engine.scene import Range
from cubicsim.mesh.intersections import find_close_pairs

_FAR = 1e30
_OPPOSED = -0.3  # the cosine between two normals
_TOUCHING = 0.11  # of the scene's gap
_FIT = 0.5


class _Close(NamedTuple):
    """Pairs of elements of two sources, a row each."""

    sources: np.ndarray  # (2,)
    gap: np.ndarray  # m
    normal: np.ndarray  # (3,): towards the first


def tables(nodes: Nodes) -> Tables:
    gaps, close = _starting_pairs(nodes)
    return {candidates.START_GAP: gaps} | _ranges(nodes, close)


def _starting_pairs(nodes: Nodes) -> tuple[np.ndarray, _Close]:
    """Also each node's least gap. Within one mesh, the range is never more than the distance at the start."""
    surface, description = nodes.surface, nodes.description
    gaps, count, d_hat = np.full(len(surface.points), _FAR), len(surface.bodies), description.settings.gap
    found, is_used = [], surface.tangible.used
    for number, plane in enumerate(description.planes, count):
        heights = (surface.points - plane.point) @ plane.normal - surface.offset
        near = np.flatnonzero(surface.collides[number, surface.body_of] & is_used & (heights < d_hat))
        gaps[near] = np.minimum(gaps, heights)[near]
        found.append((surface.body_of[near], number, heights[near], plane.normal))
    collides = surface.collides[:count, :count] & ~surface.within_meshes
    if collides.any():
        elements, reach = (surface.tangible.triangles, surface.tangible.lines), surface.offset + d_hat / 2
        for pairs in find_close_pairs(
            surface.points, *elements, reach, body_of=surface.body_of, collides=collides
        ):
            gap, sides = pairs.distance - pairs.offset + d_hat, (pairs.first_vertices, pairs.second_vertices)
            for own in sides:
                np.minimum.at(gaps, own, gap[:, None])
            normals = pairs.separation / np.maximum(pairs.distance, 1 / _FAR)[:, None]
            found.append((*(surface.body_of[own[:, 0]] for own in sides), gap, normals))
    planes = [(plane.point, plane.normal) for plane in description.planes]
    rounds, of_rounds = (
        near_rounds(surface, surface.points, planes, d_hat),
        np.full(len(nodes.cores.lines), _FAR),
    )
    np.minimum.at(gaps, rounds.vertices, rounds.gap[:, None])
    np.minimum.at(of_rounds, rounds.round, rounds.gap)
    found.append(
        (surface.body_of[surface.rounds.first[rounds.round]], rounds.other, rounds.gap, rounds.normal)
    )
    gaps = nodes.by_node(gaps, _FAR)
    gaps[nodes.of_end] = of_rounds[nodes.cores.round]
    rows = [
        _Close(np.column_stack(np.broadcast_arrays(a, b)), gap, np.broadcast_to(normal, (len(gap), 3)))
        for a, b, gap, normal in found
    ]
    close = _Close(*map(np.concatenate, zip(*rows, strict=True)))
    # What overlaps, as a seam does, makes no contact.
    return np.where(gaps > 0, gaps, _FAR), _Close(*(column[close.gap > 0] for column in close))


def _ranges(nodes: Nodes, close: _Close) -> Tables:
    description = nodes.description
    is_solid = [body.kind in ("rigid", "collider") or len(body.mesh.tets) > 0 for body in description.bodies]
    wanted = np.array(is_solid + [True] * len(description.planes))[close.sources].all(axis=1)
    sources, gap, normal = (column[wanted] for column in close)
    sources, gap, normal = (
        np.vstack([sources, sources[:, ::-1]]),
        np.tile(gap, 2),
        np.vstack([normal, -normal]),
    )
    pairs, which = np.unique(nodes.first_body[sources], axis=0, return_inverse=True)
    least = np.full(len(pairs), np.inf)
    np.minimum.at(least, which, gap)
    moves = np.append(~nodes.is_collider, np.zeros(len(description.planes), bool))
    is_hemmed_in = _are_opposed(pairs[which, 0], normal, len(moves)) & moves
    kept = is_hemmed_in[pairs].any(axis=1) | (least < _TOUCHING * description.settings.gap)
    ranges = np.where(_are_opposed(which, normal, len(pairs)), _FIT, 1) * least
    pairs, ranges = pairs[kept], ranges[kept]
    ends = np.searchsorted(pairs[:, 0], np.arange(len(moves) + 1))
    return {
        candidates.CLOSE_TO: Range(ends[:-1], ends[1:]),
        candidates.CLOSE_BODY: np.append(pairs[:, 1], -1),
        candidates.CLOSE_RANGE: np.append(ranges, 0),
    }


def _are_opposed(groups: np.ndarray, normals: np.ndarray, count: int) -> np.ndarray:
    """Whether two of each group's normals are. It goes from one to the furthest from that, and on again."""
    latest, least = np.zeros((count, 3)), np.ones(count)
    latest[groups] = normals
    for _ in range(3):
        cosines = (normals * latest[groups]).sum(axis=1)
        order = np.argsort(-cosines)
        latest[groups[order]] = normals[order]  # the last that is written stays
        np.minimum.at(least, groups, cosines)
    return least < _OPPOSED
