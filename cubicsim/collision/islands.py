"""Connected components, by passing on the lowest label."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.indexing import NOWHERE, take
from cubicsim.linalg.ragged import Ragged, Span


def connected(labels: Array, edges: Ragged, ends: Callable[[Span], Array]) -> Array:
    """For each item, the lowest that a chain of edges ties it to. `labels` starts each at itself, or at 0.

    `ends` gives a chunk's (2, edges) items. An edge with an end NOWHERE ties nothing.
    """

    def lower(span: Span, labels: Array) -> Array:
        own = ends(span)
        first, second = take(labels, own)
        differs = span.used & (jnp.maximum(own[0], own[1]) < NOWHERE) & (first != second)
        higher = labels.at[jnp.where(differs, jnp.maximum(first, second), NOWHERE)]
        return higher.min(jnp.minimum(first, second), mode="drop", wrap_negative_indices=False)

    def spread(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = edges.fold(lower, loop[0])
        labels = take(labels, labels)
        return labels, jnp.any(labels != loop[0])

    return lax.while_loop(lambda loop: loop[1], spread, (labels, jnp.bool_(True)))[0]
