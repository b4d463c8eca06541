"""A sketch's constraints: their errors, forces and stiffness.

The derivatives are written out, because nested automatic ones take several times as long to compile.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.lowdim.planar.vectors import cross, dot, heading, left_of, turned

LENGTH, DIRECTION, ANGLE = range(3)

# How the measured line, and the line that an ANGLE starts from, depend on a constraint's four ends.
_SIGNS = np.array([[-1.0, 1.0, 0.0, 0.0], [0.0, 0.0, -1.0, 1.0]])


class Springs(NamedTuple):
    """A sketch as arrays. Coordinates are flat: x and y of the first point, then of the second."""

    kinds: np.ndarray  # (constraints,) LENGTH, DIRECTION or ANGLE
    ends: np.ndarray  # (4, constraints): the line that is measured, then the one that an ANGLE starts from
    targets: np.ndarray  # (constraints,) m or rad
    stiffness: np.ndarray  # (constraints,) N/m or N m/rad
    damping: np.ndarray  # (constraints,) N s/m or N m s/rad
    masses: np.ndarray  # (coordinates,) kg
    free: np.ndarray  # (coordinates,) bool
    drag: float  # 1/s
    size: float  # m: a typical length
    softest: float  # N/m
    stiffest: float  # N/m


class Strains(NamedTuple):
    """Only a length of 0 has a second error: as a vector, its error is smooth at rest."""

    errors: Array  # (2, constraints) m or rad
    gradients: Array  # (2, 8, constraints): the errors' gradients in the four ends' coordinates
    hessians: Array  # (8, 8, constraints): the first error's Hessian
    levers: Array  # (2, 2, constraints) m: the lines that torsion springs act on; 0 for the others


def _coordinates(springs: Springs) -> Array:
    return (2 * springs.ends[:, None] + jnp.arange(2)[:, None]).reshape(8, len(springs.kinds))


def strains_at(springs: Springs, x: Array) -> Strains:
    count = len(springs.kinds)
    lines = jnp.einsum("le,edc->dlc", _SIGNS, x[_coordinates(springs)].reshape(4, 2, count))
    is_length = springs.kinds == LENGTH
    is_join = is_length & (springs.targets == 0)
    used = jnp.stack([~is_join, springs.kinds == ANGLE])
    distances = jnp.sqrt(dot(lines, lines))
    directed = used & (distances > 1e-14 * springs.size)
    inverse = jnp.where(directed, 1 / distances, 0.0)
    along = jnp.where(directed, lines * inverse, jnp.array([1.0, 0.0])[:, None, None])
    across = left_of(along)
    wanted = turned(along[:, 1], heading(springs.targets))
    angle = jnp.arctan2(cross(wanted, along[:, 0]), dot(wanted, along[:, 0]))  # wraps at ±π

    sense = jnp.array([[1.0], [-1.0]]) * inverse
    gradient = jnp.where(is_length, along * directed, across * sense)
    twist = -(along * across[:, None] + across * along[:, None]) * sense * inverse
    curvature = jnp.where(is_length, across * across[:, None] * inverse, twist)
    first = jnp.array([[1.0], [0.0]])
    errors = first * jnp.where(is_length, distances[0] - springs.targets, angle)
    gradients = first[..., None] * jnp.einsum("le,dlc->edc", _SIGNS, gradient).reshape(8, count)
    return Strains(
        jnp.where(is_join, lines[:, 0], errors),
        jnp.where(is_join, np.kron(_SIGNS[0], np.eye(2))[..., None], gradients),
        jnp.einsum("lef,ijlc->eifjc", _SIGNS[:, None] * _SIGNS[..., None], curvature).reshape(8, 8, count),
        lines * (directed & ~is_length),
    )


def rates_of(springs: Springs, strains: Strains, v: Array) -> Array:
    """How fast the errors change."""
    return jnp.sum(strains.gradients * v[_coordinates(springs)], axis=1)


def force_of(springs: Springs, strains: Strains, tensions: Array) -> Array:
    """On the free coordinates, from a tension for each error."""
    local = jnp.sum(strains.gradients * tensions[:, None], axis=0)
    return springs.free * jnp.zeros(len(springs.free)).at[_coordinates(springs)].add(-local)


def hessian(
    springs: Springs, strains: Strains, stiffness: Array | np.ndarray, tensions: Array, diagonal: Array
) -> Array:
    """Minus the derivative of the force, as a dense matrix with the fixed coordinates left out of it."""
    blocks = stiffness * jnp.sum(strains.gradients[:, None] * strains.gradients[:, :, None], axis=0)
    blocks += tensions[0] * strains.hessians
    index = _coordinates(springs)
    matrix = jnp.diag(diagonal).at[index[:, None], index].add(blocks)
    return jnp.where(springs.free & springs.free[:, None], matrix, springs.softest * jnp.eye(len(matrix)))
