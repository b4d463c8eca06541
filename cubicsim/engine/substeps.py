"""The step controller: it takes one island through the step, in as many substeps as that needs.

A substep is kept if its solve converged and its straight move is possible. If not, it is dropped
whole and tried at a quarter of the length. As it shortens, inertia outweighs all else, so Newton
converges, and the move shrinks inside the gaps. Nothing is ever held back or moved in part.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.status import Status
from cubicsim.engine import balances, integrators, newton, trail
from cubicsim.engine.balances import DRIFT
from cubicsim.engine.clocks import CLOCK, SUBSTEP, Clock, Substep, seconds, time_with
from cubicsim.engine.collision import pairs, planes, tubes
from cubicsim.engine.collision.islands import REGROUPED
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.vertices import ALL, DISPLACEMENT, VALUE
from cubicsim.engine.memory import SETTLE, Settling
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import BODIES, BODY, OPTIONS, TICKS, each_member
from cubicsim.engine.vectors import epsilon, largest
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook, either, repeat, when
from cubicsim.kernel.tables import real, real_type, whole

_CUT, _GROW = 0.25, 1.5  # a substep's length, after one that was dropped and after one that was kept
_AIM = 0.9  # of the room that the bodies leave a substep
_SHORTEST = TICKS >> 28
# After so many dropped substeps, an unconverged one will do if it is this short, and safe.
_RETRIES, _SHORT = 256, TICKS >> 12
_MOST_TRIES = 1 << 15  # substeps, kept or dropped, after which the step fails
STALLED = len(Status)  # a status for where float64 might do better

# Each is given an island.
REWIND = Hook("rewind")
LOAD = Hook("load")  # adds forces that are known as the substep begins to where inertia would take the nodes
RELIEVE = Hook("relieve")  # may free something after any solve, and then sets AGAIN
CORRECT = Hook("correct")  # adds to DRIFT
JUDGE = Hook("judge")  # may find an event in a solved substep, and then sets AGAIN
CONCLUDE = Hook("conclude island")  # before a substep is kept
ARRIVE = Hook("arrive")  # after the step's last is
# The size at which to solve the substep again, or 0 to keep it. Negated, later ones grow from that size.
AGAIN = BODIES.table("again", whole())
NEEDS_FLOAT64 = BODIES.table("needs_float64", whole())  # a judge may set it, with AGAIN


class Stage(NamedTuple):
    """A change of the state, which derivatives take one at a time: a kept substep, a jump or a rewind."""

    kind: Any  # 0 for none
    left: Any  # this and the next two are the `Clock` that it was posed with
    size: Any
    before: Any


SUBSTEP_KEPT, JUMP, REWOUND = 1, 2, 3
POSED = BODIES.table("posed", Stage(*[whole()] * 4))  # of each island, which pauses while it has a kind


class Tally(NamedTuple):
    """Of a body's step so far."""

    status: Any
    newton_iterations: Any
    cg_iterations: Any
    dropped: Any
    stuck: Any  # pairs that float32 could not advance, for the first body of an island
    substeps: Any
    unconverged: Any
    events: Any


class Blame(NamedTuple):
    """What stopped an island."""

    pair: Array  # or a negative number
    node: Array


TALLY = BODIES.table("tally", Tally(*[whole()] * 8))
MIN_GAP = BODIES.table("min_gap", real())
BLAME, BLAMED_PLACE = BODIES.table("blame", Blame(whole(), whole())), BODIES.table("blamed_place", real(3))
_FIRST_CLOCK = BODIES.table("first_clock", Clock(*[whole()] * 6))


def begin_step(body: Array) -> None:
    _FIRST_CLOCK[body] = CLOCK[body] = CLOCK[body]._replace(left=TICKS, size=0)  # type: ignore[arg-type]
    TALLY[body] = 0
    vertices.remember(body)
    SETTLE(body, Settling.BEGIN.value)


