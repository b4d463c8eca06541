"""The symmetric matrix of 3×3 blocks that elasticity makes."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.indexing import add_rows, add_vectors, take, take_rows, zero_rows
from cubicsim.linalg.ragged import Ragged, Span
from cubicsim.linalg.vectors import total
from cubicsim.xla.fusion import stored

WIDTH = 7  # blocks in a segment: a cloth's vertex has 6 neighbours, and a tetrahedral mesh's about 14


class Pattern(NamedTuple):
    """Which nodes elasticity links. A row is cut into segments of one width, so any mesh has one layout.

    The first segments are those of each node in turn, and the rest of the longer rows follow.
    """

    links: Array  # (2, links), lower node first
    columns: Array  # (1 + WIDTH, segments): the row's own node, then its neighbours or itself again
    segment_links: Array  # (WIDTH, segments): NOWHERE where there is none


class BlockMatrix(NamedTuple):
    """Only blocks off the diagonal are kept.

    Elasticity resists no translation, so each diagonal block is minus the rest of its row. Applying
    the blocks to differences keeps that exact, which stiff bodies need in float32.
    """

    pattern: Pattern
    segments: Ragged
    blocks: Array  # (3, 3, WIDTH, segments), N/m

    def filled(self, by_link: Array, nodes: int) -> tuple["BlockMatrix", Array]:
        """The matrix, written over this one, and its diagonal (nodes, 9).

        `by_link` is (links + 1, 9): each link's block from its lower node to its higher, then zeros.
        """
        i, j = jnp.indices((3, 3, 1, 1), jnp.int32)[:2]

        def fill(span: Span, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            columns = span.read(self.pattern.columns)
            links = jnp.minimum(span.read(self.pattern.segment_links), len(by_link) - 1)
            blocks = take(
                by_link.ravel(), 9 * links + jnp.where(columns[0] < columns[1:], 3 * i + j, 3 * j + i)
            )
            summed = -total(blocks[:, :, k] for k in range(WIDTH))
            return span.write(carry[0], blocks), add_rows(carry[1], columns[0], summed.reshape(9, -1))

        blocks, diagonal = self.segments.fold(fill, (self.blocks, zero_rows(nodes, 9, by_link.dtype)))
        return self._replace(blocks=blocks), diagonal

    def add_product(self, x: Array, sums: Array) -> Array:
        """Both are `vector_rows`."""

        def add(span: Span, sums: Array) -> Array:
            columns = span.view(self.pattern.columns)
            own, *others = take_rows(x, columns)
            # A slice with one use is read where it lies. One with many would be copied first.
            terms = (
                span.view(self.blocks[:, j, k]) * (other[:, j] - own[:, j])
                for k, other in enumerate(others)
                for j in range(3)
            )
            return add_vectors(sums, columns[0], stored(total(terms)))

        return self.segments.fold(add, sums)
