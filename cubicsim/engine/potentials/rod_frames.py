"""The material frames of a rod's segments, as the joint between two of them knows them.

A frame is carried from one pose to the next by the least rotation of its tangent, and then spun about that
(Bergou, Audoly, Vouga, Wardetzky and Grinspun 2010). Twist adds up those spins, so it counts whole turns.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.angles import arctan2
from cubicsim.engine.vectors import cross, dot, norm, outer, root, unit

_FOLDED = 1e-6  # keeps a half turn finite, which has no one axis
_SLIGHT = 0.01  # the squared sine of half a bend, below which a series is the more exact
_STRAIGHT = 1e-8  # rad², summed over a rod's bends


class Bend(NamedTuple):
    angles: Array  # (2,), rad: about the two directors of the frame half way between the segments'
    axes: Array  # (3, 3): the slopes of those and of the twist, as the second frame turns


class Joint(NamedTuple):
    before: Array  # (3,): the tangent of the segment that leads to it
    after: Array  # (3,): and of that which leads on
    director: Array  # (3,): of the first segment's frame
    twist: Array  # rad: by which the second frame is spun against the first

    @staticmethod
    def of(rows: Array) -> "Joint":
        return Joint(rows[:3], rows[3:6], rows[6:9], rows[9])

    def rows(self) -> Array:
        return jnp.concatenate([*self[:3], self.twist[None]])

    def moved(self, before: Array, after: Array, spins: Array | None = None) -> "Joint":
        director = unit(_carried(self.director, self.before, before))
        second = _carried(_carried(self.director, self.before, self.after), self.after, after)
        twist = self.twist + _angle(_carried(director, before, after), second, after)
        if spins is not None:
            director, twist = _spun(director, before, spins[0]), twist + (spins[1] - spins[0])
        return Joint(before, after, director, twist)

    @jax.jit
    def bend(self) -> Bend:
        chord, cosine = self.after - self.before, jnp.maximum(0.5 * norm(self.before + self.after), _FOLDED)
        middle, squared = 0.5 * (self.before + self.after) / cosine, 0.25 * dot(chord, chord)
        large = jnp.maximum(squared, _SLIGHT)
        longer = jnp.where(  # the arc over its chord, less 1, and over `squared`
            squared < _SLIGHT,
            1 / 6 + squared * (3 / 40 + squared * (5 / 112 + squared * 35 / 1152)),
            (arctan2(root(large), cosine) / root(large) - 1) / large,
        )
        first = _spun(_carried(self.director, self.before, middle), middle, 0.5 * self.twist)
        directors = jnp.stack([first, cross(middle, first)])
        across = dot(directors, chord)
        axes = jnp.concatenate([directors + outer(0.25 * longer * across, chord), (middle / cosine)[None]])
        return Bend((1 + longer * squared) * jnp.stack([-across[1], across[0]]), axes)


@jax.jit
def spin_slope(start: Array, tangent: Array) -> Array:
    """How far a frame that is carried from `start` spins, as its tangent turns further."""
    return cross(tangent, start) / jnp.maximum(1 + dot(start, tangent), _FOLDED)


def spin_between(start: Array, first: Array, tangent: Array, director: Array) -> Array:
    """How far a director has spun from the `first`, which went with the tangent at the `start`."""
    return _angle(_carried(first, start, tangent), director, tangent)


@jax.jit
def _carried(director: Array, start: Array, end: Array) -> Array:
    """By the least rotation from one tangent to another."""
    return director - dot(director, end) / jnp.maximum(1 + dot(start, end), _FOLDED) * (start + end)


@jax.jit
def _spun(director: Array, tangent: Array, angle: Array) -> Array:
    return jnp.cos(angle) * director + jnp.sin(angle) * cross(tangent, director)


@jax.jit
def _angle(first: Array, second: Array, axis: Array) -> Array:
    return arctan2(dot(cross(first, second), axis), dot(first, second))


class _Joints(NamedTuple):
    """All of a rod's on the host, where nothing is compiled. Vectors are (joints, 3).

    A direction across a tangent is a complex number: its parts along a director, and along tangent × that.
    """

    before: np.ndarray
    after: np.ndarray
    director: np.ndarray
    twist: np.ndarray

    def rows(self) -> np.ndarray:
        return np.column_stack(self).T

    def across(self, vector: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        """In the first segment's frame, carried to this tangent."""
        turned = _dots(self.director, tangent) / np.maximum(1 + _dots(self.before, tangent), _FOLDED)
        director = self.director - turned[:, None] * (self.before + tangent)
        return _dots(vector, director) + 1j * _dots(vector, np.cross(tangent, director))

    def bends(self) -> np.ndarray:
        """`Bend.angles`."""
        chord, both = self.after - self.before, self.before + self.after
        cosine = np.maximum(0.5 * np.linalg.norm(both, axis=1), _FOLDED)
        half = np.arctan2(0.5 * np.linalg.norm(chord, axis=1), cosine)
        across = self.across(chord, 0.5 * both / cosine[:, None]) * np.exp(-0.5j * self.twist)
        return 1j * across / np.sinc(half / np.pi)


def first_joints(rest: Any, start: Any, segments: Any, senses: Any) -> tuple[np.ndarray, np.ndarray]:
    """The (10, joints) `Joint.rows` at rest and at the start, from the (segments, 3) sides in both.

    `segments` are the (2, joints) that meet, and `senses` is -1 for each that runs against its joint.
    A rod starts without twist, and rolled about itself so that its bends lie most nearly as they do at rest.
    """
    (at_rest, offset), (begun, own) = (_with_any_frames(each, segments, senses) for each in (rest, start))
    twist = _wrapped(own - offset)
    spins, rolls, pieces = _untwisting(twist, segments, senses, len(rest))

    def spun(spins: Any) -> _Joints:
        first, second = senses * spins[segments]
        aside = np.cross(begun.before, begun.director)
        director = np.cos(first)[:, None] * begun.director + np.sin(first)[:, None] * aside
        return begun._replace(director=director, twist=_wrapped(twist + second - first))

    turned, (first, second) = at_rest.bends().conj() * spun(spins).bends(), senses * rolls[segments]
    turned = np.where(first > 0, turned, turned.conj()) * (first == second)  # at a fork, some roll apart
    sums = np.zeros(len(pieces), complex)
    np.add.at(sums, pieces[segments[0]], turned)
    rolled = spun(spins + rolls * np.where(abs(sums) > _STRAIGHT, np.angle(sums), 0)[pieces])
    return at_rest.rows(), rolled.rows()


def _with_any_frames(sides: Any, segments: Any, senses: Any) -> tuple[_Joints, Any]:
    """Joints without twist, and that which they would have if each segment kept a director of its own."""
    tangents = _units(sides)
    directors = _units(np.cross(tangents, np.eye(3)[abs(tangents).argmin(axis=1)]))
    (before, after), (first, second) = senses[..., None] * tangents[segments], directors[segments]
    joints = _Joints(before, after, first, np.zeros(len(first)))
    return joints, np.angle(joints.across(second, after))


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


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=1)


def _units(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _wrapped(angle: Any) -> Any:
    return (angle + np.pi) % (2 * np.pi) - np.pi
