"""The nodes, divided into islands that a linear system does not couple."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.indexing import NOWHERE, raised, take
from cubicsim.linalg.ragged import Ragged, Span
from cubicsim.xla.fusion import stored

QUAD = 4  # nodes. Every body starts on a multiple of this, so a quad lies in one island.
QUAD_ROW = 4 * QUAD  # a quad's numbers in `vector_rows`


class Partition(NamedTuple):
    nodes: Ragged
    labels: Array  # (quads,): its island; NOWHERE if none of its nodes can move
    islands: int  # more than any label

    def of_quads(self, by_island: Array) -> Array:
        """Zero or false for the quads that can't move."""
        return jnp.where(self.labels < NOWHERE, take(by_island, self.labels), jnp.zeros((), by_island.dtype))

    def of_nodes(self, by_island: Array) -> Array:
        return jnp.repeat(self.of_quads(by_island), QUAD)

    def of_rows(self, by_island: Array, span: Span) -> Array:
        """As flat `vector_rows`, for a chunk of nodes. Quads that can't move get any island's."""
        by_quad = take(by_island, span.divided(QUAD).view(self.labels))
        return stored(jnp.broadcast_to(by_quad[:, None], (len(by_quad), QUAD_ROW))).ravel()

    def having(self, wanted: Array) -> Ragged:
        """The chunks of nodes that hold any of the `wanted` islands."""
        return self.nodes.where(self.of_quads(wanted))

    def largest(self, values: Array) -> Array:
        """Of each island, from as many numbers for each node, none of them negative."""
        by_quad = stored(jnp.max(values.reshape(len(self.labels), -1), axis=1))
        return raised(jnp.zeros(self.islands, values.dtype), self.labels, by_quad)
