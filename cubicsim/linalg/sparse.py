"""The symmetric matrix of 3×3 blocks that inertia and elasticity make."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.indexing import (
    add_rows,
    add_vectors,
    take,
    take_rows,
    vector_sums,
    vectors_in,
    zero_rows,
)
from cubicsim.linalg.vectors import apply, total
from cubicsim.model.model import Pattern
from cubicsim.xla.fusion import stored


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
        i, j = jnp.indices((3, 3), jnp.int32)

        def gather(links: Array, upper: Array) -> Array:
            wide = (3, 3) + (1,) * links.ndim
            return take(
                blocks.ravel(),
                9 * links + jnp.where(upper, (3 * i + j).reshape(wide), (3 * j + i).reshape(wide)),
            )

        nodes = jnp.arange(pattern.neighbours.shape[1], dtype=jnp.int32)
        return BlockMatrix(
            pattern,
            gather(pattern.row_links, nodes < pattern.neighbours),
            gather(pattern.spill_links, pattern.spill[0] < pattern.spill[1]),
        )

    def diagonal(self) -> Array:
        summed = total(self.rows[:, :, k] for k in range(self.rows.shape[2]))
        if self.spill.size:
            spilt = zero_rows(summed.shape[-1], 9, summed.dtype)
            spilt = add_rows(spilt, self.pattern.spill[0], self.spill.reshape(9, -1))
            summed += stored(spilt.T).reshape(3, 3, -1)
        return stored(-summed)

    def rows_times(self, x: Array, as_rows: Array) -> Array:
        others = take_rows(as_rows, self.pattern.neighbours)
        return total(
            self.rows[:, j, k] * (other[:, j] - x[j]) for k, other in enumerate(others) for j in range(3)
        )

    def spill_times(self, as_rows: Array) -> Array:
        """The rest of the product, as `vector_sums`."""
        sums = vector_sums(len(as_rows), as_rows.dtype)
        if not self.spill.size:
            return sums
        ends = vectors_in(take_rows(as_rows, self.pattern.spill))
        return add_vectors(sums, self.pattern.spill[0], stored(apply(self.spill, ends[:, 1] - ends[:, 0])))
