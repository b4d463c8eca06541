"""The broad phase: eight-way trees of moving boxes over the points, the edges and the triangles.

A box is given at both ends of a move. Two boxes are apart if one is beyond the other along the same
axis at both ends, so that elements which travel together are not swept into each other.
"""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.fusion import stored
from cubicsim.linalg.ragged import WORD, Span, over_chunks, set_bits, write_at
from cubicsim.linalg.vectors import take
from cubicsim.model import Tree

FAN = 8
_WORDS = FAN * FAN // WORD


def overlapping(tree: Tree, low: Array, high: Array, capacity: int, chunk: int) -> tuple[Array, Array, Array]:
    """Pairs of leaves whose boxes meet, given the (6, vertices) bounds of the vertices at both ends.

    Returns the pairs (2, capacity), their number, and the capacity that was needed on the way.
    """
    boxes = _fit(tree, low, high)
    parents, parent_chunk = capacity // 4, chunk // 4
    child = jnp.arange(FAN, dtype=jnp.int32)
    weights = (jnp.uint32(1) << jnp.arange(FAN * FAN, dtype=jnp.uint32) % WORD).reshape(FAN, FAN, 1)

    def descend(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        pairs, children, count, needed = carry

        def test(span: Span, words: Array) -> Array:
            first, second = span.read(pairs)
            a, b = _children(boxes, first, second)
            apart = jnp.zeros((), low.dtype)
            for k in range(3):  # a kernel for each axis: one for all three is too long to be vectorised
                beyond = (jnp.minimum(p[k] + q[6 + k], p[3 + k] + q[9 + k]) for p, q in ((a, b), (b, a)))
                apart = stored(reduce(jnp.maximum, beyond, apart))
            i, j = _children(tree.labels, first, second)
            i = jnp.where(i < 0, -3, i)  # children without a label have none in common
            unlike = stored(reduce(jnp.minimum, (abs(i[m] - j[n]) for m in range(2) for n in range(3))))
            mirrored = (first == second) & (child[:, None, None] > child[:, None])
            bits = stored(jnp.where((apart > 0) | (unlike == 0) | mirrored, jnp.uint32(0), weights))
            packed = lax.reduce(bits.reshape(_WORDS, WORD, -1), jnp.uint32(0), lax.bitwise_or, (1,))
            return write_at(words, stored(packed).T.ravel(), span.start * _WORDS)

        words = over_chunks(count, parents, parent_chunk, test, jnp.zeros(parents * _WORDS, jnp.uint32))
        hits, found = set_bits(words, count * _WORDS, capacity, chunk)

        def spell_out(span: Span, children: Array) -> Array:
            hit = span.read(hits)
            groups = jnp.minimum(take(pairs, hit >> 6), len(tree.first_child) - 1)
            return span.write(children, take(tree.first_child, groups) + jnp.stack([(hit >> 3) & 7, hit & 7]))

        # Two lists: XLA would copy the whole of one that a loop both reads and writes.
        children = over_chunks(found, capacity, chunk, spell_out, children)
        pairs = over_chunks(
            found, parents, parent_chunk, lambda span, old: span.write(old, span.read(children)), pairs
        )
        return (
            pairs,
            children,
            found,
            jnp.maximum(needed, jnp.maximum(4 * jnp.minimum(count, 1 << 28), found)),
        )

    roots = jnp.zeros((2, parents), jnp.int32).at[:, :2].set(tree.roots)
    start = roots, jnp.zeros((2, capacity), jnp.int32), jnp.int32(2), jnp.int32(0)
    return lax.fori_loop(jnp.int32(0), jnp.int32(len(tree.children) + 1), descend, start)[1:]


def _children(table: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Rows (groups, fields, FAN) as (fields, FAN, 1, n) and (fields, 1, FAN, n)."""
    a, b = (
        stored(jnp.moveaxis(table.at[group].get(mode="clip", wrap_negative_indices=False), 0, -1))
        for group in (first, second)
    )
    return a[:, :, None], b[:, None]


def _fit(tree: Tree, low: Array, high: Array) -> Array:
    """For each group, its children's lower bounds and negated upper bounds: (groups, 12, FAN)."""
    nowhere = jnp.full((1, 12), jnp.inf, low.dtype)

    def rows(table: Array, index: Array) -> Array:
        return (
            jnp.concatenate([table, nowhere])
            .at[index]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
        )

    vertices = jnp.concatenate([low, -high]).T
    levels = [reduce(jnp.minimum, (rows(vertices, corner) for corner in tree.leaves)).reshape(-1, FAN, 12)]
    for children in tree.children:
        levels.append(rows(reduce(jnp.minimum, (levels[-1][:, k] for k in range(FAN))), children))
    return jnp.concatenate(levels).swapaxes(1, 2)
