"""An animated collider gives way where it pinches cloth, as a character's hand does that sinks into its hip.

No motion of the cloth could make room there. So the collider's vertices at the pinch become unknowns, with a
small mass that heads for where the animation has them. They are held again once they are back.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import substeps
from cubicsim.engine.clocks import CLOCK, TIME
from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, each_contact
from cubicsim.engine.collision.pairs import DUAL, LAW, ON_PLANE, PAIR
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.scripts import LOOSE_MASS, TARGET
from cubicsim.engine.dofs.vertices import ALL, MASS, NODES, REMAINDER, SOLVED, VALUE, VERTEX, gathered
from cubicsim.engine.linear import matrix, schwarz
from cubicsim.engine.potentials.contact import weights_of
from cubicsim.engine.report import GIVEN_AT, GIVEN_WAY
from cubicsim.engine.scene import BODIES, MOST_LEVELS, MOVES_UNTIL, SETTINGS, TICKS, Range, each_member
from cubicsim.engine.vectors import dot, norm
from cubicsim.kernel.loops import Hook, when
from cubicsim.kernel.tables import TILE, real, real_type, whole

_SQUEEZED = 0.3  # of a pair's range
_OPPOSED = 0.5  # the most that is left of a vertex's contact forces, when they are summed
_HEAVIER = 100  # than the cloth's vertex, which it so pushes aside where it can
_LAST_RESORT = TICKS >> 10  # in so short a substep, something else holds the cloth, such as its strain limit
_BACK = 0.05  # of the barrier's range

CLOTH, ANIMATED = 1, 2
PART = BODIES.table("part_in_pinch", whole())  # one of those, or 0


class _Load(NamedTuple):
    """Of a vertex's contacts with cloth and with animated colliders."""

    sum: Any  # (3,), N
    size: Any  # N


_LOAD = NODES.table("pinch_load", _Load(real(3), real()))


def relieve(island: Array) -> None:
    """After any solve, whether or not it has found a possible motion."""

    def add(c: Array) -> None:
        pair, dual = PAIR[CONTACT[c]], DUAL[CONTACT[c]]
        counts = (pair.kind != ON_PLANE) & (PART[pair.first] > 0) & (PART[pair.second] > 0)
        for node, weight in zip(
            pair.nodes, jnp.where(counts, dual.multiplier * dual.weights, 0), strict=True
        ):
            _LOAD.add(node, _Load(weight * TOUCH.normal[c], abs(weight)))

    def loosen(c: Array) -> Array:
        pair = PAIR[p := CONTACT[c]]
        masses, loads = gathered(MASS, pair.nodes), [_LOAD[node] for node in pair.nodes]
        is_opposed = jnp.stack([norm(load.sum) < _OPPOSED * load.size for load in loads])
        acts, is_held = weights_of(pair, TOUCH[c]) != 0, gathered(matrix.OWN.mass, pair.nodes) == 0
        is_caught = is_opposed | is_held | (CLOCK.size[island] < _LAST_RESORT)
        is_pinch = (PART[pair.first] + PART[pair.second] == CLOTH + ANIMATED) & (
            acts & is_caught & (masses > 0)
        ).any()
        wanted = is_pinch & (TOUCH.gap[c] < _SQUEEZED * LAW.d_hat[p]) & acts & (masses == 0) & is_held
        for node, is_wanted in zip(pair.nodes, wanted, strict=True):
            LOOSE_MASS.lift(node, jnp.where(is_wanted, _HEAVIER * masses.max(), 0))
        return wanted.any()

    def search() -> None:
        ALL.of_island(island, lambda i: _LOAD.__setitem__(i, 0))
        each_contact(island, add)
        when(
            each_contact(island, loosen, "max") > 0,
            lambda: substeps.AGAIN.__setitem__(island, CLOCK.size[island]),
        )

    when(each_member(island, lambda body: PART[body], "max") == ANIMATED, search)


def _solve_for_loose(body: Array, _: Array) -> None:
    """The tiles that hold them are all of the collider that the solver goes through."""

    def node(i: Array) -> tuple[Array, Array]:
        matrix.OWN[i], is_loose = 0, LOOSE_MASS[i] > 0
        return jnp.where(is_loose, i // TILE, np.iinfo(np.int32).max), jnp.where(is_loose, i // TILE + 1, 0)

    def animated() -> None:
        first, last = ALL.of_body(body, node, "min", "max")
        SOLVED.ranges[body] = schwarz.LEVELS.levels[MOST_LEVELS * body] = Range(
            jnp.minimum(first, last), last
        )
        schwarz.LEVELS.depths[body] = last > 0

    when(PART[body] == ANIMATED, animated)


@jax.enable_x64(True)
def _lag(i: Array) -> Array:
    apart = ((TARGET[i] - VALUE[i]) - REMAINDER[i]).astype(real_type())
    return jnp.where(LOOSE_MASS[i] > 0, jnp.sqrt(dot(apart, apart)), 0)


def _hold_again(island: Array) -> None:

    def node(i: Array) -> Array:
        lag = _lag(i)
        LOOSE_MASS[i] = jnp.where(lag > _BACK * SETTINGS.gap[0], LOOSE_MASS[i], 0)
        return lag

    def animated(body: Array) -> None:
        most = ALL.of_body(body, node, "max")
        vertex = ALL.of_body(
            body, lambda i: jnp.where((_lag(i) < most) | (LOOSE_MASS[i] == 0), -1, VERTEX[i]), "max"
        )
        GIVEN_WAY[body], GIVEN_AT[body] = jnp.where(vertex < 0, 0, most), vertex
        when(vertex >= 0, lambda: MOVES_UNTIL.lift(body, TIME[0][0]))

    each_member(island, lambda body: when(PART[body] == ANIMATED, lambda: animated(body)))


ROUTINES: dict[Hook, Callable[..., None]] = {
    vertices.POSE: _solve_for_loose,
    substeps.RELIEVE: relieve,
    substeps.ARRIVE: _hold_again,
}
