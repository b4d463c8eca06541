"""A multilevel additive Schwarz preconditioner.

Nodes are numbered so that each run of eight is a compact patch, solved exactly. Every patch is a
node of the next level, until one patch holds the largest body.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.indexing import add_rows, zero_rows
from cubicsim.linalg.vectors import epsilon, total
from cubicsim.xla.fusion import once, stored

PATCH = 8
# Of each level against the one below. The levels correct much the same error, so a plain sum overshoots.
COARSE_WEIGHT = 0.25
_PIVOTS = 4
_BITS = 3
_SIDE = 3 * PATCH


class Subspace(NamedTuple):
    """Patches whose nodes may only move in some directions. Both matrices are (patches, 24, 24)."""

    patches: Array
    basis: Array  # a column for each direction, and zeros for the rest
    stiffness: Array  # that those directions have of their own


class Levels(NamedTuple):
    nodes: int
    depth: int

    @property
    def patches(self) -> list[int]:
        return [-(-self.nodes // PATCH ** (level + 1)) for level in range(self.depth)]

    def on_diagonal(self, blocks: Array) -> Array:
        """Entries, nine numbers for each pair of nodes in a patch, from the (3, 3, nodes) diagonal."""
        node = jnp.arange(self.nodes, dtype=jnp.int32)
        entries = zero_rows(sum(self.patches) * PATCH**2, 9, blocks.dtype)
        return add_rows(entries, self.places(node, node), 0.5 * blocks.reshape(9, -1))

    def places(self, row: Array, column: Array) -> Array:
        """The entries to add blocks at (row, column) to, which also adds their transposes at (column, row).

        Each goes to the finest level at which its two nodes share a patch, or else out of range.
        """
        first_patch = sum(self.patches)
        index = jnp.full_like(row, first_patch * PATCH**2)
        for level in reversed(range(self.depth)):
            first_patch -= self.patches[level]
            i, j = row >> (_BITS * level), column >> (_BITS * level)
            here = (first_patch * PATCH + i) * PATCH + (j & (PATCH - 1))
            index = jnp.where(i >> _BITS == j >> _BITS, here, index)
        return index

    def invert(self, entries: Array, subspace: Subspace | None = None) -> Array:
        """Minus the inverse of each patch's matrix, which is what the sweeps leave."""
        halves = entries.reshape(-1, PATCH, PATCH, 3, 3).transpose(0, 3, 1, 4, 2)
        # Rounding in a stiff body's sums must not outweigh its mass and make them indefinite.
        nudge = 1 + 8 * epsilon(entries) * np.eye(_SIDE, dtype=entries.dtype).reshape(3, PATCH, 3, PATCH)
        matrices = stored((halves + halves.transpose(0, 3, 4, 1, 2)) * nudge)
        on_diagonal = jnp.eye(PATCH, dtype=entries.dtype)[:, None, :]
        first = 0
        for below, count in pairwise(self.patches):
            summed = total(matrices[first : first + below, :, i] for i in range(PATCH))
            summed = total(summed[..., j] for j in range(PATCH))
            summed = stored(jnp.pad(summed, ((0, count * PATCH - below), (0, 0), (0, 0))))
            first += below
            own = matrices[first : first + count]
            level = stored(own + summed.reshape(count, PATCH, 3, 3, 1).swapaxes(1, 2) * on_diagonal)
            matrices = lax.dynamic_update_slice_in_dim(matrices, level, jnp.int32(first), 0)
        matrices = matrices.reshape(-1, _SIDE, _SIDE)
        if subspace is None:
            return _invert(matrices)
        patches, basis, own = subspace
        inverses = _invert(matrices.at[patches].set(_congruent(matrices[patches], basis) + own))
        return inverses.at[patches].set(_congruent(inverses[patches], basis.swapaxes(1, 2)))

    def apply(self, inverses: Array, residual: Array) -> Array:
        restricted = [residual.reshape(3, -1, PATCH)]
        for count in self.patches[1:]:
            summed = total(restricted[-1][..., i] for i in range(PATCH))
            restricted.append(
                jnp.pad(summed, ((0, 0), (0, count * PATCH - summed.shape[1]))).reshape(3, -1, PATCH)
            )
        stacked = jnp.concatenate(restricted, axis=1).swapaxes(0, 1).reshape(-1, _SIDE)
        stacked = stored(stacked)
        solved = stored(-total(inverses[:, k] * stacked[:, k, None] for k in range(_SIDE)))
        solved = solved.reshape(-1, 3, PATCH).swapaxes(0, 1)
        result, end = None, len(inverses)
        for count in reversed(self.patches):
            level = solved[:, end - count : end]
            result = stored(
                level if result is None else level + COARSE_WEIGHT * result[:, :count, None]
            ).reshape(3, -1)
            end -= count
        assert result is not None
        return result


def _congruent(matrices: Array, basis: Array) -> Array:
    product = partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    return product(basis.swapaxes(1, 2), product(matrices, basis))


def _invert(matrices: Array) -> Array:
    """Gauss-Jordan sweeps over all patches at once. Nodes that can't move have zero rows, and keep them."""
    index = jnp.arange(_SIDE, dtype=jnp.int32)

    def sweep(turn: Array, matrix: Array) -> Array:
        """Several pivots for each pass over the matrices."""
        first = turn * _PIVOTS
        part = partial(
            lax.dynamic_slice_in_dim, start_index=first, slice_size=_PIVOTS, allow_negative_indices=False
        )
        rows = stored(part(matrix, axis=1))
        lower, scales = _cholesky(stored(stored(part(rows, axis=2)).transpose(1, 2, 0)))
        kept = stored(((index < first) | (index >= first + _PIVOTS)).astype(matrix.dtype))
        done: list[Array] = []
        for k in range(_PIVOTS):
            row = kept * rows[:, k] - (index == first + k).astype(matrix.dtype)
            done.append(
                once(total([row, *(-lower[k, j][:, None] * done[j] for j in range(k))]) * scales[k][:, None])
            )
        return matrix * (kept[:, None] * kept) - total(row[:, :, None] * row[:, None, :] for row in done)

    return lax.fori_loop(jnp.int32(0), jnp.int32(_SIDE // _PIVOTS), sweep, matrices)


def _cholesky(block: Array) -> tuple[dict[tuple[int, int], Array], list[Array]]:
    """The factor below its diagonal, and the diagonal's reciprocals: 0 for a pivot that isn't positive."""
    lower: dict[tuple[int, int], Array] = {}
    scales: list[Array] = []

    def rest(k: int, j: int) -> Array:
        return total([block[j, k], *(-lower[k, m] * lower[j, m] for m in range(j))])

    for k in range(len(block)):
        for j in range(k):
            lower[k, j] = rest(k, j) * scales[j]
        pivot = rest(k, k)
        scales.append(1 / jnp.sqrt(jnp.where(pivot > 0, pivot, jnp.inf)))
    return lower, scales
