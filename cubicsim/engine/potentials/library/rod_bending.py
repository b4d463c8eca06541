"""A rod's bending, EI/2ℓ·(|t₂ − t₁| − its value at rest)² at each joint of two segments. Twist is free."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response, with_first
from cubicsim.engine.vectors import dot, epsilon, identity, norm, outer, unit

_STRAIGHT = 1e-4  # a rest angle below this is rounding
_LEAST_SIDEWAYS = 0.1  # keeps Newton from overshooting where a bend can turn freely about the rod


def _bend(offsets: Array) -> Array:
    return unit(offsets[0]) + unit(offsets[1])


def rod_bending(given: Given, offsets: Array) -> Response:
    """The corners are the joint and its two neighbours. `shape` is the length ℓ that it stands for."""
    material, rest, bend = given.material, given.rest[0], _bend(offsets)
    stiffness = material.young * material.section * material.radius**2 / (4 * given.shape)
    # Damping resists a change from any bend, however slight: it would otherwise add to the stiffness.
    at_rest, size = jnp.where((rest > _STRAIGHT) | given.viscous, rest, 0), norm(bend)
    # Dividing by a straight rod's bend would make the derivative NaN.
    size = jnp.where(size > epsilon(size) ** 2, size, lax.stop_gradient(size))
    bent = 1 - at_rest / size
    turning = jnp.stack([identity(1 / norm(x)) - outer(unit(x) / norm(x), unit(x)) for x in offsets])
    slopes, sideways = with_first(turning), jnp.maximum(bent, _LEAST_SIDEWAYS)
    bending = dot(slopes, bend / size)

    def block(a: int, b: int) -> Array:
        product = dot(slopes[a][:, None], slopes[b])
        return stiffness * (sideways * product + (1 - sideways) * outer(bending[a], bending[b]))

    return Response(0.5 * stiffness * (size - at_rest) ** 2, dot(turning, stiffness * bent * bend), block)


def _elements(part: Part) -> Group | None:
    if part.simplices.shape[1] != 2 or part.twist:
        return None
    corners, _, lengths = joints_of(part)
    return Group(corners, lengths)


def joints_of(part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their (joints, 3) corners, their (2, joints) segments, and the length that each stands for."""
    edges, clamped = part.simplices, part.clamped
    order = np.argsort(edges.ravel(), kind="stable")
    joint, far, segment = edges.ravel()[order], edges[:, ::-1].ravel()[order], order // 2
    halves = np.where(clamped[edges].all(axis=1), 1e-6, 0.5) * part.sizes  # a clamped segment doesn't bend
    found = [np.zeros((0, 2), np.int64)]
    for apart in range(1, np.bincount(joint).max()):
        first = np.flatnonzero(joint[apart:] == joint[:-apart])
        found.append(np.stack([first, first + apart], axis=1))
    a, b = np.concatenate(found).T
    loose = ~(clamped[joint[a]] & clamped[far[a]] & clamped[far[b]])
    a, b = a[loose], b[loose]
    segments = np.stack([segment[a], segment[b]])
    return np.stack([joint[a], far[a], far[b]], axis=1), segments, halves[segments].sum(axis=0)


ROD_BENDING = Potential("rod_bending", rod_bending, _elements, lambda offsets: norm(_bend(offsets))[None])
