"""Pressure in a closed shell. It couples all the nodes, so its Hessian is applied and never stored."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.library.pressure import gas_law
from cubicsim.engine.dofs.vertices import TRIAL, VALUE, gathered, offsets_of
from cubicsim.engine.linear import matrix
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import BODIES, Parts, each_member
from cubicsim.engine.vectors import cross, dot
from cubicsim.kernel.loops import Hook
from cubicsim.kernel.tables import Space, real, real_type, whole, wide


class Gas(NamedTuple):
    volume: Array  # m³: at the start
    pressure: Array  # Pa: likewise, above the air's
    outside: Array  # Pa: the air's
    exponent: Array


TRIANGLES = Parts(Space("pressure"), "pressure")
CORNERS = TRIANGLES.space.table(
    "corners", whole(4), tiled=True
)  # the last is where the volume is measured from
GAS = BODIES.table("gas", Gas(*[wide()] * 4))
_SIDES = TRIANGLES.space.table("sides", real(2, 3), tiled=True)
_GAUGE, _STIFFNESS = BODIES.table("gauge", real()), BODIES.table("gas_stiffness", real())


@jax.enable_x64(True)
def _state(body: Array) -> list[Array]:
    """As `gas_law`, in the trial pose."""

    def volume(k: Array) -> Array:
        a, b, apex = offsets_of(*(gathered(table, CORNERS[k]).astype(np.float64) for table in (VALUE, TRIAL)))
        return -dot(cross(a, b), apex) / 6

    return [own.astype(real_type()) for own in gas_law(TRIANGLES.of_body(body, volume, "add"), *GAS[body])]


def weigh(body: Array) -> None:
    elements.ENERGY.add(body, _state(body)[2])


def assemble(body: Array) -> None:
    def triangle(k: Array) -> None:
        corners = CORNERS[k][:3]
        _SIDES[k] = sides = offsets_of(gathered(VALUE, corners), gathered(TRIAL, corners))
        for node in corners:
            matrix.FORCE.add(node, gauge / 6 * cross(sides[0], sides[1]))

    gauge, _STIFFNESS[body], _ = _state(body)
    _GAUGE[body] = gauge
    TRIANGLES.of_body(body, triangle)


def multiply(island: Array) -> None:
    """Without the part by which a pressure follows its surface, its tension would seem to resist a turn.

    With it the matrix is indefinite until that tension has built up.
    """

    def member(body: Array) -> Array:
        def swelling(k: Array) -> Array:
            a, b = _SIDES[k]
            return dot(cross(a, b), matrix.vectors_at(CORNERS[k][:3]).sum(0)) / 6

        def triangle(k: Array) -> Array:
            corners, (a, b) = CORNERS[k][:3], _SIDES[k]
            moves = matrix.vectors_at(corners)
            turned = cross(moves[1] - moves[0], b) + cross(a, moves[2] - moves[0])
            force = (squeezed * cross(a, b) - following * turned) / 6
            return sum((matrix.add_to_image(node, force) for node in corners), jnp.zeros_like(squeezed))

        squeezed = _STIFFNESS[body] * TRIANGLES.of_body(body, swelling, "add")
        following = jnp.where(matrix.IS_DEFINITE[island] > 0, 0, _GAUGE[body])
        return TRIANGLES.of_body(body, triangle, "add")

    matrix.PRODUCT.add(island, each_member(island, member, "add"))


ROUTINES: dict[Hook, Callable[[Array], None]] = {
    elements.WEIGH: weigh,
    elements.ASSEMBLE: assemble,
    matrix.MULTIPLY: multiply,
}
