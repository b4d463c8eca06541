"""The symmetric matrix of 3×3 blocks that elasticity makes."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.indexing import BLOCK, add_rows, add_vectors, take, take_columns, zero_rows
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

    def within(self, nodes: Ragged) -> "BlockMatrix":
        """Skips the rows that `nodes` skips."""
        owners, seam = self.pattern.columns[0], nodes.length

        def ends(index: Array) -> Array:
            """A chunk in which the longer rows begin may hold any node's."""
            anywhere = jnp.stack([jnp.zeros_like(seam), seam - 1])[:, None]
            return jnp.where((index[0] < seam) & (index[1] >= seam), anywhere, take(owners, index))

        return self._replace(segments=self.segments.within(nodes, ends))

    def filled(self, by_link: Array, nodes: int) -> tuple["BlockMatrix", Array]:
        """The matrix, written over this one, and its diagonal (nodes, BLOCK).

        `by_link` is (links + 1, BLOCK): each link's block from its lower node to its higher, then zeros.
        """

        def fill(span: Span, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            columns = span.read(self.pattern.columns)
            links = stored(jnp.minimum(span.view(self.pattern.segment_links), len(by_link) - 1))
            upward = take_columns(by_link, links, 9).reshape(3, 3, *links.shape)
            blocks = stored(jnp.where(columns[0] < columns[1:], upward, upward.swapaxes(0, 1)))
            summed = -total(blocks[:, :, k] for k in range(WIDTH))
            return span.write(carry[0], blocks), add_rows(carry[1], columns[0], summed.reshape(9, -1))

        blocks, diagonal = self.segments.fold(fill, (self.blocks, zero_rows(nodes, BLOCK, by_link.dtype)))
        return self._replace(blocks=blocks), diagonal

    def add_product(self, x: Array, sums: Array) -> Array:
        """Both are `vector_rows`."""

        def add(span: Span, sums: Array) -> Array:
            columns = span.view(self.pattern.columns)
            own, *others = take_columns(x, columns, 3).swapaxes(0, 1)
            # A slice with one use is read where it lies. One with many would be copied first.
            terms = (
                span.view(self.blocks[:, j, k]) * (other[j] - own[j])
                for k, other in enumerate(others)
                for j in range(3)
            )
            return add_vectors(sums, columns[0], stored(total(terms)))

        return self.segments.fold(add, sums)
