"""Vertices against edges.

An edge is rigid, so in its own frame it is a fixed segment. Through the segment's closest point to a vertex
runs a line with the whole segment behind it. While the vertex stays in front of that line, which turns with
the edge, it cannot have passed through. One such line a pair both predicts impacts and certifies steps.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.lowdim.planar.mechanism import Mechanism, Pose, Rows
from cubicsim.lowdim.planar.vectors import cross, dot, left_of, turned

# An edge's ends have a thinner skin, or a vertex that slides along one edge would trip on the next.
_END_SKIN = 0.25


class Pairs(NamedTuple):
    vertices: Array | np.ndarray  # (pairs,) indices
    links: Array | np.ndarray  # (pairs,) indices


class Lines(NamedTuple):
    """For each pair, the separating line in the edge's frame."""

    pairs: Pairs
    normals: Array  # (2, pairs) unit vectors
    offsets: Array  # (pairs,) m: of the line from the edge's start, along the normal
    distances: Array  # (pairs,) m: from the vertex to the edge, when the line was computed
    skins: Array  # (pairs,) m: the contact offset

    def take(self, indices: Array) -> "Lines":
        return jax.tree.map(lambda values: values[..., indices], self)


def _relative(mechanism: Mechanism, pairs: Pairs, values: Array) -> Array:
    """The vertex's value minus that of the edge's start."""
    return values[:, pairs.vertices] - values[:, mechanism.starts[pairs.links]]


def in_edge_frame(mechanism: Mechanism, pose: Pose, pairs: Pairs) -> Array:
    relative, direction = _relative(mechanism, pairs, pose.points), pose.directions[:, pairs.links]
    return jnp.stack([dot(direction, relative), cross(direction, relative)])


def separate(mechanism: Mechanism, pose: Pose, pairs: Pairs) -> Lines:
    along, aside = in_edge_frame(mechanism, pose, pairs)
    lengths = mechanism.lengths[pairs.links]
    beside, closest = (along > 0) & (along < lengths), jnp.clip(along, 0, lengths)
    distances = jnp.sqrt((along - closest) ** 2 + aside**2)
    normals = jnp.stack([along - closest, aside]) / jnp.maximum(distances, 1e-300)
    skins = mechanism.skin * jnp.where(beside, 1.0, _END_SKIN)
    return Lines(pairs, normals, normals[0] * closest, distances, skins)


def heights(mechanism: Mechanism, pose: Pose, lines: Lines) -> Array:
    """How far each vertex is in front of its line."""
    return dot(lines.normals, in_edge_frame(mechanism, pose, lines.pairs)) - lines.offsets


def _rates(
    mechanism: Mechanism, pose: Pose, lines: Lines, accelerations: Array, angular: Array
) -> tuple[Array, Array]:
    """The heights' first and second derivatives, given those of the points and the links."""
    links = lines.pairs.links
    normals, spins = turned(lines.normals, pose.directions[:, links]), pose.spins[links]
    x, v, a = (_relative(mechanism, lines.pairs, of) for of in (pose.points, pose.velocities, accelerations))
    turning = angular[links] * cross(normals, x) + 2 * spins * cross(normals, v) - spins**2 * dot(normals, x)
    return dot(normals, v) + spins * cross(normals, x), dot(normals, a) + turning


def contact_rows(mechanism: Mechanism, pose: Pose, lines: Lines) -> Rows:
    """The heights above the skin, as functions of the coordinates."""
    pairs = lines.pairs
    normals = turned(lines.normals, pose.directions[:, pairs.links])
    lever = dot(left_of(normals), _relative(mechanism, pairs, pose.points))
    jacobian = dot(normals[..., None], _relative(mechanism, pairs, pose.jacobian))
    jacobian += lever[:, None] * mechanism.turns[pairs.links]
    bias = _rates(mechanism, pose, lines, pose.centripetal, jnp.zeros_like(pose.spins))[1]
    return Rows(heights(mechanism, pose, lines) - lines.skins, jacobian, bias)


def times_to_impact(
    mechanism: Mechanism, pose: Pose, lines: Lines, acceleration: Array, resting_speed: Array
) -> Array:
    """When each vertex's height reaches the skin, at constant acceleration.

    One already there that separates slower than `resting_speed` may sink a tenth of the skin deeper.
    """
    accelerations = pose.jacobian @ acceleration + pose.centripetal
    speed, normal_acceleration = _rates(mechanism, pose, lines, accelerations, mechanism.turns @ acceleration)
    clearance = jnp.maximum(
        lines.distances - lines.skins, jnp.where(speed > resting_speed, 0.0, 0.1 * lines.skins)
    )
    discriminant = speed**2 - 2 * normal_acceleration * clearance
    root = jnp.sqrt(jnp.maximum(discriminant, 0.0))
    time = jnp.where(speed > 0, (speed + root) / -normal_acceleration, 2 * clearance / (root - speed))
    return jnp.where((discriminant > 0) & ((speed < 0) | (normal_acceleration < 0)), time, jnp.inf)
