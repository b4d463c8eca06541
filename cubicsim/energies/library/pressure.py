"""Pressure in a closed shell. A gas keeps (pressure + the air's)·volume^gas constant, and with gas = 0 so is
the pressure itself.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.energies.element import Energy, Family, Given, Group, Part, Pooled, Response
from cubicsim.linalg.vectors import cross, dot
from cubicsim.model.parameters import Parameter
from cubicsim.xla.fusion import once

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


def pressure(given: Given, offsets: Array) -> Response:
    gauge, energy = given.drive
    each = -gauge / 6 * cross(offsets[0], offsets[1])
    return Response(energy, [each, each, jnp.zeros_like(each)], None, first=each)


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


def _pool(given: Given, offsets: Array, of_body: Callable[[Array], Array]) -> Pooled:
    """`shape` is the starting volume, and the triangle's share of the energy.

    It is all in float64, since the gauge pressure is a small difference of two large ones.
    """
    (start, share), dtype = given.shape.astype(offsets.dtype), given.shape.dtype
    first, outside, exponent = (
        each.astype(offsets.dtype)
        for each in (given.material.pressure, given.air.pressure, given.material.gas)
    )
    normal = cross(offsets[0], offsets[1])
    volume = of_body(-dot(normal, offsets[2]) / 6)
    gauge, stiffness, energy = gas_law(volume, start, first, outside, exponent)
    sides, normal, gauge, stiffness = once(
        tuple(each.astype(dtype) for each in (offsets[:2], normal / 6, gauge, stiffness))
    )

    def product(moves: Array, following: Array) -> Array:
        turned = cross(moves[:, 1] - moves[:, 0], sides[1]) + cross(sides[0], moves[:, 2] - moves[:, 0])
        swelling = of_body(dot(normal, moves[:, 0] + moves[:, 1] + moves[:, 2]))
        each = stiffness * swelling * normal - following * gauge / 6 * turned
        return jnp.stack([each] * 3, 1)

    return Pooled((gauge, (share * energy).astype(dtype)), product)


def _elements(part: Part) -> Group | None:
    """A triangle, and the vertex from which the volume is measured."""
    if "pressure" not in part.values:
        return None
    assert part.mesh is not None
    triangles, apex = part.simplices, part.simplices[0, 0]
    volume = np.linalg.det(part.mesh.points[triangles] - part.mesh.points[apex]).sum() / 6
    shape = np.stack([np.full(len(triangles), volume), part.sizes / part.sizes.sum()])
    return Group(np.insert(triangles, 3, apex, axis=1), shape)


INFLATION = Energy(
    "pressure",
    Family.SHEETS,
    pressure,
    _elements,
    per_node=2,
    parameters=(PRESSURE, GAS),
    optional=True,
    damped=False,
    pool=_pool,
)
