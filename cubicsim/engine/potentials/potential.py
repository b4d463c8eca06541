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

from cubicsim.engine.scene import Material


class Given(NamedTuple):
    rest: Array  # `Potential.rest` of the offsets that have no stress
    shape: Array  # what else the host has told of the element
    material: Material
    viscous: Any = False  # whether this is the turn for damping, in which `rest` is of the substep's start
    dt: Any = None  # s: of the substep. Only Newton's model may depend on it, and no force.
    multipliers: Any = None  # of a constraint, as the last solve found them


class Linearised(NamedTuple):
    """Newton's model of a constraint's k multipliers."""

    force: Array  # (k,), N
    slopes: Array  # (k, corners - 1, 3), N/m
    firmness: Array  # N/m: turns an error in a force into a length


class Response(NamedTuple):
    energy: Array  # J
    gradient: Array  # (corners - 1, 3), N: for each corner but the first
    block: Callable[[int, int], Array]  # of the Hessian, for corners a < b
    stand_in: Array | None = None  # a block for each pair of the first three corners, for elements that ask
    linearised: Linearised | None = None


class Constraint(NamedTuple):
    multipliers: int
    # How much of a straight move between two offsets is allowed, if a gap may shrink to the given fraction.
    safe_fraction: Callable[[Given, Array, Array, Array], Array]


@dataclass(frozen=True)
class Potential:
    name: str
    corners: int
    evaluate: Callable[[Given, Array], Response]  # at offsets of shape (corners - 1, 3)
    rest: Callable[[Array], Array]  # from offsets to `rest_size` numbers
    rest_size: int
    shape: tuple[int, ...] = ()  # of `Given.shape`
    constraint: Constraint | None = None  # one holds no energy, and is never damped


def corner_pairs(corners: int) -> Sequence[tuple[int, int]]:
    """Those of the first k corners come first."""
    return [(a, b) for b in range(corners) for a in range(b)]


@jax.jit
def with_first(others: Array) -> Array:
    """Puts in front what makes the sum over the corners zero."""
    return jnp.concatenate([-others.sum(0)[None], others])
