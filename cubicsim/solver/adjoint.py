"""A substep's derivatives, by the implicit function theorem.

At a solution the residual R(d, θ) is zero. So a change θ̇ moves the displacement by the ḋ for which
(∂R/∂d) ḋ = −(∂R/∂θ) θ̇, and a cotangent d̄ passes to θ as −(∂R/∂θ)ᵀ y, where (∂R/∂d)ᵀ y = d̄. With κ and
friction's limit renewed, ∂R/∂d is not Newton's symmetric matrix, which only preconditions it here.

All is NaN for a substep that didn't converge, and where this solve doesn't.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg import cg, gcr
from cubicsim.linalg.vectors import ratio
from cubicsim.linalg.worlds import at_most_once, choose
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs
from cubicsim.solver.direction import LinearSystem, by_node, flat
from cubicsim.solver.polishing import Polished, at_solution
from cubicsim.solver.problem import Masses, pose_problem
from cubicsim.solver.residual import Residual
from cubicsim.solver.varied import Causes, Effects, Saved, poisoned

T = TypeVar("T")
U = TypeVar("U")
_FIRST, _LATER = 1e-4, 1e-2  # by which the first round cuts the residual, and each round after it
_SETTLED = 1e-3  # of the solution: a last round's correction. What is left is a hundredth of that.
_ROUNDS = 8
_LIMIT = 150
_INNER_GOAL = cg.Goal(1e-2, decisive=jnp.inf, compliance=30.0)
_INNER_LIMIT = 2000


def pull_back(model: Model, saved: Saved, inputs: Inputs, bar: Effects) -> Causes:
    causes = Causes.of(model, saved.state, inputs)

    def pulled(residual: Residual) -> Causes:
        at = residual.polished.solution.displacement
        rough, whole = jax.vjp(residual.rough, at)[1], jax.vjp(residual.whole, causes, at)[1]

        def remainder(given: Effects, y: Array) -> tuple[Array, Causes]:
            causes_bar, unbalanced = whole((-y, given))
            return unbalanced, causes_bar

        return _solved(residual, lambda y: rough(y)[0], remainder, bar, causes)

    return _at_solution(model, saved, inputs, True, pulled, causes)


def push_forward(model: Model, saved: Saved, inputs: Inputs, change: Causes) -> Effects:
    causes = Causes.of(model, saved.state, inputs)
    like = Effects.blank(model, causes.state)

    def pushed(residual: Residual) -> Effects:
        at = residual.polished.solution.displacement

        def remainder(given: Causes, moved: Array) -> tuple[Array, Effects]:
            unbalanced, effects = jax.jvp(residual.whole, (causes, at), (given, moved))[1]
            return -unbalanced, effects

        return _solved(residual, lambda x: jax.jvp(residual.rough, (at,), (x,))[1], remainder, change, like)

    return _at_solution(model, saved, inputs, False, pushed, like)


def _at_solution(
    model: Model, saved: Saved, inputs: Inputs, reverse: bool, use: Callable[[Residual], T], like: T
) -> T:
    problem = pose_problem(model, saved.state, inputs, Masses.of(model, inputs), saved.substep)

    def own(polished: Polished, system: LinearSystem) -> T:
        return use(Residual(model, saved, inputs, problem, polished, system, reverse))

    return poisoned(at_solution(problem, saved, own, jax.tree.map(jnp.zeros_like, like)), saved.converged)


def _solved(
    residual: Residual,
    rough: gcr.Operator,
    remainder: Callable[[U, Array], tuple[Array, T]],
    given: U,
    like: T,
) -> T:
    """`remainder(given, x)` is linear, and falls by about `rough(x)`. This is its other result where it is 0.

    Each round solves for what is truly left, so neither rounding nor what `rough` leaves out stays.
    The share of `given` is taken once, since its rounding could drown that of x.
    """
    problem, at = residual.problem, residual.polished.solution.displacement

    def movable(vectors: Array) -> Array:
        free = problem.free * vectors
        return problem.frames.after(at).tangent(free) if problem.frames else free

    def precondition(rhs: Array) -> Array:
        # Derivatives come in any size, and products of them must stay within float32.
        size = jnp.max(abs(rhs))
        unit = cg.solve(residual.system.equations, flat(ratio(rhs, size)), _INNER_GOAL, _INNER_LIMIT).x
        return size * by_node(unit)

    def correction(rhs: Array, relative: Array) -> tuple[Array, Array]:
        size = jnp.max(abs(rhs))
        unit, converged = gcr.solve(
            lambda x: movable(rough(x)), precondition, movable, ratio(rhs, size), relative, _LIMIT
        )
        return size * unit, converged & jnp.isfinite(size)

    def refine(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        count, x, settled, _, first, _ = loop
        own = remainder(choose(count == 0, given, jax.tree.map(jnp.zeros_like, given)), x)
        left, result = total = jax.tree.map(jnp.add, first, own)
        done = settled | (count == _ROUNDS) | ~jnp.isfinite(jnp.sum(x))
        relative = jnp.where(count == 0, _FIRST, _LATER).astype(x.dtype)
        step, converged = at_most_once(
            ~done, lambda _: correction(movable(left), relative), (jnp.zeros_like(x), settled)
        )
        x += step
        settled = converged & (jnp.max(abs(step)) <= _SETTLED * jnp.max(abs(x)))
        return count + 1, x, settled, done, choose(count == 0, total, first), result

    no, zeros = jnp.bool_(False), jax.tree.map(jnp.zeros_like, (at, like))
    end = lax.while_loop(lambda loop: ~loop[3], refine, (jnp.int32(0), zeros[0], no, no, zeros, zeros[1]))
    return poisoned(end[-1], end[2])
