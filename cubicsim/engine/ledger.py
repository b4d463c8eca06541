"""An island's accounts of energy and momentum, which are drawn up for each solved substep.

Its excess is the energy that it has gained beyond the work done on it, since it last had none. Friction and
the integrator only take energy, so an excess is an error. A substep in which a script moves part of the
island is not judged, since not every force on that part is known.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine import balances, integrators, newton
from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.pairs import DUAL, LAW, PAIR
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.vertices import DISPLACEMENT, FLIGHT, INERTIA, MOTION, SOLVED, SPIN_ENERGY
from cubicsim.engine.memory import Memory, Settling
from cubicsim.engine.potentials.elements import WORK
from cubicsim.engine.scene import BODIES, ROLE, SETTINGS, each_member, each_mesh
from cubicsim.engine.vectors import dot, epsilon, norm, ratio
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import either, when
from cubicsim.kernel.tables import real, whole

_NOISE = 3  # tolerances, in the speed of every node
_STILL = 1  # ranges of the barrier, a second
_AT_MOST = 2  # times the work of motors, seams and the air, which is known from the end's forces only
_ROUNDINGS = 100


class Account(NamedTuple):
    """In J. The last two are the island's, of which each member has a copy."""

    is_known: Any
    elastic: Any  # of the body
    barrier: Any  # of the contacts in which it is the first that can move
    excess: Any
    peak: Any  # of the kinetic energy


class Entry(NamedTuple):
    """Of an island, with its first body."""

    gained: Any  # J: its largest excess that the solve's tolerance does not explain
    peak: Any  # J
    lost: Any  # J: to the integrator
    momentum: Any  # (3,), kg·m/s: that no force explains


ENTRY = Entry(real(), real(), real(), real(3))
ACCOUNT = Memory(BODIES, len(Account._fields), len(Account._fields), "account.", varies=False)
SUBSTEP_ENTRY, STEP_ENTRY = BODIES.table("substep_entry", ENTRY), BODIES.table("step_entry", ENTRY)
MAY_CHANGE = BODIES.table("energy_may_change", whole())  # other than by its motion
GAIN = BODIES.table("gain", real())  # J: of the substep alone
SURGE = BODIES.table("surge", real())  # J: of that, what is in barriers and so is no excess yet
CUSHIONED = BODIES.table("cushioned", real())  # J: that a body's barriers take up in the substep
_BARRIER, _AT_START = (BODIES.table(name, real()) for name in ("barrier_energy", "energy_at_start"))


def least_speed() -> Array:
    """That is heeded. A tighter tolerance than the default does not change how a step is taken."""
    return jnp.maximum(SETTINGS.tolerance[0], _STILL * SETTINGS.gap[0])


