"""A rollout and its derivatives as loops on the host, over the programs of the scene's size class.

No program depends on the number of steps, on what is differentiated, or on which inputs are given.
"""

from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any

import jax
import numpy as np

from cubicsim.base.status import Status
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, State, Trajectory
from cubicsim.run.engine import Engine
from cubicsim.run.replay import Replay, varied_in, varied_out
from cubicsim.solver.polishing import for_derivatives
from cubicsim.solver.varied import over
from cubicsim.xla.calling import is_traced, on_host
from cubicsim.xla.linear import linear_map, no_tangent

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
    steps: int | None, model: Model, state: State, steady: Inputs, rows: Inputs, marking: bool = False
) -> tuple[tuple[State, Trajectory], Replay]:
    """With `marking`, about √n of the n states are kept, from which the others can be had again."""
    engine, count = _engine(model, state), 1 if steps is None else steps
    stride, rowed = isqrt(count) + 1 if marking else count + 1, bool(jax.tree.leaves(rows))
    steady, rows = jax.tree.map(np.asarray, (steady, rows))
    replay = Replay(engine, steps, state, steady, rows, {})
    now, done = engine.enter(state), 0
    parts: list[Any] = []
    while not parts or done < count:
        if marking and done % stride == 0:
            replay.marks[done] = now
        wanted = min(1 if rowed else stride - done % stride, count - done)
        now, stretches, last = engine.advance(now, replay.inputs(done if count else None), wanted)
        parts += [
            (each.records.positions, each.records.velocities, each.records.report) for each in stretches
        ]
        done += sum(len(each.records.positions) for each in stretches)
        if last.report.status != Status.OK:
            break
    replay.marks[count] = now
    end = engine.leave(now)
    stopped = end.positions, end.velocities, last.report
    parts.append(jax.tree.map(lambda each: np.broadcast_to(each, (count - done, *np.shape(each))), stopped))
    times = _times(state, np.asarray(model.values.dt), done, count)
    trajectory = Trajectory(times, *jax.tree.map(lambda *each: np.concatenate(each), *parts))
    replay = replay._replace(converged=trajectory.reports.converged)
    if steps is None:
        trajectory = Trajectory(
            _NOTHING, _NOTHING, _NOTHING, jax.tree.map(lambda each: each[0], trajectory.reports)
        )
    # Only what users see is worth making JAX's arrays of. Like the results of `jit`, they follow the state.
    place = engine.device if getattr(state.positions, "committed", False) else None
    positions, velocities, time, trajectory = jax.device_put(
        (end.positions, end.velocities, end.time, trajectory), place
    )
    return (replace(end, positions=positions, velocities=velocities, time=time), trajectory), replay


def _times(state: State, dt: np.ndarray, done: int, count: int) -> Any:
    start = float(state.time) + float(state._time_remainder)
    return (start + float(dt) * np.minimum(1 + np.arange(count), done)).astype(dt.dtype)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _differentiable(steps: int | None, *arguments: Any) -> tuple[State, Trajectory]:
    return _forward(steps, *arguments)[0]


@jax.enable_x64(True)
def _with_tangents(steps: int | None, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """JAX hands a rule of its own plain arrays, so what is kept can stay in a closure."""
    with on_host():
        result, replay = _forward(steps, for_derivatives(primals[0]), *primals[1:], marking=True)  # type: ignore[misc]
    changes = linear_map(
        lambda _, change: replay.push(change),
        lambda _, bars: replay.pull(bars),
        (),
        varied_in(*tangents),
        varied_out(*result),
    )
    return result, over(no_tangent(result), changes)


_differentiable.defjvp(_with_tangents, symbolic_zeros=True)
