"""The pairs that might touch, kept until motion has used up their margin."""

from functools import reduce

import jax.numpy as jnp
from jax import Array

from cubicsim.collision.distance import Polygon, closest, polygon_of
from cubicsim.collision.lookup import Lookup
from cubicsim.collision.tree import overlapping
from cubicsim.contact.setting import Setting, exception, plane_slots
from cubicsim.linalg.double_float import Wide
from cubicsim.linalg.indexing import take, take_rows, vector_rows, vectors_in
from cubicsim.linalg.ragged import WORD, Span, count_true, over_chunks, set_bits, write_at
from cubicsim.linalg.vectors import dot, epsilon, largest, ratio, total
from cubicsim.model.model import Candidates, Memory, Pairs
from cubicsim.xla.fusion import once, stored

_NEIGHBOURS = 0.8  # of their distance at rest: the most room that two elements of one mesh ask for
_LEAST_MARGIN = 0.2
_LOOKAHEAD = 3  # further moves like this one that a list is made for, if they are short


def covers(candidates: Candidates, setting: Setting, displacement: Array) -> Array:
    """Whether the list holds for this pose. The poses that it holds for are a convex set."""
    strayed = once(
        (setting.positions.value - candidates.start) + (setting.positions.remainder + displacement)
    )
    path = candidates.path
    share = jnp.clip(ratio(jnp.sum(dot(strayed, path)), jnp.sum(dot(path, path))), 0, 1)
    strayed -= share * path
    inside = (dot(strayed, strayed) <= candidates.margin**2) & (setting.reach == candidates.reach)
    return count_true(~inside) == 0


def search(setting: Setting, memory: Memory, start: Array, end: Array) -> tuple[Candidates, Array]:
    """A list that holds between two poses, and the two capacities that it needed."""
    model, layout = setting.model, setting.model.layout
    capacity = layout.capacity
    origin = setting.positions.value + (setting.positions.remainder + start)
    longest = jnp.max(largest(end - start))
    path = (end - start) * (
        1 + jnp.minimum(_LOOKAHEAD, ratio(2 * _LOOKAHEAD * jnp.max(model.surface.margin), longest))
    )
    rounding = 4 * epsilon(origin) * (largest(origin) + largest(path))
    # What is slow needs little margin, and it is at slow contacts that a wide one would cost most pairs.
    margin = (
        jnp.minimum(model.surface.margin, _LEAST_MARGIN * (model.surface.margin + longest) + largest(end))
        + rounding
    )
    radius = stored(setting.reach + margin + rounding)
    ends = stored(jnp.concatenate([origin, origin + path]))
    chunk = layout.chunk(capacity.overlaps)
    leaves, overlaps, needed = overlapping(model.surface.tree, ends, radius, capacity.overlaps, chunk)

    corners = jnp.minimum(model.surface.tree.leaves, len(radius) - 1)
    leaf_radius = stored(reduce(jnp.maximum, take(radius, corners)))

    end_rows = [vector_rows(points) for points in (ends[:3], ends[3:])]
    rest_rows = [vector_rows(points) for points in model.surface.reference]

    def pairs_of(found: Array) -> Pairs:
        first, second = take(corners, jnp.minimum(found, corners.shape[1] - 1)).swapaxes(0, 1)
        edges = first[0] != first[1]
        vertices = jnp.stack([first[0], second[0], jnp.where(edges, first[1], second[1]), second[2]])
        return Pairs(stored(vertices), edges, jnp.ones(edges.shape, origin.dtype))

    def cull(span: Span, words: Array) -> Array:
        found = jnp.minimum(span.read(leaves), corners.shape[1] - 1)
        pairs = pairs_of(found)
        before, after = (_polygon(rows, pairs) for rows in end_rows)
        direction = closest(once(before.towards(after, 0.5)), pairs.edges).normal
        apart = jnp.minimum(before.lowest(direction, pairs.edges), after.lowest(direction, pairs.edges))
        near = apart - 4 * epsilon(apart) * before.size() < total(take(leaf_radius, found))
        return span.write_bits(
            words, near & (exception(model, *take(model.surface.body, pairs.vertices[:2])) >= 0)
        )

    words = over_chunks(
        overlaps, capacity.overlaps, chunk, cull, jnp.zeros(capacity.overlaps // WORD, jnp.uint32)
    )
    chunk = layout.chunk(capacity.candidates)
    kept, length = set_bits(words, (overlaps + WORD - 1) // WORD, capacity.candidates, chunk)
    contacts = memory.contacts
    table = Lookup.of(
        _keys(contacts.pairs),
        (contacts.load > 0) & (contacts.plane < 0),
        memory.length,
        layout.chunk(capacity.contacts),
    )

    def record(span: Span, carry: tuple[Pairs, Array]) -> tuple[Pairs, Array]:
        pairs = pairs_of(take(leaves, span.read(kept)))
        pairs = pairs._replace(scale=_scale(setting, pairs, rest_rows))
        link = table.find(_keys(pairs))
        return span.write(carry[0], pairs), write_at(carry[1], link, plane_slots(model) + span.start)

    old = memory.candidates
    pairs, link = over_chunks(length, capacity.candidates, chunk, record, (old.pairs, old.link))
    return Candidates(pairs, length, origin, path, margin, setting.reach, link), jnp.stack([needed, length])


def _keys(pairs: Pairs) -> Array:
    """Two edges may have the same four vertices as a point and a triangle, in the same order."""
    return stored(jnp.where(pairs.edges, ~pairs.vertices, pairs.vertices))


def _polygon(rows: Array, pairs: Pairs) -> Polygon:
    corners = vectors_in(take_rows(rows, pairs.vertices))
    return polygon_of(Wide(corners, jnp.zeros_like(corners)), pairs.edges)


def _scale(setting: Setting, pairs: Pairs, rest_rows: list[Array]) -> Array:
    """Neighbours that lie closer at rest than their thickness and range must not inflate their mesh."""
    surface = setting.model.surface
    first, second = take(surface.body, pairs.vertices[:2])
    wanted = setting.room_of(pairs) + setting.model.values.gap
    scale = pairs.scale
    for rows in rest_rows:
        scale = jnp.minimum(
            scale, _NEIGHBOURS * closest(_polygon(rows, pairs), pairs.edges).distance / wanted
        )
    return jnp.where(first == second, jnp.maximum(scale, 1e-3), 1)
