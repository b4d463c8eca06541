"""Preconditioned conjugate gradients on one island."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import SUBSTEP, is_jump
from cubicsim.engine.dofs.vertices import INERTIA, NODES, SOLVED
from cubicsim.engine.linear import matrix, schwarz, subspace
from cubicsim.engine.scene import BODIES, GRAIN, ISLAND, each_member
from cubicsim.engine.vectors import dot, epsilon, largest, ratio
from cubicsim.kernel.loops import each, either, repeat, when
from cubicsim.kernel.tables import real, whole

RECORDED = 48  # iterations
_RELATIVE = 1e-2  # a looser one costs as many Newton iterations as it saves of CG
_NEGLIGIBLE = 1e-3  # of Newton's tolerance
_BOUND = 0.3  # likewise, on the error of a step that is small enough to be the last
_UNDAMPED = 4  # times as strict for joints, where the integrator does not damp that error
_LIMIT = 2000
_ROUNDINGS = 100

X = NODES.table("solution", real(3), tiled=True)
# The mass by which a node's residual bounds its error. Stiff joints leave that error in the free motions,
# where nothing damps it and it adds up from step to step, so their nodes go by less than their own.
BOUNDING_MASS = NODES.table("bounding_mass", real())
RECORDS = BODIES.times(RECORDED)
_LATEST = RECORDS.table("latest_coefficients", real(2))
COEFFICIENTS = RECORDS.table("coefficients", real(2))  # α and β, of an island's longest solve in the step
LONGEST = BODIES.table("longest_solve", whole())


class Solution(NamedTuple):
    iterations: Array
    converged: Array
    broke_down: Array  # rounding made the matrix or the preconditioner indefinite
    finite: Array  # whether the forces were


class _Measures(NamedTuple):
    """All but the first are lengths, so no heavy body can hide a light one's error."""

    product: Array  # of the residual and the preconditioned residual
    error: Array  # the latter's largest number
    size: Array  # the solution's
    bound: Array  # the residual over inertia


_REDUCTIONS = "add", "max", "max", "max"


class _Loop(NamedTuple):
    iterations: Array
    alpha: Array
    product: Array
    wanted: Array
    going: Array
    converged: Array
    broke_down: Array
    is_short: Array  # whether the solution was within the tolerance, so that the residual must be measured


def solve(island: Array, h: Array, tolerance: Array) -> Solution:
    """For X. It starts from zero, since Newton's last direction is no better a guess."""

    def begin(i: Array) -> tuple[Array, int, Array]:
        schwarz.RESIDUAL[i] = force = jnp.where(INERTIA.mass[i] > 0, matrix.FORCE[i], 0)
        X[i] = 0
        matrix.set_vector(i, jnp.zeros(3))
        return force.sum(), 6, largest(force)

    def iterate(now: _Loop) -> _Loop:
        product, error, *fine = each_member(
            island, lambda body: _advance(body, now, h, noise), "add", "max", *_REDUCTIONS, grain=GRAIN.nodes
        )
        found = _Measures(product + fine[0], jnp.maximum(error, fine[1]), *fine[2:])
        is_first, beta = now.iterations == 0, ratio(found.product, now.product)
        least = jnp.minimum(_NEGLIGIBLE * tolerance, 0.1 * found.error)
        wanted = jnp.where(is_first, jnp.maximum(relative * found.error, least), now.wanted)
        # The preconditioned residual misses a stiff body's soft motions. So while no node has moved
        # further than the tolerance, the plain residual, which bounds the error, must be small too.
        is_short = found.size <= tolerance
        is_bounded = ~is_short | (found.bound <= _BOUND * tolerance)
        converged = (~is_first & (found.error <= wanted) & is_bounded) | (found.product == 0)
        going = ~converged & (found.product > 0) & (now.iterations < limit)

        def record() -> None:
            _LATEST[RECORDED * island + now.iterations - 1] = jnp.stack([now.alpha, beta])

        def turn() -> Array:
            SOLVED.of_island(
                island,
                lambda i: matrix.set_vector(i, schwarz.SOLUTION[i] + beta * matrix.vector(i)),
                grain=GRAIN.nodes,
            )
            return matrix.multiply(island, h)

        when(~is_first & (now.iterations <= RECORDED), record)
        curvature = either(going, turn, lambda: 1.0)
        alpha = ratio(found.product, curvature)
        broke_down = ~converged & ~((found.product >= 0) & (curvature >= 0))
        converged |= going & (alpha == 0) & ~broke_down
        return _Loop(
            now.iterations + going,
            alpha,
            found.product,
            wanted,
            going & (alpha > 0),
            converged,
            broke_down,
            is_short,
        )

    forces, unknowns, strongest = SOLVED.of_island(island, begin, "add", "add", "max")
    noise = _ROUNDINGS * epsilon(h) * strongest
    # A jump is linear but for its contacts, so what CG leaves is most of its error.
    relative = jnp.where(is_jump(island), _RELATIVE**2, _RELATIVE)
    limit = jnp.minimum(_LIMIT, 100 + unknowns)  # without rounding, one iteration for each unknown would do
    zero, no = jnp.zeros_like(h), jnp.bool_(False)
    end = repeat(lambda now: now.going, iterate, _Loop(jnp.int32(0), zero, zero, zero, ~no, no, no, ~no))

    def keep_coefficients() -> None:
        LONGEST[island], first = end.iterations, RECORDED * island
        last = first + jnp.minimum(end.iterations, RECORDED)
        each(RECORDS, first, last, lambda k: COEFFICIENTS.__setitem__(k, _LATEST[k]))

    when(end.iterations >= LONGEST[island], keep_coefficients)
    return Solution(end.iterations, end.converged, end.broke_down, jnp.isfinite(forces))


