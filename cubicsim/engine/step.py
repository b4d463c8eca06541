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
from typing import Any

import jax.numpy as jnp
from jax import Array

from cubicsim import barriers
from cubicsim.engine import report, substeps, trail
from cubicsim.engine.collision import broad_phase, tubes
from cubicsim.engine.dofs import vertices
from cubicsim.engine.linear import cg, matrix
from cubicsim.engine.newton import HALT
from cubicsim.engine.potentials import contact, elements
from cubicsim.engine.potentials.contact import Contact
from cubicsim.engine.potentials.potential import Potential
from cubicsim.engine.scene import MEMBERS_OF, ROLE, STEP, WORLD, each_mesh
from cubicsim.engine.substeps import STALLED, TALLY
from cubicsim.kernel.compiling import source_digest
from cubicsim.kernel.loops import Routine, either, repeat, when
from cubicsim.kernel.machines import Program
from cubicsim.kernel.tables import whole

_PACKAGE = Path(__file__).parents[1]
_SOURCES = "engine", "energies", "linalg", "model", "barriers.py", "base/status.py"  # of all that is traced

Part = tuple[Any, ...]  # a hook, a function, and that function's first few arguments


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


def program(potentials: Sequence[Potential], contacts: Contact, others: Sequence[Part]) -> Program:
    """Only what a scene has is compiled, each part once for all scenes. A hook's parts run in order."""
    parts: list[Part] = [
        (broad_phase.SEARCH, broad_phase.search),
        (substeps.REWIND, substeps.rewind),
        (contact.LINEARISE, contact.linearise, contacts),
        (contact.REVISE, contact.revise, contacts._replace(barrier=barriers.cubic, varies_friction=False)),
        (matrix.MULTIPLY, matrix.multiply_springs, contacts.quads),
        *(part for potential in potentials for part in elements.elements_of(potential).routines.items()),
        *others,
    ]
    hooks: dict[str, list[Routine]] = {}
    for hook, *function in parts:
        hooks.setdefault(hook.name, []).append(_routine(hook.arguments, *function))
    return Program(_routine(0, _steps), hooks)


@cache
def _routine(arguments: int, function: Callable[..., None], *first: Any) -> Routine:
    """Of a function, with its first few arguments."""
    digest = source_digest(*(_PACKAGE / part for part in _SOURCES))
    return Routine(f"{_key((function, *first))} {digest}", partial(function, *first), arguments)


def _key(part: Any) -> str:
    """The same in every process, which a function's `repr` is not."""
    if isinstance(part, tuple):
        return " ".join(map(_key, part))
    if not callable(part):
        return repr(part)
    owner = getattr(part, "__self__", None)
    return f"{owner.potential.key if owner else ''} {part.__module__}.{part.__qualname__}"
