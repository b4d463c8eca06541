"""Makes a linkage's start consistent: on its constraints, and with nothing closer than the skin."""

import warnings
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.lowdim.planar.contacts import Lines, Pairs, contact_rows, separate
from cubicsim.lowdim.planar.mechanism import Mechanism, Pose, Rows, equalities, mass_matrix, pose_at
from cubicsim.lowdim.planar.parts import Link, Vertex

_USERS_FRAME = 5  # of the stack, for warnings: run, simulate, and two functions here


@jax.jit
def _inspect(mechanism: Mechanism, y: Array) -> tuple[Pose, Array, Rows]:
    pose = pose_at(mechanism, y)
    return pose, mass_matrix(mechanism, pose), equalities(mechanism, pose)


def _least_change(mass: np.ndarray, jacobian: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The change with jacobian·change = wanted that has the least kinetic energy."""
    root = np.linalg.inv(np.linalg.cholesky(mass)).T
    return root @ np.linalg.lstsq(jacobian @ root, wanted, rcond=1e-10)[0]


def onto_constraints(mechanism: Mechanism, y: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Projects the starting positions and velocities, with a warning for each that had to change."""
    y = y.copy()
    _, mass, rows = jax.device_get(_inspect(mechanism, y))
    scale = np.sqrt(np.diag(mass))
    if scale.min() == 0 or np.linalg.eigvalsh(mass / scale / scale[:, None])[0] < 1e-12:
        raise SceneError("the linkage can move in a way that moves no mass: give its links mass and inertia")

    def broken(rows: Rows, values: Array | np.ndarray, tolerance: float) -> str:
        failing = ~(np.abs(values) <= tolerance * np.linalg.norm(rows.jacobian, axis=1) + 1e-6 * tolerance)
        return ", ".join(dict.fromkeys(labels[row] for row in np.flatnonzero(failing).tolist()))

    misplaced = broken(rows, rows.values, mechanism.skin)
    for _ in range(200):
        if not broken(rows, rows.values, 1e-2 * mechanism.skin) or not np.isfinite(rows.jacobian).all():
            break
        change = _least_change(mass, rows.jacobian, -rows.values)
        y[0] += change / max(1.0, 2 * np.abs(mechanism.turns @ change).max())
        _, mass, rows = jax.device_get(_inspect(mechanism, y))
    if unmet := broken(rows, rows.values, mechanism.skin):
        raise SceneError(f"no position near the start satisfies {unmet}")
    if misplaced:
        message = f"the starting position breaks {misplaced}, and was projected onto the constraints"
        warnings.warn(message, stacklevel=_USERS_FRAME - 1)
    speeds = rows.jacobian @ y[1]
    if moving := broken(rows, speeds, 1e-9 * np.abs(y[1]).max()):
        message = f"the starting velocity breaks {moving}, and was projected onto the constraints"
        warnings.warn(message, stacklevel=_USERS_FRAME - 1)
    y[1] += _least_change(mass, rows.jacobian, -speeds)
    return y


def separate_touching(
    mechanism: Mechanism, y: np.ndarray, pairs: Pairs, vertices: Sequence[Vertex], links: Sequence[Link]
) -> tuple[np.ndarray, Pairs]:
    """Separates by one skin the pairs that start in contact, and drops those that are tied together."""
    from scipy.optimize import nnls

    pose, mass, held = jax.device_get(_inspect(mechanism, y))
    lines = jax.device_get(jax.jit(separate)(mechanism, pose, pairs))
    close = np.flatnonzero(lines.distances < mechanism.skin)
    _warn_of_crossings(np.asarray(pose.points).T, pairs, links, mechanism.skin)
    if not len(close):
        return y, pairs
    touching = _facing_outwards(mechanism, pose, lines.take(close), links)
    rows = jax.device_get(jax.jit(contact_rows)(mechanism, pose, touching))
    # In coordinates in which the mass matrix is the identity, and within what the constraints allow.
    root = np.linalg.inv(np.linalg.cholesky(mass)).T
    allowed = root - root @ np.linalg.pinv(held.jacobian @ root, rcond=1e-10) @ held.jacobian @ root
    ways = rows.jacobian @ allowed
    mobility = np.linalg.norm(pose.jacobian @ root, axis=2).max()
    loose = np.linalg.norm(ways, axis=1) > 1e-6 * mobility
    if loose.any():
        # Lawson and Hanson's least-distance problem: the shortest z with ways·z ≥ depths.
        system = np.vstack([ways[loose].T / mobility, -rows.values[loose] / mechanism.skin])
        target = np.eye(len(system))[-1]
        weights, misfit = nnls(system, target)
        if misfit < 1e-4:
            jammed = touching.take(np.flatnonzero(loose)[np.argmax(weights)]).pairs
            raise SceneError(
                f"the vertex {vertices[int(jammed.vertices)].name!r} starts jammed against the link "
                f"{links[int(jammed.links)].name!r}: leave some room"
            )
        residual = system @ weights - target
        y = np.stack([y[0] - allowed @ residual[:-1] / residual[-1] * mechanism.skin / mobility, y[1]])
    return y, Pairs(*(np.delete(column, close[~loose]) for column in pairs))


def _facing_outwards(mechanism: Mechanism, pose: Pose, lines: Lines, links: Sequence[Link]) -> Lines:
    """A vertex right on an edge is on neither side, so it takes the side on which its own links lie."""
    points, directions = np.asarray(pose.points).T, np.asarray(pose.directions).T
    inward = np.zeros_like(points)
    for link, direction in zip(links, directions, strict=True):
        inward[link.start.index] += direction
        inward[link.end.index] -= direction
    normals, offsets = np.array(lines.normals), np.array(lines.offsets)
    for pair in np.flatnonzero(lines.distances < 1e-2 * mechanism.skin):
        vertex, link = int(lines.pairs.vertices[pair]), links[int(lines.pairs.links[pair])]
        tangent = directions[link.index]
        frame = np.array([tangent, [-tangent[1], tangent[0]]])
        along = tangent @ (points[vertex] - points[link.start.index])
        corner = link.start if along < link.length / 2 else link.end
        at_corner = min(along, link.length - along) < mechanism.skin
        # On a tie, as for a stick that lies flat, the moving body goes above, or else towards the centre.
        tie_break = np.array([0.0, 1e-3]) + 1e-5 * np.tanh(points.mean(axis=0) - points[vertex]) + 1e-7
        tie_break *= 1 if np.any(pose.jacobian[:, vertex]) else -1
        behind = inward[corner.index] if at_corner else inward[link.start.index] + inward[link.end.index]
        away = frame @ (inward[vertex] - behind * (1.0 if at_corner else 0.1) + tie_break)
        if not at_corner or away[0] * (along - link.length / 2) < 0:
            away[0] = 0.0
        normals[:, pair] = away / np.hypot(*away)
        offsets[pair] = normals[0, pair] * (link.length if corner is link.end else 0.0)
    skins = np.full(len(offsets), mechanism.skin)
    return Lines(lines.pairs, *jax.device_put((normals, offsets, lines.distances, skins)))


def _warn_of_crossings(points: np.ndarray, pairs: Pairs, links: Sequence[Link], skin: float) -> None:
    ends = np.array([(link.start.index, link.end.index) for link in links])
    start, along = points[ends[:, 0]], points[ends[:, 1]] - points[ends[:, 0]]
    normals = along[:, ::-1] * [-1, 1] / np.hypot(*along.T)[:, None]
    sides = np.einsum("ed,lekd->lek", normals, points[ends][:, None] - start[None, :, None])
    straddles = (sides.min(axis=2) < -skin) & (sides.max(axis=2) > skin)
    collides = np.zeros((len(points), len(links)), bool)
    collides[pairs.vertices, pairs.links] = True
    for first, second in np.argwhere(straddles & straddles.T & collides[ends].any(axis=1))[:1]:
        message = f"the links {links[first].name!r} and {links[second].name!r} cross at the start"
        warnings.warn(f"{message}, and will stay tangled", stacklevel=_USERS_FRAME)
