"""A hash table that finds a list's items by their keys, which are a few whole numbers each."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.indexing import take
from cubicsim.linalg.ragged import Ragged, Span

_SPARSITY = 4  # places for each item that the list can hold, at least
_MIXERS = 0x9E3779B1, 0x85EBCA6B


class Lookup(NamedTuple):
    """Items that share a place in the first table move to the second, where few enough are left to meet.

    One that meets another there too is not found. No item is ever mistaken for another.
    """

    keys: Array  # (numbers, capacity)
    first: Array  # the sum of capacity + index over the items in each place
    second: Array

    @staticmethod
    def of(keys: Array, wanted: Array, items: Ragged) -> "Lookup":
        capacity = len(wanted)
        size = 1 << (_SPARSITY * capacity - 1).bit_length()

        def places(span: Span, own: Array, mixer: int) -> Array:
            return jnp.where(span.used & span.read(wanted), _hash(own, mixer, size), size)

        def enter(span: Span, table: Array) -> Array:
            at = table.at[places(span, span.read(keys), _MIXERS[0])]
            return at.add(capacity + span.index, mode="drop", wrap_negative_indices=False)

        def move(span: Span, table: Array) -> Array:
            own = span.read(keys)
            shared = take(first, _hash(own, _MIXERS[0], size)) >= 2 * capacity
            at = table.at[jnp.where(shared, places(span, own, _MIXERS[1]), size)]
            return at.max(span.index, mode="drop", wrap_negative_indices=False)

        first = items.fold(enter, jnp.zeros(size, jnp.int32))
        return Lookup(keys, first, items.fold(move, jnp.full(size, -1, jnp.int32)))

    def find(self, keys: Array) -> Array:
        """The index of the item with each key, or -1."""
        capacity, size = self.keys.shape[1], len(self.first)
        first = take(self.first, _hash(keys, _MIXERS[0], size)) - capacity
        index = jnp.where(first < capacity, first, take(self.second, _hash(keys, _MIXERS[1], size)))
        same = reduce(jnp.logical_and, take(self.keys, jnp.maximum(index, 0)) == keys)
        return jnp.where(same & (index >= 0), index, -1)


def _hash(keys: Array, mixer: int, size: int) -> Array:
    mixed = jnp.zeros(keys.shape[1:], jnp.uint32)
    for number in keys:
        mixed = (mixed + number.astype(jnp.uint32)) * jnp.uint32(mixer)
        mixed ^= mixed >> 15
    return (mixed & (size - 1)).astype(jnp.int32)
