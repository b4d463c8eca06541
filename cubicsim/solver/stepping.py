"""`step`, `rollout` and `grow`."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.base.errors import SceneError
from cubicsim.base.status import Status
from cubicsim.linalg.worlds import choose
from cubicsim.model.model import Model, Report, State, Trajectory
from cubicsim.model.values import nearest
from cubicsim.solver.adjoint import differentiable_step
from cubicsim.solver.controller import blank_outcome
from cubicsim.solver.memory import resized, rounded_capacity
from cubicsim.solver.problem import Inputs
from cubicsim.xla.calling import call

_SMALL, _LARGE = 4096, 32768  # contacts


def step(
    model: Model, state: State, forces: Any = None, controls: Mapping[str, Any] | None = None
) -> tuple[State, Report]:
    """Advances by one time step. It is pure, and works under `jit`, `vmap`, `scan` and `grad`.

    `forces` is (vertices, 3), in N. `controls` maps the name of a pin or a collider to its vertices'
    next positions, and a joint's to its motor's speed or target. A step that fails returns `state`.
    """
    with jax.enable_x64(True):
        inputs, _ = _checked_inputs(model, state, forces, controls, None)
        return call(_step, model, state, inputs, np.True_)


def rollout(
    model: Model, state: State, steps: int, forces: Any = None, controls: Mapping[str, Any] | None = None
) -> tuple[State, Trajectory]:
    """Many steps as one compiled loop. Each input is as for `step`, or has a row for each step.

    After a failure the state stays as it was, and the later rows repeat the failure's report.
    """
    if not isinstance(steps, Integral) or steps < 0:
        raise SceneError(f"steps must be a whole number that is known when compiling, not {steps!r}")
    with jax.enable_x64(True):
        inputs = _checked_inputs(model, state, forces, controls, steps)
        return call(_rollout, model, state, *inputs, static=(int(steps),))


def grow(model: Model, state: State, report: Report) -> tuple[Model, State]:
    """Makes room after `Status.PAIRS_FULL`, outside `jit`. The report may be a trajectory's or a batch's."""
    needed = np.asarray(report.room_needed).reshape(-1, 3).max(axis=0).tolist()
    had = model.layout.capacity
    if all(need <= size for need, size in zip(needed, had, strict=True)):
        return model, state
    # Every growth compiles, so small lists all grow by a lot, and large ones that are nearly full grow too.
    wanted = [(8 if had.contacts < _SMALL else 4) * size for size in had]
    if had.contacts >= _LARGE or any(need > size for need, size in zip(needed, wanted, strict=True)):
        wanted = [3 * need if 2 * need > size else size for need, size in zip(needed, had, strict=True)]
    return resized(model, state, rounded_capacity(*wanted))


def _step(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[State, Report]:
    return differentiable_step(model, state, inputs, going)


def _rollout(
    steps: int, model: Model, state: State, steady: Inputs, rows: Inputs
) -> tuple[State, Trajectory]:
    def advance(carry: tuple[State, Report], row: Inputs) -> tuple[tuple[State, Report], Trajectory]:
        inputs = Inputs(
            steady.forces if row.forces is None else row.forces, {**steady.controls, **row.controls}
        )
        going = carry[1].status == Status.OK
        after, report = differentiable_step(model, carry[0], inputs, going)
        report = choose(going, report, carry[1])
        return (after, lax.stop_gradient(report)), Trajectory(
            after.time, after.positions, after.velocities, report
        )

    (end, _), trajectory = lax.scan(advance, (state, blank_outcome(model, state).report), rows, steps)
    return end, trajectory


def _checked_inputs(
    model: Model, state: State, forces: Any, controls: Mapping[str, Any] | None, steps: int | None
) -> tuple[Inputs, Inputs]:
    """The inputs that are the same at every step, and those that have a row for each."""
    if state._memory.contacts.load.shape[-1] != model.layout.capacity.contacts:
        raise SceneError(
            "this state is not this model's: use both the model and the state that `grow` returns"
        )
    shapes: dict[Any, tuple[int, ...]] = {
        name: (*vertices.shape, 3) for name, vertices in model.handles.items()
    }
    shapes |= {name: () for name, motor in model.layout.joints if name and motor}
    steady: dict[Any, Array] = {}
    rows: dict[Any, Array] = {}

    def sort(name: str | None, label: str, value: Any, shape: tuple[int, ...], dtype: Any) -> None:
        try:
            array = jnp.asarray(value, dtype)
        except (TypeError, ValueError):
            raise SceneError(f"{label} must be an array of numbers") from None
        if array.shape not in (shape, (steps, *shape)):
            other = "" if steps is None else f" or {(steps, *shape)}"
            raise SceneError(f"{label} must have the shape {shape}{other}, not {array.shape}")
        (steady if array.shape == shape else rows)[name] = array

    if forces is not None:
        sort(None, "forces", forces, state.positions.shape, state.positions.dtype)
    for name, value in (controls or {}).items():
        if name not in shapes:
            raise SceneError(
                f"controls: there is no pin, mesh collider or motor {name!r}{nearest(name, [*shapes])}"
            )
        # Positions stay as wide as they were given.
        sort(
            name, f"controls[{name!r}]", value, shapes[name], None if hasattr(value, "dtype") else jnp.float64
        )
    return Inputs(steady.pop(None, None), steady), Inputs(rows.pop(None, None), rows)
