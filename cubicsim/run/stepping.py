"""`step`, `rollout` and `grow`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.engine.collision.pairs import LOADED
from cubicsim.host.exchange import arrays_of
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, Report, State, Trajectory, name_of
from cubicsim.run import primitive
from cubicsim.run.calls import Call, Operands
from cubicsim.run.reports import trajectory_of
from cubicsim.xla.calling import is_traced, namespace

_GROWTH = 4
_call = lru_cache(maxsize=16)(Call)


def step(
    model: Model, state: State, forces: Any = None, controls: Mapping[str, Any] | None = None
) -> tuple[State, Report]:
    """Advances by one time step. It is pure, and works under `jit`, `vmap`, `scan` and `grad`.

    `forces` is (vertices, 3), in N. `controls` maps the name of a pin or a collider to its vertices'
    next positions, and a joint's to its motor's speed, target or force. A step that fails returns `state`.
    """
    end, trajectory = _advance(model, state, forces, controls, None, _lacks_x64(model))
    return end, trajectory.reports


def rollout(
    model: Model, state: State, steps: int, forces: Any = None, controls: Mapping[str, Any] | None = None
) -> tuple[State, Trajectory]:
    """Many steps in a compiled loop. Each input is as for `step`, or has a row for each step.

    After a failure the state stays as it was, and the later rows repeat the failure's report.
    """
    if not isinstance(steps, Integral) or steps < 0:
        raise SceneError(f"steps must be a whole number that is known when compiling, not {steps!r}")
    return _advance(model, state, forces, controls, int(steps), _lacks_x64(model))


def grow(model: Model, state: State, report: Report) -> tuple[Model, State]:
    """Lengthens the lists after `Status.PAIRS_FULL`, outside `jit`. The report may have many rows."""
    needed = int(np.max(report.capacity_needed, initial=0))
    if needed <= model.capacity:
        return model, state
    model = replace(model, capacity=_GROWTH * needed)
    with jax.enable_x64(True):
        return model, jax.device_put(_with_capacity(model, state))


def _with_capacity(model: Model, state: State) -> State:
    tables = dict(state._tables)
    for name in map(name_of, model.blueprint.setup.of_pairs):
        own = tables[name]
        spare = [(0, 0)] * (own.ndim - 2) + [(0, model.capacity - own.shape[-2]), (0, 0)]
        tables[name] = namespace(own).pad(own, spare)
    return replace(state, _tables=tables)


def _lacks_x64(model: Model) -> bool:
    return model.blueprint.setup.real == np.float64 and not jax.config.values["jax_enable_x64"]


@jax.enable_x64(True)
def _advance(
    model: Model, state: State, forces: Any, controls: Any, steps: int | None, lacks_x64: bool
) -> tuple[State, Trajectory]:
    model.blueprint.check(state)
    if state.positions.ndim > 2 or model.tables[0].ndim > 2:
        raise SceneError(
            "a step takes the model and the state of one world. For a batch, call it under jax.vmap."
        )
    if (rows := len(state._tables[name_of(LOADED)])) > model.capacity:
        raise SceneError(
            "this state is not this model's: use both the model and the state that `grow` returns"
        )
    state = _with_capacity(model, state) if rows < model.capacity else state
    inputs = model.blueprint.inputs(forces, controls, steps)
    has_inputs = tuple(own is not None for own in inputs[:3])
    count = 1 if steps is None else steps
    call = _call(model.blueprint, model.capacity, count, steps is not None, has_inputs, lacks_x64)
    arguments = model.tables, model.values["simulation.dt"], state, inputs
    if is_traced(arguments):
        return _compiled(call, *arguments)
    end, trajectory = _called(call, *jax.tree.map(np.asarray, arguments))
    # Only what users see is worth making JAX's arrays of. Like the results of `jit`, they follow the state.
    place = state.positions.sharding if getattr(state.positions, "committed", False) else None
    positions, velocities, time, trajectory = jax.device_put(
        (end.positions, end.velocities, end.time, trajectory), place
    )
    return replace(end, positions=positions, velocities=velocities, time=time), trajectory


def _called(call: Call, tables: Any, dt: Any, state: State, inputs: Inputs) -> tuple[State, Trajectory]:
    xp = namespace(dt)
    values = dict(zip(call.blueprint.derived, tables, strict=True))
    results = call.named(primitive.advance(call, call.flat(Operands(values, arrays_of(state), inputs))))
    end = call.blueprint.state_of(results.state)
    # A state that has not stepped still has what a user gave it.
    has_stepped, seen = (
        (results.counts[:1, 0] == 0).any(),
        ("positions", "velocities", "_remainder", "_edits"),
    )
    end = replace(
        end, **{name: xp.where(has_stepped, getattr(end, name), getattr(state, name)) for name in seen}
    )
    trajectory = trajectory_of(call, results, state, end, dt)
    return end, trajectory if call.has_trajectory else jax.tree.map(lambda rows: rows[0], trajectory)


_compiled = jax.jit(_called, static_argnums=0)
