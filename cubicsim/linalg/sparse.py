"""The symmetric matrix of 3×3 blocks that inertia and elasticity make."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.fusion import once, stored
from cubicsim.linalg.vectors import add_rows, apply, take, total
from cubicsim.model import Pattern


class BlockMatrix(NamedTuple):
    """Only blocks off the diagonal are kept.

    Elasticity resists no translation, so each diagonal block is minus the rest of its row. Applying
    the blocks to differences keeps that exact, which stiff bodies need in float32.
    """

    pattern: Pattern
    rows: Array  # (3, 3, width, nodes)
    spill: Array  # (3, 3, entries): what didn't fit in the rows

    @staticmethod
    def from_links(pattern: Pattern, blocks: Array) -> "BlockMatrix":
        """`blocks` is (links + 1, 9): each link's block from its lower node to its higher, then zeros."""
        both_ways = jnp.concatenate([blocks, blocks.reshape(-1, 3, 3).swapaxes(1, 2).reshape(-1, 9)])

        def gather(index: Array) -> Array:
            picked = both_ways.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
            return jnp.moveaxis(picked, -1, 0).reshape(3, 3, *index.shape)

        return BlockMatrix(pattern, gather(pattern.row_links), gather(pattern.spill_links))

    def diagonal(self) -> Array:
        summed = total(self.rows[:, :, k] for k in range(self.rows.shape[2]))
        return -self._with_spill(
            once(summed).reshape(9, -1), self.spill.reshape(9, self.spill.shape[-1])
        ).reshape(3, 3, -1)

    def times(self, x: Array) -> Array:
        neighbours, (row, column) = self.pattern.neighbours, self.pattern.spill
        apart = [take(x[j], neighbours) - x[j] for j in range(3)]
        product = total(self.rows[:, j, k] * apart[j][k] for k in range(len(neighbours)) for j in range(3))
        return self._with_spill(product, apply(self.spill, take(x, column) - take(x, row)))

    def _with_spill(self, by_node: Array, by_entry: Array) -> Array:
        if not by_entry.size:
            return by_node
        return by_node + stored(add_rows(jnp.zeros_like(by_node.T), self.pattern.spill[0], by_entry).T)
