"""A rollout and its gradient as loops on the host, over the programs of the scene's size class.

Neither program depends on the number of steps, on what is differentiated, or on which inputs are given.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.base.status import Status
from cubicsim.building.memory import all_fitted
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, Report, State, Trajectory
from cubicsim.run.engine import Engine
from cubicsim.solver.adjoint import Cotangent, Saved, as_model, pull_back, reals
from cubicsim.solver.controller import Outcome
from cubicsim.xla.calling import is_traced
from cubicsim.xla.compiling import compiled

_KEPT = 4
_engines: dict[tuple[int, ...], Engine] = {}  # by the identity of their models' arrays, which they keep alive
_NOTHING: Any = None


def rollout(
    steps: int | None, model: Model, state: State, steady: Inputs, rows: Inputs
) -> tuple[State, Trajectory]:
    """With `steps` None, one step, whose trajectory has no axis for it."""
    arguments = model, state, steady, rows
    return _differentiable(steps, *arguments) if is_traced(arguments) else _forward(steps, *arguments)[0]


def _engine(model: Model, state: State) -> Engine:
    device = state.positions.device if isinstance(state.positions, jax.Array) else jax.device_put(0).device
    key = id(device), *map(id, jax.tree.leaves(replace(model, values=_NOTHING)))
    engine = _engines.pop(key, None) or Engine(model, device)
    _engines[key] = engine = engine if engine.model.values is model.values else engine.with_values(model)
    for old in list(_engines)[:-_KEPT]:
        _engines.pop(old, None)
    return engine


def _forward(
    steps: int | None, model: Model, state: State, steady: Inputs, rows: Inputs, saving: bool = False
) -> tuple[tuple[State, Trajectory], list[Saved]]:
    engine, count = _engine(model, state), 1 if steps is None else steps
    steady, rows = jax.tree.map(np.asarray, (steady, rows))
    one_by_one = saving or bool(jax.tree.leaves(rows))
    now, saved, done = engine.enter(state), [], 0
    parts: list[Any] = []
    while not parts or done < count:
        inputs = steady.with_row(jax.tree.map(lambda each, row=done: each[row], rows)) if count else steady
        before = engine.leave(now) if saving else state
        now, stretches, last = engine.advance(
            now, engine.dense(inputs), min(1 if one_by_one else count, count - done)
        )
        parts += [
            (each.records.positions, each.records.velocities, each.records.report) for each in stretches
        ]
        done += sum(len(each.records.positions) for each in stretches)
        failed = last.report.status != Status.OK
        if saving and count:
            saved += [_saved(engine, before, inputs, now, last)] * (count - done if failed else 1)
        if failed:
            break
    end = engine.leave(now)
    stopped = end.positions, end.velocities, last.report
    parts.append(jax.tree.map(lambda each: np.broadcast_to(each, (count - done, *np.shape(each))), stopped))
    times = _times(state, np.asarray(model.values.dt), done, count)
    trajectory = Trajectory(times, *jax.tree.map(lambda *each: np.concatenate(each), *parts))
    if steps is None:
        trajectory = Trajectory(
            _NOTHING, _NOTHING, _NOTHING, jax.tree.map(lambda each: each[0], trajectory.reports)
        )
    # Only what users see is worth making JAX's arrays of. Like the results of `jit`, they follow the state.
    place = engine.device if getattr(state.positions, "committed", False) else None
    positions, velocities, time, trajectory = jax.device_put(
        (end.positions, end.velocities, end.time, trajectory), place
    )
    return (replace(end, positions=positions, velocities=velocities, time=time), trajectory), saved


def _times(state: State, dt: np.ndarray, done: int, count: int) -> Any:
    start = float(state.time) + float(state._time_remainder)
    return (start + float(dt) * np.minimum(1 + np.arange(count), done)).astype(dt.dtype)


def _saved(engine: Engine, before: State, inputs: Inputs, after: State, last: Outcome) -> Saved:
    displacement = last.displacement[:, : len(engine.model.nodes.body)]
    saved = Saved.of(before, inputs, last._replace(state=engine.leave(after), displacement=displacement))
    return jax.tree.map(np.array, saved)  # a view would keep all its padding alive


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _differentiable(steps: int | None, *arguments: Any) -> tuple[State, Trajectory]:
    return _forward(steps, *arguments)[0]


def _start(steps: int | None, *arguments: Any) -> tuple[tuple[State, Trajectory], Any]:
    """JAX hands a rule of its own plain arrays, so what is saved can stay in a closure."""
    with jax.enable_x64(True):
        result, saved = _forward(steps, *arguments, saving=True)  # type: ignore[misc]
    return result, jax.tree_util.Partial(partial(_backward, steps, saved, *arguments))


def _finish(_: int | None, backward: Any, bars: tuple[State, Trajectory]) -> Any:
    with jax.enable_x64(True):
        return backward(*bars)


_differentiable.defvjp(_start, _finish)


def _backward(
    steps: int | None,
    saved: list[Saved],
    model: Model,
    state: State,
    steady: Inputs,
    rows: Inputs,
    end_bar: State,
    bars: Trajectory,
) -> tuple[Model, State, Inputs, Inputs]:
    """Cotangents are traced under `jacrev`, and then each step is a `jit` at the scene's own size."""
    bar, bars = Cotangent.of(end_bar), reals(bars)
    xp, pull = (
        (jnp, partial(_traced_pull_back, model))
        if is_traced((bar, bars))
        else (np, partial(_pull_back, _engine(model, state)))
    )
    bar, bars = jax.tree.map(xp.asarray, (bar, bars))
    values_bar, steady_bar = jax.tree.map(xp.zeros_like, reals((model.values, steady)))
    row_bars = []
    for index in reversed(range(len(saved))):
        row, after = bars, bar.state
        if steps is not None:
            row = jax.tree.map(lambda each, index=index: each[index], bars)
            after = replace(
                after,
                time=after.time + row.times,
                positions=after.positions + row.positions,
                velocities=after.velocities + row.velocities,
            )
        own, bar, inputs_bar = pull(saved[index], bar._replace(state=after), row.reports)
        values_bar, steady_bar = jax.tree.map(
            xp.add, (values_bar, steady_bar), (own, _of(inputs_bar, steady))
        )
        row_bars.append(_of(inputs_bar, rows))
    rows_bar = jax.tree.map(lambda *each: xp.stack(each), *reversed(row_bars)) if row_bars else Inputs()
    values_bar, bar, steady_bar, rows_bar = jax.device_put((values_bar, bar, steady_bar, rows_bar))
    return as_model(model, values_bar), bar.as_state(), steady_bar, rows_bar


def _of(bars: Inputs, given: Inputs) -> Inputs:
    return Inputs(*(None if own is None else bar for bar, own in zip(bars, given, strict=True)))


_traced_pull_back = jax.jit(pull_back)


def _pull_back(
    engine: Engine, saved: Saved, after_bar: Cotangent, report_bar: Report
) -> tuple[Any, Cotangent, Inputs]:
    model, blank = engine.padded, engine.blank
    like = Saved(
        blank,
        engine.no_inputs,
        blank._memory.accelerations[0],
        blank._memory.contacts,
        saved.length,
        blank._memory.duals,
        saved.trusted,
    )
    zeros = report_bar._replace(
        contact_forces=model.values.bodies.force.T,
        joint_positions=blank._joints,
        joint_forces=blank._joints[:, None].repeat(6, axis=1),
        motor_forces=blank._joints,
    )
    arguments = all_fitted(
        (saved._replace(inputs=engine.dense(saved.inputs)), after_bar, report_bar),
        (like, Cotangent.of(blank), zeros),
    )
    arguments = model, *engine.placed(arguments)
    return all_fitted(
        compiled(pull_back, *arguments)(*arguments), (engine.model.values, after_bar, saved.inputs)
    )
