"""Closest points of point-triangle and edge-edge pairs.

The differences between the points of two such elements fill a flat polygon, origin + s·a + t·b: a
triangle for a point and a triangle, a parallelogram for two edges. So one routine serves both.

A pair's vertices are ordered (p, t0, t1, t2) or (a0, b0, a1, b1): the first two are on opposite sides.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.vectors import cross, dot, largest, ratio, unit
from cubicsim.linalg.wide import Wide


class Polygon(NamedTuple):
    origin: Array
    a: Array
    b: Array

    def towards(self, end: "Polygon", share: Array | float) -> "Polygon":
        return Polygon(*(here + share * (there - here) for here, there in zip(self, end, strict=True)))

    def at(self, s: Array, t: Array) -> Array:
        return self.origin + s * self.a + t * self.b

    def heights(self, direction: Array, edges: Array) -> tuple[Array, Array, Array, Array]:
        """How far each corner lies along `direction`."""
        origin, a, b = (dot(side, direction) for side in self)
        return origin, origin + a, origin + b, origin + jnp.where(edges, a + b, a)

    def lowest(self, direction: Array, edges: Array) -> Array:
        """A lower bound of the pair's distance, for any unit `direction`."""
        first, second, third, fourth = self.heights(direction, edges)
        return jnp.minimum(jnp.minimum(first, second), jnp.minimum(third, fourth))

    def size(self) -> Array:
        return largest(self.origin) + largest(self.a) + largest(self.b)


class Closest(NamedTuple):
    s: Array
    t: Array
    normal: Array  # from the second element to the first
    distance: Array


def polygon_of(corners: list[Wide], edges: Array) -> Polygon:
    first, second, third, fourth = corners
    return Polygon(
        first.minus(second), jnp.where(edges, third.minus(first), second.minus(third)), second.minus(fourth)
    )


def vertex_weights(s: Array, t: Array, edges: Array) -> Array:
    """The weights that sum a pair's vertices to the vector between its closest points."""
    on_first = jnp.where(edges, s, 0)
    return jnp.stack([1 - on_first, t + s - on_first - 1, 2 * on_first - s, -t])


def along_segment(start: Array, side: Array) -> Array:
    """Where on start + share·side the origin is closest."""
    return jnp.clip(ratio(-dot(start, side), dot(side, side)), 0, 1)


def closest(polygon: Polygon, edges: Array) -> Closest:
    """The closest points. The normal comes from the sides, so it stays true however small the gap is."""
    origin, a, b = polygon
    s, t, side = _closest_on_rim(polygon, edges)
    rim = polygon.at(s, t)
    rim_normal = unit(rim - ratio(dot(rim, side), dot(side, side)) * side)

    # Taking a out of b first keeps the normal square to both where they are nearly parallel.
    a_squared = dot(a, a)
    lean = ratio(dot(a, b), a_squared)
    across = b - lean * a
    face = unit(cross(a, across))
    face_normal = jnp.where(dot(face, origin) < 0, -face, face)
    face_t = ratio(-dot(origin, across), dot(across, across))
    face_s = ratio(-dot(origin, a), a_squared) - lean * face_t
    inside = (
        (face_s > 0) & (face_t > 0) & (jnp.where(edges, jnp.maximum(face_s, face_t), face_s + face_t) < 1)
    )

    # Rounding blurs the border of the two cases: take the direction that proves the wider gap.
    by_face, by_rim = polygon.lowest(face_normal, edges), polygon.lowest(rim_normal, edges)
    on_face = (by_face > by_rim) | (inside & (by_face > 0.999 * by_rim))
    inside &= on_face
    return Closest(
        s=jnp.where(inside, face_s, s),
        t=jnp.where(inside, face_t, t),
        normal=jnp.where(on_face, face_normal, rim_normal),
        distance=jnp.where(on_face, dot(face_normal, jnp.where(inside, origin, rim)), dot(rim_normal, rim)),
    )


def _closest_on_rim(polygon: Polygon, edges: Array) -> tuple[Array, Array, Array]:
    """The closest point of the four sides, and the side it lies within (zero at a corner)."""
    origin, a, b = polygon
    far_a = jnp.where(edges, b, b - a)  # from corner a; a triangle's third side
    far_b = jnp.where(edges, a, a - b)
    slant = jnp.where(edges, 0, 1).astype(a.dtype)
    best: tuple[Array, ...] = ()
    for k, (start, side) in enumerate([(origin, a), (origin, b), (origin + a, far_a), (origin + b, far_b)]):
        share = along_segment(start, side)
        point = start + share * side
        s, t = [
            (share, 0 * share),
            (0 * share, share),
            (1 - slant * share, share),
            (share, 1 - slant * share),
        ][k]
        found = (dot(point, point), s, t, jnp.where((share > 0) & (share < 1), side, 0))
        best = (
            tuple(jnp.where(found[0] < best[0], new, old) for new, old in zip(found, best, strict=True))
            if k
            else found
        )
    return best[1], best[2], best[3]
