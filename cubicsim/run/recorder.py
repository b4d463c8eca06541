"""A run from a loop of the user's own."""

import os
import time
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.messages import refusal
from cubicsim.base.status import Status
from cubicsim.engine import scene as tables
from cubicsim.engine import step
from cubicsim.engine.program import routine
from cubicsim.host.engine import Engine
from cubicsim.host.exchange import arrays_of
from cubicsim.model.model import build
from cubicsim.model.state import Report, State
from cubicsim.run.driver import COMMIT_SECONDS
from cubicsim.run.endings import Ending, ending_of_error
from cubicsim.run.stepper import copy_frames
from cubicsim.scene.scene import Scene
from cubicsim.store.chunk import STATS, FrameData
from cubicsim.store.records import advanced, amended, new_record, starting_frame
from cubicsim.store.run import Run
from cubicsim.store.store import FolderStore, MemoryStore, WriteError


class Recorder:
    """Keeps the steps of your own loop as a run of the scene, in the folder `out` or in memory.

    `start` is the state before the first step. With `world`, states and reports are batches, and that
    world of them is kept. Use it in a `with` block, or call `close`.
    """

    def __init__(
        self,
        scene: Scene,
        start: State,
        out: str | os.PathLike[str] | None = None,
        *,
        world: int | None = None,
        overwrite: bool = False,
    ) -> None:
        if not isinstance(scene, Scene):
            raise refusal("the scene", "a Scene, from cubicsim.Scene or cubicsim.load_scene", scene)
        self._description, self._world = scene._describe(), world
        self._model = build(self._description)[0]
        setup = self._model.blueprint.setup
        self._engine = Engine(setup, setup.hooks(True), jax.devices("cpu")[0])
        self._values = setup.derivation.tables(setup.values)
        self._engine.set_values(self._values)
        frame = self._frame(start := self._own(start))
        for column, joint in enumerate(self._description.joints):
            if joint.kind in ("hinge", "slider"):
                frame.joint_positions[0, column] = self._model.joint(joint.name or column).position(start)
        self._record = amended(new_record(self._description, scene._name, scene._parameters), controlled=True)
        self._store = (
            MemoryStore(self._description) if out is None else FolderStore(self._description, Path(out))
        )
        self._committed_at, self._closed = time.perf_counter(), False
        try:
            if self._store.committed and not overwrite:
                raise SceneError(f"{out} already holds a run. Give overwrite=True to replace it.")
            self._store.begin(self._record, frame)
        except BaseException:
            self._store.close()
            raise

    @property
    def run(self) -> Run:
        """The steps so far."""
        return self._store.run(self._record)

    def add(self, state: State, report: Report) -> None:
        """Keeps what one `step` returned. One that found its pair list full is skipped."""
        if self._closed:
            raise SceneError("this recorder is closed")
        if not isinstance(report, Report) or np.ndim(report.status) != (self._world is not None):
            raise refusal("the report", "that of the step that gave the state", type(report).__name__)
        state, report = self._own(state), self._picked(report)
        if report.status == Status.PAIRS_FULL:
            return
        if report.status != Status.OK:
            raise SimulationError(
                f"the step failed with {Status(int(report.status)).name}, so it has no frame"
            )
        summary, settings, frame = self._record["summary"], self._description.settings, self._frame(state)
        frame.times[0], frame.joint_positions[0] = (
            (summary["steps"] + 1) * settings.dt,
            report.joint_positions,
        )
        frame.body_forces[0, self._model.blueprint.sources] = report.contact_forces
        is_frame = (summary["steps"] + 1) % settings.steps_per_frame == 0
        frame = FrameData(**{name: rows[: int(is_frame)] for name, rows in vars(frame).items()})
        stats = {name: np.atleast_1d(getattr(report, name, 1.0)) for name in STATS}  # it has no condition
        try:
            self._store.write(frame, summary["frames"], stats, summary["steps"])
            self._record = advanced(self._record, len(frame.times), stats, settings.dt)
            if time.perf_counter() > self._committed_at + COMMIT_SECONDS:
                self._store.commit(self._record)
                self._committed_at = time.perf_counter()
        except WriteError as error:
            raise SimulationError(str(error)) from error.__cause__

    def close(self) -> Run:
        """Finishes the run, and returns it."""
        self._finish(Ending("ok", ""))
        return self.run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        interrupted = isinstance(error, KeyboardInterrupt) and ending_of_error(error)
        self._finish(
            interrupted or (Ending("error", f"{kind.__name__}: {error}") if error else Ending("ok", ""))
        )

    def _finish(self, ending: Ending) -> None:
        if self._closed:
            return
        self._closed, self._record = True, amended(self._record, **ending._asdict())
        try:
            self._store.commit(self._record)
        except WriteError as error:
            raise SimulationError(str(error)) from error.__cause__
        finally:
            self._store.close()

    def _frame(self, state: State) -> FrameData:
        """All that a state shows."""
        frame = starting_frame(self._description)
        self._engine.load(arrays_of(state))
        self._engine.machine.write(tables.FRAMES, 0)
        self._engine.run(routine(step.show))
        copy_frames(self._engine.machine, frame, 0, 1)
        if self._description.sensors:
            frame.sensors[0] = self._model.blueprint.sensors.row(state, self._values)
        return frame

    def _picked(self, tree: Any) -> Any:
        return jax.tree.map(lambda each: np.asarray(each)[() if self._world is None else self._world], tree)

    def _own(self, state: State) -> State:
        if not isinstance(state, State):
            raise refusal("the state", "a state, from scene.build or cubicsim.step", state)
        *batch, vertices, _ = state.positions.shape
        if vertices != (wanted := len(self._model.blueprint.setup.nodes.of_vertex)):
            raise SceneError(f"the state has {vertices} vertices, and the scene {wanted}")
        if len(batch) != (self._world is not None) or (batch and self._world not in range(batch[0])):
            found = f"a batch of {' × '.join(map(str, batch))} worlds" if batch else "of one world"
            raise SceneError(f"the state is {found}, and world is {self._world!r}")
        self._model.blueprint.check(state)
        return self._picked(state)
