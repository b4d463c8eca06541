"""Steps in the engine's XLA form, as part of a user's program.

No host is there to help. So a list that fills is `Status.PAIRS_FULL`, and a world in which float32 stalls
takes all of the call's steps again in float64.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.base.status import Status
from cubicsim.engine import entering, report, scene, step, substeps, trail
from cubicsim.engine.collision import broad_phase
from cubicsim.engine.program import routine
from cubicsim.engine.step import Outcome
from cubicsim.host import exchange
from cubicsim.kernel.machines import InlineMachine
from cubicsim.run import reports
from cubicsim.run.calls import Call, Operands

_LENGTHS = 1 / 8, 4, 4, 1, 1  # of the broad phase's lists, for each row of pairs


def advance(call: Call, *operands: Any) -> list[Any]:
    given, real = call.operands(operands), call.blueprint.setup.real
    results, has_stalled = _taken(call, given, real)
    if real == np.float64:
        return results
    # A branch would be taken by all the worlds of a batch, and a loop only where one needs it.
    return jax.lax.while_loop(
        lambda now: now[1], lambda _: _taken(call, given, np.float64), (results, has_stalled)
    )[0]


def _taken(call: Call, given: Operands, real: Any) -> tuple[list[Any], Any]:
    setup, lengths = (
        call.blueprint.setup,
        [int(share * (call.capacity - call.capacity % 8)) for share in _LENGTHS],
    )
    machine = InlineMachine(setup.hooks(True), real)
    exchange.set_up(machine, setup, lengths, call.steps, call.steps)
    machine.write(scene.OPTIONS.steps_per_frame, 1)
    for table, rows in given.values.items():
        machine.put(table, rows)
    exchange.put_inputs(machine, given.inputs, 0, call.steps)
    exchange.put_state(machine, setup, given.state, lengths[-1])
    exchange.begin_report(machine, call.steps)
    machine.run(routine(entering.enter))

    def number(table: Any) -> Any:
        return machine.get(table)[0, 0]

    def going() -> Any:
        outcome = number(step.OUTCOME)
        return (outcome == Outcome.FULL) | ((outcome <= Outcome.DONE) & (number(scene.ROWS) < call.steps))

    def turn() -> None:
        """After a full list, the program takes the step back."""
        status: Any = machine.get(substeps.TALLY.status, 1)
        status = jnp.where(number(step.OUTCOME) == Outcome.FULL, Status.PAIRS_FULL.value, status)
        machine.put(substeps.TALLY.status, status)
        machine.put(trail.LENGTH, np.zeros((1, 1)))
        machine.run(routine(step.take_steps))

    machine.repeat(going, turn, routine(step.take_steps))
    excess = (machine.get(broad_phase.NEEDED)[0] / np.array(lengths)).max()
    status = (machine.get(substeps.TALLY.status) % substeps.STALLED).max()
    failure = reports.failed(
        status, jnp.where(status == Status.PAIRS_FULL, jnp.maximum(excess, 1) * call.capacity + 1, 0)
    )
    counts = reports.counts_of(
        machine.read(report.COUNTS, call.steps), jnp.full(call.steps, real != setup.real)
    )
    is_done = jnp.arange(call.steps) < number(scene.ROWS)
    state = exchange.get_state(machine, setup, lengths[-1], call.capacity)
    rows = (
        jnp.where(
            is_done[:, None, None],
            machine.get(table, call.steps * count).reshape(call.steps, count, table.place.size),
            0,
        )
        for table, count in call.report_tables.items()
    )
    counted = jnp.stack([jnp.where(is_done, *both) for both in zip(counts, failure, strict=True)], axis=1)
    results = *exchange.narrowed(state, setup.real).values(), *rows, counted
    return [own.astype(like.dtype) for own, like in zip(results, call.results, strict=True)], number(
        step.OUTCOME
    ) == Outcome.STALLED
