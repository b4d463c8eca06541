"""Springs: nets of them, and a rod's stretch."""

from itertools import combinations

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.plasticity import yields
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response
from cubicsim.engine.vectors import identity, norm, outer

_EDGE_SHARE = 17 / 36  # of a diagonal's, at which a cubic cell of 28 springs is isotropic

STIFFNESS = Parameter(
    "stiffness", "N/m", None, ("springs",), "positive", "Of each spring. By default, it follows from young."
)


def springs(given: Given, offsets: Array) -> Response:
    """`shape` is the spring's share of its body's measure: k·L² = young·section·share."""
    material, rest, side = given.material, given.rest[0], offsets[0]
    derived = material.young * material.section * given.shape / rest**2
    stiffness, length = jnp.where(material.stiffness > 0, material.stiffness, derived), norm(side)
    per_length = 1 / length
    tension = stiffness * (length - rest) * per_length
    block = taut_block(side * per_length, stiffness, jnp.maximum(tension, 0))
    return Response(0.5 * stiffness * (length - rest) ** 2, tension * offsets, lambda a, b: block)


def taut_block(direction: Array, along: Array, sideways: Array) -> Array:
    return outer((sideways - along) * direction, direction) + identity(-sideways)


def length_at_rest(offsets: Array) -> Array:
    return norm(offsets[0])[None]


def _elements(part: Part) -> Group | None:
    """A net has Young's modulus E when each simplex gives each of its edges k·L² = E·volume."""
    if part.kind not in ("springs", "rod") or yields(part):
        return None
    elements, sizes = (part.cells, part.cell_volumes) if len(part.cells) else (part.simplices, part.sizes)
    pairs = np.array(list(combinations(range(elements.shape[1]), 2)))
    shares = np.ones(len(pairs))
    if len(part.cells):
        shares = np.where(np.isin(pairs[:, 0] ^ pairs[:, 1], (1, 2, 4)), _EDGE_SHARE, 1)
        shares *= 6 / shares.sum()
    ends, count = np.sort(elements[:, pairs].reshape(-1, 2)), len(part.points)
    keys, which = np.unique(ends[:, 0] * count + ends[:, 1], return_inverse=True)
    return Group(
        np.stack(np.divmod(keys, count), axis=1), np.bincount(which, np.outer(sizes, shares).ravel())
    )


SPRINGS = Potential("springs", springs, _elements, length_at_rest, parameters=(STIFFNESS,))