def rewind(island: Array) -> None:
    """To where the step began. A body that is still there keeps its trial pose."""

    def member(body: Array) -> None:
        CLOCK[body] = _FIRST_CLOCK[body]
        TALLY.substeps[body], TALLY.unconverged[body], TALLY.events[body] = 0, 0, 0
        tubes.COVER.stale.lift(body, tubes.COVER.first[body] > 0)
        vertices.rewind(body)
        trail.rewind(body)

    def settle(body: Array) -> None:
        when((CLOCK.left[body] < TICKS) | (TALLY.events[body] > 0), lambda: member(body))
        SETTLE(body, Settling.REWIND.value)

    each_member(island, settle)
    pairs.rewind(island)


def advance(island: Array) -> Array:
    """To the step's end, or to a failure. Returns whether it waits for the broad phase instead."""

    def times(body: Array) -> tuple[Array, ...]:
        clock = CLOCK[body]
        return clock.left, clock.left, clock.wanted, TALLY.status[body]

    def attempt(loop: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        return _try_substep(island, *loop[:2])

    least, most, wanted, status = each_member(island, times, "min", "max", "min", "max")
    # Islands that have just met may have got to different times. Then they start the step again together.
    start_again = (least < most) & (status == Status.OK)
    when(start_again, lambda: _start_again(island))
    start = jnp.where(start_again, TICKS, most), wanted, status, jnp.bool_(False)

    def going(loop: tuple[Array, Array, Array, Array]) -> Array:
        return (loop[0] > 0) & (loop[2] == Status.OK) & ~loop[3] & (POSED.kind[island] == 0)

    return repeat(going, attempt, start)[3]


def _start_again(island: Array) -> None:
    REWIND(island)
    pause(island, REWOUND)


def _judge(island: Array) -> None:
    balances.find_drift(island)
    CORRECT(island)
    JUDGE(island)


def _fitted(wanted: Array, left: Array) -> Array:
    """The longest substep within `wanted` that divides the time left evenly."""
    parts = jnp.ceil(left.astype(np.float32) / wanted.astype(np.float32) - 1e-3).astype(np.int32)
    return jnp.minimum((left + parts - 1) // jnp.maximum(parts, 1) + (parts == 0) * left, left)


def _before(island: Array) -> Array:
    """The size of the last substep, or 0 if the integrator must start afresh."""

    def member(body: Array) -> tuple[Array, Array]:
        return (jnp.where(CLOCK.plain[body] > 0, 0, CLOCK.before[body]),) * 2

    shortest, longest = each_member(island, member, "min", "max")
    return jnp.where(shortest == longest, shortest, 0)


def pose(island: Array, left: Array, size: Array, before: Array) -> Array:
    """Sets up the substep. Returns whether its solve must begin afresh."""
    dt = seconds(size)
    h, past = integrators.scheme(dt, size, before)
    with jax.enable_x64(True):
        end, fraction = (
            own.astype(dt.dtype) for own in (time_with(left - size), size.astype(np.float64) / left)
        )
    SUBSTEP[island] = substep = Substep(dt, h, past, end, fraction, size.astype(dt.dtype) / TICKS)

    def member(body: Array) -> Array:
        afresh = CLOCK.size[body] != size
        CLOCK.size[body] = size
        vertices.pose(body, substep, afresh)
        return afresh

    afresh = each_member(island, member, "max") | REGROUPED[island] > 0
    REGROUPED[island] = 0
    planes.pose(island)
    each_member(island, elements.POSE)
    LOAD(island)
    return afresh


def _try_substep(island: Array, left: Array, wanted: Array) -> tuple[Array, Array, Array, Array]:
    """Returns the time left, the size to want next, the status, and whether it waits for the broad phase."""
    before = _before(island)
    # A method of several steps would have to start afresh, with backward Euler, after a much shorter one.
    longest = jnp.where((before > 0) & (before < TICKS // 2), 2 * before, TICKS)
    size = _fitted(jnp.minimum(jnp.minimum(wanted, longest), OPTIONS.longest_substep[0]), left)
    size = jnp.minimum(
        size,
        each_member(island, lambda body: jnp.where(CLOCK.exact[body] > 0, CLOCK.exact[body], TICKS), "min"),
    )
    POSED[island] = Stage(0, left, size, before)
    afresh = pose(island, left, size, before)
    room = _room(island)

    def shorten() -> tuple[Any, ...]:
        _drop(island, following := _following(wanted, size, True, room), 0)
        return left, following, Status.OK.value, False

    is_too_long = (room < 1) & (size > 2 * _SHORTEST)
    return either(is_too_long, shorten, lambda: _solve_substep(island, left, wanted, size, afresh))


def _room(island: Array) -> Array:
    return each_member(island, lambda body: vertices.ROOM[body], "min")


def _following(wanted: Array, size: Array, was_solvable: Any, room: Array) -> Array:
    """The size to ask of the next substep, which may be the next step's first."""
    wanted, size = wanted.astype(room.dtype), size.astype(room.dtype)
    following = jnp.fmin(jnp.where(was_solvable, _GROW * wanted, _CUT * size), _AIM * room * size)
    return jnp.clip(following, _SHORTEST, TICKS).astype(np.int32)


def _solve_substep(
    island: Array, left: Array, wanted: Array, size: Array, afresh: Array
) -> tuple[Array, Array, Array, Array]:
    def tries(body: Array) -> tuple[Array, Array]:
        own = TALLY[body]
        return own.dropped, own.dropped + own.substeps + own.events

    dropped, tried = each_member(island, tries, "max", "max")
    is_shortest = size <= 2 * _SHORTEST
    retry = (OPTIONS.retry[0] > 0) & ((dropped < _RETRIES) | (size > _SHORT)) & ~is_shortest
    solve = newton.solve(island, afresh, retry)

    def tally(body: Array) -> None:
        TALLY.newton_iterations.add(body, solve.newton_iterations)
        TALLY.cg_iterations.add(body, solve.cg_iterations)
        CLOCK.wanted[body] = wanted

    def wait() -> tuple[Array, Array, Any]:
        tubes.align(island)
        return left, wanted, Status.OK.value

    def conclude() -> tuple[Array, Array, Array]:
        each_member(island, vertices.MEASURE_ROOM)
        room = _room(island)
        possible = solve.progress.unblocked & ~solve.broke_down & (room >= 1)
        will_do = possible & ~solve.converged & ~retry
        kept = either(will_do, lambda: ~balances.gained_energy(island), lambda: possible & solve.converged)
        status = _status(island, solve, (~kept & is_shortest) | (tried >= _MOST_TRIES))
        AGAIN[island], NEEDS_FLOAT64[island] = 0, 0
        when(solve.finite & (tried < _MOST_TRIES), lambda: RELIEVE(island))
        status = jnp.where(AGAIN[island] > 0, Status.OK.value, status)
        kept &= (status == Status.OK) & (AGAIN[island] == 0)
        when(kept, lambda: _judge(island))
        again, status = AGAIN[island], jnp.where(NEEDS_FLOAT64[island] > 0, STALLED, status)
        following = jnp.where(again < 0, -again, _following(wanted, size, kept, room))
        following = jnp.where(again > 0, wanted, following)
        kept &= again == 0
        either(kept, lambda: _keep(island, solve, following), lambda: _drop(island, following, again))
        when(status != Status.OK, lambda: _fail(island, solve, status))
        return left - kept * size, following, status

    each_member(island, tally)
    return *either(solve.waiting, wait, conclude), solve.waiting


def pause(island: Array, kind: int) -> None:
    POSED.kind[island] = kind * OPTIONS.pauses[0]


def land(island: Array) -> None:
    """Makes the solved substep's end the state."""
    substep = SUBSTEP[island]
    if is_differentiating():  # or else the judges have seen to these
        each_member(island, balances.elastic_energy)
        each_member(island, lambda body: DRIFT.__setitem__(body, jax.lax.stop_gradient(DRIFT[body])))
        CORRECT(island)
    each_member(island, elements.CONCLUDE)
    CONCLUDE(island)
    pairs.keep(island, substep.share)

    def member(body: Array) -> None:
        drift = DRIFT[body]
        ALL.of_body(body, lambda i: vertices.keep(i, substep, drift.velocity(i, substep.h)))
        vertices.LAND(body)

    each_member(island, member)


def _keep(island: Array, solve: newton.Solve, following: Array) -> None:
    left = CLOCK.left[island] - (size := CLOCK.size[island])
    before = jnp.where(OPTIONS.integrator[0] == integrators.Integrator.BACKWARD_EULER, 0, size)

    def member(body: Array) -> None:
        SETTLE(body, Settling.KEEP.value)
        CLOCK[body] = Clock(left, 0, following, before, 0, jnp.maximum(CLOCK.plain[body] - 1, 0))  # type: ignore[arg-type]
        TALLY.substeps.add(body, 1)
        TALLY.unconverged.add(body, ~solve.converged)
        MIN_GAP[body] = solve.impact.min_gap
        when(left > 0, lambda: trail.add(body, left))

    land(island)
    each_member(island, member)
    when(left == 0, lambda: ARRIVE(island))
    pause(island, SUBSTEP_KEPT)


def _drop(island: Array, following: Array, again: Any) -> None:
    def member(body: Array) -> None:
        CLOCK.size[body], CLOCK.wanted[body], CLOCK.exact[body] = 0, following, jnp.maximum(again, 0)
        TALLY.dropped.add(body, again == 0)
        TALLY.events.add(body, again != 0)
        SETTLE(body, Settling.DROP.value)

    each_member(island, member)
    pairs.drop(island)


def _status(island: Array, solve: newton.Solve, failed: Array) -> Array:
    def of_failure() -> Array:
        stopped = jnp.where(solve.strained >= 0, Status.STRAIN_LIMIT.value, Status.BLOCKED.value)
        return jnp.where(
            (balances.pushed(island) > 0) & ~solve.progress.unblocked, stopped, Status.DIVERGED.value
        )

    def in_the_noise() -> Array:
        travel = ALL.of_island(island, lambda i: largest(DISPLACEMENT[i]), "max")
        size = jnp.maximum(travel, each_member(island, lambda body: BODY.element_size[body], "max"))
        return solve.watchdog.best < 1e2 * epsilon(size) * size

    if real_type() == np.float64:
        status = either(failed, of_failure, lambda: Status.OK.value)
    else:  # rounding is the likely cause of these
        # A whole step that breaks down is cut first: that conditions it better, and has nothing to compile.
        is_cut = (CLOCK.size[island] < TICKS) | (OPTIONS.retry[0] == 0)
        unresolved = ~solve.converged & (
            (solve.broke_down & is_cut) | either(solve.watchdog.stuck, in_the_noise, lambda: False)
        )
        status = jnp.where(failed | unresolved | (solve.impact.stuck > 0), STALLED, Status.OK.value)
    return jnp.where(solve.finite, status, Status.NOT_FINITE.value).astype(np.int32)


def _fail(island: Array, solve: newton.Solve, status: Array) -> None:
    """Blames the pair or the limit that stopped the move, or else the fastest node."""
    longest = ALL.of_island(island, lambda i: largest(DISPLACEMENT[i]), "max")
    fastest = ALL.of_island(island, lambda i: jnp.where(largest(DISPLACEMENT[i]) < longest, -1, i), "max")
    pair = jnp.where(solve.strained >= 0, -1, solve.impact.blocker)
    node = either(
        pair >= 0,
        lambda: pairs.PAIR.nodes[pair][0],
        lambda: jnp.where(solve.strained >= 0, solve.strained, fastest),
    )
    BLAME[island], BLAMED_PLACE[island] = Blame(pair, node), VALUE[node]
    REWIND(island)
    each_member(island, lambda body: TALLY.status.__setitem__(body, status))
    TALLY.stuck.add(island, solve.impact.stuck)

    def forget(body: Array) -> None:
        CLOCK[body], TALLY.dropped[body] = _FIRST_CLOCK[body], 0

    each_member(island, forget)
