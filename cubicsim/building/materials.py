"""The elements of each kind of deformable body."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cubicsim.description.description import Body
from cubicsim.description.masses import cell_volumes, simplices

_SOFT = 0.5
_FEW = 256  # triangles, whose whole Hessian costs less than a second program to compile
_EDGE_SHARE = 17 / 36  # of a diagonal's, at which a cubic cell of 28 springs is isotropic


class Group(NamedTuple):
    energy: str
    corners: np.ndarray  # (elements, corners)
    shape: Any = None  # with the elements along its last axis


def groups(body: Body, clamped: np.ndarray, dt: float) -> Iterator[Group]:
    """`clamped` marks the vertices that are pinned for good."""
    elements, sizes = simplices(body)
    corners = elements.shape[1]
    if body.kind in ("springs", "rod"):
        yield _springs(body, elements, sizes)
    else:
        yield Group("solid" if corners == 4 else "membrane", elements)
    if corners == 3:
        hinges = _hinges(elements, sizes, clamped)
        yield (
            hinges._replace(energy="soft_bending")
            if len(sizes) > _FEW and _bends_softly(body, sizes, dt)
            else hinges
        )
    if corners == 2:
        yield _bends(elements, sizes, clamped)
    if body.strain_limit is not None:
        yield Group("shell_limit" if corners == 3 else "rod_limit", elements)


def _springs(body: Body, elements: np.ndarray, sizes: np.ndarray) -> Group:
    """A net has Young's modulus E when each simplex gives each of its edges k·L² = E·volume."""
    pairs = np.array(list(combinations(range(elements.shape[1]), 2)))
    shares = np.ones(len(pairs))
    if len(body.mesh._cells) and len(body.mesh.tets):
        elements, sizes, pairs = (
            body.mesh._cells,
            cell_volumes(body),
            np.array(list(combinations(range(8), 2))),
        )
        shares = np.where(np.isin(pairs[:, 0] ^ pairs[:, 1], (1, 2, 4)), _EDGE_SHARE, 1)
        shares *= 6 / shares.sum()
    ends, count = np.sort(elements[:, pairs].reshape(-1, 2)), len(body.rest_points)
    keys, spring = np.unique(ends[:, 0] * count + ends[:, 1], return_inverse=True)
    return Group(
        "springs",
        np.stack(np.divmod(keys, count), axis=1),
        np.bincount(spring, np.outer(sizes, shares).ravel()),
    )


def _bends_softly(body: Body, areas: np.ndarray, dt: float) -> bool:
    """Whether even the finest wrinkle is held more by inertia than by bending."""
    corners = body.rest_points[body.mesh.triangles]
    heights = 2 * areas / np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    return bool(
        body.young * body.thickness**2 * dt * (dt + body.damping) < _SOFT * body.density * heights.min() ** 4
    )


def _hinges(triangles: np.ndarray, areas: np.ndarray, clamped: np.ndarray) -> Group:
    ends = np.sort(triangles[:, [[1, 2], [2, 0], [0, 1]]].reshape(-1, 2))
    keys = ends[:, 0] * len(clamped) + ends[:, 1]
    order = np.argsort(keys, kind="stable")
    across = np.arange(len(keys))
    meeting = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    across[order[meeting + 1]], across[order[meeting]] = order[meeting], order[meeting + 1]
    # A hinge is shared by area, except that a triangle held flat by pins takes none of it.
    bending = np.repeat(np.where(clamped[triangles].all(axis=1), 1e-6 * areas, areas), 3)
    hinged = across != np.arange(len(keys))
    shares = np.where(hinged, bending / (bending + bending[across]), 0)
    return Group(
        "shell_bending",
        np.hstack([triangles, triangles.ravel()[across].reshape(-1, 3)]),
        shares.reshape(-1, 3).T,
    )


def _bends(edges: np.ndarray, lengths: np.ndarray, clamped: np.ndarray) -> Group:
    order = np.argsort(edges.ravel(), kind="stable")
    joint, far, segment = edges.ravel()[order], edges[:, ::-1].ravel()[order], order // 2
    halves = np.where(clamped[edges].all(axis=1), 1e-6, 0.5) * lengths  # a clamped segment doesn't bend
    found = [np.zeros((0, 2), np.int64)]
    for apart in range(1, np.bincount(joint).max()):
        first = np.flatnonzero(joint[apart:] == joint[:-apart])
        found.append(np.stack([first, first + apart], axis=1))
    a, b = np.concatenate(found).T
    loose = ~(clamped[joint[a]] & clamped[far[a]] & clamped[far[b]])
    a, b = a[loose], b[loose]
    return Group(
        "rod_bending", np.stack([joint[a], far[a], far[b]], axis=1), halves[segment[a]] + halves[segment[b]]
    )
