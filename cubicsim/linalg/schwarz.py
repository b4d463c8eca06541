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

from cubicsim.linalg.fusion import once, stored
from cubicsim.linalg.vectors import add_rows, epsilon, total

PATCH = 8
_PIVOTS = 4
_BITS = 3
_SIDE = 3 * PATCH


class Levels(NamedTuple):
    nodes: int
    depth: int

    @property
    def patches(self) -> list[int]:
        return [-(-self.nodes // PATCH ** (level + 1)) for level in range(self.depth)]

    def on_diagonal(self, blocks: Array) -> Array:
        """Entries, nine numbers for each pair of nodes in a patch, from the (3, 3, nodes) diagonal."""
        node = jnp.arange(self.nodes, dtype=jnp.int32)
        return self.add(jnp.zeros((sum(self.patches) * PATCH**2, 9), blocks.dtype), node, node, 0.5 * blocks)

    def add(self, entries: Array, row: Array, column: Array, blocks: Array) -> Array:
        """Adds blocks (3, 3, ...) at (row, column), and their transposes at (column, row).

        Each goes to the finest level at which its two nodes share a patch.
        """
        first_patch = sum(self.patches)
        index = jnp.full_like(row, len(entries))
        for level in reversed(range(self.depth)):
            first_patch -= self.patches[level]
            i, j = row >> (_BITS * level), column >> (_BITS * level)
            here = (first_patch * PATCH + i) * PATCH + (j & (PATCH - 1))
            index = jnp.where(i >> _BITS == j >> _BITS, here, index)
        return add_rows(entries, index, blocks.reshape(9, *row.shape))

    def invert(self, entries: Array) -> Array:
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
            matrices = lax.dynamic_update_slice_in_dim(matrices, level, first, 0)
        return _invert(matrices.reshape(-1, _SIDE, _SIDE))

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
            result = (level if result is None else level + result[:, :count, None]).reshape(3, -1)
            end -= count
        assert result is not None
        return result


def _invert(matrices: Array) -> Array:
    """Gauss-Jordan sweeps over all patches at once. Nodes that can't move have zero rows, and keep them."""
    index = jnp.arange(_SIDE, dtype=jnp.int32)

    def sweep(turn: Array, matrix: Array) -> Array:
        """Several pivots for each pass over the matrices."""
        first = turn * _PIVOTS
        rows = lax.dynamic_slice_in_dim(matrix, first, _PIVOTS, axis=1, allow_negative_indices=False)
        done: list[Array] = []
        for k in range(_PIVOTS):
            entry = partial(
                lax.dynamic_slice_in_dim,
                start_index=first + k,
                slice_size=1,
                axis=1,
                allow_negative_indices=False,
            )
            here = index == first + k
            row = jnp.where((index >= first) & (index < first + k), 0, rows[:, k])
            row = stored(row - total(entry(other) * other for other in done) if done else row)
            pivot = entry(row)
            done = [jnp.where(here, 0, other) for other in done]
            done.append(jnp.where(here, -1, row) / jnp.sqrt(jnp.where(pivot > 0, pivot, jnp.inf)))
        kept = once(jnp.where((index >= first) & (index < first + _PIVOTS), 0, 1).astype(matrix.dtype))
        return matrix * (kept[:, None] * kept) - total(
            row[:, :, None] * row[:, None, :] for row in once(done)
        )

    return lax.fori_loop(jnp.int32(0), jnp.int32(_SIDE // _PIVOTS), sweep, matrices)
