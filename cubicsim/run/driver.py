"""The loop that takes chunks from the engine and puts them in a store."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cubicsim.base.status import Status
from cubicsim.description.description import Description
from cubicsim.run.endings import Ending, ending_of_audit, ending_of_error, ending_of_failure
from cubicsim.scene.describing import step_count
from cubicsim.store import layout
from cubicsim.store.chunk import STATS, Chunk, Failure, FrameData, Waypoints
from cubicsim.store.layout import Record
from cubicsim.store.records import advanced, amended, audited
from cubicsim.store.store import Arrays, FolderStore, MemoryStore, WriteError

if TYPE_CHECKING:
    from cubicsim.run.stepper import Stepper

COMMIT_SECONDS = 1.0  # about the most work that a kill can lose

_CHUNK_SECONDS = 0.5
_CHUNK_BYTES = 32 * 2**20
_CHUNK_STEPS = 10_000
_COMMIT_PAUSE = 20.0  # times as long as the last commit took, so that a slow disk costs little
_POLL_SECONDS = 0.1  # on Windows, Ctrl-C cannot interrupt an unbounded wait


@dataclass(frozen=True)
class Progress:
    """What a watcher is told: once before the first step, with the latest frame, and after each chunk.

    A watcher may raise KeyboardInterrupt to stop the run.
    """

    description: Description
    frames: FrameData  # those that are new, which may be none
    stats: Arrays  # (new steps,) for each name in STATS
    summary: dict[str, Any]  # of the run so far
    total_steps: int


Watcher = Callable[[Progress], None]
_Result = TypeVar("_Result")


class Driver:
    def __init__(
        self,
        description: Description,
        stepper: "Stepper",
        store: FolderStore | MemoryStore,
        record: Record,
        watcher: Watcher | None,
        first_steps: int = 1,
    ) -> None:
        """`first_steps` is the length of the first chunk. The others follow from how long that took."""
        self._description, self._stepper, self._store = description, stepper, store
        self._watcher, self._first_steps = watcher, first_steps
        self._total = step_count(description.settings)
        # One tuple, so that an interrupt never finds a record without its matching checkpoint.
        self._kept: tuple[Record, Arrays | None] = (amended(record, status="unfinished", message=""), None)
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._before = record["summary"]
        self._started = time.perf_counter()
        self._idle_seconds = -stepper.compile_seconds  # spent since then neither stepping nor compiling

    def drive(self) -> Record:
        """Steps to the end or to the first failure, and returns the record of what is stored."""
        try:
            ending = self._step_to_end()
        except BaseException as error:
            known = ending_of_error(error)
            record = self._finish(known or Ending("error", f"{type(error).__name__}: {error}"))
            if known is None:
                raise
            return record
        finally:
            self._worker.shutdown(wait=False)
        return self._finish(ending)

    def _step_to_end(self) -> Ending:
        if self._kept[0]["summary"]["steps"] == 0:
            if isinstance(frames := self._stepping(self._stepper.start), Failure):
                return ending_of_failure(frames)
            if not _is_finite(frames, {}):
                return ending_of_failure(Failure(Status.NOT_FINITE, 0.0, (), None))
            self._store.write(frames, 0)
        else:
            stored = self._store.run(self._kept[0])._frames
            frames = FrameData(**{name: rows[-1:] for name, rows in vars(stored).items()})
        self._notify(frames, {name: np.zeros(0) for name in STATS})

        frames_that_fit = max(1, _CHUNK_BYTES // sum(layout.row_bytes(self._description).values()))
        most = min(_CHUNK_STEPS, frames_that_fit * self._description.settings.steps_per_frame)
        steps, commit_at = min(self._first_steps, most), self._busy_seconds() + COMMIT_SECONDS
        while (left := self._total - self._stepper.steps_done) > 0:
            began = self._busy_seconds()
            chunk = self._stepping(self._stepper.advance, min(steps, left))
            if failure := self._keep(chunk):
                return ending_of_failure(failure)
            now = self._busy_seconds()
            steps = int(np.clip(steps * _CHUNK_SECONDS / max(now - began, 1e-6), 1, min(8 * steps, most)))
            if now >= commit_at:
                self._store.commit(self._timed(self._kept[0]), self._kept[1])
                commit_at = now + max(COMMIT_SECONDS, _COMMIT_PAUSE * (self._busy_seconds() - now))
            self._notify(chunk.frames, chunk.stats)
        return ending_of_audit(self._kept[0]["summary"])

    def _stepping(self, work: Callable[..., _Result], *arguments: int) -> _Result:
        """The main thread hands it to another, because Python handles no signal while compiled code runs."""
        began = self._busy_seconds()
        try:
            if threading.current_thread() is not threading.main_thread():
                return work(*arguments)
            future = self._worker.submit(work, *arguments)
            while not wait([future], timeout=_POLL_SECONDS).done:
                pass
            return future.result()
        except BaseException:
            self._idle_seconds += self._busy_seconds() - began  # lost work, or an unfinished compile
            self._stepper.halt()  # or the step would go on in the background
            raise

    def _keep(self, chunk: Chunk) -> Failure | None:
        record = self._kept[0]
        summary = record["summary"]
        stats = chunk.stats | {"condition": np.nan_to_num(chunk.stats["condition"])}  # only an estimate
        checkpoint = self._stepper.checkpoint() if isinstance(self._store, FolderStore) else None
        if not _is_finite(chunk.frames, stats) or any(map(_has_nan, (checkpoint or {}).values())):
            return Failure(Status.NOT_FINITE, summary["sim_time"], (), None)
        self._store.write(chunk.frames, summary["frames"], stats, summary["steps"])
        record = advanced(record, len(chunk.frames.times), stats, self._description.settings.dt)
        record = audited(record, chunk.audit)
        if chunk.gave_way and chunk.gave_way["distance"] > summary.get("gave_way", {}).get("distance", 0):
            record = amended(record, gave_way=chunk.gave_way)
        if chunk.waypoints is not None and self._description.settings.steps_per_frame == 1:
            record = self._with_waypoints(record, chunk.waypoints)
        self._kept = (record, checkpoint)
        return chunk.failure

    def _with_waypoints(self, record: Record, waypoints: Waypoints) -> Record:
        """Those of a step that failed are left out, because a resumed run takes that step again."""
        kept = waypoints.times < record["summary"]["sim_time"]
        kept &= np.isfinite(waypoints.positions).all(axis=(1, 2))
        if not kept.any():
            return record
        first = layout.waypoint_count(record)
        self._store.write_waypoints(Waypoints(waypoints.times[kept], waypoints.positions[kept]), first)
        return record | {"waypoints": first + int(kept.sum())}

    def _notify(self, frames: FrameData, stats: Arrays) -> None:
        if self._watcher:
            summary, began = self._timed(self._kept[0])["summary"], time.perf_counter()
            try:
                self._watcher(Progress(self._description, frames, stats, summary, self._total))
            finally:
                self._idle_seconds += time.perf_counter() - began

    def _finish(self, ending: Ending) -> Record:
        record, checkpoint = self._kept
        record = amended(record, **ending._asdict())
        try:
            self._store.commit(self._timed(record), checkpoint)
        except WriteError as error:
            refused = ending_of_error(error) or ending
            record = amended(self._store.committed, **refused._asdict())
            with suppress(WriteError):  # then the folder says "unfinished", and resumes all the same
                self._store.commit(record)
        return self._timed(record)

    def _busy_seconds(self) -> float:
        return time.perf_counter() - self._started - self._idle_seconds - self._stepper.compile_seconds

    def _timed(self, record: Record) -> Record:
        return amended(
            record,
            run_seconds=self._before["run_seconds"] + self._busy_seconds(),
            compile_seconds=self._before["compile_seconds"] + self._stepper.compile_seconds,
            compiles=self._before["compiles"] + self._stepper.compiles,
        )


def _has_nan(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(array).any())


def _is_finite(frames: FrameData, stats: Arrays) -> bool:
    return all(np.isfinite(rows).all() for rows in (*vars(frames).values(), *stats.values()))
