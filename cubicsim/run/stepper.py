"""The engine as the host sees it: steps in, NumPy frames out, with compiling and growing seen to."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cubicsim.base.status import Status
from cubicsim.building.building import build
from cubicsim.description.description import Description
from cubicsim.model.model import Capacity
from cubicsim.run.recording import (
    Record,
    Recording,
    record_in_float64,
    record_steps,
    steps_a_call,
)
from cubicsim.run.unpacking import checkpoint_of, chunk_of, failure_of, first_frame, restored, waypoints_of
from cubicsim.solver.stepping import grow
from cubicsim.solver.trail import Trail
from cubicsim.store.chunk import Chunk, FrameData, Waypoints
from cubicsim.xla.activity import compile_count
from cubicsim.xla.cache_folder import size_limit
from cubicsim.xla.compiling import compiled

_MOST_WAYPOINTS = 8192


class Stepper:
    waypoint_vertices = 1 << 14  # how many of a step's waypoints are kept, times the scene's vertices

    def __init__(
        self, description: Description, device: Any, checkpoint: dict[str, np.ndarray] | None = None
    ) -> None:
        self.steps_done = 0
        self.compile_seconds, self.compiles = 0.0, 0
        size_limit()  # a bad one is refused before a run is replaced
        self._description, self._device = description, device
        self._model, self._state = build(description, device=device)
        self._programs: dict[tuple[Callable[..., Recording], Capacity], Callable[..., Recording]] = {}
        self._waypoints: list[Waypoints] = []
        vertices = len(self._state.positions)
        trail = Trail.empty(int(np.clip(self.waypoint_vertices // vertices, 4, _MOST_WAYPOINTS)), vertices)
        if checkpoint is not None:
            self.steps_done = int(checkpoint["steps_done"])
            self._model, self._state = restored(self._model, self._state, checkpoint)
        with jax.enable_x64(True):
            self._state, self._trail = jax.device_put((self._state, trail), device)

    def start(self) -> FrameData:
        return first_frame(self._description, self._state)

    def advance(self, steps: int) -> Chunk:
        first, failure = self.steps_done, None
        parts: list[Record] = []
        while failure is None and (not parts or self.steps_done < first + steps):
            count = min(first + steps - self.steps_done, steps_a_call(self._model))
            records, last = self._call(record_steps, np.int32(count))
            parts.append(records)
            if last.stalled:
                records, last = self._call(record_in_float64, last)
                parts.append(records)
            if last.report.status == Status.PAIRS_FULL:
                with jax.default_device(self._device):
                    self._model, self._state = grow(self._model, self._state, last.report)
            elif last.report.status != Status.OK:
                failure = failure_of(self._description, last, self.steps_done)
        records = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        passed, self._waypoints = self._waypoints, []
        waypoints = Waypoints(
            np.concatenate([part.times for part in passed]),
            np.concatenate([part.positions for part in passed]),
        )
        return replace(chunk_of(self._description, records, first, failure), waypoints=waypoints)

    def checkpoint(self) -> dict[str, np.ndarray]:
        return checkpoint_of(self._model, self._state, self.steps_done)

    def _call(self, function: Callable[..., Recording], argument: Any) -> tuple[Record, Any]:
        key = function, self._model.layout.capacity
        with jax.enable_x64(True):
            if key not in self._programs:
                began, before = time.perf_counter(), compile_count()
                self._state = jax.device_put(self._state, self._device)
                self._programs[key] = compiled(function, self._model, self._state, argument, self._trail)
                self.compile_seconds += time.perf_counter() - began
                self.compiles += compile_count() - before
            result = self._programs[key](self._model, self._state, argument, self._trail)
        done = int(result.done)
        self._waypoints.append(waypoints_of(self._description, result.trail, self.steps_done, done))
        self._state, self.steps_done = result.state, self.steps_done + done
        return jax.tree.map(lambda rows: np.asarray(rows)[:done], result.records), jax.tree.map(
            np.asarray, result.last
        )
