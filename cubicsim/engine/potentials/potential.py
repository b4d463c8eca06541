"""What a potential of a body's elements declares, what it is given and what it returns.

It is one function of one element. It sees only the offsets from the element's first corner, so it can't
resist a translation, and it gives a Hessian that is positive in closed form.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.mesh.mesh import Mesh

Block = Callable[[int, int], Array]  # the Hessian's (3, 3) block, for corners a < b


class Part(NamedTuple):
    """A body at rest, on the host. A rigid one is a tetrahedron of its frame's four nodes."""

    kind: str
    points: np.ndarray  # (vertices, 3), m
    simplices: np.ndarray  # (simplices, 4, 3 or 2): its tetrahedra, triangles or segments
    sizes: np.ndarray  # (simplices,): m³, m² or m
    cells: np.ndarray  # (cells, 8): the boxes that its tetrahedra fill, if it was made of boxes
    cell_volumes: np.ndarray  # (cells,), m³
    clamped: np.ndarray  # (vertices,), bool: pinned for good
    values: Mapping[str, float]  # of the parameters that were given or have a default
    dt: float  # s
    measures: np.ndarray  # (vertices,): the volume, area or length that each has the mass of
    mesh: Mesh | None = None  # as the body starts: a rigid one's own, too
    warp: np.ndarray | None = None  # (simplices, 3): the way that it runs in woven cloth
    twist: bool = False  # whether a rod resists it


class Group(NamedTuple):
    """The elements that one body has of one potential."""

    corners: np.ndarray  # (elements, corners): vertices, and after them the spins of a rod's segments
    shape: Any = None  # an array or a named tuple of them, with the elements along the last axis
    stand_in: bool = False  # whether `Response.stand_in` takes the place of their Hessian
    entry: Any = 0  # the joint, seam or tether that each belongs to, for `Potential.entries`


class Given(NamedTuple):
    """Of one element."""

    rest: Array  # `Potential.rest` of the offsets that have no stress
    shape: Any  # its part of `Group.shape`
    material: Any  # the common parameters, `section` and the potential's own, as attributes
    viscous: Any = False  # whether this is the turn for damping, in which `rest` is of the substep's start
    dt: Any = None  # s: of this substep. Only Newton's model may depend on it, and no elastic force.
    step: Any = None  # s: the scene's dt, on which a stiffness may depend
    time: Any = None  # s: when the substep ends
    gap: Any = None  # m: the contact barrier's range d̂
    latest: Any = None  # its multipliers and then its state, at Newton's last iterate
    carried: Any = None  # the same as the substep began; zeros at first
    start: Any = None  # a function that gives the offsets as the substep began
    drive: Any = None  # what `Potential.drive` returns
    intact: Any = None  # (3,), bool, in a shell that can tear: whether there is a triangle across each hinge
    converged: bool = False  # asks for the solution's own force, to be differentiated, and not Newton's model
    nodes: Any = None  # its corners
    element: Any = None  # its row


class Readout(NamedTuple):
    """What an element with a state shows at its first few corners."""

    corners: int
    plastic_strain: Array
    volume: Array | None = None  # m³: in which its forces are a stress
    twist: Array | None = None  # rad/m


class Response(NamedTuple):
    energy: Array  # J
    gradient: Array  # (corners - 1, 3), N: for each corner but the first
    block: Block | None  # None if the barrier's stiffness κ is to ignore the potential
    stand_in: Array | None = None  # a block for each pair of the first three corners, for elements that ask
    tangent: Block | None = None  # Newton's blocks, where they are not those that κ is to take
    # Of a constraint: from a step in the offsets to its multipliers, and by how many metres its model erred.
    revise: Callable[[Array], tuple[Array, Array]] | None = None
    multipliers: Array | None = None  # that go with this gradient, if the next substep or a report reads them
    state: Array | None = None  # what it remembers, if the substep ends here
    work: Any = 0.0  # J: the most that it has put in during this substep
    readout: Readout | None = None


@dataclass(frozen=True)
class Potential:
    name: str
    # At offsets of shape (corners - 1, 3). None for one with no blocks in the matrix, and its own routines.
    evaluate: Callable[[Given, Array], Response] | None
    elements: Callable[[Part], Group | None] | None = None  # None for what ties bodies together
    rest: Callable[[Array], Array] = jnp.ravel  # from offsets to a row of numbers
    parameters: tuple[Parameter, ...] = ()  # the keys of bodies that it reads, beside the common ones
    entries: tuple[
        str, ...
    ] = ()  # the numbers of joints, seams or tethers that it reads, such as "seam.strength"
    multipliers: int = (
        0  # that it remembers. With any it is a constraint: it holds no energy and is not damped.
    )
    state: int = 0  # other numbers that it remembers, such as plastic strain
    damped: bool = True  # whether a body's damping takes it again, about the substep's start
    exact: bool = False  # whether it is given its offsets in float64. The rest keeps the engine's precision.
    bases: tuple[int, ...] = (0,)  # the corner that each offset is taken from, if not all from the first
    # An anchored potential's first corner is the world's origin, so that its offsets are positions. It may
    # act on rigid bodies too, and its first parameter switches it on.
    anchored: bool = False
    outside: bool = False  # whether it may change its body's momentum or spin, as every anchored one may
    # Of a number that varies over a body, an element gets the mean at so many of its first corners. By
    # default they are all, or one for what ties bodies together.
    sampled: int | None = None
    relieved: bool = False  # whether it gives a `Response.tangent`
    shown: bool = False  # whether it gives a `Response.readout`, which a run's frames keep
    # How much of a straight move between two offsets is allowed, if a gap may shrink to the given fraction.
    safe_fraction: Callable[[Given, Array, Array, Array], Array] | None = None
    overload: Callable[[Given, Array], Array] | None = (
        None  # the load that it bears, over that which tears it
    )
    drive: Callable[[Given], Any] | None = None  # reads from the engine's tables what the substep asks of it
    # By their hooks, further routines or ones in place of the usual. Each is given its `Elements` first.
    routines: Mapping[Any, Callable[..., None]] | None = field(default=None, compare=False)


def corner_pairs(corners: int) -> Sequence[tuple[int, int]]:
    """Those of the first k corners come first."""
    return [(a, b) for b in range(corners) for a in range(b)]


@jax.jit
def with_first(others: Array) -> Array:
    """Puts in front what makes the sum over the corners zero."""
    return jnp.concatenate([-others.sum(0)[None], others])
