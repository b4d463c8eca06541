"""A linkage in reduced coordinates q, so that no hinge or rigid shape can come apart.

A coordinate is a translation in m or a rotation in rad.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.lowdim.functions import UserFunction
from cubicsim.lowdim.planar.vectors import heading, left_of, turned


class Mechanism(NamedTuple):
    """The points are the vertices, followed by the links' centres."""

    base: np.ndarray  # (2, points) m; see Track
    slides: np.ndarray  # (2, points, coordinates) unit directions
    arms: np.ndarray  # (2, points, coordinates) m
    turns: np.ndarray  # (links, coordinates): 1 at the coordinate that the link turns with
    angles: np.ndarray  # (links,) rad, at the start
    lengths: np.ndarray  # (links,) m
    starts: np.ndarray  # (links,) the vertex at each link's start
    masses: np.ndarray  # (links,) kg; 0 for walls
    inertias: np.ndarray  # (coordinates,) kg m²: of the links that turn with each
    forces: np.ndarray  # (2, points) N: the constant ones, weights included
    torques: np.ndarray  # (links,) N m: the constant ones
    timed_forces: tuple[tuple[np.ndarray, UserFunction], ...]  # each with a (points,) mask
    timed_torques: tuple[tuple[np.ndarray, UserFunction], ...]  # each with a (links,) mask
    holds: np.ndarray  # (holds, 2, points): combinations of positions that keep their targets
    hold_targets: np.ndarray  # (holds,) m
    constraints: tuple[UserFunction, ...]  # of the (vertices, 2) positions
    restitution: float
    skin: float  # m: the contact offset, at which a vertex touches an edge


class Pose(NamedTuple):
    points: Array  # (2, points) m
    jacobian: Array  # (2, points, coordinates): ∂points/∂q
    velocities: Array  # (2, points) m/s
    centripetal: Array  # (2, points) m/s²: the accelerations when q'' is 0
    directions: Array  # (2, links) unit vectors
    spins: Array  # (links,) rad/s


class Rows(NamedTuple):
    """Scalar functions g(q), to second order: g' = jacobian·q', and g'' = jacobian·q'' + bias."""

    values: Array  # (rows,): g, in m but for the user's constraints
    jacobian: Array  # (rows, coordinates): ∂g/∂q
    bias: Array  # (rows,) in g's unit per s²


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
    """The generalised force of gravity, of the user's forces and torques, and of centripetal acceleration."""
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
