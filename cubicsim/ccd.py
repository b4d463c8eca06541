"""Continuous collision detection for single pairs, by the routines that the solver uses."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cubicsim.base.errors import SceneError
from cubicsim.collision import accd
from cubicsim.collision.distance import Polygon, polygon_of
from cubicsim.linalg.double_float import Wide

__all__ = ["edge_edge", "point_triangle"]

# The solver stops well short, to leave its barrier room. Here only a near touch may end a move.
_RULE = accd.Rule(slack=1e-5, limit=10_000)
_BATCH = 256


def point_triangle(x0: ArrayLike, x1: ArrayLike) -> Array:
    """The safe share of each straight move from `x0` to `x1`, both (n, 4, 3): a point, then a triangle.

    It is exactly 1 if the whole move is safe, and 0 if the pair starts in touch.
    """
    return _safe_share(x0, x1, edges=False)


def edge_edge(x0: ArrayLike, x1: ArrayLike) -> Array:
    """As `point_triangle`, for the two ends of one edge and then of another."""
    return _safe_share(x0, x1, edges=True)


def _safe_share(
    x0: ArrayLike, x1: ArrayLike, edges: bool, rule: accd.Rule = _RULE, dtype: type = np.float32
) -> Array:
    with jax.enable_x64(True):
        start, end = jnp.asarray(x0, jnp.float64), jnp.asarray(x1, jnp.float64)
        if start.shape[1:] != (4, 3) or start.shape != end.shape:
            raise SceneError(
                f"x0 and x1 must both have the shape (n, 4, 3), not {start.shape} and {end.shape}"
            )
        return _in_batches(start, end, edges, rule, dtype) if len(start) else jnp.zeros(0, dtype)


@partial(jax.jit, static_argnums=(3, 4))
def _in_batches(start: Array, end: Array, edges: Array, rule: accd.Rule, dtype: type) -> Array:
    """A slow pair holds up only its own batch."""
    count = len(start)
    pairs = jnp.pad(jnp.stack([start, end], 1), ((0, -count % _BATCH), (0, 0), (0, 0), (0, 0)), mode="edge")
    pairs = jnp.where(edges, pairs[:, :, jnp.array([0, 2, 1, 3])], pairs)
    kinds = jnp.full(_BATCH, edges)

    def batch(corners: Array) -> Array:
        def move(precision: type) -> accd.Move:
            exact = [polygon_of(Wide(x, jnp.zeros_like(x)), kinds) for x in corners.swapaxes(1, 2)]
            before, after = (Polygon(*(side.astype(precision) for side in polygon)) for polygon in exact)
            zero = jnp.zeros(_BATCH, precision)
            return accd.Move(before, after, kinds, room=zero, reach=zero + jnp.inf, travel=zero)

        fallback = None if dtype is np.float64 else partial(move, np.float64)
        return accd.advance(move(dtype), jnp.ones(_BATCH, bool), rule, fallback).share

    return jax.lax.map(batch, jnp.moveaxis(pairs.reshape(-1, _BATCH, 2, 4, 3), 1, -1)).ravel()[:count]
