"""Nearest points of segments and triangles in float64, on `(3, n)` arrays.

Results are relative to a corner of the pair, so that no digit is lost far from the origin.
"""

import numpy as np

_FLAT = 1e-26  # the squared sine below which a triangle's normal is mostly rounding


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def point_triangle(p: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The vector to `p` from the nearest point of the triangle."""
    best = _from_segment(p - a, b - a)
    for other in (_from_segment(p - b, c - b), _from_segment(p - c, a - c)):
        best = np.where(dot(other, other) < dot(best, best), other, best)
    normal = cross(b - a, c - a)
    height = _ratio(dot(p - a, normal), dot(normal, normal))
    return np.where(_lies_over(p - a, b - a, c - a, normal), height * normal, best)


def edge_edge(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest point of segment ab, and the vector to it from the nearest point of cd."""
    first, second, between = b - a, d - c, c - a
    # Cross products keep their digits where the segments are nearly parallel; dot products don't.
    normal = cross(first, second)
    s = _fraction(dot(cross(between, second), normal), dot(normal, normal))
    on_second = between + second * _fraction(dot(s * first - between, second), dot(second, second))
    on_first = first * _fraction(dot(on_second, first), dot(first, first))
    return a + on_first, on_first - on_second


def edge_crossing(
    p: np.ndarray, q: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether segment pq passes from one side of the triangle to the other, and where."""
    normal = cross(b - a, c - a)
    start, end = dot(p - a, normal), dot(q - a, normal)
    place = p - a + (q - p) * _fraction(np.abs(start), np.abs(start - end))
    return (np.sign(start) * np.sign(end) < 0) & _lies_over(place, b - a, c - a, normal), a + place


def _lies_over(p: np.ndarray, b: np.ndarray, c: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Whether `p` projects into the triangle with corners 0, b and c."""
    inside = dot(normal, normal) > _FLAT * dot(b, b) * dot(c, c)
    for side, to_point in ((b, p), (c - b, p - b), (-c, p - c)):
        inside &= dot(cross(side, to_point), normal) >= 0
    return inside


def _from_segment(p: np.ndarray, along: np.ndarray) -> np.ndarray:
    return p - along * _fraction(dot(p, along), dot(along, along))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _fraction(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return _ratio(np.clip(part, 0, whole), whole)
