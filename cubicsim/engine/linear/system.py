"""Newton's linear system for one island. Its parts compile apart, since impacts and derivatives use them."""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.linear import cg, matrix, schwarz, subspace
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import BODIES, GRAIN, OPTIONS, each_member
from cubicsim.kernel.loops import Hook, repeat
from cubicsim.kernel.tables import real, whole

# Each is given an island.
ASSEMBLE = Hook("assemble island")  # inertia and the elements, in the trial pose
PRECONDITION = Hook("precondition")  # once the contacts are added too
_ITERATE = Hook("conjugate gradients")
_TOLERANCE = BODIES.table("linear_tolerance", real())
_FOUND = BODIES.table("linear_solution", cg.Solution(*[whole()] * 4))


def solve(island: Array, tolerance: Array) -> cg.Solution:
    PRECONDITION(island)
    return solve_again(island, tolerance)


def solve_again(island: Array, tolerance: Array | float) -> cg.Solution:
    """For other forces."""
    _TOLERANCE[island] = tolerance
    _ITERATE(island)
    iterations, *flags = _FOUND[island]
    return cg.Solution(iterations, *(flag > 0 for flag in flags))


def _assemble(island: Array) -> None:
    h = SUBSTEP.h[island]
    each_member(island, lambda body: matrix.clear(body, h), grain=GRAIN.nodes)
    each_member(island, elements.ASSEMBLE)
    each_member(island, lambda body: matrix.fill(body, h), grain=GRAIN.nodes)
    each_member(island, matrix.FILLED)


def _precondition(island: Array) -> None:
    each_member(island, schwarz.invert, grain=GRAIN.nodes)
    each_member(island, subspace.CONFINE, grain=GRAIN.nodes)


def _iterate(island: Array) -> None:
    """Where CG finds the matrix indefinite, it tries again without the parts that may be."""

    def attempt(loop: tuple[Array, cg.Solution]) -> tuple[Array, cg.Solution]:
        matrix.IS_DEFINITE[island] = loop[0]
        found = cg.solve(island, SUBSTEP.h[island], _TOLERANCE[island])
        return loop[0] + 1, found._replace(iterations=found.iterations + loop[1].iterations)

    none = cg.Solution(jnp.int32(0), jnp.bool_(False), jnp.bool_(True), jnp.bool_(True))
    _FOUND[island] = repeat(
        lambda loop: loop[1].broke_down & (loop[0] <= OPTIONS.indefinite[0]), attempt, (jnp.int32(0), none)
    )[1]


ROUTINES = {ASSEMBLE: _assemble, PRECONDITION: _precondition, _ITERATE: _iterate}
