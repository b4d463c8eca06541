"""Additive continuous collision detection, with a bound on its own rounding.

Every advance rests on a direction that separates the pair, so it is safe even where the closest
points are misjudged. Pairs too tight for float32 to judge are marked, to be done again in float64.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.collision.distance import Closest, Polygon, closest_and_separating
from cubicsim.linalg.vectors import dot, epsilon, tiny
from cubicsim.xla.fusion import once

_ROUNDINGS = 4  # in units of ε·size; size, a sum of three maxima, is itself generous


class Move(NamedTuple):
    start: Polygon
    end: Polygon
    edges: Array  # (pairs,), bool
    offset: Array  # (pairs,), m: the distance that counts as touching
    d_hat: Array  # (pairs,), m: gaps wider than this count as this wide
    travel: Array  # (pairs,), m: the size of the displacements that the polygons were rounded from

    def error(self) -> Array:
        return (
            _ROUNDINGS
            * epsilon(self.offset)
            * (jnp.maximum(self.start.size(), self.end.size()) + self.travel)
        )


class Rule(NamedTuple):
    slack: Array | float  # a pair is blocked once its gap is down to this fraction of what it was
    limit: int  # iterations, after which the time reached so far is returned
    guarded: bool = True  # off only to show what float32 alone gets wrong


class Advance(NamedTuple):
    toi: Array  # (pairs,): time of impact, as a fraction of the move: exactly 1 if all of it is safe
    points: Closest  # at that time
    unsure: Array  # whether rounding is a real part of the gap at which the pair stopped
    stuck: Array  # whether it is most of the gap at which the pair began


def advance(move: Move, used: Array, rule: Rule) -> Advance:
    """How far each pair in use can go."""
    error = once(move.error()) if rule.guarded else jnp.zeros_like(move.offset)
    at_end, separating = closest_and_separating(move.end, move.edges)
    # Most pairs are parted all the way by the direction that parts them at the end.
    before, after = (polygon.lowest(separating, move.edges) - move.offset - error for polygon in move[:2])
    clear = once(~used | ((before > 0) & (after > rule.slack * jnp.minimum(before, move.d_hat))))
    toi, points, floor = _march(move, clear, error, rule, at_end)
    points = jax.tree.map(lambda a, b: jnp.where(toi < 1, a, b), points, at_end)
    stopped = toi < 1
    stuck = stopped & ~(floor > rule.slack * jnp.minimum(2 * error, 0.5 * move.d_hat))
    return Advance(toi, points, stopped & ~(floor > 2 * error), stuck)


def _march(
    move: Move, clear: Array, error: Array, rule: Rule, points: Closest
) -> tuple[Array, Closest, Array]:
    """Advances the pairs that aren't `clear` until they arrive or their gap is down to its floor."""
    margin = move.offset + error
    Loop = tuple[Array, Array, Array, Closest, Array]

    def iterate(loop: Loop) -> Loop:
        iteration, going, toi, points, floor = loop
        polygon = once(move.start.towards(move.end, toi))
        here, separating = closest_and_separating(polygon, move.edges)
        gaps = once([height - margin for height in polygon.heights(separating, move.edges)])
        gap = reduce(jnp.minimum, gaps)
        floor = jnp.where(iteration == 0, rule.slack * jnp.minimum(gap, move.d_hat), floor)
        # Each corner closes on the separating plane at its own speed. No point of the pair is
        # faster than its fastest corner, so this is never shorter than the classic advance.
        velocity = Polygon(*(end - start for start, end in zip(move.start, move.end, strict=True)))
        rates = velocity.heights(separating, move.edges)
        stride = reduce(
            jnp.minimum,
            ((g - 0.5 * floor) / jnp.maximum(-rate, tiny(rate)) for g, rate in zip(gaps, rates, strict=True)),
        )
        onward = (
            going & (floor > 0) & ((gap > floor) | (toi + stride >= 1)) & (dot(separating, separating) > 0.5)
        )
        reached = jnp.where(onward, jnp.minimum((toi + stride) * (1 - epsilon(toi)), 1), toi)
        points = jax.tree.map(lambda new, old: jnp.where(going, new, old), here, points)
        return (
            iteration + 1,
            onward & (reached < 1) & (reached > toi),
            jnp.maximum(reached, toi),
            points,
            floor,
        )

    start = (jnp.int32(0), ~clear, clear.astype(error.dtype), points, jnp.zeros_like(error))
    return lax.while_loop(lambda loop: jnp.any(loop[1]) & (loop[0] < rule.limit), iterate, start)[2:]