def draw_up(island: Array) -> None:
    substep, settings = SUBSTEP[island], SETTINGS[0]
    per_square, slowest = 1 / substep.h**2, least_speed()

    def contact(p: Array) -> tuple[Array, Array]:
        def loaded() -> tuple[Array, Array]:
            (_, first, second, _), dual, law = PAIR[p], DUAL[p], LAW[p]
            is_fixed = ROLE.is_collider[first] > 0, ROLE.is_collider[second] > 0
            d_hat = law.range_at(substep.end, settings.gap)
            # As for a cubic of constant stiffness.
            stored = dual.multiplier * jnp.clip(d_hat - dual.gap, 0, d_hat) * (1 / 3)
            _BARRIER.add(jnp.where(is_fixed[0], second, first), stored)
            opening = dual.multiplier * (d_hat - law.range_at(substep.end - substep.dt, settings.gap))
            return opening, jnp.where(is_fixed[0], -dual.force, jnp.where(is_fixed[1], dual.force, 0))

        return either(DUAL.multiplier[p] > 0, loaded, lambda: (0.0, jnp.zeros(3)))

    def node(i: Array, drift: balances.Drift) -> tuple[Array, ...]:
        (mass, predicted), motion, moved, flown = INERTIA[i], MOTION[i], DISPLACEMENT[i], FLIGHT[i]
        error = drift.velocity(i, substep.h)
        after = integrators.advanced(motion, substep, moved, True, error).velocity
        now = (moved - flown) * per_square - error / substep.h
        mean = 0.5 * (now + jnp.where(is_smooth, motion.acceleration, now))
        outside = (predicted - flown) * per_square
        own = 0.5 * dot(motion.velocity, motion.velocity), 0.5 * dot(after, after), dot(outside, moved)
        return *(mass * each for each in (*own, dot(mean, moved), after, now - outside)), mass

    def member(body: Array) -> tuple[Array, ...]:
        before, after, work, pushing, momentum, force, mass = SOLVED.of_body(
            body, partial(node, drift=balances.DRIFT[body]), *["add"] * 7
        )
        SPIN_ENERGY[body] = -1
        vertices.WEIGH_SPIN(body)
        after = jnp.where(
            SPIN_ENERGY[body] < 0, after, mass * SPIN_ENERGY[body] + 0.5 * dot(momentum, momentum / mass)
        )
        last = Account(*ACCOUNT.carried[body])
        held = jnp.where(may_change > 0, _AT_START[body], last.elastic)
        elastic, barrier = balances.elastic_energy(body), _BARRIER[body]
        stored = (elastic - jnp.maximum(held, last.elastic)) + (barrier - last.barrier)
        CUSHIONED[body] = jnp.where(is_smooth, barrier - last.barrier, 0)
        ACCOUNT.latest[body] = jnp.stack([jnp.ones_like(mass), elastic, barrier, last.excess, last.peak])
        rounding = _ROUNDINGS * epsilon(mass) * (abs(elastic) + after)
        noise = mass * slowest * (_NOISE**2 * slowest + norm(settings.gravity) * substep.dt)
        return (
            *(
                after - before + stored - work - _AT_MOST * WORK[body],
                pushing - (after - before),
                after,
                force,
            ),
            noise + rounding + barrier + _NOISE * slowest * jnp.sqrt(2 * mass * last.peak),
            *(vertices.TURNED[body], last.excess, last.peak, ROLE.is_held[body] | (mass < _whole_mass(body))),
        )

    def begin(body: Array) -> tuple[Array, Array]:
        _BARRIER[body] = 0
        return ACCOUNT.carried[body][0], MAY_CHANGE[body]

    is_known, may_change = each_member(island, begin, "min", "max")
    is_smooth = is_known > 0
    when(may_change > 0, lambda: _weigh_start(island))
    opening, supported = pairs.each_pair(island, contact, "add", "add")
    gain, lost, kinetic, force, noise, turn, excess, peak, is_held = each_member(
        island, member, *["add"] * 5, *["max"] * 4
    )
    GAIN[island] = gain = jnp.where(is_smooth & (balances.pushed(island) <= 0), gain - opening, 0)
    # The energy of a turn rings after each change of the substep, and may regain what it has just lost.
    # The work of a motor or a seam may show a substep late.
    credit = turn**2 * kinetic + each_member(island, lambda body: WORK[body], "add")
    # An unconverged solve's forces may miss what the barriers hold, which is then not lost.
    credit = jnp.where(newton.PROGRESS.solved[island] > 0, credit, jnp.inf)
    stored = each_member(island, lambda body: _BARRIER[body], "add")
    SURGE[island] = jnp.minimum(gain - credit - (noise - stored), stored)
    excess, peak = jnp.maximum(excess + gain, -credit), jnp.maximum(peak, kinetic)

    def share(body: Array) -> None:
        ACCOUNT.latest[body] = jnp.concatenate([ACCOUNT.latest[body][:3], jnp.stack([excess, peak])])

    each_member(island, share)
    missed = jnp.where(is_held > 0, 0, (force - supported) * substep.dt)
    SUBSTEP_ENTRY[island] = Entry(jnp.maximum(excess - noise, 0), peak, lost, missed)


def _whole_mass(body: Array) -> Array:
    return SOLVED.of_body(body, lambda i: vertices.MASS[i], "add")


def _weigh_start(island: Array) -> None:
    """A field or a soft pin may have moved on since the last substep, or a gas have escaped."""

    def member(body: Array) -> None:
        _AT_START[body] = balances.elastic_energy(body)

    SOLVED.of_island(island, lambda i: (vertices.place(i, jnp.zeros(3)), None)[1])
    each_member(island, member)
    SOLVED.of_island(island, lambda i: (vertices.place(i, DISPLACEMENT[i]), None)[1])


def enter(island: Array) -> None:
    """The substep is kept."""
    if is_differentiating():
        return
    own, so_far = SUBSTEP_ENTRY[island], STEP_ENTRY[island]
    is_worst = own.gained * so_far.peak >= so_far.gained * own.peak
    STEP_ENTRY[island] = Entry(
        jnp.where(is_worst, own.gained, so_far.gained),
        jnp.where(is_worst, own.peak, so_far.peak),
        so_far.lost + own.lost,
        so_far.momentum + own.momentum,
    )


def settle(body: Array, event: Array) -> None:
    ACCOUNT.settle(body, event)
    when((event == Settling.BEGIN) | (event == Settling.REWIND), lambda: STEP_ENTRY.__setitem__(body, 0))


def summed() -> Entry:
    """Over the step's islands."""

    def body(k: Array) -> tuple[Array, ...]:
        own = STEP_ENTRY[k]
        return own.gained, ratio(own.gained, own.peak), own.lost, own.momentum

    gained, fraction, lost, momentum = each_mesh(body, "max", "max", "add", "add")
    return Entry(gained, ratio(gained, fraction), lost, momentum)
