"""The broad phase: eight-way trees of moving boxes over the points, the edges and the triangles.

A box is given at both ends of a move. Two boxes are apart if one is beyond the other along the same
axis at both ends, so that elements which travel together are not swept into each other.
"""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.indexing import take, take_rows
from cubicsim.linalg.ragged import WORD, Span, over_chunks, pack_bits, set_bits, write_at
from cubicsim.model.model import Tree
from cubicsim.xla.fusion import stored

FAN = 8
_WORDS = FAN * FAN // WORD


def overlapping(
    tree: Tree, ends: Array, radius: Array, capacity: int, chunk: int
) -> tuple[Array, Array, Array]:
    """Pairs of leaves whose boxes meet, given the (6, vertices) positions at both ends.

    Returns the pairs (2, capacity), their number, and the capacity that was needed on the way.
    """
    boxes = _fit(tree, ends - radius, ends + radius)
    parents, parent_chunk = capacity // 4, chunk // 4

    def descend(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        pairs, children, count, needed = carry

        def test(span: Span, words: Array) -> Array:
            return write_at(words, _meeting(boxes, tree.labels, *span.read(pairs)), span.start * _WORDS)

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


def _meeting(boxes: Array, labels: Array, first: Array, second: Array) -> Array:
    """For each pair of groups, the words that have bit FAN·i + j set where their children i and j meet."""
    a, a_labels = (take_rows(table, first)[..., None] for table in (boxes, labels))
    b, b_labels = (take_rows(table, second)[:, :, None] for table in (boxes, labels))
    child = jnp.arange(FAN, dtype=jnp.int32)

    # Each test leaves its answer in a sign bit, which takes half the instructions of a comparison.
    def beyond(p: Array, q: Array, k: int) -> Array:
        return lax.bitcast_convert_type((-q[:, 6 + k] - p[:, k]).astype(jnp.float32), jnp.int32)

    apart = [beyond(p, q, k) & beyond(p, q, 3 + k) for k in range(3) for p, q in ((a, b), (b, a))]
    a_labels = jnp.where(a_labels < 0, -3, a_labels)  # children without a label have none in common
    differences = ((a_labels[:, m] ^ b_labels[:, n]).astype(jnp.uint32) for m in range(2) for n in range(3))
    unlike = reduce(jnp.minimum, differences)
    alike = ((unlike - 1) & ~unlike).astype(jnp.int32)
    mirrored = stored(-(first == second).astype(jnp.int32))[:, None, None] & (child - child[:, None])
    return stored(pack_bits(stored(reduce(jnp.bitwise_or, [*apart, alike, mirrored])) >= 0))


def _fit(tree: Tree, low: Array, high: Array) -> Array:
    """For each group, its children's lower bounds and negated upper bounds: (groups, 12, FAN)."""
    nowhere = jnp.full((1, 12), jnp.inf, low.dtype)

    def rows(table: Array, index: Array) -> Array:
        return take_rows(stored(jnp.concatenate([table, nowhere])), index)

    vertices = stored(jnp.concatenate([low, -high])).T
    levels = [stored(reduce(jnp.minimum, rows(vertices, tree.leaves).reshape(3, -1))).reshape(-1, FAN, 12)]
    for children in tree.children:
        levels.append(rows(reduce(jnp.minimum, (levels[-1][:, k] for k in range(FAN))), children))
    return stored(stored(jnp.concatenate(levels)).swapaxes(1, 2))
