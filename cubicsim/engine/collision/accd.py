"""Additive continuous collision detection (Li, Kaufman and Jiang), with a bound on its own rounding.

Every advance rests on a direction that separates the pair, so it is safe even where the closest
points are misjudged. Pairs too tight for float32 to judge are marked, to be done again in float64.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine.collision.distance import Closest, closest, heights, size_of
from cubicsim.engine.vectors import choose, dot, epsilon, tiny

_ROUNDINGS = 4  # in units of ε·size; size, a sum of three maxima, is itself generous


class Move(NamedTuple):
    start: Array  # a polygon
    end: Array
    edges: Array
    offset: Any  # m: the distance that counts as touching
    d_hat: Any  # m: gaps wider than this count as this wide
    travel: Any  # m: the size of the remainders that the polygons were rounded from

    def error(self) -> Array:
        size = jnp.maximum(size_of(self.start), size_of(self.end)) + self.travel
        return _ROUNDINGS * epsilon(size) * size


class Advance(NamedTuple):
    toi: Array  # time of impact, as a fraction of the move: exactly 1 if all of it is safe
    points: Closest  # at that time
    separating: Array  # a direction that parts the pair at the end
    clearance: Array  # m: the gap that it proves there, if it parts the pair all the way; or else 0
    unsure: Array  # whether rounding is a real part of the gap at which the pair stopped
    stuck: Array  # whether it is most of the gap at which the pair began


def advance(move: Move, slack: Any, limit: int, error: Array) -> Advance:
    """A pair is blocked once its gap is down to `slack` of what it was, or after `limit` advances."""
    margin = move.offset + error
    at_end, separating = closest(move.end, move.edges)
    # Most pairs are parted all the way by the direction that parts them at the end.
    before, after = (heights(polygon, separating, move.edges).min() - margin for polygon in move[:2])
    clear = (before > 0) & (after > slack * jnp.minimum(before, move.d_hat))

    Loop = tuple[Any, Array, Array, Closest, Array]

    def march(loop: Loop) -> Loop:
        iteration, _, toi, _, floor = loop
        velocity = move.end - move.start
        polygon = move.start + toi * velocity
        here, direction = closest(polygon, move.edges)
        gaps = heights(polygon, direction, move.edges) - margin
        gap = gaps.min()
        floor = jnp.where(iteration == 0, slack * jnp.minimum(gap, move.d_hat), floor)
        # Each corner closes on the separating plane at its own speed. No point of the pair is
        # faster than its fastest corner, so this is never shorter than the classic advance.
        closing = jnp.maximum(-heights(velocity, direction, move.edges), tiny(gap))
        stride = ((gaps - 0.5 * floor) / closing).min()
        onward = (floor > 0) & ((gap > floor) | (toi + stride >= 1)) & (dot(direction, direction) > 0.5)
        reached = jnp.where(onward, jnp.clip((toi + stride) * (1 - epsilon(toi)), toi, 1), toi)
        return iteration + 1, (reached < 1) & (reached > toi) & (iteration + 1 < limit), reached, here, floor

    start = jnp.int32(0), ~clear, clear.astype(error.dtype), at_end, jnp.zeros_like(error)
    _, _, toi, points, floor = lax.while_loop(lambda loop: loop[1], march, start)
    stopped = ~(toi >= 1)
    stuck = stopped & ~(floor > slack * jnp.minimum(2 * error, 0.5 * move.d_hat))
    points, clearance = choose(stopped, points, at_end), jnp.where(clear, after, 0)
    return Advance(toi, points, separating, clearance, stopped & ~(floor > 2 * error), stuck)
