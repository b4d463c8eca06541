"""Preconditioned conjugate gradients. Each island has its own scalars, and stops on its own."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.indexing import add_whole_rows, pick, vector_rows, zero_rows
from cubicsim.linalg.partition import QUAD, QUAD_ROW, Partition
from cubicsim.linalg.ragged import Ragged, Span, write_at
from cubicsim.linalg.vectors import least_with_label, ratio
from cubicsim.xla.fusion import once, stored

RECORDED = 48
_MASKED = 1 << 22  # islands times numbers, up to which a GPU sums them all for each island


class Equations(NamedTuple):
    """Vectors are `vector_rows`, flattened. Both functions may leave out the chunks that `nodes` skips."""

    partition: Partition
    free: Array  # 1 for each unknown, and 0 for the other numbers
    diagonal: Array  # a part of the matrix
    add_product: Callable[[Ragged, Array, Array], Array]  # (nodes, x, sums): the rest of it
    precondition: Callable[[Ragged, Array, Array], Array]  # (nodes, residual, a vector to write over)
    a_turn: int = 1  # iterations between tests for the end, after which one changes nothing
    by_island: bool = False  # whether each island's iterations and coefficients are wanted


class Solution(NamedTuple):
    x: Array  # shaped as the right-hand side
    iterations: Array  # (): of the slowest island; or (islands,)
    converged: Array  # (islands,), bool
    broke_down: Array  # (): rounding made the matrix or the preconditioner indefinite
    # (2, RECORDED): the first α and β of the island that starts furthest off, for its condition number
    coefficients: Array  # or (2, RECORDED, islands)


class Goal(NamedTuple):
    """When to stop. All are lengths or ratios of lengths, so no heavy body can hide a light one's error."""

    relative: float  # of the preconditioned residual
    negligible: Array | float = 0.0  # a preconditioned residual that is small enough anyway
    # That residual misses a stiff body's soft motions. So while no node has moved further than
    # `decisive`, the plain residual times `compliance`, which bounds the error, must be below 1 too.
    decisive: Array | float = 0.0
    compliance: Array | float = 0.0


class _Loop(NamedTuple):
    x: Array
    residual: Array
    preconditioned: Array
    direction: Array
    image: Array  # of the direction
    # (islands,): residual · preconditioned. It is 0 once an island is solved, and negative if it broke down.
    product: Array
    beta: Array  # (islands,)
    iterations: Array
    coefficients: Array
    counts: Any  # (islands,) or None: the iterations of each


