"""What a potential of a body's elements declares, what it is given and what it returns.

It is one function of one element. It sees only the offsets from the element's first corner, so it can't
resist a translation, and it gives a Hessian that is positive in closed form.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Given(NamedTuple):
    rest: Array  # `Potential.rest` of the offsets that have no stress
    shape: Array  # what else the host has told of the element
    material: Any  # its body's `Material`; or the numbers that the potential names, as attributes
    viscous: Any = False  # whether this is the turn for damping, in which `rest` is of the substep's start
    substep: Any = None  # only Newton's model may depend on its length, and no elastic force
    latest: Any = None  # what it remembers, at Newton's last iterate
    carried: Any = None  # and as the substep began
    start: Any = None  # a function that gives the offsets as the substep began
    element: Any = None  # its row
    nodes: Any = None


class Response(NamedTuple):
    energy: Array  # J
    gradient: Array  # (corners - 1, 3), N: for each corner but the first
    block: Callable[[int, int], Array] | None  # of the Hessian, for corners a < b
    stand_in: Array | None = None  # a block for each pair of the first three corners, for elements that ask
    # Newton's blocks, where they are not those that the barrier's stiffness is to take.
    tangent: Callable[[int, int], Array] | None = None
    # Of a constraint: from a step in the offsets to its multipliers, and by how many metres its model erred.
    revise: Callable[[Array], tuple[Array, Array]] | None = None
    state: Array | None = None  # what it remembers, if the substep ends here
    work: Any = 0.0  # J: the most that it has put in during this substep
    readout: Any = None  # for `Potential.show`


@dataclass(frozen=True)
class Potential:
    name: str
    corners: int
    evaluate: Callable[[Given, Array], Response]  # at offsets of shape (corners - 1, 3)
    rest: Callable[[Array], Array]  # from offsets to `rest_size` numbers
    rest_size: int
    shape: tuple[int, ...] = ()  # of `Given.shape`
    multipliers: int = 0  # that it remembers. With any it is a constraint, and holds no energy.
    state: int = 0  # other numbers that it remembers, after those
    damped: bool = True
    parameters: tuple[str, ...] = ()  # if any, each element has its own of these, in place of its body's
    exact: bool = False  # whether it is given its offsets in float64
    bases: tuple[int, ...] = (0,)  # the corner that each offset is taken from, if not all from the first
    # How much of a straight move between two offsets is allowed, if a gap may shrink to the given fraction.
    safe_fraction: Callable[[Given, Array, Array, Array], Array] | None = None
    pose: Callable[[Given], None] | None = None  # is called for each element as a substep begins
    show: Callable[[Given], None] | None = None  # likewise, for a frame

    @property
    def key(self) -> str:
        """With the source, it tells the compiled code from all other."""
        return f"{self.name} {self.corners} {self.shape} {self.parameters}"


def corner_pairs(corners: int) -> Sequence[tuple[int, int]]:
    """Those of the first k corners come first."""
    return [(a, b) for b in range(corners) for a in range(b)]


@jax.jit
def with_first(others: Array) -> Array:
    """Puts in front what makes the sum over the corners zero."""
    return jnp.concatenate([-others.sum(0)[None], others])
