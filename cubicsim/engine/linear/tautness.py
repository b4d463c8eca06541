"""Whether Newton's matrix was too taut for a short step to mean that the solution is near.

A stiff body that is turned along a straight line is stretched a little. That stress resists all turning and
bending, in steel a thousand times as much as inertia does, and the step that takes it out is very short. So a
step proves nothing if the strain that it changes would stiffen the body by much of its inertia.
"""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import MASS, SOLVED
from cubicsim.engine.linear import matrix
from cubicsim.engine.linear.cg import X
from cubicsim.engine.scene import BODIES, BODY, MATERIAL, each_member
from cubicsim.engine.vectors import dot, ratio
from cubicsim.kernel.loops import either
from cubicsim.kernel.tables import real

_MOST = 0.02  # of the inertia, in the body's longest mode
LENGTH = BODIES.table("length", real())  # m: of a deformable body, or 0


def is_taut(island: Array, h: Array, step: Array, negligible: Array) -> Array:
    """`step` is the largest number of X. The error may be as many times longer as the matrix is too stiff."""
    most = _MOST * jnp.maximum(ratio(negligible, step), 1)

    def member(body: Array) -> Array:
        sound = ratio(MATERIAL.young[body], MATERIAL.density[body])  # its speed, squared
        stiffening = ratio(sound * h**2, LENGTH[body] ** 2)  # by a unit strain

        def node(i: Array) -> tuple[Array, Array]:
            def link(block: Array, other: Array) -> Array:
                return dot(apart := X[other] - own, dot(block, apart))

            own = X[i]
            return -0.5 * matrix.over_links(i, link), MASS[i]

        def measured() -> Array:
            work, mass = SOLVED.of_body(body, node, "add", "add")
            return stiffening * jnp.sqrt(abs(ratio(work, mass * sound))) > most

        return either(stiffening * step > most * BODY.element_size[body], measured, lambda: False)

    return each_member(island, member, "max") > 0
