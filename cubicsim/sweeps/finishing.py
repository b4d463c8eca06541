"""Turns a world's steps in a batch into a Run, taking any steps that are left outside the batch."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from cubicsim.base.errors import SimulationError
from cubicsim.base.status import Status
from cubicsim.run.checkpoints import checkpoint_of
from cubicsim.run.driver import Driver, Watcher
from cubicsim.run.endings import INTERRUPTED
from cubicsim.run.simulation import scene_metrics
from cubicsim.run.unpacking import chunk_of, failure_of, first_frame
from cubicsim.store.chunk import Chunk, FrameData
from cubicsim.store.records import amended, new_record, starting_frame
from cubicsim.store.run import Run
from cubicsim.store.store import Arrays, FolderStore, MemoryStore, WriteError
from cubicsim.sweeps.lanes import Lane

if TYPE_CHECKING:
    from cubicsim.run.steppers import Steps

# Any other ending, such as a full disk, stops the sweep.
_WORLD_ENDINGS = {status.name.lower() for status in Status}


class _BatchReplay:
    """A Stepper whose first chunk replays the batch's steps. It takes any further steps on its own."""

    def __init__(self, lane: Lane, device: Any) -> None:
        self.steps_done, self.compile_seconds, self.compiles = 0, 0.0, 0
        self._lane, self._device = lane, device
        self._description = lane.scene._describe()
        self._alone: Steps | None = None
        self._unread = lane.records

    def start(self) -> FrameData:
        return first_frame(self._description, self._lane.start)

    def advance(self, steps: int) -> Chunk:
        if self._unread:
            records = jax.tree.map(lambda *arrays: np.concatenate(arrays), *self._unread)
            self._unread, self.steps_done, last = (), len(records.positions), self._lane.last
            failed = last is not None and last.report.status != Status.OK and not last.stalled
            failure = failure_of(self._description, last, self.steps_done) if failed else None
            return chunk_of(self._description, records, 0, failure)
        if self._alone is None:
            from cubicsim.run.steppers import stepper_for

            checkpoint = self.checkpoint() if self._lane.records else None
            self._alone = stepper_for(self._description, self._device, None, checkpoint)[0]
        try:
            return self._alone.advance(steps)
        finally:
            self.steps_done, self.compile_seconds = self._alone.steps_done, self._alone.compile_seconds
            self.compiles = self._alone.compiles

    def checkpoint(self) -> Arrays:
        if self._alone is None:
            return checkpoint_of(self._lane.model, self._lane.state, self.steps_done)
        return self._alone.checkpoint()


def finished_run(lane: Lane, device: Any, folder: Path | None, watcher: Watcher) -> Run:
    scene, description = lane.scene, lane.scene._describe()
    record = amended(
        new_record(description, scene._name, scene._parameters),
        device=device.platform,
        device_name=device.device_kind,
        run_seconds=lane.seconds,
    )
    stepper: Any = _BatchReplay(lane, device)
    store = MemoryStore(description) if folder is None else FolderStore(description, folder)
    with closing(store):
        store.begin(record, starting_frame(description))
        record = Driver(description, stepper, store, record, watcher).drive()
        run = store.run(record)
        if run.status == INTERRUPTED:
            raise KeyboardInterrupt
        if run.status not in _WORLD_ENDINGS:
            raise SimulationError(f"{run.status.upper()}: {run.summary['message']}")
        run.summary["metrics"] = scene_metrics(scene, run)
        try:
            store.commit(record)
        except WriteError as error:
            raise SimulationError(str(error)) from None
        return run
