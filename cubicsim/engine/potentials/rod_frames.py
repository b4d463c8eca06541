"""The material frames of a rod's segments, as the joint between two of them knows them.

A frame is carried from one pose to the next by the least rotation of its tangent, and then spun about that
(Bergou, Audoly, Vouga, Wardetzky and Grinspun 2010). Twist adds up those spins, so it counts whole turns.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from cubicsim.engine.angles import arctan2
from cubicsim.linalg.vectors import cross, dot, namespace, norm, root, unit
from cubicsim.xla.fusion import once

_FOLDED = 1e-6  # keeps a half turn finite, which has no one axis
_SLIGHT = 0.01  # the squared sine of half a bend, below which a series is the more exact
_STRAIGHT = 1e-8  # rad², summed over a rod's bends


class Bend(NamedTuple):
    angles: Array  # (2, n), rad: about the two directors of the frame half way between the segments'
    axes: Array  # (3, 3, n): the slopes of those and of the twist, as the second frame turns


class Joint(NamedTuple):
    before: Array  # (3, n): the tangent of the segment that leads to it
    after: Array  # (3, n): and of that which leads on
    director: Array  # (3, n): of the first segment's frame
    twist: Array  # (n,), rad: by which the second frame is spun against the first

    @staticmethod
    def of(rows: Array) -> "Joint":
        return Joint(rows[:3], rows[3:6], rows[6:9], rows[9])

    def rows(self) -> Array:
        return namespace(self.twist).concatenate([*self[:3], self.twist[None]])

    def moved(self, before: Array, after: Array, spins: Array | None = None) -> "Joint":
        director = once(unit(_carried(self.director, self.before, before)))
        second = once(_carried(_carried(self.director, self.before, self.after), self.after, after))
        twist = self.twist + _angle(once(_carried(director, before, after)), second, after)
        if spins is not None:
            director, twist = _spun(director, before, spins[0]), twist + (spins[1] - spins[0])
        return once(Joint(before, after, director, twist))

    def bend(self) -> Bend:
        xp, chord = namespace(self.twist), self.after - self.before
        cosine = once(xp.maximum(0.5 * norm(self.before + self.after), _FOLDED))
        middle, squared = once((0.5 * (self.before + self.after) / cosine, 0.25 * dot(chord, chord)))
        large = xp.maximum(squared, _SLIGHT)
        longer = xp.where(  # the arc over its chord, less 1, and over `squared`
            squared < _SLIGHT,
            1 / 6 + squared * (3 / 40 + squared * (5 / 112 + squared * 35 / 1152)),
            (_arctan2(root(large), cosine) / root(large) - 1) / large,
        )
        longer, first = once((longer, _carried(self.director, self.before, middle)))
        first = once(_spun(first, middle, 0.5 * self.twist))
        second = once(cross(middle, first))
        across = once([dot(chord, each) for each in (first, second)])
        axes = [
            each + 0.25 * longer * part * chord for each, part in zip((first, second), across, strict=True)
        ]
        angles = (1 + longer * squared) * xp.stack([-across[1], across[0]])
        return once(Bend(angles, xp.stack([*axes, middle / cosine])))


def spin_slope(start: Array, tangent: Array) -> Array:
    """How far a frame that is carried from `start` spins, as its tangent turns further."""
    return cross(tangent, start) / namespace(start).maximum(1 + dot(start, tangent), _FOLDED)


def spin_between(start: Array, first: Array, tangent: Array, director: Array) -> Array:
    """How far a director has spun from the `first`, which went with the tangent at the `start`."""
    return _angle(once(_carried(first, start, tangent)), director, tangent)


def first_joints(rest: Any, start: Any, segments: Any, senses: Any) -> tuple[Joint, Joint]:
    """The joints at rest and at the start, on the host, from each segment's (3, segments) tangent in both.

    `segments` are the (2, joints) that meet, and `senses` is -1 for each that runs against its joint.
    A rod starts without twist, and rolled about itself so that its bends lie most nearly as they do at rest.
    """
    (at_rest, offset), (begun, own) = (_with_any_frames(each, segments, senses) for each in (rest, start))
    twist = _wrapped(own - offset)
    spins, rolls, pieces = _untwisting(twist, segments, senses, rest.shape[1])

    def spun(spins: Any) -> Joint:
        first, second = senses * spins[segments]
        director = _spun(begun.director, begun.before, first)
        return begun._replace(director=director, twist=_wrapped(twist + second - first))

    natural, now = (np.array([1, 1j]) @ each.bend().angles for each in (at_rest, spun(spins)))
    turned, (first, second) = natural.conj() * now, senses * rolls[segments]
    turned = np.where(first > 0, turned, turned.conj()) * (first == second)  # at a fork, some roll apart
    sums = np.zeros(len(pieces), complex)
    np.add.at(sums, pieces[segments[0]], turned)
    return at_rest, spun(spins + rolls * np.where(abs(sums) > _STRAIGHT, np.angle(sums), 0)[pieces])


def _with_any_frames(tangents: Any, segments: Any, senses: Any) -> tuple[Joint, Any]:
    """Joints without twist, and that which they would have if each segment kept a director of its own."""
    aside: Any = np.eye(3)[:, abs(tangents).argmin(axis=0)]
    directors = unit(cross(tangents, aside))
    before, after = (senses * tangents[:, segments]).swapaxes(0, 1)
    first, second = directors[:, segments].swapaxes(0, 1)
    twist = _angle(_carried(first, before, after), second, after)
    return Joint(before, after, first, 0 * twist), twist


def _untwisting(twist: Any, segments: Any, senses: Any, count: int) -> tuple[Any, Any, Any]:
    """For each segment: a spin that undoes the twist along a spanning tree; 1 or -1, for a spin that then
    makes none; and the tree's first segment.
    """
    spins, rolls, pieces = [0.0] * count, [0.0] * count, [*range(count)]
    neighbours: list[list[tuple[int, float, float]]] = [[] for _ in range(count)]
    for a, b, sense_a, sense_b, own in zip(*segments.tolist(), *senses.tolist(), twist.tolist(), strict=True):
        neighbours[a].append((b, sense_a * sense_b, -sense_b * own))
        neighbours[b].append((a, sense_a * sense_b, sense_a * own))
    for first in range(count):
        waiting = [] if rolls[first] else [first]
        rolls[first] = rolls[first] or 1
        for known in waiting:
            for other, sense, step in neighbours[known]:
                if not rolls[other]:
                    spins[other], rolls[other] = sense * spins[known] + step, sense * rolls[known]
                    pieces[other] = first
                    waiting.append(other)
    return np.array(spins), np.array(rolls), np.array(pieces)


def _carried(director: Array, start: Array, end: Array) -> Array:
    """By the least rotation from one tangent to another."""
    return director - dot(director, end) / namespace(end).maximum(1 + dot(start, end), _FOLDED) * (
        start + end
    )


def _spun(director: Array, tangent: Array, angle: Array) -> Array:
    xp = namespace(angle)
    return once(xp.cos(angle)) * director + once(xp.sin(angle)) * cross(tangent, director)


def _angle(first: Array, second: Array, axis: Array) -> Array:
    return _arctan2(dot(cross(first, second), axis), dot(first, second))


def _arctan2(y: Array, x: Array) -> Any:
    return np.arctan2(y, x) if namespace(x) is np else arctan2(y, x)


def _wrapped(angle: Any) -> Any:
    return (angle + np.pi) % (2 * np.pi) - np.pi