def solve(equations: Equations, rhs: Array, goal: Goal, limit: Array | int) -> Solution:
    """It starts from zero, since Newton's last direction is no better a guess."""
    partition, zeros = equations.partition, jnp.zeros_like(rhs)
    preconditioned, product, error = _begin(equations, rhs)
    wanted = jnp.maximum(goal.relative * error, jnp.minimum(goal.negligible, 0.1 * error))
    enough = stored(jnp.repeat(partition.of_quads(wanted), QUAD_ROW))
    compliance = jnp.broadcast_to(goal.compliance, rhs.shape)
    by = (partition.islands,) if equations.by_island else ()
    shown = least_with_label(-error, jnp.arange(partition.islands, dtype=jnp.int32))[1]

    masked = equations.a_turn > 1 and partition.islands * rhs.size <= _MASKED
    counted = bool(by) or equations.a_turn > 1

    def iterate(loop: _Loop) -> tuple[_Loop, Array]:
        nodes = partition.having(loop.product > 0)

        def turn(span: Span, old: tuple[Array, Array]) -> tuple[Array, Array]:
            rows = span.scaled(4)
            direction = once(
                rows.view(loop.preconditioned) + partition.of_rows(loop.beta, span) * rows.view(old[0])
            )
            return rows.write(old, (direction, rows.view(equations.diagonal) * direction))

        def bend(span: Span, sums: Array) -> Array:
            return _add(partition, span, sums, _dots(span, direction, image)[:, None])

        def advance(span: Span, old: tuple[Array, Array]) -> tuple[Array, Array]:
            rows, length = span.scaled(4), partition.of_rows(alpha, span)
            x = rows.view(old[0]) + length * rows.view(direction)
            change = length * rows.view(equations.free) * rows.view(image)
            return rows.write(old, (x, rows.view(old[1]) - change))

        def failed(view: Callable[[Array], Array]) -> tuple[Array, ...]:
            return (
                abs(view(preconditioned)) > view(enough),
                abs(view(x)) > goal.decisive,
                abs(view(residual)) * view(compliance) > 1,
            )

        def measure(span: Span, sums: Array) -> Array:
            """Counting the quads that fail each test takes one sum, where maxima would take three."""
            tests = failed(span.scaled(4).view)
            bits: Any = sum(jnp.where(test, np.int32(1 << k), 0) for k, test in enumerate(tests))
            bits = _over_quads(jnp.bitwise_or, bits)
            counts = (bits >> jnp.arange(3, dtype=jnp.int32)[:, None] & 1).astype(x.dtype)
            return _add(partition, span, sums, vector_rows(counts, _dots(span, residual, preconditioned)))

        direction, image = nodes.fold(turn, (loop.direction, loop.image))
        image = equations.add_product(nodes, direction, image)
        if masked:
            (curvature,) = _masked_sums(partition, direction * image)
        else:
            curvature = nodes.fold(bend, zero_rows(partition.islands, 1, rhs.dtype))[:, 0]
        alpha = stored(ratio(jnp.maximum(loop.product, 0), curvature))
        x, residual = nodes.fold(advance, (loop.x, loop.residual))
        preconditioned = equations.precondition(nodes, residual, loop.preconditioned)
        if masked:
            preconditioned = lax.optimization_barrier(preconditioned)  # or it is computed for each island
            tests = (test.astype(x.dtype) for test in failed(jnp.asarray))
            far, moved, unbounded, product = _masked_sums(partition, *tests, residual * preconditioned)
        else:
            sums = nodes.fold(measure, zero_rows(partition.islands, 4, rhs.dtype))
            far, moved, unbounded, product = stored(sums.T)
        close = (far == 0) & ((moved > 0) | (unbounded == 0))
        ended = jnp.where(loop.product > 0, jnp.where(curvature < 0, -1, 0), loop.product)
        beta = stored(jnp.where(alpha > 0, ratio(product, loop.product), 0))
        return loop._replace(
            x=x,
            residual=residual,
            preconditioned=preconditioned,
            direction=direction,
            image=image,
            product=jnp.where((alpha > 0) & ~close, product, ended),
            beta=beta,
            counts=loop.counts + (loop.product > 0) if counted else None,
        ), jnp.stack([each if by else pick(each, shown) for each in (alpha, beta)])

    def iterate_a_turn(loop: _Loop) -> _Loop:
        scalars = []
        for _ in range(equations.a_turn):
            loop, latest = iterate(loop)
            scalars.append(latest)
        recorded = write_at(loop.coefficients, jnp.stack(scalars, 1), loop.iterations, 1)
        return loop._replace(iterations=loop.iterations + equations.a_turn, coefficients=recorded)

    record = jnp.zeros((2, RECORDED + equations.a_turn, *by), rhs.dtype)  # the last take what comes later
    counts = jnp.zeros(partition.islands, jnp.int32) if counted else None
    start = _Loop(
        zeros, rhs, preconditioned, zeros, zeros, product, 0 * product, jnp.int32(0), record, counts
    )
    end = lax.while_loop(
        lambda loop: jnp.any(loop.product > 0) & (loop.iterations < limit),
        iterate_a_turn,
        start,
    )
    broke_down = ~jnp.all(end.product >= 0)
    iterations = end.counts if by else jnp.max(end.counts) if counted else end.iterations
    return Solution(end.x, iterations, end.product == 0, broke_down, end.coefficients[:, :RECORDED])


def _begin(equations: Equations, rhs: Array) -> tuple[Array, Array, Array]:
    """The preconditioned residual; and by island, its product with the residual and its largest number."""
    partition = equations.partition
    preconditioned = equations.precondition(partition.nodes, rhs, jnp.zeros_like(rhs))
    products = _over_quads(jnp.add, rhs * preconditioned)[:, None]
    product = add_whole_rows(zero_rows(partition.islands, 1, rhs.dtype), partition.labels, products)
    return preconditioned, product[:, 0], partition.largest(abs(preconditioned))


def _masked_sums(partition: Partition, *rows: Array) -> Array:
    """Of each island. On a GPU this is one kernel, where a scatter is two and adds in no fixed order."""
    own = jnp.repeat(partition.labels, QUAD_ROW) == jnp.arange(partition.islands, dtype=jnp.int32)[:, None]
    which = jnp.arange(len(rows), dtype=jnp.int32)[:, None, None]
    terms = reduce(lambda terms, k: jnp.where(which == k, rows[k], terms), range(len(rows)), rows[0])
    return jnp.sum(jnp.where(own, terms, 0), axis=-1)


def _dots(span: Span, a: Array, b: Array) -> Array:
    rows = span.scaled(4)
    return _over_quads(jnp.add, rows.view(a) * rows.view(b))


def _over_quads(join: Callable[[Array, Array], Array], values: Array) -> Array:
    """Four at a time, which unlike a reduction over short rows is vectorised."""
    for _ in range(2):
        fours = stored(values).reshape(-1, 4)
        values = reduce(join, (fours[:, k] for k in range(4)))
    return stored(values)


def _add(partition: Partition, span: Span, sums: Array, by_quad: Array) -> Array:
    return add_whole_rows(sums, span.divided(QUAD).view(partition.labels), by_quad)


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


def condition_number(coefficients: np.ndarray) -> float:
    """Of one solve's (2, any) α and β, which end with zeros."""
    return float(condition_numbers(coefficients.T[None], np.array([coefficients.shape[1]]))[0])
