"""Continuous collision detection for single pairs, by the routines that the solver uses."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cubicsim.base.errors import SceneError
from cubicsim.engine.collision import accd
from cubicsim.engine.collision.distance import polygon_of
from cubicsim.engine.vectors import epsilon

__all__ = ["edge_edge", "point_triangle"]


class _Rule(NamedTuple):
    slack: float  # as `accd.advance` takes it
    limit: int
    guarded: bool = True  # off only to show what float32 alone gets wrong


# The solver stops well short, to leave its barrier a gap. Here only a near touch may end a move.
_RULE = _Rule(slack=1e-5, limit=10_000)
_BATCH = 256


def point_triangle(x0: ArrayLike, x1: ArrayLike) -> Array:
    """The safe fraction of each straight move from `x0` to `x1`, both (n, 4, 3): a point, then a triangle.

    It is exactly 1 if the whole move is safe, and 0 if the pair starts in touch.
    """
    return _time_of_impact(x0, x1, edges=False)


def edge_edge(x0: ArrayLike, x1: ArrayLike) -> Array:
    """As `point_triangle`, for the two ends of one edge and then of another."""
    return _time_of_impact(x0, x1, edges=True)


def _time_of_impact(
    x0: ArrayLike, x1: ArrayLike, edges: bool, rule: _Rule = _RULE, dtype: type = np.float32
) -> Array:
    with jax.enable_x64(True):
        start, end = jnp.asarray(x0, jnp.float64), jnp.asarray(x1, jnp.float64)
        if start.shape[1:] != (4, 3) or start.shape != end.shape:
            raise SceneError(
                f"x0 and x1 must both have the shape (n, 4, 3), not {start.shape} and {end.shape}"
            )
        return _in_batches(start, end, edges, rule, dtype) if len(start) else jnp.zeros(0, dtype)


@partial(jax.jit, static_argnums=(3, 4))
def _in_batches(start: Array, end: Array, edges: Array, rule: _Rule, dtype: type) -> Array:
    """A slow pair holds up only its own batch."""
    count = len(start)
    pairs = jnp.pad(jnp.stack([start, end], 1), ((0, -count % _BATCH), (0, 0), (0, 0), (0, 0)), mode="edge")
    pairs = jnp.where(edges, pairs[:, :, jnp.array([0, 2, 1, 3])], pairs)

    def batch(corners: Array) -> Array:
        def advance(precision: type, wanted: Array) -> accd.Advance:
            return jax.vmap(partial(_advance, rule, precision, edges))(corners, wanted)

        first = advance(dtype, jnp.ones(_BATCH, bool))
        if dtype is np.float64 or not rule.guarded:
            return first.toi

        def redo(narrow: Array) -> Array:
            exact = advance(np.float64, first.unsure).toi
            rounded_down = jnp.where(exact < 1, exact * (1 - 2 * epsilon(narrow)), 1)
            return jnp.where(first.unsure, rounded_down.astype(dtype), narrow)

        return jax.lax.cond(jnp.any(first.unsure), redo, lambda narrow: narrow, first.toi)

    return jax.lax.map(batch, pairs.reshape(-1, _BATCH, 2, 4, 3)).ravel()[:count]


def _advance(rule: _Rule, dtype: type, edges: Array, ends: Array, wanted: Array) -> accd.Advance:
    before, after = (polygon_of(corners, edges).astype(dtype) for corners in ends)
    move = accd.Move(before, jnp.where(wanted, after, before), edges, offset=0, d_hat=np.inf, travel=0)
    return accd.advance(move, rule.slack, rule.limit, move.error() * rule.guarded)
