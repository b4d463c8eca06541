"""A shell's bending: plate theory, on the curvature that a triangle's three hinges give it.

One spring a hinge would be a fifth too soft on a square grid, and would know no Poisson's ratio.
An element is a triangle and the three vertices across its sides. Hinge k is opposite corner k.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.angles import arctan2
from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.plasticity import yields
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response
from cubicsim.engine.vectors import cross, dot, norm, outer, ratio, unit

_MAJORANT = 2
_SOFT = 0.5
_FEW = 256  # triangles, whose whole Hessian costs next to nothing

BENDING = Parameter(
    "bending",
    "N·m",
    None,
    ("shell",),
    "non-negative",
    "The flexural rigidity for each unit of width. By default, a plate's: E·t³/12(1 − ν²).",
    switches=True,
)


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


def rigidity(material: Any) -> Array:
    plate = material.young * material.thickness**3 / (12 * (1 - material.poisson**2))
    return jnp.where(material.bending >= 0, material.bending, plate)


def _stiffness(given: Given, shares: Array) -> Array:
    """The matrix that turns the angles into moments."""
    poisson, sizes, aligned = given.material.poisson, given.shape[1], given.shape[2:]
    matrix = outer(sizes, sizes) * ((1 - poisson) * aligned + poisson)
    for k in range(3):  # a free edge carries no moment: its angle is solved for
        matrix -= outer(matrix[k] * jnp.where(shares[k] > 0, 0, ratio(1, matrix[k, k])), matrix[k])
    return outer(rigidity(given.material) * shares, shares) * matrix


def shell_bending(given: Given, offsets: Array) -> Response:
    return bent(*measured(given, offsets))


def measured(given: Given, offsets: Array) -> tuple[_Hinges, Array, Array]:
    """The hinges, their stiffness, and their angles from the rest shape. A torn hinge is a free edge."""
    shares = given.shape[0] if given.intact is None else jnp.where(given.intact, given.shape[0], 0)
    hinges, stiffness, shared = _Hinges.of(offsets), _stiffness(given, shares), shares > 0
    (sine, cosine), (rest_sine, rest_cosine) = hinges.angles(), given.rest.reshape(2, 3)
    angles = arctan2(
        jnp.where(shared, sine * rest_cosine - cosine * rest_sine, 0),
        jnp.where(shared, cosine * rest_cosine + sine * rest_sine, 1),
    )
    return hinges, stiffness, angles


def bent(hinges: _Hinges, stiffness: Array, angles: Array) -> Response:
    """In cloth, whose bending is weak beside its inertia, springs on the triangle's sides stand in for the
    Hessian and are at least as stiff. That leaves a third of the matrix, and where bending isn't weak after
    all Newton is only slower.
    """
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


def _rest(offsets: Array) -> Array:
    return _Hinges.of(offsets).angles().ravel()


def _elements(part: Part) -> Group | None:
    return None if yields(part) else hinged(part)


def hinged(part: Part) -> Group | None:
    """`shape` has five rows for each hinge: the triangle's share of it, which is 0 on a free edge; its length
    over the area's root; and the squared cosines to all three.
    """
    triangles, areas = part.simplices, part.sizes
    if triangles.shape[1] != 3:
        return None
    ends = np.sort(triangles[:, [[1, 2], [2, 0], [0, 1]]].reshape(-1, 2))
    keys = ends[:, 0] * len(part.points) + ends[:, 1]
    order = np.argsort(keys, kind="stable")
    across = np.arange(len(keys))
    meeting = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    across[order[meeting + 1]], across[order[meeting]] = order[meeting], order[meeting + 1]
    # A hinge is shared by area, except that a triangle held flat by pins takes none of it.
    bending = np.repeat(np.where(part.clamped[triangles].all(axis=1), 1e-6 * areas, areas), 3)
    shares = np.where(across != np.arange(len(keys)), bending / (bending + bending[across]), 0)

    sides = (part.points[ends[:, 1]] - part.points[ends[:, 0]]).reshape(-1, 3, 3)
    lengths = np.linalg.norm(sides, axis=2)
    aligned = np.einsum("tic,tjc->ijt", *[sides / lengths[..., None]] * 2) ** 2
    shape = np.concatenate([[shares.reshape(-1, 3).T, lengths.T / np.sqrt(areas)], aligned])

    # Soft means that even the finest wrinkle is held more by inertia than by bending.
    # On a stiffer sheet the stand-in, whose matrix is a third as wide, ends steps far from the solution.
    values, height = part.values, (2 * areas / lengths.max(axis=1)).min()
    plate = values["young"] * values["thickness"] ** 2
    stiffness = 12 * values["bending"] / values["thickness"] if "bending" in values else plate
    bending_term = stiffness * part.dt * (part.dt + values["damping"])
    soft = len(areas) > _FEW and bending_term < _SOFT * values["density"] * height**4
    return Group(np.hstack([triangles, triangles.ravel()[across].reshape(-1, 3)]), shape, bool(soft))


SHELL_BENDING = Potential("shell_bending", shell_bending, _elements, _rest, parameters=(BENDING,), sampled=3)
