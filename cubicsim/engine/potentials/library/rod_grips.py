"""A twisting rod's segment that is attached to a rigid body by both ends spins with that body.

The corners are the segment's first vertex, the node of its spin, and the body's four. The state is the angle
by which it has slipped, against a spring much stiffer than the segment itself.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.potential import Corner, Energy, Family, Given, Response, with_first
from cubicsim.engine.potentials.rod_frames import spin_between, spin_slope
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.vectors import cross, outer, total, unit
from cubicsim.xla.fusion import once, stored

_FIRM = 30  # times the segment's own GJ/ℓ
_X = np.array([1, 0, 0], np.float32)[:, None]


class Grip(NamedTuple):
    length: Any  # (n,), m: of the segment at rest
    weights: Any  # (2, 4, n), 1/m: of the body's nodes, in the segment's tangent and in a director


def rod_grips(given: Given, offsets: Array) -> Response:
    assert given.state is not None
    grip, material = given.shape, given.material

    def axes(offsets: Array) -> list[Array]:
        return once([unit(total(own[k] * offsets[1 + k] for k in range(4))) for own in grip.weights])

    (began, first), (tangent, director) = axes(given.start), axes(offsets)
    slip = once(given.state[0] + offsets[0, 0] / grip.length - spin_between(began, first, tangent, director))
    stiffness = _FIRM * material.young / (4 * (1 + material.poisson)) * material.section * material.radius**2
    stiffness = once(stiffness / grip.length)
    by_axis = once((spin_slope(began, tangent), cross(director, tangent)))
    by_node = [grip.weights[0, k] * by_axis[0] + grip.weights[1, k] * by_axis[1] for k in range(4)]
    slopes = stored(jnp.stack(with_first([_X / grip.length, *by_node])))

    def block(a: Corner, b: Corner) -> Array:
        return outer(stiffness * pick(slopes, a), pick(slopes, b))

    return Response(0.5 * stiffness * slip**2, stiffness * slip * slopes[1:], block, state=slip[None])


ROD_GRIPS = Energy(
    "rod_grips", Family.RIGID, rod_grips, None, per_node=1 / 16, state=1, optional=True, damped=False
)
