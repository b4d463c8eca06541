"""The derivatives of steps, by the implicit function theorem at each of their stages.

The steps are taken in float64, and each island pauses after each stage for a snapshot of the world.
Two successive snapshots hold all of the solved stages between them, which `engine/stages.py` differentiates.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.setup import Setup
from cubicsim.engine import balances, entering, newton, report, scene, stages, substeps, trail
from cubicsim.engine.clocks import TIME
from cubicsim.engine.collision import candidates, pairs
from cubicsim.engine.dofs.vertices import DISPLACEMENT, MOTION, REMAINDER, VALUE
from cubicsim.engine.events import impacts
from cubicsim.engine.linear import cg, matrix
from cubicsim.engine.program import routine
from cubicsim.engine.step import HAS_BEGUN, Outcome
from cubicsim.host import exchange
from cubicsim.host.engine import Engine
from cubicsim.kernel.derivatives import derivative, derivative_hooks
from cubicsim.kernel.loops import Routine
from cubicsim.kernel.machines import Machine
from cubicsim.kernel.tables import TILE, Table
from cubicsim.model.state import Arrays, name_of
from cubicsim.run.anderson import solved
from cubicsim.run.calls import Call, Operands

KEPT_BYTES = 1 << 28  # of snapshots. A longer rollout is taken again, a stretch at a time.
# Newton's tolerance is wider than friction's give, so a contact that slips slowly may seem to stick.
# That hardly shows in the motion, but the two have quite different derivatives.
_POLISH = 0.003
_log = logging.getLogger("cubicsim")


class _Routines(NamedTuple):
    """Of one kind of stage."""

    linearise: Routine
    begin: Routine
    balance: Routine
    end: Routine


class _Undefined(Exception):
    """Says why there is no derivative."""


Step = list[Tables]  # its snapshots: before it, and after each stage


class Adjoint(Engine):
    def __init__(self, setup: Setup, device: Any) -> None:
        hooks, kind = setup.hooks(True), setup.contacts
        hooks = {**hooks, **derivative_hooks(hooks, False), **derivative_hooks(hooks, True)}
        super().__init__(setup, hooks, device, real=np.float64)
        self.machine.write(scene.OPTIONS.pauses, 1)
        self.machine.write(newton.POLISH, _POLISH)
        functions: dict[int, Any] = {
            substeps.SUBSTEP_KEPT: (
                (stages.linearise,),
                (stages.begin,),
                (stages.balance, kind),
                (stages.end,),
            )
        }
        if setup.rebounds:
            jump = stages.linearise_jump, stages.begin_jump, stages.balance_jump, stages.end_jump
            functions[substeps.JUMP] = [(function, kind) for function in jump]
        self._stages = {
            kind: _Routines._make(routine(stages.on_island, *own) for own in each)
            for kind, each in functions.items()
        }
        self._step: Step | None = None

    def prepare(self, reverse: bool) -> None:
        entries = [routine(own) for own in (entering.enter, stages.at_rest, stages.end_step)]
        for own in self._stages.values():
            self.machine.prepare(own.linearise)
            entries += own[1:]
        for entry in entries:
            self.machine.prepare(derivative(entry, reverse))
        self.machine.prepare(routine(stages.on_island, stages.precondition))

    def go_on(self, machine: Machine) -> Outcome:
        while (outcome := super().go_on(machine)) == Outcome.PAUSED:
            if self._step is not None:
                self._step.append(self._snapshot())
            self._go_on_from_pauses()
        return outcome

    def load(self, state: Arrays) -> None:
        self._go_on_from_pauses()
        super().load(state)

    def state(self) -> Arrays:
        return exchange.narrowed(super().state(), self.setup.real)

    def push(self, call: Call, given: Operands, tangents: Tables, out: Tables) -> None:
        """From the operands' tangents to the results'."""
        machine, reached = self.machine, 0
        self.prepare(False)
        machine.clear_derivatives()
        self._enter(given)
        steady = {table: rows for table, rows in tangents.items() if rows.ndim == 2}
        self._put(steady)
        for entry in entering.enter, stages.at_rest:
            self.run(derivative(routine(entry), False))
        try:
            for first, steps in self._stretches(given, 0, call.steps):
                resumed = Engine.state(self)
                for number, step in enumerate(steps, first):
                    self._at_step(given, number)
                    self._put(
                        {
                            table: exchange.rows_for(rows, number, 1)
                            for table, rows in tangents.items()
                            if rows.ndim == 3
                        }
                    )
                    for stage in self._stages_of(step):
                        self._push_stage(self._restore(*stage))
                    self._end_step(step[-1], False)
                    for table in call.report_tables:
                        out[table][number] = machine.get(table.derivative, out[table].shape[1])
                    reached = number + 1
                self.load(resumed)
        except _Undefined as cause:
            _log.warning(f"the derivatives from step {reached + 1} on are NaN, since {cause}")
        for table, rows in out.items():
            if table in call.report_tables:
                rows[reached:] = np.nan
            else:
                self._read(table, rows)
                rows += np.nan if reached < call.steps else 0

    def pull(self, call: Call, given: Operands, cotangents: Tables, out: Tables) -> None:
        """From the results' cotangents to the operands'."""
        machine = self.machine
        self.prepare(True)
        self._enter(given)
        for rows in out.values():
            rows[...] = 0
        try:
            starts, stretch = {0: Engine.state(self)}, (0, [])  # type: ignore[var-annotated]
            for stretch in self._stretches(given, 0, call.steps):
                starts[stretch[0] + len(stretch[1])] = Engine.state(self)
            machine.clear_derivatives()
            used = int(machine.get(candidates.ROWS_USED)[0, 0])
            self._put(
                {
                    table: rows[:used] if table in self.setup.of_pairs else rows
                    for table, rows in cotangents.items()
                    if table not in call.report_tables
                }
            )
            for first in sorted(starts)[-2::-1]:
                if first != stretch[0]:
                    self._at_step(given, first)
                    self.load(starts[first])
                    stretch = next(self._stretches(given, first, stretch[0]))
                for number, step in reversed([*enumerate(stretch[1], first)]):
                    self._pull_step(call, given, number, step, cotangents, out)
            for entry in stages.at_rest, entering.enter:
                self._put_given(given)
                self.run(derivative(routine(entry), True))
            for table, rows in out.items():
                if rows.ndim == 2:
                    self._read(table, rows)
        except _Undefined as cause:
            _log.warning(f"the gradient is NaN, since {cause}")
            for rows in out.values():
                rows[...] = np.nan

    def _pull_step(
        self, call: Call, given: Operands, number: int, step: Step, cotangents: Tables, out: Tables
    ) -> None:
        self._at_step(given, number)
        self._put({table: rows[number] for table, rows in cotangents.items() if table in call.report_tables})
        self._end_step(step[-1], True)
        for stage in reversed([*self._stages_of(step)]):
            self._pull_stage(self._restore(*stage))
        for table, rows in out.items():
            if rows.ndim == 3:
                rows[number * (len(rows) > 1)] += self.machine.get(table.derivative, rows.shape[1])
                self._put({table: np.zeros(rows.shape[1:])})

    def _push_stage(self, stage: _Routines) -> None:
        def imbalance(change: np.ndarray) -> np.ndarray:
            self._put({stages.CHANGE: change})
            self.run(derivative(stage.balance, False))
            return self._by_node(stages.RESIDUAL.derivative)

        self.run(derivative(stage.begin, False))
        start = imbalance(np.zeros((self.setup.nodes.count, 3)))
        imbalance(self._solved(lambda change: start - imbalance(change), start))
        self.run(derivative(stage.end, False))

    def _pull_stage(self, stage: _Routines) -> None:
        def pulled(multipliers: np.ndarray) -> np.ndarray:
            self._put({stages.RESIDUAL: multipliers, stages.CHANGE: zeros})
            self.run(derivative(stage.balance, True))
            return self._by_node(stages.CHANGE.derivative)

        zeros = np.zeros((self.setup.nodes.count, 3))
        self.run(derivative(stage.end, True))
        wanted = pulled(zeros)
        if wanted.any():
            # Each trial adds to the cotangents of all that the stage reads, and only the solution's count.
            sums = self.machine.derivatives(self._pair_rows())
            multipliers = self._solved(lambda trial: -pulled(trial), wanted)
            self.machine.put_all(sums)
            pulled(multipliers)
        self.run(derivative(stage.begin, True))

    def _solved(self, product: Callable[[np.ndarray], np.ndarray], forces: np.ndarray) -> np.ndarray:
        def preconditioned(residual: np.ndarray) -> np.ndarray:
            self.machine.put(matrix.FORCE, residual)
            self.run(routine(stages.on_island, stages.precondition))
            self.machine.put(matrix.FORCE, loads)  # which resist turning a rigid body
            return self._by_node(cg.X)

        loads = self._by_node(matrix.FORCE)
        if (solution := solved(product, preconditioned, forces)) is None:
            raise _Undefined(
                "the linear solve for a step's derivative did not converge. Lower simulation.dt."
            )
        return solution

    def _enter(self, given: Operands) -> None:
        self.set_values(given.values)
        self.give(given.inputs)
        self.load(given.state)

    def _put_given(self, given: Operands) -> None:
        self.machine.put(entering.EDITS, given.state[name_of(entering.EDITS)])

    def _at_step(self, given: Operands, number: int) -> None:
        self.give(given.inputs, number)
        exchange.begin_report(self.machine, 1)

    def _stretches(self, given: Operands, first: int, last: int) -> Iterator[tuple[int, list[Step]]]:
        """Takes the steps, and gives as many at a time as fit, after the number of the first."""
        steps: list[Step] = []
        size = 0
        for number in range(first, last):
            self.give(given.inputs, number)
            self._step = step = [self._snapshot()]
            outcome, self._step = self.take(1)[0], None
            if outcome == Outcome.FAILED or self.machine.read(report.COUNTS.unconverged, 1)[0]:
                yield number - len(steps), steps
                raise _Undefined(
                    f"step {number + 1} {'failed' if outcome == Outcome.FAILED else 'did not converge'}"
                )
            steps.append(step)
            size += len(step) * sum(rows.nbytes for rows in step[-1].values())
            if size > KEPT_BYTES or number + 1 == last:
                yield number + 1 - len(steps), steps
                steps, size = [], 0

    def _pair_rows(self) -> Mapping[Any, int]:
        return {
            pairs.PAIRS: int(self.machine.get(candidates.ROWS_USED)[0, 0])
            + TILE * len(self.setup.nodes.source)
        }

    def _snapshot(self) -> Tables:
        setup, rows = self.setup, self._pair_rows()[pairs.PAIRS]
        lengths: dict[Table, int] = {table: len(own) for table, own in setup.start.items()}
        lengths |= {TIME: 1, DISPLACEMENT: setup.nodes.count}
        lengths |= dict.fromkeys(
            (
                substeps.POSED,
                trail.STARTS,
                balances.DRIFT,
                pairs.RANGES,
                impacts.IS_FIRST,
                scene.MEMBERS,
                scene.MEMBERS_OF,
            ),
            setup.nodes.meshes,
        )
        lengths |= dict.fromkeys(
            (
                *setup.of_pairs,
                pairs.ORDER,
                *[pairs.ROLL] * setup.contacts.has_rounds,
                *[impacts.PART] * setup.rebounds,
            ),
            rows,
        )
        found = {table: self.machine.get(table, length).copy() for table, length in lengths.items()}
        # An island that waits for the broad phase is in the middle of a solve, and so is its latest state.
        for memory in setup.memories:
            known = memory.carried if self.machine.get(HAS_BEGUN)[0, 0] else memory.latest
            found[memory.carried] = self.machine.get(known, lengths[memory.latest]).copy()
        return found

    def _go_on_from_pauses(self) -> None:
        self.machine.write(substeps.POSED.kind, np.zeros(self.setup.nodes.meshes))

    def _stages_of(self, step: Step) -> Iterator[tuple[Tables, Tables, int, np.ndarray]]:
        """Two snapshots, a kind of stage, and the islands that took one between them and were not rewound."""
        for before, after in pairwise(step):
            islands = after[scene.ISLAND][: self.setup.nodes.meshes, 0]
            is_undone = (after[trail.STARTS] != step[-1][trail.STARTS])[:, 0]
            undone, members = (np.bincount(islands, own, len(islands)) for own in (is_undone, None))
            for kind in self._stages:
                took = (after[substeps.POSED][:, 0] == kind) & (undone < members)
                if (took & (undone > 0)).any():
                    raise _Undefined("some bodies of an island began a step again without the others")
                if took.any():
                    yield before, after, kind, took

    def _restore(self, before: Tables, after: Tables, kind: int, islands: np.ndarray) -> _Routines:
        """The stage's solution, and the state that it began in."""
        machine = self.machine
        for table, rows in after.items():
            machine.put(table, rows)
        for table in VALUE, REMAINDER, MOTION, pairs.ANCHOR, pairs.ROLL_ANCHOR:
            if table in before:
                machine.put(table, np.zeros_like(after[table]))
                machine.put(table, before[table])
        for memory in self.setup.memories:
            machine.put(memory.carried, before[memory.carried])
        machine.write(substeps.POSED.kind, kind * islands)
        stage, zeros = self._stages[kind], np.zeros((self.setup.nodes.count, 3))
        for table in cg.X, stages.RESIDUAL.derivative:  # the other islands have no part in it
            machine.put(table, zeros)
        self.run(stage.linearise)
        return stage

    def _end_step(self, last: Tables, reverse: bool) -> None:
        for table, rows in last.items():
            self.machine.put(table, rows)
        self.run(derivative(routine(stages.end_step), reverse))
        self._go_on_from_pauses()

    def _put(self, derivatives: Tables) -> None:
        for table, rows in derivatives.items():
            self.machine.put(table.derivative, rows)

    def _read(self, table: Table, into: np.ndarray) -> None:
        rows = self.machine.get(table.derivative, len(into))
        into[: len(rows)], into[len(rows) :] = rows, 0

    def _by_node(self, table: Table) -> np.ndarray:
        return self.machine.get(table, self.setup.nodes.count).copy()
