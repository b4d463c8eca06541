"""The narrow phase: one pass that finds how much of a move is safe, and which pairs it presses on.

Each pair is linearised at the furthest point that is safe for it alone. So one that the move would
carry through is met where it would hit, and pushes back in the very next solve.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.collision import accd
from cubicsim.collision.distance import Closest, Polygon
from cubicsim.contact.setting import Pose, Setting, plane_slots
from cubicsim.linalg.indexing import take
from cubicsim.linalg.ragged import WORD, Span, count_true, over_chunks
from cubicsim.linalg.vectors import cross, dot, epsilon, largest, least_with_label, ratio, unit
from cubicsim.model.model import Candidates
from cubicsim.xla.fusion import stored

_ACCD_LIMIT = 64
_PARALLEL = 1e-2  # sin² of the angle below which two edges leave their contact to their ends
_WEAKEST = 1e-6


class Touch(NamedTuple):
    s: Array
    t: Array
    normal: Array
    gap: Array  # at the end of the move, along `normal`: negative if the pair went through
    strength: Array


class Sweep(NamedTuple):
    touches: Array  # (7, slots): a Touch for each
    pressed: Array  # a bit for each slot
    share: Array  # of the move that is safe for all
    blocker: Array  # the slot that sets it
    min_gap: Array  # with each pair as far along as is safe for it
    fallbacks: Array


def unpack(rows: Array) -> Touch:
    return Touch(rows[0], rows[1], rows[2:5], rows[5], rows[6])


def _pack(touch: Touch) -> Array:
    return jnp.concatenate(
        [touch.s[None], touch.t[None], touch.normal, touch.gap[None], touch.strength[None]]
    )


def touch_at(points: Closest, end: Polygon, edges: Array, room: Array) -> Touch:
    # The closest points of parallel edges jump from end to end, so their force fades out.
    crossing = cross(unit(end.a), unit(end.b))
    skew = jnp.minimum(dot(crossing, crossing) / _PARALLEL, 1)
    strength = jnp.where(edges, jnp.maximum((skew * (2 - skew)) ** 2, _WEAKEST), 1)
    return Touch(
        points.s, points.t, points.normal, dot(points.normal, end.at(points.s, points.t)) - room, strength
    )


def plane_touch(setting: Setting, slots: Array, displacement: Array) -> Touch:
    plane, vertex = plane_and_vertex(setting, slots)
    normal = take(setting.planes.normal, plane)
    gap = take(setting.planes.end_gap, slots) + dot(normal, take(displacement, vertex))
    return Touch(jnp.zeros_like(gap), jnp.zeros_like(gap), normal, gap, jnp.ones_like(gap))


def plane_and_vertex(setting: Setting, slots: Array) -> tuple[Array, Array]:
    vertices = len(setting.room)
    plane = jnp.minimum(slots // vertices, setting.planes.normal.shape[1] - 1)
    return plane, jnp.minimum(slots - plane * vertices, vertices - 1)


def empty_sweep(setting: Setting, candidates: Candidates) -> Sweep:
    slots, gap = len(candidates.link), setting.model.values.gap
    touches = jnp.zeros((7, slots), gap.dtype)
    return Sweep(
        touches, jnp.zeros(slots // WORD, jnp.uint32), jnp.ones_like(gap), jnp.int32(0), gap, jnp.int32(0)
    )


def sweep(
    setting: Setting, candidates: Candidates, safe: Pose, trial: Pose, slack: Array, buffers: Sweep
) -> Sweep:
    """Tests the straight move from `safe` to `trial`, in which a gap may shrink to `slack` of what it was.

    `buffers` is an earlier sweep, to be written over.
    """
    model = setting.model
    reach, first_pair = model.values.gap, plane_slots(model)
    capacity = model.layout.capacity.candidates
    chunk, paths = model.layout.chunk(capacity), setting.paths(safe.vertices, trial.vertices)

    def note(found: Sweep, span: Span, touch: Touch, share: Array, nearest: Array, in_range: Array) -> Sweep:
        least, blocker = least_with_label(jnp.where(span.used, share, 1), span.index)
        return found._replace(
            touches=span.write(found.touches, stored(_pack(touch))),
            pressed=span.write_bits(found.pressed, in_range | (span.read(candidates.link) >= 0)),
            share=jnp.minimum(found.share, least),
            blocker=jnp.where(least < found.share, blocker, found.blocker),
            min_gap=jnp.minimum(found.min_gap, jnp.min(jnp.where(span.used & in_range, nearest, reach))),
        )

    def sweep_planes(span: Span, found: Sweep) -> Sweep:
        touch = plane_touch(setting, span.index, trial.vertices)
        vertex = plane_and_vertex(setting, span.index)[1]
        start, end = span.read((setting.planes.gap, setting.planes.end_gap))
        moved = take(safe.vertices, vertex)
        error = 4 * epsilon(start) * (largest(moved) + largest(take(trial.vertices, vertex)) + abs(start))
        before = start + safe.planes * (end - start) + dot(touch.normal, moved)
        floor = slack * jnp.minimum(before, reach) + error
        clear = (touch.gap > floor) | ((touch.gap >= before) & (before > 0))
        share = jnp.where(clear, 1, ratio(jnp.maximum(before - floor, 0), before - touch.gap))
        return note(
            found,
            span,
            touch,
            share,
            jnp.where(clear, touch.gap, jnp.minimum(floor, before)),
            touch.gap < reach,
        )

    def sweep_pairs(span: Span, found: Sweep) -> Sweep:
        pairs = span.read(candidates.pairs)
        move = partial(paths.move, pairs, reach)
        narrow = move(reach.dtype)
        fallback = partial(move, jnp.float64) if reach.dtype == jnp.float32 else None
        with jax.named_scope("accd"):
            advance = accd.advance(narrow, span.used, accd.Rule(slack, _ACCD_LIMIT), fallback)
        touch = touch_at(advance.points, narrow.end, pairs.edges, narrow.room)
        slots = Span(span.start + first_pair, span.size, span.length + first_pair)
        found = note(
            found,
            slots,
            touch,
            advance.share,
            advance.points.distance - narrow.room,
            touch.gap < narrow.reach,
        )
        return found._replace(fallbacks=found.fallbacks + count_true(advance.redone))

    found = buffers._replace(share=jnp.ones_like(reach), min_gap=reach, fallbacks=jnp.int32(0))
    if first_pair:
        found = sweep_planes(Span(jnp.int32(0), first_pair, jnp.int32(first_pair)), found)
    return over_chunks(candidates.length, capacity, chunk, sweep_pairs, found)
