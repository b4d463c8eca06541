"""The engine as a run sees it: steps in, NumPy frames out, with compiling and growing seen to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cubicsim.base.status import Status
from cubicsim.building.building import build_on_host
from cubicsim.building.memory import grown, refitted, with_capacity
from cubicsim.building.size_class import class_capacity
from cubicsim.description.description import Description
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, State
from cubicsim.run.checkpoints import checkpoint_of, restored
from cubicsim.run.engine import TRAIL_ROWS, Engine, Stretch
from cubicsim.run.stepping import checked_inputs
from cubicsim.run.unpacking import chunk_of, failure_of, first_frame, waypoints_of
from cubicsim.store.chunk import Chunk, FrameData
from cubicsim.xla.cache_folder import size_limit


class Stepper:
    _state: State
    _inputs: Inputs
    controls: Callable[[int, State], Any] | None = None  # of a step, from its number and the state before it
    waypoint_vertices = TRAIL_ROWS  # how many of a step's waypoints are kept, times the scene's vertices

    def __init__(
        self, description: Description, device: Any, checkpoint: dict[str, np.ndarray] | None = None
    ) -> None:
        size_limit()  # a bad one is refused before a run is replaced
        self.steps_done = 0 if checkpoint is None else int(checkpoint["steps_done"])
        self._description, self._device = description, device
        self._engines: list[Engine] = []
        self._asked: tuple[int, Inputs] | None = None
        self._fault: Exception | None = None
        built, state = build_on_host(description, platform=device.platform)
        model = with_capacity(built, class_capacity(built))
        self._use(
            *((model, refitted(state, built, model)) if checkpoint is None else restored(model, checkpoint))
        )

    @property
    def compile_seconds(self) -> float:
        return sum(engine.compile_seconds for engine in self._engines)

    @property
    def compiles(self) -> int:
        return sum(engine.compiles for engine in self._engines)

    def start(self) -> FrameData:
        return first_frame(self._description, self._engines[-1].leave(self._state))

    def advance(self, steps: int) -> Chunk:
        first, failure = self.steps_done, None
        stretches: list[Stretch] = []
        if self._fault:
            raise self._fault
        while failure is None and (not stretches or self.steps_done < first + steps):
            engine = self._engines[-1]
            try:
                inputs = self._controlled(engine) if self.controls else self._inputs
            except Exception as error:
                if not stretches:
                    raise
                self._fault = error  # raised once the steps before it are stored
                break
            count = min(first + steps - self.steps_done, 1 if self.controls else steps)
            self._state, taken, last = engine.advance(self._state, inputs, count)
            stretches += taken
            self.steps_done += sum(len(each.records.positions) for each in taken)
            if last.report.status == Status.PAIRS_FULL:
                self._use(*grown(engine.model, engine.leave(self._state), last.report.capacity_needed))
            elif last.report.status != Status.OK:
                failure = failure_of(self._description, last, self.steps_done)
        records = jax.tree.map(lambda *arrays: np.concatenate(arrays), *(each.records for each in stretches))
        waypoints = waypoints_of(self._description, stretches, first)
        return replace(chunk_of(self._description, records, first, failure), waypoints=waypoints)

    def checkpoint(self) -> dict[str, np.ndarray]:
        engine = self._engines[-1]
        return checkpoint_of(engine.model, engine.leave(self._state), self.steps_done)

    def _controlled(self, engine: Engine) -> Inputs:
        """A controller may have a memory, so a step that is taken again does not ask it again."""
        assert self.controls is not None
        if self._asked is None or self._asked[0] != self.steps_done:
            state = engine.leave(self._state)
            controls = self.controls(self.steps_done, state)
            self._asked = self.steps_done, checked_inputs(engine.model, state, None, controls, None)[0]
        return engine.dense(self._asked[1])

    def _use(self, model: Model, state: State) -> None:
        engine = Engine(model, self._device, self.waypoint_vertices)
        self._state, self._inputs = engine.placed((engine.enter(state), engine.no_inputs))
        self._engines.append(engine)