def _advance(body: Array, now: _Loop, h: Array, noise: Array) -> tuple[Array, ...]:
    """Takes a step along the direction, and preconditions the residual.

    Returns the first two measures of a body of several levels, and then all four, but for those two.
    They are kept apart so that many small bodies' lanes are joined only once.
    """
    has_levels = schwarz.LEVELS.depths[body] > 1
    undamped = jnp.where(SUBSTEP.past[ISLAND[body]] > 0, _UNDAMPED, 1)

    def node(i: Array) -> _Measures:
        X[i] = x = X[i] + now.alpha * matrix.vector(i)
        residual = schwarz.RESIDUAL[i] - jnp.where(now.iterations > 0, now.alpha * matrix.image(i), 0)
        residual, own = either(
            subspace.IS_CONFINED[body] > 0,
            lambda: subspace.solve_patch(i, residual),
            lambda: (residual, schwarz.solve_patch(i, residual)),
        )

        def bound() -> Array:
            mass, size = BOUNDING_MASS[i], largest(residual)
            # A light link between heavy ones would ask for less than rounding, and CG would break down.
            found = jnp.where((mass < INERTIA.mass[i]) & (size < noise), 0, ratio(size * h**2, mass))
            return found * jnp.where(mass < INERTIA.mass[i], undamped, 1)

        measures = either(~has_levels, lambda: (dot(residual, own), largest(own)), lambda: (0.0, 0.0))
        return _Measures(*measures, largest(x), either(now.is_short, bound, lambda: jnp.inf))

    def corrected(i: Array) -> tuple[Array, Array]:
        own = schwarz.corrected(i, INERTIA.mass[i] > 0)
        return dot(schwarz.RESIDUAL[i], own), largest(own)

    def with_coarse_levels() -> tuple[Array, Array]:
        schwarz.solve_coarse(body)
        return tuple(SOLVED.of_body(body, corrected, "add", "max", grain=GRAIN.nodes))

    fine = _Measures(*SOLVED.of_body(body, node, *_REDUCTIONS, grain=GRAIN.nodes))
    return *either(has_levels, with_coarse_levels, lambda: (0.0, 0.0)), *fine


def condition_numbers(coefficients: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Lower bounds, from the Lanczos matrices of CG's α and β, which are (solves, any, 2)."""
    numbers = np.ones(len(lengths))
    lengths = np.minimum(
        lengths, np.cumprod(coefficients[..., 0] > 0, axis=1).sum(axis=1)
    )  # before a breakdown
    for length in np.unique(lengths[lengths > 1]):  # one iteration estimates nothing
        solves, index = np.flatnonzero(lengths == length), np.arange(length)
        alpha, beta = np.moveaxis(coefficients[solves, :length].astype(np.float64), -1, 0)
        lanczos = np.zeros((len(solves), length, length))
        lanczos[:, index, index] = 1 / alpha
        lanczos[:, index[1:], index[1:]] += (beta / alpha)[:, :-1]
        lanczos[:, index[1:], index[:-1]] = (np.sqrt(abs(beta)) / alpha)[:, :-1]
        least, *_, most = np.linalg.eigvalsh(np.nan_to_num(lanczos, posinf=0, neginf=0)).T
        numbers[solves] = np.divide(
            most, least, np.full(len(solves), float(np.finfo(np.float32).max)), where=least > 0
        )
    return numbers
