"""The balances of momentum and energy, to which a substep is held whether or not it converged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.collision import pairs, planes
from cubicsim.engine.collision.islands import root_of, unite
from cubicsim.engine.collision.pairs import ANCHOR, DUAL, PAIR
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.vertices import ALL, DISPLACEMENT, INERTIA, MASS, SOLVED, TRIAL, VALUE
from cubicsim.engine.linear.matrix import OWN
from cubicsim.engine.linear.subspace import IS_CONFINED
from cubicsim.engine.potentials.elements import ENERGY, STRAINING, WEIGH, WORK
from cubicsim.engine.scene import BODIES, ROLE, SETTINGS, each_member
from cubicsim.engine.vectors import cross, dot, epsilon, inverse_inertia, largest, outer, ratio
from cubicsim.kernel.loops import count, each, when
from cubicsim.kernel.tables import real, whole

_ENERGY_SLACK = 0.01  # over a whole step, so that it cannot compound over many substeps
_ROUNDINGS = 16
_SLENDER = 1e-3  # the least moment of inertia, of the largest: a straight rod has none about itself


class Drift(NamedTuple):
    """A motion of a body: a rigid one, and a swelling away from an axis."""

    shift: Array  # (3,), m
    turn: Array  # (3,), radians
    origin: Array  # (3,), m: a node's rounded position
    centre: Array  # (3,), m: from there
    axis: Array  # (3,)
    swell: Array  # the strain, over the square of the axis

    def at(self, i: Array) -> Array:
        arm = (VALUE[i] - self.origin) + TRIAL[i] - self.centre
        return self.shift + cross(self.turn, arm) - self.swell * cross(self.axis, cross(self.axis, arm))

    def velocity(self, i: Array, h: Array) -> Array:
        return jnp.where(MASS[i] > 0, self.at(i) * (1 / h), 0)


class _Sums(NamedTuple):
    error: Array  # (3,), kg·m
    mass: Array
    company: Array  # how many of its bodies are rigid, or only touch the first


DRIFT = BODIES.table("drift", Drift._make([*[real(3)] * 5, real()]), varies=True)
_GROUP, _IS_HELD = BODIES.table("touching", whole()), BODIES.table("is_held", whole())
_SUMS = BODIES.table("sums", _Sums(real(3), real(), real()))


def find_drift(island: Array) -> None:
    """What the solve's error has moved each group of touching bodies by, if nothing holds that group.

    Such a group's forces are all its own, so its centre of mass must coast. A heavy body's error,
    though within the tolerance, may well be more momentum than a light one has. Nor is there any torque
    on deformable bodies that fly alone or tied together, whose spin is what CG finds last.
    """

    def begin(body: Array) -> None:
        is_pinned = SOLVED.of_body(body, lambda i: (MASS[i] > 0) & (INERTIA.mass[i] == 0), "max") > 0
        role = ROLE[body]
        _GROUP[body], _IS_HELD[body], _SUMS[body], DRIFT[body] = (
            role.assembly,
            is_pinned | (role.is_held > 0),
            0,
            0,
        )

    def ground(p: Array) -> None:
        _, a, b, _ = PAIR[p]
        is_fixed = ROLE.is_collider[a] | ROLE.is_collider[b] > 0
        when(
            is_fixed & (DUAL.multiplier[p] > 0),
            lambda: _IS_HELD.lift(jnp.where(ROLE.is_collider[a] > 0, b, a), 1),
        )

    def join(p: Array) -> None:
        _, a, b, _ = PAIR[p]
        unite(_GROUP, a, b, (ROLE.is_collider[a] | ROLE.is_collider[b] == 0) & (DUAL.multiplier[p] > 0))

    def add(body: Array) -> None:
        def node(i: Array) -> tuple[Array, Array]:
            mass, predicted = INERTIA[i]
            return mass * (DISPLACEMENT[i] - predicted), mass

        group = root_of(_GROUP, body)
        error, mass = SOLVED.of_body(body, node, "add", "add")
        _SUMS.add(group, _Sums(error, mass, (ROLE.assembly[body] != group) | (IS_CONFINED[body] > 0)))
        _IS_HELD.lift(group, _IS_HELD[body])

    def share(body: Array) -> None:
        group = root_of(_GROUP, body)
        sums, is_free = _SUMS[group], _IS_HELD[group] == 0
        DRIFT.shift[body] = shift = jnp.where(is_free, ratio(sums.error, sums.mass), 0)
        when(
            is_free & (sums.company == 0) & (body == group),
            lambda: _find_turn(island, body, shift, sums.mass),
        )

    def with_loose_bodies() -> None:
        pairs.each_loaded(island, join)
        each_member(island, add)
        each_member(island, share)

    each_member(island, begin)
    pairs.each_loaded(island, ground)
    when(each_member(island, lambda body: _IS_HELD[body], "min") == 0, with_loose_bodies)


def _find_turn(island: Array, first: Array, shift: Array, mass: Array) -> None:
    origin = VALUE[8 * SOLVED.ranges.first[first]]

    def tied(routine: Callable[[Array], Any], *reductions: str) -> Any:
        def member(body: Array) -> Any:
            return each(BODIES, body, body + (ROLE.assembly[body] == first), routine, *reductions)

        return each_member(island, member, *reductions)

    def summed(item: Callable[[Array], Any], *reductions: str) -> Any:
        return tied(lambda body: SOLVED.of_body(body, item, *reductions), *reductions)

    def arm(i: Array) -> Array:
        return (VALUE[i] - origin) + TRIAL[i]

    def node(i: Array) -> tuple[Array, Array]:
        own, predicted = INERTIA[i]
        lever = arm(i) - centre
        return cross(own / mass * lever, DISPLACEMENT[i] - predicted - shift), outer(
            own / mass * lever, lever
        )

    centre = summed(lambda i: INERTIA.mass[i] / mass * arm(i), "add")
    moment, spread = summed(node, "add", "add")
    adjugate, divisor = inverse_inertia(spread, _SLENDER)
    drift = Drift(shift, ratio(dot(adjugate, moment), divisor), origin, centre, 0 * shift, 0 * mass)
    tied(lambda body: DRIFT.__setitem__(body, drift))


def pushed(island: Array) -> Array:
    """The furthest that a script moves anything, in m."""
    by_nodes = ALL.of_island(island, lambda i: jnp.where(OWN.mass[i] > 0, 0, largest(DISPLACEMENT[i])), "max")
    by_planes = planes.each_pair(
        island, lambda p, *_: abs(planes.HEIGHTS.end[p] - planes.HEIGHTS.start[p]), "max"
    )
    return jnp.maximum(by_nodes, by_planes)


def elastic_energy(body: Array) -> Array:
    """In the trial pose."""
    ENERGY[body], WORK[body], STRAINING[body] = 0, 0, 0
    WEIGH(body)
    return ENERGY[body]


def gained_energy(island: Array) -> Array:
    """Whether the trial pose has more energy than the substep began with and was given."""
    settings, h = SETTINGS[0], SUBSTEP.h[island]

    def weigh(turn: Array, energies: tuple[Array, Array]) -> tuple[Array, Array]:
        """First as if only the pinned nodes had moved."""

        def place(i: Array) -> None:
            vertices.place(i, jnp.where((turn == 0) & (INERTIA.mass[i] > 0), 0, DISPLACEMENT[i]))

        SOLVED.of_island(island, place)
        return energies[1], each_member(island, elastic_energy, "add")

    def node(i: Array) -> tuple[Array, ...]:
        moved, inertia = DISPLACEMENT[i], INERTIA[i]
        coasted = jnp.where(inertia.mass > 0, inertia.predicted, moved)
        return MASS[i] * dot(coasted, coasted), MASS[i] * dot(moved, moved), MASS[i], largest(moved)

    held, elastic = count(0, 2, weigh, (h, h))
    coasted, moved, mass, longest = ALL.of_island(island, node, "add", "add", "add", "max")
    before, after = pairs.each_pair(
        island, lambda p: (ANCHOR.multiplier[p], DUAL.multiplier[p]), "add", "add"
    )
    had = 0.5 * coasted / h**2 + held
    # The barriers give back less than the first. The second is for the forces of an unconverged solve.
    had += jnp.minimum(jnp.minimum(settings.gap, 2 * longest) * before, had)
    had += pushed(island) * after + each_member(island, lambda body: WORK[body], "add")
    slack = _ENERGY_SLACK * SUBSTEP.share[island] + _ROUNDINGS * epsilon(had)
    return ~(0.5 * moved / h**2 + elastic <= (1 + slack) * had + 0.5 * mass * settings.tolerance**2)
