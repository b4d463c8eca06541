"""Closest points of point-triangle and edge-edge pairs.

The differences between the points of two such elements fill a flat polygon, origin + s·a + t·b: a
triangle for a point and a triangle, a parallelogram for two edges. So one routine serves both.

A pair's vertices are ordered (p, t0, t1, t2) or (a0, b0, a1, b1): the first two are on opposite sides.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.double_float import DoubleFloat
from cubicsim.linalg.vectors import cross, dot, epsilon, largest, norm, ratio, unit
from cubicsim.xla.fusion import once


class Polygon(NamedTuple):
    origin: Array  # (3, pairs), m
    a: Array  # (3, pairs), m
    b: Array  # (3, pairs), m

    def towards(self, end: "Polygon", fraction: Array | float) -> "Polygon":
        return Polygon(*(here + fraction * (there - here) for here, there in zip(self, end, strict=True)))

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
    s: Array  # (pairs,): along `Polygon.a`
    t: Array  # (pairs,): along `Polygon.b`
    normal: Array  # from the second element to the first
    distance: Array  # (pairs,), m


def polygon_of(corners: DoubleFloat, edges: Array) -> Polygon:
    """`corners` is (3, 4, pairs)."""
    first, second, third, fourth = (
        DoubleFloat(corners.value[:, k], corners.remainder[:, k]) for k in range(4)
    )
    return once(
        Polygon(
            first.minus(second),
            jnp.where(edges, third.minus(first), second.minus(third)),
            second.minus(fourth),
        )
    )


def vertex_weights(s: Array, t: Array, edges: Array) -> Array:
    """The weights that sum a pair's vertices to the vector between its closest points."""
    on_first = jnp.where(edges, s, 0)
    return jnp.stack([1 - on_first, t + s - on_first - 1, 2 * on_first - s, -t])


def along_segment(start: Array, side: Array) -> Array:
    """Where on start + fraction·side the origin is closest."""
    return jnp.clip(ratio(-dot(start, side), dot(side, side)), 0, 1)


def closest(polygon: Polygon, edges: Array) -> Closest:
    """The closest points. The normal comes from the sides, so it stays true however small the gap is."""
    return closest_and_separating(polygon, edges)[0]


def closest_and_separating(polygon: Polygon, edges: Array) -> tuple[Closest, Array]:
    """Also the direction that proves the widest gap, which after rounding may be far from the normal."""
    origin, a, b = polygon
    s, t, within = _closest_on_rim(polygon, edges)
    rim = once(polygon.at(s, t))
    side = jnp.where(within == 1, a, jnp.where(within == 2, b, jnp.where(within == 3, b - a, 0)))
    off_rim = rim - ratio(dot(rim, side), dot(side, side)) * side
    rim_normal = unit(off_rim)

    # Taking a out of b first keeps the normal square to both where they are nearly parallel.
    a_squared = dot(a, a)
    lean = ratio(dot(a, b), a_squared)
    across = b - lean * a
    face = cross(a, across)
    face_normal = face / jnp.where(dot(face, origin) < 0, -norm(face), norm(face))
    face_t = ratio(-dot(origin, across), dot(across, across))
    face_s = ratio(-dot(origin, a) - lean * face_t * a_squared, a_squared)
    inside = (
        (face_s > 0) & (face_t > 0) & (jnp.where(edges, jnp.maximum(face_s, face_t), face_s + face_t) < 1)
    )

    # Rounding blurs the border of the two cases: take the direction that proves the wider gap.
    by_face, by_rim = polygon.lowest(face_normal, edges), polygon.lowest(rim_normal, edges)
    case = once(jnp.where(inside & (by_face > 0.999 * by_rim), 2, by_face > by_rim).astype(a.dtype))
    s, t = jnp.where(case == 2, face_s, s), jnp.where(case == 2, face_t, t)
    separating = once(jnp.where(case > 0, face_normal, rim_normal))
    # That proof is only good to ε·size²/gap. A force along it would press where nothing is in range.
    shortfall = norm(off_rim) - dot(face_normal, rim)
    oblique = (case == 1) & (shortfall > epsilon(s) * polygon.size())
    normal = once(jnp.where(oblique, rim_normal, separating))
    return Closest(s, t, normal, dot(normal, polygon.at(s, t))), separating


def _closest_on_rim(polygon: Polygon, edges: Array) -> tuple[Array, Array, Array]:
    """The closest point of the four sides, and where: at a corner (0) or in a side along a, b or b − a."""
    origin, a, b = polygon
    slant = jnp.where(edges, 0, 1).astype(a.dtype)  # a triangle's third side serves as both far ones
    sides = [(origin, a), (origin, b), (origin + a, b - slant * a), (origin + b, a - slant * b)]
    fractions = [along_segment(start, side) for start, side in sides]
    points = [start + fraction * side for (start, side), fraction in zip(sides, fractions, strict=True)]
    least, best = dot(points[0], points[0]), jnp.zeros_like(slant)
    for k in range(1, 4):
        squared = dot(points[k], points[k])
        least, best = jnp.minimum(least, squared), jnp.where(squared < least, k, best)
    best = once(best)

    def of_best(*options: Array | int) -> Array:
        first, second, third, fourth = options
        return jnp.where(best < 2, jnp.where(best == 0, first, second), jnp.where(best == 2, third, fourth))

    fraction = once(of_best(*fractions))
    within = jnp.where((fraction > 0) & (fraction < 1), of_best(1, 2, 2 + slant, 1 + 2 * slant), 0)
    return (
        of_best(fraction, 0, 1 - slant * fraction, fraction),
        of_best(0, fraction, fraction, 1 - slant * fraction),
        within,
    )
