"""A multilevel additive Schwarz preconditioner.

Each tile of nodes is a compact patch, which is solved exactly, contacts included. Every patch is a node
of the next level, until one patch holds the body.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import NODES
from cubicsim.engine.scene import GRAIN, Hierarchy
from cubicsim.engine.vectors import dot, epsilon, identity, packed, unpacked
from cubicsim.kernel.loops import across_tile, count, either, repeat, when
from cubicsim.kernel.tables import TILE, real

LEVELS = Hierarchy(NODES)
# Of each level against the one below. The levels correct much the same error, so a plain sum overshoots.
_COARSE_WEIGHT = 0.25

DIAGONAL = NODES.table("diagonal", real(6))
# A patch's matrix without that, and then minus its inverse. A tile is one column of blocks.
_ENTRY = NODES.times(TILE).table("entry", real(3, 3), tiled=True)
_PIVOT_ROW = NODES.table("pivot_row", real(3, 3), tiled=True)
RESIDUAL = NODES.table("residual", real(3), tiled=True)
SOLUTION = NODES.table("preconditioned", real(3), tiled=True)


def _place(node: Array, column: Any) -> Array:
    return (TILE * (node & -TILE) + TILE * column) + (node & 7)


def entry(node: Array, column: Array) -> Array:
    return _ENTRY[_place(node, column)]


def set_entry(node: Array, column: Array, block: Any) -> None:
    _ENTRY[_place(node, column)] = block


def add_entry(row: Array, column: Array, block: Array) -> None:
    """A symmetric block and its mirror image, at the finest level at which the two nodes share a patch."""

    def apart(ends: tuple[Array, Array]) -> Array:
        return (ends[0] >> 3 != ends[1] >> 3) & (ends[0] | ends[1] >= 0)

    def add() -> None:
        for a, b in (row, column), (column, row):
            _ENTRY.add(_place(a, b & 7), block)

    row, column = repeat(apart, lambda ends: (LEVELS.parent(ends[0]), LEVELS.parent(ends[1])), (row, column))
    when(row | column >= 0, add)


def invert(body: Array) -> None:
    """Afresh each time: with the last iteration's inverses, CG loses what is saved."""
    LEVELS.upwards(body, 0, _invert_patch, grain=GRAIN.nodes)


def _invert_patch(i: Array) -> None:
    """Gauss–Jordan elimination by blocks, in Cholesky's symmetric form. Nodes that can't move stay zero."""
    first, lane, parent, own = i & -TILE, i & 7, LEVELS.parent(i), unpacked(DIAGONAL[i])
    # Rounding in a stiff body's sums must not outweigh its mass and make them indefinite.
    own *= 1 + identity(jnp.asarray(8 * epsilon(own), own.dtype))

    def complete(column: Array, total: Array) -> Array:
        block = _ENTRY[_place(i, column)]
        _ENTRY[_place(i, column)] = block = jnp.where(lane == column, block + own, block)
        return total + packed(block)

    def eliminate(k: Array) -> None:
        inverse = inverse_factor(_ENTRY[_place(first + k, k)])
        is_pivot = lane == k
        column = jnp.where(is_pivot, identity(-jnp.ones((), own.dtype)), _ENTRY[_place(i, k)]).T
        # Lower triangular, so the products with its zeros are left out.
        row = jnp.stack([sum(factor * column[j] for j, factor in enumerate(line)) for line in inverse])
        _PIVOT_ROW[i], _ENTRY[_place(i, k)] = row, 0

        def update(j: Array) -> None:
            block = jnp.where(is_pivot, 0, _ENTRY[_place(i, j)])
            for ours, theirs in zip(row, _PIVOT_ROW[first + j], strict=True):
                block -= ours[:, None] * theirs
            _ENTRY[_place(i, j)] = block

        count(
            1, 1 + TILE, lambda j: update((k + j) & 7)
        )  # the next pivot's column first, as all waits for it

    total = count(0, TILE, complete, jnp.zeros(6))
    when(parent >= 0, lambda: DIAGONAL.__setitem__(parent, across_tile(total, "add")))
    count(0, TILE, eliminate)


def inverse_factor(block: Array) -> list[list[Array]]:
    """The rows of the inverse of Cholesky's factor. A pivot that isn't positive gives a row of zeros."""

    def inverse(pivot: Array) -> Array:
        return jnp.where(pivot > 0, 1 / pivot, 0)

    # As LDLᵀ, so that no square root waits for another.
    xx, yy, zz, xy, yz, zx = packed(block)
    l10, l20 = xy * (first := inverse(xx)), zx * first
    mixed = yz - l20 * xy
    l21 = mixed * (second := inverse(yy - l10 * xy))
    a, b, c = map(jnp.sqrt, (first, second, inverse(zz - l20 * zx - l21 * mixed)))
    return [[a], [-l10 * b, b], [(l21 * l10 - l20) * c, -l21 * c, c]]


def solve_patch(i: Array, residual: Array) -> Array:
    """Sets a node's residual, and gives its part of the solution of its own patch."""
    RESIDUAL[i], parent = residual, LEVELS.parent(i)
    parts = [dot(_ENTRY[_place(i, j)], RESIDUAL[(i & -TILE) + j]) for j in range(TILE)]
    SOLUTION[i] = solution = -jnp.add(sum(parts[::2]), sum(parts[1::2]))
    when(parent >= 0, lambda: RESIDUAL.__setitem__(parent, across_tile(residual, "add")))
    return solution


def solve_coarse(body: Array) -> None:
    """Once the finest patches are solved. It leaves a correction for each, at its parent."""
    depth = LEVELS.depths[body]

    def downwards(i: Array) -> None:
        parent = LEVELS.parent(i)
        SOLUTION[i] = _COARSE_WEIGHT * (
            SOLUTION[i] + either(parent >= 0, lambda: SOLUTION[parent], lambda: 0.0)
        )

    LEVELS.upwards(body, 1, lambda i: (solve_patch(i, RESIDUAL[i]), None)[1])
    count(1, depth, lambda k: LEVELS.of_level(body, depth - k, downwards))


def corrected(i: Array, is_free: Array) -> Array:
    SOLUTION[i] = solution = jnp.where(is_free, SOLUTION[i] + SOLUTION[LEVELS.parent(i)], 0)
    return solution
