"""Pressure in a closed shell. A gas keeps (pressure + the air's)·volume^gas constant, and with gas = 0 so is
the pressure itself.

It couples all the nodes, so its Hessian is applied and never stored. An element is a triangle, and the vertex
from which the volume is measured.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.air import AIR
from cubicsim.engine.clocks import seconds
from cubicsim.engine.events.tears import HOLE
from cubicsim.engine.linear import matrix
from cubicsim.engine.potentials import elements
from cubicsim.engine.potentials.elements import Elements
from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential
from cubicsim.engine.scene import BODIES, TICKS, each_member
from cubicsim.engine.vectors import cross, dot
from cubicsim.kernel.tables import Space, real, real_type

_CRUSHED = 1e-2  # of the starting volume. Below it the pressure rises in a straight line.

PRESSURE = Parameter(
    "pressure",
    "Pa",
    None,
    ("shell",),
    "any",
    "In a closed shell, above the air's.",
    switches=True,
    uniform=True,
)
GAS = Parameter(
    "gas",
    "",
    None,
    ("shell",),
    "non-negative",
    "true seals the shell, so that pressure follows Boyle's law. A number is the exponent: 1.4 is adiabatic.",
    switches=True,
    uniform=True,
)
_SIDES = Space("pressure").table("sides", real(2, 3), tiled=True)
_GAUGE, _STIFFNESS = BODIES.table("gauge", real()), BODIES.table("gas_stiffness", real())


def gas_law(volume: Array, start: Array, first: Array, outside: Array, exponent: Array) -> tuple[Array, ...]:
    """The gauge pressure, its fall with the volume, and the energy. It was `first` at the volume `start`."""
    start = jnp.where(exponent > 0, start, abs(start) + (start == 0))  # a constant pressure may start flat
    swell = jnp.maximum(volume / start, _CRUSHED)
    inside, beyond, log = (first + outside) * swell**-exponent, volume - swell * start, jnp.log(swell)
    stiffness = exponent * inside / (swell * start)
    gauge = inside - outside - stiffness * beyond

    bent = (1 - exponent) * log  # expm1(bent)/bent is 1 under Boyle's law
    is_small = abs(bent) < 1e-6
    given_up = log * jnp.where(is_small, 1 + bent / 2, jnp.expm1(bent) / jnp.where(is_small, 1, bent))
    energy = start * (outside * (swell - 1) - (first + outside) * given_up)
    energy -= beyond * (gauge + 0.5 * stiffness * beyond)
    return gauge, stiffness, energy


@jax.enable_x64(True)
def _state(triangles: Elements, body: Array) -> list[Array]:
    """As `gas_law`, in the trial pose. It is in float64, as the gauge pressure is a small difference.

    A pressure drives the crack that it starts, until the hole would empty the shell within a step. It is
    gone after that substep in any case. The gas leaves at about its speed of sound, √(p/ρ).
    """

    def triangle(given: Given) -> Array:
        a, b, apex = triangles.trial(given)
        own = given.shape.astype(np.float64).sum(), given.material.pressure, given.material.gas
        return jnp.stack([-dot(cross(a, b), apex) / 6, *own, 1.0])

    volume, *sums, count = triangles.each(body, triangle, "add")
    (start, first, exponent), (density, outside) = (own / jnp.maximum(count, 1) for own in sums), AIR[0]
    hole, speed = HOLE[body], jnp.sqrt((outside + abs(first)) / density)
    holds = (hole.is_old == 0) & ((hole.area == 0) | (hole.area * speed * seconds(TICKS) <= abs(start)))
    found = gas_law(volume, start, first, outside.astype(np.float64), exponent)
    return [jnp.where(holds, own, 0).astype(real_type()) for own in found]


def _weigh(triangles: Elements, body: Array) -> None:
    elements.ENERGY.add(body, _state(triangles, body)[2])


def _assemble(triangles: Elements, body: Array) -> None:
    def triangle(given: Given) -> None:
        _SIDES[given.element] = sides = triangles.trial(given)[:2].astype(real_type())
        for node in given.nodes[:3]:
            matrix.FORCE.add(node, gauge / 6 * cross(sides[0], sides[1]))

    gauge, _STIFFNESS[body], _ = _state(triangles, body)
    _GAUGE[body] = gauge
    triangles.each(body, triangle)


def _multiply(triangles: Elements, island: Array) -> None:
    """Without the part by which a pressure follows its surface, its tension would seem to resist a turn.

    With it the matrix is indefinite until that tension has built up.
    """

    def member(body: Array) -> Array:
        def swelling(given: Given) -> Array:
            a, b = _SIDES[given.element]
            return dot(cross(a, b), matrix.vectors_at(given.nodes[:3]).sum(0)) / 6

        def triangle(given: Given) -> Array:
            corners, (a, b) = given.nodes[:3], _SIDES[given.element]
            moves = matrix.vectors_at(corners)
            turned = cross(moves[1] - moves[0], b) + cross(a, moves[2] - moves[0])
            force = (squeezed * cross(a, b) - following * turned) / 6
            return sum((matrix.add_to_image(node, force) for node in corners), jnp.zeros_like(squeezed))

        squeezed = _STIFFNESS[body] * triangles.each(body, swelling, "add")
        following = jnp.where(matrix.IS_DEFINITE[island] > 0, 0, _GAUGE[body])
        return triangles.each(body, triangle, "add")

    matrix.PRODUCT.add(island, each_member(island, member, "add"))


def _elements(part: Part) -> Group | None:
    """`shape` is the starting volume, as a double-float."""
    if "pressure" not in part.values:
        return None
    assert part.mesh is not None
    triangles, apex = part.simplices, part.simplices[0, 0]
    volume = np.linalg.det(part.mesh.points[triangles] - part.mesh.points[apex]).sum() / 6
    rounded = float(np.float32(volume))
    return Group(
        np.insert(triangles, 3, apex, axis=1), np.outer([rounded, volume - rounded], np.ones(len(triangles)))
    )


INFLATION = Potential(
    "pressure",
    None,
    _elements,
    rest=lambda offsets: 0 * offsets[0, :1],
    parameters=(PRESSURE, GAS),
    exact=True,
    routines={elements.WEIGH: _weigh, elements.ASSEMBLE: _assemble, matrix.MULTIPLY_ELASTIC: _multiply},
)
