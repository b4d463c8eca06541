"""Closest points of point-triangle and edge-edge pairs.

The differences between the points of two such elements fill a flat polygon, origin + s·a + t·b: a
triangle for a point and a triangle, a parallelogram for two edges. So one routine serves both.
A pair's vertices are ordered (p, t0, t1, t2) or (a0, b0, a1, b1): the first two are on opposite sides.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine.vectors import choose, cross, dot, epsilon, norm, ratio, unit


class Closest(NamedTuple):
    s: Array
    t: Array
    normal: Array  # from the second element to the first
    distance: Array  # m


@jax.jit
def polygon_of(corners: Array, edges: Array) -> Array:
    """(3, 3): the origin, a and b. It is linear, so a double-float's two parts may be taken apart."""
    first, second, third, fourth = corners
    return jnp.stack([first - second, jnp.where(edges, third - first, second - third), second - fourth])


@jax.jit
def point_at(polygon: Array, s: Array, t: Array) -> Array:
    origin, a, b = polygon
    return origin + s * a + t * b


@jax.jit
def heights(polygon: Array, direction: Array, edges: Array) -> Array:
    """How far each corner lies along a direction. For a unit one, the least is a bound on the distance."""
    origin, a, b = dot(polygon, direction)
    return jnp.stack([origin, origin + a, origin + b, origin + jnp.where(edges, a + b, a)])


@jax.jit
def size_of(polygon: Array) -> Array:
    return abs(polygon).max(1).sum()


@jax.jit
def vertex_weights(s: Array, t: Array, edges: Any) -> Array:
    """The weights that sum a pair's vertices to the vector between its closest points."""
    on_first = jnp.where(edges, s, 0)
    return jnp.stack([1 - on_first, t + s - on_first - 1, 2 * on_first - s, -t])


@jax.jit
def closest(polygon: Array, edges: Array) -> tuple[Closest, Array]:
    """Also the direction that proves the widest gap, which after rounding may be far from the normal.

    The normal comes from the sides, so it stays true however small the gap is.
    """
    origin, a, b = polygon
    s, t, rim, off_rim = _closest_on_rim(origin, a, b, edges)
    off_length = norm(off_rim)
    rim_normal = off_rim * (1 / off_length)

    # Taking a out of b first keeps the normal square to both where they are nearly parallel.
    per_a = ratio(1, dot(a, a))
    lean = dot(a, b) * per_a
    across = b - lean * a
    face_normal = unit(cross(a, across))
    face_normal = jnp.where(dot(face_normal, origin) < 0, -face_normal, face_normal)
    face_t = ratio(-dot(origin, across), dot(across, across))
    face_s = -dot(origin, a) * per_a - lean * face_t
    inside = (face_s > 0) & (face_t > 0) & jnp.where(edges, (face_s < 1) & (face_t < 1), face_s + face_t < 1)

    # Rounding blurs the border of the two cases: take the direction that proves the wider gap.
    by_face, by_rim = (heights(polygon, normal, edges).min() for normal in (face_normal, rim_normal))
    on_face = inside & (by_face > 0.999 * by_rim)
    s, t = choose(on_face, (face_s, face_t), (s, t))
    separating = jnp.where(on_face | (by_face > by_rim), face_normal, rim_normal)
    # That proof is only good to ε·size²/gap. A force along it would press where nothing is in range.
    oblique = ~on_face & (off_length - dot(face_normal, rim) > epsilon(s) * size_of(polygon))
    normal = jnp.where(oblique, rim_normal, separating)
    return Closest(s, t, normal, dot(normal, point_at(polygon, s, t))), separating


def _closest_on_rim(origin: Array, a: Array, b: Array, edges: Array) -> tuple[Array, Array, Array, Array]:
    """s and t, the point, and its part that is square to the side that it lies within."""
    # A triangle's third side serves as both far ones.
    starts = jnp.stack([origin, origin, origin + a, origin + b])
    sides = jnp.stack([a, b, jnp.where(edges, b, b - a), jnp.where(edges, a, a - b)])
    per_side = ratio(1, dot(sides, sides))
    fractions = jnp.clip(-dot(starts, sides) * per_side, 0, 1)
    points = starts + fractions[:, None] * sides
    first, second, third, fourth = fractions
    places = (
        (first, 0),
        (0, second),
        (jnp.where(edges, 1, 1 - third), third),
        (fourth, jnp.where(edges, 1, 1 - fourth)),
    )
    within = jnp.where((fractions > 0) & (fractions < 1), per_side, 0)
    # A corner that rounding took for nearer than its side would give a direction that proves no gap.
    squares = dot(points, points)
    doubt = (
        4 * epsilon(squares) * size_of(jnp.stack([origin, a, b])) * jnp.sqrt(lax.stop_gradient(squares).min())
    )
    options = list(zip(squares + jnp.where(within > 0, 0, doubt), places, points, sides, within, strict=True))

    def nearer(one: Any, other: Any) -> Any:
        return choose(other[0] < one[0], other, one)

    _, (s, t), rim, side, share = nearer(nearer(*options[:2]), nearer(*options[2:]))
    return s, t, rim, rim - dot(rim, side) * share * side
