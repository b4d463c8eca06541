"""A shell's bending: plate theory, on the curvature that a triangle's three hinges give it.

One spring a hinge would be a fifth too soft on a square grid, and would know no Poisson's ratio.
An element is a triangle and the three vertices across its sides. `shape` is the triangle's share of
each hinge, 0 on a free edge.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.energies.element import Given, Response
from cubicsim.linalg.angles import arctan2
from cubicsim.linalg.vectors import cross, dot, norm, outer, ratio, total, unit
from cubicsim.xla.fusion import once

_MAJORANT = 2


class _Hinge(NamedTuple):
    side: Array
    sine: Array  # with the cosine, up to a positive factor
    cosine: Array
    slopes: dict[int, Array]  # of the angle, for each of its four corners


def _hinges(offsets: Array) -> tuple[list[_Hinge], Array]:
    x = [jnp.zeros_like(offsets[0]), *offsets]
    own = cross(x[1], x[2])
    own_squared = dot(own, own)
    hinges = []
    for tip in range(3):
        p, q, far = (tip + 1) % 3, (tip + 2) % 3, tip + 3
        side = x[q] - x[p]
        length, other = norm(side), cross(x[far] - x[p], side)
        other_squared = dot(other, other)
        at_tip, at_far = -ratio(length, own_squared) * own, -ratio(length, other_squared) * other
        at_q = -(dot(x[tip] - x[p], side) * at_tip + dot(x[far] - x[p], side) * at_far) / length**2
        scale = ratio(jnp.ones_like(length), own_squared)  # keeps small meshes' products within float32
        sine, cosine = -dot(own, x[far] - x[p]) * length * scale, dot(own, other) * scale
        hinges.append(
            _Hinge(side, sine, cosine, {tip: at_tip, far: at_far, q: at_q, p: -(at_tip + at_far + at_q)})
        )
    return hinges, 0.5 * norm(own)


def _stiffness(given: Given, rest: list[_Hinge], area: Array) -> list[list[Array]]:
    """The matrix that turns the three angles into moments."""
    material, shares = given.material, given.shape
    poisson = material.poisson
    rigidity = material.young * material.thickness**3 / (12 * (1 - poisson**2) * area)
    lengths = [norm(hinge.side) for hinge in rest]

    def entry(i: int, j: int) -> Array:
        both = lengths[i] * lengths[j]
        return both * ((1 - poisson) * (dot(rest[i].side, rest[j].side) / both) ** 2 + poisson)

    matrix = [[entry(min(i, j), max(i, j)) for j in range(3)] for i in range(3)]
    for k in range(3):  # a free edge carries no moment: its angle is solved for
        free = jnp.where(shares[k] > 0, 0, ratio(jnp.ones_like(area), matrix[k][k]))
        matrix = [[matrix[i][j] - matrix[i][k] * free * matrix[k][j] for j in range(3)] for i in range(3)]
    upper = {
        (i, j): once(rigidity * shares[i] * shares[j] * matrix[i][j]) for j in range(3) for i in range(j + 1)
    }
    return [[upper[min(i, j), max(i, j)] for j in range(3)] for i in range(3)]


def shell_bending(given: Given, offsets: Array) -> Response:
    return _bending(given, offsets)[0]


def soft_bending(given: Given, offsets: Array) -> Response:
    """The same energy for cloth, whose bending is weak beside its inertia.

    Springs on the triangle's own sides stand in for the Hessian and are at least as stiff. That
    leaves a third of the matrix, and where bending isn't weak after all Newton is only slower.
    """
    response, bound = _bending(given, offsets)
    normal = unit(cross(offsets[0], offsets[1]))
    return response._replace(block=lambda a, b: -outer(bound * normal, normal))


def _bending(given: Given, offsets: Array) -> tuple[Response, Array]:
    (rest, area), (now, _) = _hinges(given.rest), _hinges(offsets)
    stiffness = _stiffness(given, rest, area)
    angles = [
        arctan2(
            jnp.where(share > 0, new.sine * old.cosine - new.cosine * old.sine, 0),
            jnp.where(share > 0, new.cosine * old.cosine + new.sine * old.sine, 1),
        )
        for old, new, share in zip(rest, now, given.shape, strict=True)
    ]
    moments = once([total(stiffness[i][j] * angles[j] for j in range(3)) for i in range(3)])

    def through_hinges(factors: list[Array], corner: int) -> Array:
        return once(
            total(
                f * hinge.slopes[corner]
                for f, hinge in zip(factors, now, strict=True)
                if corner in hinge.slopes
            )
        )

    def block(a: int, b: int) -> Array:
        return total(
            outer(through_hinges(stiffness[j], a), now[j].slopes[b]) for j in range(3) if b in now[j].slopes
        )

    energy = 0.5 * total(moment * angle for moment, angle in zip(moments, angles, strict=True))
    bound = once(
        _MAJORANT * total(stiffness[k][k] * dot(now[k].slopes[k], now[k].slopes[k]) for k in range(3))
    )
    return Response(energy, [through_hinges(moments, corner) for corner in range(1, 6)], block), bound
