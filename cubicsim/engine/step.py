"""The step loop.

    while steps are wanted:
        until every island has reached the step's end:
            each island takes substeps, until it does or one of its vertices leaves its tube
            the bodies that did get new tubes and pairs, which may join islands

It returns early when a list is full, when an island fails, and when all that are left need float64.
Called again, it goes on from there.
"""

from enum import IntEnum

import jax.numpy as jnp
from jax import Array

from cubicsim.engine import clocks, report, substeps, trail
from cubicsim.engine.clocks import SUBSTEP, Substep
from cubicsim.engine.collision import broad_phase, islands, tubes
from cubicsim.engine.dofs import vertices
from cubicsim.engine.linear import cg
from cubicsim.engine.memory import SETTLE, Settling
from cubicsim.engine.newton import HALT
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import (
    GRAIN,
    MEMBERS_OF,
    OPTIONS,
    ROLE,
    ROWS,
    STEP,
    TICKS,
    WORLD,
    each_island,
    each_mesh,
)
from cubicsim.engine.substeps import POSED, STALLED, TALLY
from cubicsim.kernel.loops import Hook, either, repeat, when
from cubicsim.kernel.tables import whole


class Outcome(IntEnum):
    GOING = 0
    DONE = 1  # as many steps as were wanted, or as the trail has room for
    SOLVED = 2  # every island is at the step's end, but no step was wanted
    FULL = 3
    STALLED = 4
    FAILED = 5  # all is as the step began
    HALTED = 6
    PAUSED = 7  # some islands have, after a `Stage`


WANTED = WORLD.table("wanted", whole())  # rows of the report
OUTCOME = WORLD.table("outcome", whole())
BEGIN = Hook("begin step")  # (body)
IS_READY, HAS_BEGUN = WORLD.table("is_ready", whole()), WORLD.table("has_begun", whole())


def take_steps() -> None:
    when(IS_READY[0] == 0, prepare)
    OUTCOME[0] = repeat(
        lambda outcome: outcome == Outcome.GOING, lambda _: _round(), jnp.int32(Outcome.GOING)
    )


def prepare() -> None:
    """For a state that is new to the program."""

    def mesh(body: Array) -> None:
        MEMBERS_OF[body], islands.SEARCHED_IN[body], TALLY[body] = 0, 0, 0
        elements.AT_REST(body)
        vertices.ALL.of_body(body, vertices.stand)

    each_mesh(mesh)


def show() -> None:
    """A frame of a state that is new to the program, without a step."""

    def mesh(body: Array) -> None:
        SETTLE(body, Settling.BEGIN.value)
        # Potentials are evaluated as at the start of a substep.
        SUBSTEP[body] = Substep(dt := clocks.seconds(TICKS), dt, 0, 0, 1, 1)  # type: ignore[arg-type]

    each_mesh(mesh)
    prepare()
    report.show()


def _begin_step() -> None:
    def mesh(body: Array) -> None:
        cg.LONGEST[body] = 0
        tubes.begin_step(body)
        BEGIN(body)
        when(ROLE.is_fixed[body] == 0, lambda: substeps.begin_step(body))

    each_mesh(mesh)
    HAS_BEGUN[0] = 1


def _round() -> Array:
    is_ready = IS_READY[0] > 0  # if not, the round only lists the islands
    when(HAS_BEGUN[0] == 0, _begin_step)
    waiting = each_island(substeps.advance, grain=GRAIN.islands) | ~is_ready
    statuses = each_mesh(
        lambda body: jnp.stack([TALLY.status[body] % STALLED, TALLY.status[body] // STALLED]), "max"
    )
    (failed, stalled), halted = statuses > 0, HALT[0] > 0
    paused = either(
        OPTIONS.pauses[0] > 0, lambda: each_mesh(lambda body: POSED.kind[body], "max") > 0, lambda: False
    )
    searching = waiting & ~failed & ~halted & ~paused
    when(searching, lambda: broad_phase.SEARCH(jnp.int32(~is_ready)))
    when(failed, lambda: each_island(substeps.REWIND))
    full = (broad_phase.NEEDED[0] > 0).any()
    IS_READY[0] = is_ready | ~full
    endings = {
        Outcome.FAILED: failed,
        Outcome.HALTED: halted,
        Outcome.PAUSED: paused,
        Outcome.FULL: searching & full,
        Outcome.GOING: searching,
    }
    endings |= {Outcome.STALLED: stalled, Outcome.SOLVED: ROWS[0] >= WANTED[0]}
    outcome = jnp.int32(-1)
    for ending, holds in reversed(endings.items()):
        outcome = jnp.where(holds, ending.value, outcome)
    return either(outcome < 0, _end_step, lambda: outcome)


def _end_step() -> Array:
    report.record()
    clocks.end_step()
    STEP[0], HAS_BEGUN[0] = STEP[0] + 1, 0
    has_room = 8 * jnp.minimum(trail.LENGTH[0], 1 << 27) <= trail.TRAIL.capacity()  # for the next that is cut
    return jnp.where((ROWS[0] < WANTED[0]) & has_room, Outcome.GOING.value, Outcome.DONE.value)
