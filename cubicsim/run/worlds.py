"""The worlds of a call, on the host. They are dealt to the cores, and none waits for another's iterations."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.status import Status
from cubicsim.engine import entering, report, scene, step
from cubicsim.engine.program import routine
from cubicsim.engine.step import Outcome
from cubicsim.host.engine import BadState, Engine
from cubicsim.kernel.threads import usable_cores
from cubicsim.model.blueprint import Blueprint
from cubicsim.run import reports
from cubicsim.run.adjoint import Adjoint
from cubicsim.run.calls import Call, Counts, Mode, Operands, Results

_idle: "WeakKeyDictionary[Blueprint, dict[bool, list[Any]]]" = WeakKeyDictionary()


@contextmanager
def _borrowed(blueprint: Blueprint, is_plain: bool) -> Iterator[Any]:
    """An engine, or an adjoint. One that raises may be in any state, and is not used again."""
    idle = _idle.setdefault(blueprint, {True: [], False: []})[is_plain]
    try:
        own = idle.pop()
    except IndexError:
        setup, device = blueprint.setup, jax.devices("cpu")[0]
        own = Engine(setup, setup.hooks(True), device) if is_plain else Adjoint(setup, device)
        own.machine.write(scene.OPTIONS.steps_per_frame, 1)
    yield own
    idle.append(own)


def prepare(call: Call, mode: Mode) -> str:
    """Compiles what it will need. Returns the back end."""
    with _borrowed(call.blueprint, mode == Mode.PLAIN) as engine:
        if engine.backend == "native":
            for entry in routine(entering.enter), routine(step.take_steps):
                engine.machine.prepare(entry)
            if mode in (Mode.PUSH, Mode.PULL):
                engine.prepare(mode == Mode.PULL)
        return engine.backend


def run_worlds(
    call: Call,
    mode: Mode,
    batch: tuple[int, ...],
    given: Sequence[int],
    wanted: Sequence[int],
    operands: Sequence[np.ndarray],
    results: Sequence[np.ndarray],
) -> None:
    """Fills in the results. The arguments are those of the primitive."""

    def world(index: tuple[int, ...]) -> None:
        own = [
            each[(*(k * (n > 1) for k, n in zip(index, each.shape, strict=False)), ...)] for each in operands
        ]
        seeds, out = own[len(call.operand_tables) :], [each[index] for each in results]
        sides = call.operand_tables, (*call.state_tables, *call.report_tables)
        with _borrowed(call.blueprint, mode == Mode.PLAIN) as engine:
            if mode in (Mode.PLAIN, Mode.EXACT):
                return advance(engine, call, call.operands(own), call.named(out))
            ins, outs = sides if mode == Mode.PUSH else sides[::-1]
            derivatives = (
                {tables[k]: array for k, array in zip(places, arrays, strict=True)}
                for tables, places, arrays in ((ins, given, seeds), (outs, wanted, out))
            )
            (engine.push if mode == Mode.PUSH else engine.pull)(call, call.operands(own), *derivatives)

    try:
        if np.prod(batch) <= 1:
            for index in np.ndindex(batch):
                world(index)
        else:
            with ThreadPoolExecutor(usable_cores()) as pool:
                list(pool.map(world, np.ndindex(batch)))
    except BadState as error:
        raise SceneError(
            f"the state's {error} do not fit the model: it is not one that a step has returned"
        ) from None


def advance(engine: Engine, call: Call, given: Operands, out: Results) -> None:
    """After a failure the state stays as it was, and the later rows repeat the failure's report."""
    done, failure = _take(engine, call, given, out, call.steps)
    if failure and done:
        _take(engine, call, given, out, done)  # which costs less than a copy of the state at every step
    state = engine.state() if done else given.state
    for name, array in out.state.items():
        rows = state[name][: len(array)]
        array[: len(rows)], array[len(rows) :] = rows, 0
    if failure:
        reports.fill_after_failure(call, out, done, failure)


def _take(engine: Engine, call: Call, given: Operands, out: Results, steps: int) -> tuple[int, Counts | None]:
    """Returns how many steps succeeded, and the report of the next."""
    machine, done = engine.machine, 0
    engine.set_values(given.values)
    engine.give(given.inputs, 0, min(steps, engine.frames_a_call))
    engine.load(given.state)
    while done < steps:
        wanted = min(steps - done, engine.frames_a_call)
        if done:
            engine.give(given.inputs, done, wanted)
        outcome, fallbacks = engine.take(wanted)
        count = int(machine.get(scene.ROWS)[0, 0])
        for table, rows in out.rows.items():
            rows[done : done + count] = machine.get(table, count * rows.shape[1]).reshape(
                count, *rows.shape[1:]
            )
        counts = reports.counts_of(
            machine.read(report.COUNTS, count), np.bincount(fallbacks, minlength=count + 1)[:count]
        )
        out.counts[done : done + count] = np.stack(counts, axis=1)
        if len(full := np.flatnonzero(counts.capacity_needed > call.capacity)):
            return done + int(full[0]), reports.failed(Status.PAIRS_FULL, counts.capacity_needed[full[0]])
        done += count
        if outcome == Outcome.FAILED:
            return done, reports.failed(engine.status()[0], 0)
    return done, None
