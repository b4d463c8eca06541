"""What every energy is given and what it returns.

An energy is one function of one kind of element. It sees only offsets from the element's first
corner, so it can't resist a translation, and it returns a Hessian that is positive in closed form.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jax import Array

from cubicsim.linalg.vectors import total
from cubicsim.model.values import BodyValues


class Given(NamedTuple):
    rest: Array  # (corners - 1, 3, n): the offsets that have no stress
    start: Array  # the offsets when the step began
    shape: Any
    material: BodyValues  # of each element
    dt: Array  # of this substep
    step: Array  # the scene's dt: a stiffness may depend on it, and never on the substep's
    gap: Array  # the contact barrier's range
    dual: Array | None = None  # the forces that the last solve found; None asks for the plain energy
    carried: Array | None = None  # the duals when the substep began


class Response(NamedTuple):
    energy: Array
    gradient: Sequence[Array]  # for each corner but the first
    # The Hessian's (3, 3, n) block for corners a < b; or, for few elements, all: (3, 3, pairs, n).
    block: Callable[[int, int], Array] | Array
    # Given a step in the offsets: the next duals, and by how many metres the model was wrong.
    revise: Callable[[Array], tuple[Array, Array]] | None = None


Energy = Callable[[Given, Array], Response]


def corner_pairs(corners: int) -> list[tuple[int, int]]:
    """Those of the first k corners come first."""
    return [(a, b) for b in range(corners) for a in range(b)]


def with_first(others: Sequence[Array]) -> list[Array]:
    """Puts in front what makes the sum over the corners zero."""
    return [-total(others), *others]
