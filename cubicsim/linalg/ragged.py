"""Lists of changing length inside fixed shapes.

A list lives in buffers of a fixed capacity and is worked through a chunk at a time, so that the
cost follows its length and spare capacity costs only memory.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.indexing import take
from cubicsim.linalg.worlds import most
from cubicsim.xla.fusion import stored

T = TypeVar("T")
WORD = 32


class Span(NamedTuple):
    """One chunk of a list of `count` items."""

    start: Array
    size: int
    length: Array

    @property
    def index(self) -> Array:  # type: ignore[override]
        return self.start + jnp.arange(self.size, dtype=jnp.int32)

    @property
    def used(self) -> Array:
        return self.index < self.length

    def read(self, buffers: T) -> T:
        """Copies, because a kernel that also reads from a varying offset is not vectorised."""

        def chunk(buffer: Array) -> Array:
            return stored(
                lax.dynamic_slice_in_dim(buffer, self.start, self.size, -1, allow_negative_indices=False)
            )

        return jax.tree.map(chunk, buffers)

    def write(self, buffers: T, values: T) -> T:
        return jax.tree.map(lambda a, b: write_at(a, b, self.start), buffers, values)

    def write_bits(self, words: Array, mask: Array) -> Array:
        return write_at(
            words,
            pack_bits(stored((mask & self.used).astype(jnp.uint32))),
            lax.div(self.start, jnp.int32(WORD)),
        )


def write_at(buffer: Array, values: Array, start: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(
        buffer, values, start, buffer.ndim - 1, allow_negative_indices=False
    )


def over_chunks(length: Array, capacity: int, size: int, body: Callable[[Span, T], T], carry: T) -> T:
    """Folds `body` over the chunks that hold the first `length` items. `size` divides `capacity`."""
    length = jnp.minimum(length, capacity)
    longest = most(length)
    return lax.while_loop(
        lambda loop: loop[0] < longest,
        lambda loop: (loop[0] + size, body(Span(loop[0], size, length), loop[1])),
        (jnp.int32(0), carry),
    )[1]


def blank(like: T, capacity: int) -> T:
    """Buffers for `capacity` items, each shaped as an item of `like`."""
    return jax.tree.map(lambda a: jnp.zeros((*a.shape[:-1], capacity), a.dtype), like)


def pack_bits(mask: Array) -> Array:
    bits = mask.astype(jnp.uint32).reshape(-1, WORD) << jnp.arange(WORD, dtype=jnp.uint32)
    return lax.reduce(bits, jnp.uint32(0), lax.bitwise_or, (1,))


def count_true(mask: Array) -> Array:
    return jnp.sum(mask, dtype=jnp.int32)


def set_bits(words: Array, length: Array, capacity: int, size: int) -> tuple[Array, Array]:
    """The positions of the set bits in the first `length` words, and how many there are.

    The count may pass `capacity`; the positions then stop there. Working on words makes the cost
    follow the bits that are set, which are few.
    """
    word_chunk = min(size, -(-len(words) // WORD) * WORD)
    words = jnp.pad(words, (0, -len(words) % word_chunk))

    def mark_heads(span: Span, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        heads, starts, seen = carry
        counts = jnp.where(span.used, lax.population_count(span.read(words)).astype(jnp.int32), 0)
        ends = seen + _running_sum(counts)
        # Counting the words that end at or before a place gives the word that it is in.
        heads = heads.at[jnp.where(span.used, ends, capacity)].add(
            1, mode="drop", wrap_negative_indices=False
        )
        return heads, span.write(starts, ends - counts), jnp.minimum(ends[-1], 1 << 30)

    empty = (jnp.zeros(capacity, jnp.int32), jnp.zeros(len(words), jnp.int32), jnp.int32(0))
    heads, starts, count = over_chunks(length, len(words), word_chunk, mark_heads, empty)

    def spell_out(span: Span, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        positions, last_word = carry
        word = jnp.minimum(last_word + _running_sum(span.read(positions)), len(words) - 1)
        bit = _nth_set_bit(take(words, word), span.index - take(starts, word))
        return span.write(positions, jnp.where(span.used, word * WORD + bit, 0)), word[-1]

    return over_chunks(count, capacity, size, spell_out, (heads, jnp.int32(0)))[0], count


def _running_sum(counts: Array) -> Array:
    """As a product with a triangle of ones, which is ten times as fast as `cumsum` and exact below 2²⁴."""
    if len(counts) % WORD or len(counts) > WORD**3:
        return lax.cumsum(counts)

    def along_rows(rows: Array, diagonal: int) -> Array:
        return jnp.matmul(
            rows,
            np.triu(np.ones((rows.shape[-1],) * 2, np.float32), diagonal),
            precision=lax.Precision.HIGHEST,
        )

    rows = along_rows(counts.astype(jnp.float32).reshape(-1, WORD), 0)
    return (rows + along_rows(rows[:, -1], 1)[:, None]).ravel().astype(jnp.int32)


def _nth_set_bit(word: Array, rank: Array) -> Array:
    position = jnp.zeros_like(word)
    for width in (16, 8, 4, 2, 1):
        below = lax.population_count(word & ((jnp.uint32(1 << width) << position) - 1))
        position = jnp.where(below.astype(jnp.int32) <= rank, position + width, position)
    return position.astype(jnp.int32)
