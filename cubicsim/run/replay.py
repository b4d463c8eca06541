"""The derivatives of a rollout on the host. Its steps are taken again, from one mark to the next."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.building.memory import all_fitted
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, State, Trajectory
from cubicsim.run import traced
from cubicsim.run.engine import Engine
from cubicsim.solver.adjoint import pull_back, push_forward
from cubicsim.solver.controller import Portion
from cubicsim.solver.varied import Causes, Effects, Numbers, Saved, carried, matched, over, reals, reported
from cubicsim.xla.calling import is_traced
from cubicsim.xla.compiling import compiled

Given = tuple[Numbers, State, Inputs, Inputs]  # the last two are the steady inputs, and those with rows
Results = tuple[State, Trajectory]
_NOTHING: Any = None


def varied_in(model: Model, state: State, steady: Inputs, rows: Inputs) -> Given:
    return Numbers.of(model), carried(state), reals(steady), reals(rows)


def varied_out(end: State, trajectory: Trajectory) -> Results:
    return carried(end), trajectory._replace(reports=reported(trajectory.reports))


class Replay(NamedTuple):
    """Derivatives are kept padded from the first step to the last."""

    engine: Engine
    steps: int | None  # None for one step, whose trajectory has no axis for it
    state: State
    steady: Inputs
    rows: Inputs
    marks: dict[int, State]  # padded, after that many steps
    converged: Any = None  # (steps,), bool

    def inputs(self, step: int | None) -> Inputs:
        row = Inputs() if step is None else _row(self.rows, step)
        return self.engine.dense(self.steady.with_row(row))

    def push(self, change: Given) -> Results:
        if is_traced(change):
            return jax.jvp(self._traced, (self._given,), (change,))[1]
        (numbers, state, steady, rows), zeros = jax.tree.map(np.asarray, change), self._zeros()
        numbers, state = all_fitted((numbers, state), zeros[:2])
        blank, parts = self._blank_effects(zeros), []
        for first, end in pairwise(self.marks):
            for step, substeps in self._stretch(first, end):
                inputs = over(zeros.inputs, all_fitted(steady.with_row(_row(rows, step)), zeros.inputs))
                report = blank.report if substeps else _nan(blank.report)
                state = state if substeps else _nan(state)
                for saved in substeps:
                    state, own = self._call(push_forward, saved, step, Causes(numbers, state, inputs))
                    report = jax.tree.map(np.add, report, own)
                if substeps and step == end - 1:
                    state = self._matched(state, substeps[-1], end)
                parts.append(self._own_row(state, report))
        like = self._own_row(*blank)
        trajectory = jax.tree.map(lambda one, *each: np.reshape(each, (len(each), *one.shape)), like, *parts)
        return all_fitted(state, carried(self.state)), self._shown(trajectory)

    def pull(self, bars: Results) -> Given:
        if is_traced(bars):
            return jax.vjp(self._traced, self._given)[1](bars)[0]
        (state, trajectory), zeros = jax.tree.map(np.asarray, bars), self._zeros()
        state, numbers = all_fitted(state, zeros.state), zeros.numbers
        steady, rows = jax.tree.map(np.zeros_like, reals((self.steady, self.rows)))
        blank = self._blank_effects(zeros)
        for first, end in reversed([*pairwise(self.marks)]):
            for step, substeps in reversed([*self._stretch(first, end)]):
                row = trajectory if self.steps is None else _row(trajectory, step)
                if self.steps is not None:
                    own = all_fitted(row[:3], (state.time, state.positions, state.velocities))
                    state = replace(
                        state,
                        time=state.time + own[0],
                        positions=state.positions + own[1],
                        velocities=state.velocities + own[2],
                    )
                if not substeps:
                    return _nan(self._given)
                if step == end - 1:
                    state = self._matched(state, substeps[-1], end)
                report = all_fitted(row.reports, blank.report)
                for saved in reversed(substeps):
                    own, state, inputs = self._call(pull_back, saved, step, Effects(state, report))
                    numbers = jax.tree.map(np.add, numbers, own)
                    for sums in steady, jax.tree.map(lambda each, step=step: each[step, ...], rows):
                        jax.tree.map(lambda a, b: np.add(a, b, out=a), sums, all_fitted(inputs, sums))
        return *all_fitted((numbers, state), self._given[:2]), steady, rows

    @property
    def _given(self) -> Given:
        return varied_in(self.engine.model, self.state, self.steady, self.rows)

    def _traced(self, given: Given) -> Results:
        """For a linearised rollout that a user then compiles."""
        others = over((self.state, self.steady, self.rows), given[1:])
        steps = 1 if self.steps is None else self.steps
        end, trajectory = varied_out(*traced.rollout(steps, given[0].put_in(self.engine.model), *others))
        return end, self._shown(trajectory)

    def _shown(self, trajectory: Trajectory) -> Trajectory:
        return (
            trajectory
            if self.steps is not None
            else Trajectory(_NOTHING, _NOTHING, _NOTHING, _row(trajectory.reports, 0))
        )

    def _stretch(self, first: int, end: int) -> Iterator[tuple[int, list[Saved]]]:
        """Each step's substeps: none if it has no derivative, nor from then on."""
        state, sound = self.marks[first], self.converged[:first].all()
        for step in range(first, end):
            left, substeps, sound = np.float64(1), [], sound and self.converged[step]
            while sound and left > 0:
                after, _, last = self.engine.advance(state, self.inputs(step), 1, Portion(left, np.True_))
                substeps.append(Saved.of(state, left, last._replace(state=after)))  # type: ignore[arg-type]
                state, left, sound = after, np.float64(last.left), last.report.converged
            yield step, substeps if sound else []

    def _matched(self, state: State, saved: Saved, mark: int) -> State:
        lists = saved.solution.contacts, self.marks[mark]._memory.contacts
        return matched(state, *jax.tree.map(np.asarray, lists))

    def _call(self, derivative: Callable[..., Any], saved: Saved, step: int, vector: Any) -> Any:
        arguments = self.engine.padded, *self.engine.placed((saved, self.inputs(step), vector))
        return jax.tree.map(np.asarray, compiled(derivative, *arguments)(*arguments))

    def _zeros(self) -> Causes:
        like = Causes.of(self.engine.padded, self.engine.blank, self.engine.no_inputs)
        return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), like)

    def _blank_effects(self, zeros: Causes) -> Effects:
        like = jax.eval_shape(Effects.blank, self.engine.padded, zeros.state)
        return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), like)

    def _own_row(self, state: State, report: Any) -> Trajectory:
        vertices = len(self.state.positions)
        own = (
            state.time,
            state.positions[:vertices],
            state.velocities[:vertices],
            self.engine.own_report(report),
        )
        return jax.tree.map(np.array, Trajectory(*own))  # a view would keep all its padding alive


def _row(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda each: each[index], tree)


def _nan(tree: Any) -> Any:
    return jax.tree.map(lambda each: np.full(each.shape, np.nan, each.dtype), tree)
