"""A shell's bending: plate theory, on the curvature that a triangle's three hinges give it.

One spring a hinge would be a fifth too soft on a square grid, and would know no Poisson's ratio.
An element is a triangle and the three vertices across its sides. Hinge k is opposite corner k.
`shape` has five rows for each hinge: the triangle's share of it, which is 0 on a free edge; its length
over the area's root; and the squared cosines to all three.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.vectors import cross, dot, norm, outer, ratio, unit
from cubicsim.engine.angles import arctan2

_MAJORANT = 2


class _Hinges(NamedTuple):
    """Vectors are (hinge, 3), and run from the hinge's first end."""

    side: Array
    to_tip: Array  # the triangle's own corner
    to_far: Array
    own: Array  # (3,): the triangle's normal, as long as twice its area
    other: Array  # the same across the hinge

    @staticmethod
    @jax.jit
    def of(offsets: Array) -> "_Hinges":
        a, b = offsets[:2]
        first, side, to_tip = (
            jnp.stack([a, b, jnp.zeros_like(a)]),
            jnp.stack([b - a, -b, a]),
            jnp.stack([-a, a - b, b]),
        )
        to_far = offsets[2:] - first
        return _Hinges(side, to_tip, to_far, cross(a, b), cross(to_far.T, side.T).T)

    @jax.jit
    def angles(self) -> Array:
        """Their sines and cosines, up to a positive factor that keeps small meshes' within float32."""
        both = jnp.stack([-dot(self.own, self.to_far) * norm(self.side), dot(self.own, self.other)])
        return both * ratio(1, dot(self.own, self.own))

    def slopes(self) -> tuple[Array, Array, Array, Array]:
        """Of each angle, for the tip, the first end, the second end and the far corner."""
        length = norm(self.side)
        at_tip, at_far = ((-length * ratio(1, dot(n, n)))[:, None] * n for n in (self.own, self.other))
        tip_along, far_along = (dot(to, self.side) * (1 / length**2) for to in (self.to_tip, self.to_far))
        at_second = -(tip_along[:, None] * at_tip + far_along[:, None] * at_far)
        return at_tip, -(at_tip + at_far + at_second), at_second, at_far


def _stiffness(given: Given) -> Array:
    """The matrix that turns the angles into moments."""
    material, poisson = given.material, given.material.poisson
    plate = material.young * material.thickness**3 / (12 * (1 - poisson**2))
    shares, sizes, aligned = given.shape[0], given.shape[1], given.shape[2:]
    matrix = outer(sizes, sizes) * ((1 - poisson) * aligned + poisson)
    for k in range(3):  # a free edge carries no moment: its angle is solved for
        matrix -= outer(matrix[k] * jnp.where(shares[k] > 0, 0, ratio(1, matrix[k, k])), matrix[k])
    return outer(jnp.where(material.bending >= 0, material.bending, plate) * shares, shares) * matrix


def shell_bending(given: Given, offsets: Array) -> Response:
    """In cloth, whose bending is weak beside its inertia, springs on the triangle's sides stand in for the
    Hessian and are at least as stiff. That leaves a third of the matrix, and where bending isn't weak after
    all Newton is only slower.
    """
    hinges, stiffness, shared = _Hinges.of(offsets), _stiffness(given), given.shape[0] > 0
    (sine, cosine), (rest_sine, rest_cosine) = hinges.angles(), given.rest.reshape(2, 3)
    angles = arctan2(
        jnp.where(shared, sine * rest_cosine - cosine * rest_sine, 0),
        jnp.where(shared, cosine * rest_cosine + sine * rest_sine, 1),
    )
    moments, slopes = dot(stiffness, angles), hinges.slopes()
    by_role = [[*own] for own in slopes]

    @cache
    def of_corner(corner: int) -> dict[int, Array]:
        """The slope of each angle that it moves."""
        if corner >= 3:
            return {corner - 3: by_role[3][corner - 3]}
        return {hinge: by_role[(corner - hinge) % 3][hinge] for hinge in range(3)}

    def block(a: int, b: int) -> Array:
        pulled = {j: sum(stiffness[i, j] * slope for i, slope in of_corner(a).items()) for j in of_corner(b)}
        return sum(outer(pulled[j], slope) for j, slope in of_corner(b).items())  # type: ignore[return-value]

    gradient = [sum(moments[k] * slope for k, slope in of_corner(corner).items()) for corner in range(1, 6)]
    bound = _MAJORANT * sum(stiffness[k, k] * dot(tip, tip) for k, tip in enumerate(by_role[0]))
    normal = unit(hinges.own)
    return Response(0.5 * dot(moments, angles), jnp.array(gradient), block, outer(-bound * normal, normal))


SHELL_BENDING = Potential(
    "shell_bending", 6, shell_bending, lambda x: _Hinges.of(x).angles().ravel(), 6, (5, 3)
)
