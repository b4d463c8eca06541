"""Chooses what steps a run: the kernel engine, or the whole-array solver for what that lacks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.description.description import Description
from cubicsim.engine.setup import checkpoints
from cubicsim.engine.setup.tables import lacks
from cubicsim.model.state import INTERNAL
from cubicsim.run.kernel_stepper import KernelStepper
from cubicsim.store.chunk import Chunk, FrameData

Arrays = dict[str, np.ndarray]


class Steps(Protocol):
    steps_done: int

    @property
    def compile_seconds(self) -> float: ...

    @property
    def compiles(self) -> int: ...

    def start(self) -> FrameData: ...

    def advance(self, steps: int) -> Chunk: ...

    def checkpoint(self) -> Arrays: ...


def stepper_for(
    description: Description,
    device: Any,
    backend: str | None = None,
    checkpoint: Arrays | None = None,
    steering: Callable[..., Any] | None = None,
) -> tuple[Steps, str]:
    """Also returns the back end."""
    is_own = checkpoint is not None and checkpoints.MARK in checkpoint
    lacking = lacks(description) or ("controls" if steering else None)
    if checkpoint is not None and not is_own:
        lacking = lacking or "a checkpoint of the whole-array solver"
    if not lacking:
        backend = backend or ("native" if device.platform == "cpu" else "xla")
        return KernelStepper(description, device, backend, checkpoint), backend
    if backend == "native":
        raise SceneError(f"the native back end cannot run a scene with {lacking}. Leave out --backend.")

    from cubicsim.run.stepper import Stepper

    if is_own:
        checkpoint = _handed_over(description, KernelStepper(description, device, "native", checkpoint))
    stepper = Stepper(description, device, checkpoint)
    stepper.controls = steering
    return stepper, "xla"


def _handed_over(description: Description, stepper: KernelStepper) -> Arrays:
    """Materials keep what they remember, and hinges their turns. Friction takes hold afresh."""
    from cubicsim.building.building import build_on_host
    from cubicsim.run.checkpoints import checkpoint_of

    model, state = build_on_host(description)
    positions, velocities = stepper.motion()
    time = np.float64(stepper.steps_done * description.settings.dt)
    state = state.replace(positions=positions, velocities=velocities, time=time)
    remembered = stepper.remembered()
    turns: Any = remembered.pop("joints", [state._joints])[0]
    duals: Any = state._memory.duals | {name + INTERNAL: rows for name, rows in remembered.items()}
    state = replace(state, _joints=turns, _memory=state._memory._replace(duals=duals))
    return checkpoint_of(model, state, stepper.steps_done)
