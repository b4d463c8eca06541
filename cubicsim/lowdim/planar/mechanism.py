"""A linkage in reduced coordinates q, so that no hinge or rigid shape can come apart."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.lowdim.functions import UserFunction
from cubicsim.lowdim.planar.vectors import heading, left_of, turned


class Mechanism(NamedTuple):
    """The points are the vertices, followed by the links' centres."""

    base: np.ndarray  # (2, points); see Track
    slides: np.ndarray  # (2, points, coordinates)
    arms: np.ndarray  # (2, points, coordinates)
    turns: np.ndarray  # (links, coordinates): 1 at the coordinate that the link turns with
    angles: np.ndarray  # (links,) at the start
    lengths: np.ndarray
    starts: np.ndarray  # (links,) vertices
    masses: np.ndarray  # (links,), 0 for walls
    inertias: np.ndarray  # (coordinates,): of the links that turn with each
    forces: np.ndarray  # (2, points): the constant ones, weights included
    torques: np.ndarray  # (links,)
    timed_forces: tuple[tuple[np.ndarray, UserFunction], ...]  # each with a (points,) mask
    timed_torques: tuple[tuple[np.ndarray, UserFunction], ...]  # each with a (links,) mask
    holds: np.ndarray  # (holds, 2, points): combinations of positions that keep their targets
    hold_targets: np.ndarray
    constraints: tuple[UserFunction, ...]  # of the (vertices, 2) positions
    restitution: float
    skin: float  # how far from an edge a vertex touches it


class Pose(NamedTuple):
    points: Array  # (2, points)
    jacobian: Array  # (2, points, coordinates)
    velocities: Array  # (2, points)
    centripetal: Array  # (2, points): the accelerations when q'' is 0
    directions: Array  # (2, links)
    spins: Array  # (links,)


class Rows(NamedTuple):
    """Scalar functions g(q), to second order: g' = jacobian·q', and g'' = jacobian·q'' + bias."""

    values: Array
    jacobian: Array
    bias: Array


def pose_at(mechanism: Mechanism, y: Array) -> Pose:
    q, v = y
    turn = heading(q)
    arms = turned(mechanism.arms, turn)
    jacobian = mechanism.slides + left_of(arms)
    points = mechanism.base + jnp.sum(mechanism.slides * q + arms, axis=2)
    directions = heading(mechanism.angles + mechanism.turns @ q)
    return Pose(points, jacobian, jacobian @ v, -arms @ v**2, directions, mechanism.turns @ v)


def mass_matrix(mechanism: Mechanism, pose: Pose) -> Array:
    centres = pose.jacobian[:, -len(mechanism.masses) :]
    weighted = centres * mechanism.masses[:, None]
    return jnp.einsum("dli,dlj->ij", weighted, centres) + jnp.diag(mechanism.inertias)


def applied_force(mechanism: Mechanism, pose: Pose, t: Array) -> Array:
    """The generalised force of gravity, of the user's loads and of the links' own turning."""
    forces, torques = jnp.asarray(mechanism.forces), jnp.asarray(mechanism.torques)
    for mask, force in mechanism.timed_forces:
        forces += force.call(t)[:, None] * mask
    for mask, torque in mechanism.timed_torques:
        torques += torque.call(t) * mask
    forces -= pose.centripetal * jnp.pad(mechanism.masses, (forces.shape[1] - len(mechanism.masses), 0))
    return jnp.einsum("dp,dpi->i", forces, pose.jacobian) + torques @ mechanism.turns


def equalities(mechanism: Mechanism, pose: Pose) -> Rows:
    """The holds, the pins that close loops, and the user's constraints."""

    def measure(points: Array) -> Array:
        vertices = points[:, : -len(mechanism.masses)].T
        held = jnp.einsum("hdp,dp->h", mechanism.holds, points) - mechanism.hold_targets
        return jnp.concatenate([held, *(f.call(vertices).ravel() for f in mechanism.constraints)])

    def change(points: Array, along: Array) -> Array:
        return jax.jvp(measure, (points,), (along,))[1]

    jacobian = jax.vmap(change, (None, 2), 1)(pose.points, pose.jacobian)
    bias = jax.jvp(change, (pose.points, pose.velocities), (pose.velocities, pose.centripetal))[1]
    return Rows(measure(pose.points), jacobian, bias)
