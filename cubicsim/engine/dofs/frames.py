"""The geometry of a rigid body's frame, which only ever moves by a translation and a true rotation.

Its four nodes are its centre ± three principal axes, each as long as the root mean square of the mass
along it. So they have exactly its mass and its inertia.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.angles import arctan2
from cubicsim.engine.vectors import blend, cross, dot, norm, ratio, root, unit
from cubicsim.kernel.loops import count, either

# The nodes, in the principal axes. Four equal masses here have the identity as their covariance.
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, -1, 1], [-1, 1, -1]], float)
_SLIGHT = 1e-6  # the squared sine of an angle, below which a series serves
_FLIGHT_ROUNDS = 16  # each cuts the error to under 0.4, at the largest turn that a substep may take
_SLOW, _SLOW_ROUNDS = 0.02, 4  # radians, below which each cuts it to under 0.01


@jax.jit
def split(by_node: Array) -> tuple[Array, Array]:
    """The part of the nodes' four vectors at the centre, and at each axis."""
    offsets = by_node[1:] - by_node[0]
    axes = [
        sum(own if sign > 0 else -own for own, sign in zip(offsets, signs, strict=True))
        for signs in TETRAHEDRON[1:].T
    ]
    return by_node[0] + 0.25 * offsets.sum(0), 0.25 * jnp.array(axes)


@jax.jit
def at_nodes(axes: Array) -> Array:
    """The reverse of `split`, about the centre."""
    return (TETRAHEDRON.astype(axes.dtype)[:, :, None] * axes).sum(1)


@jax.jit
def across(vector: Array, axes: Array) -> Array:
    return cross(vector[:, None], axes.T).T


@jax.jit
def moment(axes: Array, vectors: Array) -> Array:
    """Σ r × v over the body, for a unit mass."""
    return cross(axes.T, vectors.T).sum(1)


@jax.jit
def turned(cayley: Array, axes: Array) -> Array:
    """How a rotation changes the axes. Its angle θ has 2·tan(θ/2) = |cayley|."""
    first = across(cayley, axes)
    return (first + 0.5 * across(cayley, first)) * (1 / (1 + 0.25 * dot(cayley, cayley)))


class Frame(NamedTuple):
    axes: Array  # (3, 3), m: each as long as its extent
    extents: Array  # (3,), m: least first

    def after(self, change: Array) -> "Frame":
        return Frame(self.axes + change, self.extents)

    @property
    def directions(self) -> Array:
        return self.axes * (1 / self.extents)[:, None]

    @property
    def inertia(self) -> Array:
        """The principal moments of a unit mass."""
        x, y, z = self.extents**2
        return jnp.stack([y + z, z + x, x + y])

    @jax.jit
    def spin_of(self, momentum: Array) -> Array:
        return blend(dot(self.directions, momentum) / self.inertia, self.directions)

    @jax.jit
    def squared_up(self) -> "Frame":
        """Gram–Schmidt from the longest axis, whose direction rounding blurs least."""
        longest = unit(self.axes[2])
        middle = unit(self.axes[1] - dot(self.axes[1], longest) * longest)
        shortest = cross(middle, longest)
        shortest = jnp.where(dot(shortest, self.axes[0]) < 0, -shortest, shortest)
        return Frame(self.extents[:, None] * jnp.stack([shortest, middle, longest]), self.extents)

    def flight(self, swept: Array) -> tuple[Array, Array]:
        """How the axes change in free flight, and about how far they turn.

        It is the rotation whose `swept` is given: the discrete rigid body of Moser and Veselov, which
        keeps angular momentum, with the angle made exact about a principal axis.
        """
        true, inertia = self.squared_up(), self.inertia
        steady = dot(true.directions, swept) / inertia
        angle = norm(steady)
        steady /= jnp.maximum(angle, 1)  # only to keep it finite: such a substep is never accepted
        hand = jnp.sign(dot(true.axes[0], cross(true.axes[1], true.axes[2])))  # axes may be left-handed

        def refine(_: Array, cayley: Array) -> Array:
            t = 0.25 * dot(cayley, cayley)
            angle_over_tangent = 1 - t * (1 / 3 - t * (1 / 5 - t * (1 / 7 - t * (1 / 9))))
            return steady * (1 / angle_over_tangent) - 0.5 * hand * cross(cayley, inertia * cayley) / inertia

        rounds = jnp.where(angle < _SLOW, _SLOW_ROUNDS, _FLIGHT_ROUNDS)
        cayley = blend(count(0, rounds, refine, steady), true.directions)
        return (true.axes - self.axes) + turned(cayley, true.axes), angle

    def turn(self, change: Array) -> Array:
        """2·sin(θ/2) of a rotation."""
        return 2 * root(self._half_sine_squared(self._chords(change)))

    def rotation(self, change: Array) -> Array:
        """Its axis times its angle."""
        sine = 0.5 * moment(self.directions, change * (1 / self.extents)[:, None])
        square = dot(sine, sine)

        def by_angle() -> Array:
            size = jnp.sqrt(jnp.where(square > _SLIGHT, square, 1))
            return arctan2(size, 1 - 2 * self._half_sine_squared(change)) / size

        return sine * either(square > _SLIGHT, by_angle, lambda: 1 + square * (1 / 6))

    def landing(self, momentum: Array, flight: Array, change: Array, h: Array, virial: Array) -> Array:
        """The angular momentum of a body whose axes would have changed by `flight`, and did by `change`.

        The solve measures energy on the chords that the axes move along, and a spin on their arcs. The
        two differ by O(θ²), through which a joint would pump up a top. So a body gains no more energy
        than its chords did. Nor does it gain by the loads that press on it, whose `virial` for a unit mass
        is given: a chord cuts inside its arc, and the end pose's loads would push it out again.
        """
        after = momentum + (self._swept(change) - self._swept(flight)) / h
        made, free = self._chords(change), self._chords(flight)
        swung = made * (1 / self.extents)[:, None]
        pressed = jnp.minimum((virial * dot(swung[:, None], swung)).sum(), 0)
        gained = ((made - free) / h * ((made + free) / h)).sum() + pressed
        allowed = jnp.maximum(self._energy(momentum) + gained, 0)
        found = self.after(change)._energy(after)
        # Near rest both are rounding, and their ratio has no derivative.
        is_over = (found > allowed) & (self._half_sine_squared(change) > _SLIGHT**2)
        return after * root(jnp.where(is_over, ratio(allowed, found), 1))

    def _swept(self, change: Array) -> Array:
        """The angular momentum that makes a change, times the time that it takes.

        Σ r × d measures the sine of the angle. The series, in sin²(θ/2), is θ/sin θ.
        """
        s = self._half_sine_squared(change)
        return moment(self.axes, change) * (1 + s * (2 / 3 + s * (8 / 15 + s * (16 / 35 + s * 128 / 315))))

    def _chords(self, change: Array) -> Array:
        """How the axes move, apart from being squared up."""
        return change - (self.squared_up().axes - self.axes)

    def _energy(self, momentum: Array) -> Array:
        """Twice that of a unit mass's rotation."""
        own = dot(self.directions, momentum)
        return dot(own, own / self.inertia)

    def _half_sine_squared(self, change: Array) -> Array:
        return (dot(change, change) / self.extents**2).sum() / 8
