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
    """One chunk of a list of `length` items."""

    start: Array  # ()
    size: int
    length: Array  # ()

    @property
    def index(self) -> Array:  # type: ignore[override]
        return self.start + jnp.arange(self.size, dtype=jnp.int32)

    @property
    def used(self) -> Array:
        return self.index < self.length

    def view(self, buffer: Array, axis: int = -1) -> Array:
        if buffer.shape[axis] == self.size:
            return buffer
        return lax.dynamic_slice_in_dim(buffer, self.start, self.size, axis, allow_negative_indices=False)

    def read(self, buffers: T) -> T:
        """Copies, because a kernel that also reads from a varying offset is not vectorised."""
        return jax.tree.map(lambda a: a if a.shape[-1] == self.size else stored(self.view(a)), buffers)

    def write(self, buffers: T, values: T, axis: int = -1) -> T:
        return jax.tree.map(lambda a, b: write_at(a, b, self.start, axis), buffers, values)

    def write_bits(self, words: Array, mask: Array) -> Array:
        return write_at(
            words,
            pack_bits(stored((mask & self.used).astype(jnp.uint32))),
            lax.div(self.start, jnp.int32(WORD)),
        )

    def scaled(self, factor: int) -> "Span":
        """The same chunk of a list that has `factor` items for each of this one's."""
        return Span(self.start * factor, self.size * factor, self.length * factor)

    def divided(self, factor: int) -> "Span":
        """The reverse of `scaled`."""
        start, length = (lax.div(each, jnp.int32(factor)) for each in (self.start, self.length))
        return Span(start, self.size // factor, length)


class Ragged(NamedTuple):
    """The items from `first` up to `length`, in buffers that a whole number of chunks fits."""

    length: Array  # ()
    capacity: int
    chunk: int
    whole: bool = False  # one chunk, which is worked on however short the list is, and needs no loop
    first: Array | int = 0
    wanted: Array | None = None  # (chunks,), bool: the others are skipped

    def fold(self, body: Callable[[Span, T], T], carry: T) -> T:
        length = jnp.minimum(self.length, self.capacity)
        if self.whole:
            return body(Span(jnp.int32(0), self.capacity, length), carry)
        longest = most(length - self.first)
        wanted = None if self.wanted is None else most(self.wanted)

        def skipping(start: Array) -> Array:
            if wanted is None:
                return start
            starts = self.chunk * jnp.arange(len(wanted), dtype=jnp.int32)
            return jnp.min(jnp.where(wanted & (starts >= start), starts, self.capacity))

        return lax.while_loop(
            lambda loop: loop[0] < longest,
            lambda loop: (
                skipping(loop[0] + self.chunk),
                body(Span(self.first + loop[0], self.chunk, length), loop[1]),
            ),
            (skipping(jnp.int32(0)), carry),
        )[1]

    def where(self, wanted: Array) -> "Ragged":
        """Skips the chunks that have no flag set. The flags are spread evenly over the capacity."""
        if self.whole:
            return self
        return self._replace(wanted=stored(jnp.any(wanted.reshape(self.capacity // self.chunk, -1), axis=1)))

    def reaching(self, wanted: Array | None, key: Callable[[Array], Array]) -> "Ragged":
        """Skips the chunks in which no item's key can be a `wanted` one. Keys must rise within a chunk.

        `key` is given the (2, chunks) places of each one's first item and its last.
        """
        if self.whole or wanted is None:
            return self
        starts = self.first + jnp.arange(0, self.capacity, self.chunk, dtype=jnp.int32)
        low, high = key(jnp.stack([starts, jnp.minimum(starts + self.chunk, self.length) - 1]))[..., None]
        keys = jnp.arange(len(wanted), dtype=jnp.int32)
        reached = wanted & (low <= keys) & (keys <= high)
        return self._replace(wanted=stored(jnp.any(reached, axis=1)))

    def within(self, other: "Ragged", item: Callable[[Array], Array]) -> "Ragged":
        """Skips what `other` skips, given the `item` of that list that each of this one's belongs to."""
        return self.reaching(other.wanted, lambda index: lax.div(item(index), jnp.int32(other.chunk)))

    def cleared(self, rows: Array, per_item: int = 1) -> Array:
        """Zeros in the list's chunks, written flat because a loop over short rows is not vectorised."""

        def clear(span: Span, flat: Array) -> Array:
            span = span.scaled(per_item * rows.shape[1])
            return span.write(flat, jnp.zeros(span.size, rows.dtype))

        return self.fold(clear, rows.ravel()).reshape(rows.shape)

    def up_to(self, length: Array) -> "Ragged":
        return self._replace(length=length)


def write_at(buffer: Array, values: Array, start: Array, axis: int = -1) -> Array:
    if buffer.shape == values.shape:
        return values
    return lax.dynamic_update_slice_in_dim(
        buffer, values, start, axis % buffer.ndim, allow_negative_indices=False
    )


def blank(like: T, capacity: int) -> T:
    """Buffers for `capacity` items, each shaped as an item of `like`."""
    return jax.tree.map(lambda a: jnp.zeros((*a.shape[:-1], capacity), a.dtype), like)


def pack_bits(mask: Array) -> Array:
    bits = mask.astype(jnp.uint32).reshape(-1, WORD) << jnp.arange(WORD, dtype=jnp.uint32)
    return lax.reduce(bits, jnp.uint32(0), lax.bitwise_or, (1,))


def count_true(mask: Array) -> Array:
    return jnp.sum(mask, dtype=jnp.int32)


def set_bits(words: Array, length: Array, into: Ragged) -> tuple[Array, Array]:
    """The positions of the set bits in the first `length` words, and how many there are.

    The count may pass the capacity of `into`; the positions then stop there. Working on words makes the cost
    follow the bits that are set, which are few.
    """
    capacity, rounded = into.capacity, -(-len(words) // WORD) * WORD
    word_chunk = rounded if into.whole else min(into.chunk, rounded)
    words = jnp.pad(words, (0, -len(words) % word_chunk))

    def mark_heads(span: Span, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        heads, starts, seen = carry
        counts = jnp.where(span.used, lax.population_count(span.read(words)).astype(jnp.int32), 0)
        ends = seen + running_sum(counts)
        # Counting the words that end at or before a place gives the word that it is in.
        heads = heads.at[jnp.where(span.used, ends, capacity)].add(
            1, mode="drop", wrap_negative_indices=False
        )
        return heads, span.write(starts, ends - counts), jnp.minimum(ends[-1], 1 << 30)

    empty = (jnp.zeros(capacity, jnp.int32), jnp.zeros(len(words), jnp.int32), jnp.int32(0))
    heads, starts, count = Ragged(length, len(words), word_chunk, into.whole).fold(mark_heads, empty)

    def spell_out(span: Span, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        positions, last_word = carry
        word = jnp.minimum(last_word + running_sum(span.read(positions)), len(words) - 1)
        bit = _nth_set_bit(take(words, word), span.index - take(starts, word))
        return span.write(positions, jnp.where(span.used, word * WORD + bit, 0)), word[-1]

    return into.up_to(count).fold(spell_out, (heads, jnp.int32(0)))[0], count


def running_sum(counts: Array) -> Array:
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
