"""Keeps the energy of a body's turning, which an implicit integrator would take.

Joints, contacts and elasticity act in the pose at a substep's end. So a turn of θ loses about θ² of its
energy under backward Euler, and θ⁴/54 under generalised-α, and a substep may turn a body only so far.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine import ledger, substeps
from cubicsim.engine.balances import DRIFT, Drift
from cubicsim.engine.clocks import SUBSTEP, Substep
from cubicsim.engine.dofs import rigid, vertices
from cubicsim.engine.dofs.rigid import IS_TIED
from cubicsim.engine.dofs.vertices import DISPLACEMENT, MASS, MOTION, REMAINDER, ROOM, SOLVED, TRIAL, VALUE
from cubicsim.engine.scene import BODIES, ISLAND, ROLE, SETTINGS, each_member
from cubicsim.engine.vectors import cross, dot, inverse_inertia, norm, outer, ratio, root
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook, either, when
from cubicsim.kernel.tables import TILE, Table, real

_SMOOTH, _TIED, _PLAIN = 0.2, 0.15, 0.05  # radians: of a loose body, of a tied one, and under backward Euler
_FIRST = 0.002  # of the first substep, in which a small pendulum would else lose much of its swing
_GENTLY = 1.35  # the room of a fast turn on a tie, which would ring if its substep grew by more
_SHORTEST = 1 / 128  # of the step. A turn that is faster still is damped, as a fast vibration is.
_SLENDER = 1e-3
_MOST_LOST = 1.5  # by a tumbling body, over what a steady turn loses

SPINNING = BODIES.table("spin_energy", real())  # J: twice that of its mean rotation


class _Spin(NamedTuple):
    origin: Array  # (3,), m: a node's rounded position
    centre: Array  # (3,), m: from there
    rate: Array  # (3,): of the rigid rotation that has the same angular momentum
    momentum: Array  # (3,)
    inverse: Array  # (3, 3): of the inertia
    mass: Array
    mean: Array  # (3,): of the velocities


def _spin_of(body: Array, table: Table[Array], pose: Table[Array] = REMAINDER) -> _Spin:
    """The table is of velocities, or of moves. The pose is that at the substep's start, or the trial."""
    first = TILE * SOLVED.ranges.first[body]

    def node(i: Array) -> tuple[Array, ...]:
        arm, own = (VALUE[i] - VALUE[first]) + pose[i], table[i] - table[first]
        weighted = MASS[i] * arm
        return MASS[i], weighted, MASS[i] * own, cross(weighted, own), outer(weighted, arm)

    mass, moment, momentum, spin, spread = SOLVED.of_body(body, node, *["add"] * 5)
    centre = ratio(moment, mass)
    inverse = ratio(*inverse_inertia(spread - outer(centre, moment), _SLENDER))
    own = spin - cross(centre, momentum)
    return _Spin(
        VALUE[first], centre, dot(inverse, own), own, inverse, mass, table[first] + ratio(momentum, mass)
    )


def _room_on_a_tie(spin: _Spin, substep: Substep, turn: Array) -> Array:
    """A small swing must be followed as a turn is. Its rate is a pendulum's about the present axis."""
    moving = spin.mass * dot(spin.mean, spin.mean)
    per_length = ratio(spin.mass * norm(spin.mean) * norm(spin.rate), moving + dot(spin.rate, spin.momentum))
    swing = substep.dt * root(norm(SETTINGS.gravity[0]) * per_length)
    gently = jnp.where(turn > _PLAIN, _GENTLY, jnp.inf)
    return jnp.minimum(jnp.where(substep.past > 0, gently, _PLAIN / turn), _TIED / jnp.maximum(swing, turn))


def foresee(body: Array, _: Array) -> None:
    """A loose sphere loses nothing, since its contacts lie alike in every pose."""
    substep, is_tied = SUBSTEP[ISLAND[body]], IS_TIED[body] > 0

    def limit() -> None:
        spin = _spin_of(body, MOTION.velocity)
        SPINNING[body], turn = dot(spin.rate, spin.momentum), substep.dt * norm(spin.rate)
        vertices.TURNED[body] = turn
        room = either(
            is_tied & (turn > _FIRST), lambda: _room_on_a_tie(spin, substep, turn), lambda: _SMOOTH / turn
        )
        ROOM.lower(body, jnp.maximum(room, _SHORTEST / substep.share))

    if not is_differentiating():
        when((ROLE.is_collider[body] == 0) & ((rigid.IS_SPHERE[body] == 0) | is_tied), limit)


def measure(body: Array) -> None:
    is_first = (ledger.ACCOUNT.carried[body][0] == 0) & (ROLE.is_collider[body] == 0)
    is_first &= (IS_TIED[body] > 0) | (rigid.FIRST_NODE[body] < 0)
    when(
        is_first,
        lambda: ROOM.lower(
            body,
            jnp.maximum(
                _FIRST / norm(_spin_of(body, DISPLACEMENT).rate), _SHORTEST / 16 / SUBSTEP.share[ISLAND[body]]
            ),
        ),
    )


def _affordable(spin: _Spin, error: Array) -> Array:
    """The turn that has this angular momentum, or the part of it whose energy the body's own turn has lost.

    A blow, or a vibration, can leave a rod an error about its length, where it has next to no inertia.
    """
    turn, angle = dot(spin.inverse, error), dot(spin.rate, spin.rate)
    cost = jnp.maximum(-dot(turn, spin.momentum), 0) + 0.5 * dot(turn, error)
    lost = jnp.where(angle < (2 * _SMOOTH) ** 2, _MOST_LOST * angle * dot(spin.rate, spin.momentum), 0)
    return turn * jnp.where(cost > lost, ratio(lost, cost), 1)


def restore(island: Array) -> None:
    """Takes two errors of backward Euler out of a loose deformable body's velocities.

    It changes the angular momentum by Σ m·d × v, which no torque explains. And a chord's velocity points
    outwards at its end, from which a method of several steps would ring.
    """
    substep = SUBSTEP[island]

    def loose(body: Array) -> None:
        def node(i: Array) -> tuple[Any, ...]:
            mass, moved, velocity = MASS[i], DISPLACEMENT[i], MOTION.velocity[i] - reference
            return mass, mass * moved, mass * velocity, mass * cross(moved, velocity)

        reference, spin = (
            MOTION.velocity[TILE * SOLVED.ranges.first[body]],
            _spin_of(body, DISPLACEMENT, TRIAL),
        )
        mass, moved, momentum, moment = SOLVED.of_body(body, node, *["add"] * 4)
        shift, drift = ratio(moved, mass), DRIFT[body]
        turn = drift.turn + _affordable(spin, substep.h * (moment - cross(shift, momentum)))
        drift = Drift(drift.shift, turn, spin.origin, spin.centre, spin.rate, jnp.ones_like(mass))

        def outwards(i: Array) -> tuple[Array, Array]:
            mode = drift._replace(shift=0 * shift, turn=0 * shift).at(i)
            return MASS[i] * dot(mode, DISPLACEMENT[i] - shift), MASS[i] * dot(mode, mode)

        DRIFT[body] = drift._replace(
            swell=jnp.clip(ratio(*SOLVED.of_body(body, outwards, "add", "add")), 0, 0.5)
        )

    def member(body: Array) -> None:
        when((IS_TIED[body] == 0) & (rigid.FIRST_NODE[body] < 0), lambda: loose(body))

    when(substep.past == 0, lambda: each_member(island, member))


ROUTINES: dict[Hook, Callable[..., None]] = {
    vertices.POSE: foresee,
    vertices.MEASURE_ROOM: measure,
    substeps.CORRECT: restore,
}
