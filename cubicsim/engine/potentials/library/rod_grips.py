"""A twisting rod's segment that is attached to a rigid body by both ends spins with that body.

The corners are the segment's first vertex, the node of its spin, and the body's four. The state is the angle
by which it has slipped, against a spring much stiffer than the segment itself.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.library.attachments import no_rest
from cubicsim.engine.potentials.potential import Given, Potential, Response, with_first
from cubicsim.engine.potentials.rod_frames import spin_between, spin_slope
from cubicsim.engine.vectors import blend, cross, outer, unit

_FIRM = 30  # times the segment's own GJ/ℓ
_X = np.array([1, 0, 0], np.float32)


class Grip(NamedTuple):
    length: Any  # m: of the segment at rest
    weights: Any  # (2, 4), 1/m: of the body's nodes, in the segment's tangent and in a director


def rod_grips(given: Given, offsets: Array) -> Response:
    material, length, weights = given.material, given.shape.length, [*given.shape.weights]

    def axes(offsets: Array) -> list[Array]:
        return [unit(blend(own, offsets[1:])) for own in weights]

    (began, first), (tangent, director) = axes(given.start()), axes(offsets)
    slip = given.carried[0] + offsets[0, 0] / length - spin_between(began, first, tangent, director)
    stiffness = _FIRM * material.young / (4 * (1 + material.poisson)) * material.section * material.radius**2
    stiffness /= length
    by_node = outer(weights[0], spin_slope(began, tangent)) + outer(weights[1], cross(director, tangent))
    slopes = jnp.concatenate([(_X / length)[None], by_node])
    corners = [*with_first(slopes)]

    def block(a: int, b: int) -> Array:
        return outer(stiffness * corners[a], corners[b])

    return Response(0.5 * stiffness * slip**2, stiffness * slip * slopes, block, state=slip[None])


ROD_GRIPS = Potential("rod_grips", rod_grips, rest=no_rest, state=1, damped=False)
