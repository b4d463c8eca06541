"""The broad phase: eight-way trees of moving boxes over the points, the edges and the triangles.

A box is given at both ends of a move. Two boxes are apart if one is beyond the other along the same
axis at both ends, so that elements which travel together are not swept into each other.
"""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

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
    parents, parent_chunk = capacity // 4, max(chunk // 4, FAN)
    child = jnp.arange(FAN, dtype=jnp.int32)
    weights = (jnp.uint32(1) << jnp.arange(FAN * FAN, dtype=jnp.uint32) % WORD).reshape(FAN, FAN, 1)

    def descend(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        pairs, count, needed = carry

        def test(span: Span, words: Array) -> Array:
            first, second = span.read(pairs)
            a, b = _children(boxes, first)[:, :, None], _children(boxes, second)[:, None]
            apart = [
                (p[k] + q[6 + k] > 0) & (p[3 + k] + q[9 + k] > 0)
                for k in range(3)
                for p, q in ((a, b), (b, a))
            ]
            i, j = _children(tree.labels, first)[:, :, None], _children(tree.labels, second)[:, None]
            joined = [(i[m] == j[n]) & (i[m] >= 0) for m in range(2) for n in range(3)]
            mirrored = (first == second) & (child[:, None, None] > child[:, None])
            bits = jnp.where(reduce(jnp.logical_or, [*apart, *joined, mirrored]), jnp.uint32(0), weights)
            packed = lax.reduce(bits.reshape(_WORDS, WORD, -1), jnp.uint32(0), lax.bitwise_or, (1,))
            return write_at(words, packed.T.ravel(), span.start * _WORDS)

        words = over_chunks(count, parents, parent_chunk, test, jnp.zeros(parents * _WORDS, jnp.uint32))
        hits, found = set_bits(words, count * _WORDS, capacity, chunk)
        first_children = take(tree.first_child, jnp.minimum(pairs[:, :parents], len(tree.first_child) - 1))

        def spell_out(span: Span, children: Array) -> Array:
            hit = span.read(hits)
            return span.write(children, take(first_children, hit >> 6) + jnp.stack([(hit >> 3) & 7, hit & 7]))

        needed = jnp.maximum(needed, jnp.maximum(4 * jnp.minimum(count, 1 << 28), found))
        return over_chunks(found, capacity, chunk, spell_out, pairs), found, needed

    roots = jnp.zeros((2, capacity), jnp.int32).at[:, :2].set(tree.roots)
    return lax.fori_loop(
        jnp.int32(0), jnp.int32(len(tree.children) + 1), descend, (roots, jnp.int32(2), jnp.int32(0))
    )


def _children(table: Array, group: Array) -> Array:
    """Rows (groups, fields, FAN) as (fields, FAN, n)."""
    return jnp.moveaxis(table.at[group].get(mode="clip", wrap_negative_indices=False), 0, -1)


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
