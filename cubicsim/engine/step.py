"""The step loop.

    while steps are wanted:
        until every island has reached the step's end:
            each island takes substeps, until it does or one of its vertices leaves its tube
            the bodies that did get new tubes and pairs, which may join islands

It returns early when a list is full, when an island fails, and when all that are left need float64.
Called again, it goes on from there.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache, partial
from pathlib import Path

import jax.numpy as jnp
from jax import Array

from cubicsim import barriers
from cubicsim.base import status
from cubicsim.engine import report, substeps, trail
from cubicsim.engine.collision import broad_phase, planes, tubes
from cubicsim.engine.dofs import scripts, vertices
from cubicsim.engine.linear import cg
from cubicsim.engine.newton import HALT
from cubicsim.engine.potentials import contact, elements
from cubicsim.engine.potentials.potential import Potential
from cubicsim.engine.scene import MEMBERS_OF, ROLE, STEP, WORLD, each_mesh
from cubicsim.engine.substeps import STALLED, TALLY
from cubicsim.kernel.compiling import source_digest
from cubicsim.kernel.loops import Hook, Routine, either, repeat, when
from cubicsim.kernel.machines import Program
from cubicsim.kernel.tables import whole


class Outcome(IntEnum):
    GOING = 0
    DONE = 1  # as many steps as were wanted, or as the trail has room for
    SOLVED = 2  # every island is at the step's end, but no step was wanted
    FULL = 3
    STALLED = 4
    FAILED = 5  # all is as the step began
    HALTED = 6


WANTED = WORLD.table("wanted", whole())  # rows of the report
OUTCOME = WORLD.table("outcome", whole())
_IS_READY, _HAS_BEGUN = WORLD.table("is_ready", whole()), WORLD.table("has_begun", whole())
_WAITING = WORLD.table("waiting", whole())


def _steps() -> None:
    when(_IS_READY[0] == 0, _prepare)
    OUTCOME[0] = repeat(
        lambda outcome: outcome == Outcome.GOING, lambda _: _round(), jnp.int32(Outcome.GOING)
    )


def _prepare() -> None:
    def mesh(body: Array) -> None:
        elements.AT_REST(body)
        vertices.ALL.of_body(body, vertices.stand)

    each_mesh(mesh)


def _begin_step() -> None:
    def mesh(body: Array) -> None:
        cg.LONGEST[body] = 0
        tubes.begin_step(body)
        when(ROLE.is_fixed[body] == 0, lambda: substeps.begin_step(body))

    each_mesh(mesh)
    _HAS_BEGUN[0] = 1


def _each_island(body: Callable[[Array], None]) -> None:
    each_mesh(lambda island: when(MEMBERS_OF.last[island] > MEMBERS_OF.first[island], lambda: body(island)))


def _round() -> Array:
    is_ready = _IS_READY[0] > 0  # if not, the round only lists the islands
    when(_HAS_BEGUN[0] == 0, _begin_step)
    _WAITING[0] = ~is_ready
    _each_island(lambda island: _WAITING.lift(0, substeps.advance(island)))
    statuses = each_mesh(
        lambda body: jnp.stack([TALLY.status[body] % STALLED, TALLY.status[body] // STALLED]), "max"
    )
    (failed, stalled), halted = statuses > 0, HALT[0] > 0
    searching = (_WAITING[0] > 0) & ~failed & ~halted
    when(searching, lambda: broad_phase.SEARCH(jnp.int32(~is_ready)))
    when(failed, lambda: _each_island(substeps.REWIND))
    full = (broad_phase.NEEDED[0] > 0).any()
    _IS_READY[0] = is_ready | ~full
    endings = {
        Outcome.FAILED: failed,
        Outcome.HALTED: halted,
        Outcome.FULL: searching & full,
        Outcome.GOING: searching,
    }
    endings |= {Outcome.STALLED: stalled, Outcome.SOLVED: report.ROWS[0] >= WANTED[0]}
    outcome = jnp.int32(-1)
    for ending, holds in reversed(endings.items()):
        outcome = jnp.where(holds, ending.value, outcome)
    return either(outcome < 0, _end_step, lambda: outcome)


def _end_step() -> Array:
    report.record()
    STEP[0], _HAS_BEGUN[0] = STEP[0] + 1, 0
    has_room = 8 * jnp.minimum(trail.LENGTH[0], 1 << 27) <= trail.TRAIL.capacity()  # for the next that is cut
    return jnp.where((report.ROWS[0] < WANTED[0]) & has_room, Outcome.GOING.value, Outcome.DONE.value)


def program(potentials: Sequence[Potential], barrier: Callable[..., Array], scripted: bool) -> Program:
    """Only what a scene has is compiled, and each part only once for all scenes."""
    hooks: dict[Hook, list[Routine]] = {
        broad_phase.SEARCH: [_routine(broad_phase.search, 1)],
        substeps.REWIND: [_routine(substeps.rewind, 1)],
        contact.LINEARISE: [_routine(contact.linearise, 1, barrier)],
    }
    if scripted:
        hooks |= {
            vertices.HOLD: [_routine(scripts.hold, 1)],
            planes.MOVE_PLANES: [_routine(scripts.move_planes, 1)],
        }
    for potential in potentials:
        for hook, method in elements.elements_of(potential).routines.items():
            hooks.setdefault(hook, []).append(
                _routine(method, 1 + (hook == elements.SETTLE), name=potential.name)
            )
    return Program(_routine(_steps, 0), {hook.name: routines for hook, routines in hooks.items()})


@cache
def _routine(function: Callable[..., None], arguments: int, *given: Callable, name: str = "") -> Routine:
    digest = source_digest(Path(__file__).parent, Path(barriers.__file__), Path(status.__file__))
    names = [name, *(f"{each.__module__}.{each.__qualname__}" for each in (function, *given))]
    return Routine(" ".join([*names, digest]), partial(function, *given), arguments)
