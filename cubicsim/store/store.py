"""Where a run is kept as it goes: in a folder, or in memory.

Rows are written past the end that `run.json` names, and replacing that one file commits them.
So a folder is consistent at every moment, whatever stops its writer.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import BaseFileLock

from cubicsim.base import files
from cubicsim.base.errors import SceneError
from cubicsim.description.description import Description
from cubicsim.scene.clashes import Marks
from cubicsim.store import layout
from cubicsim.store.chunk import STATS, FrameData, Waypoints
from cubicsim.store.encoding import encode
from cubicsim.store.layout import Record
from cubicsim.store.locking import lock_folder
from cubicsim.store.records import amended
from cubicsim.store.run import Run, read_run

Arrays = dict[str, np.ndarray]


class WriteError(Exception):
    """A write failed. Its `__cause__` is the OSError."""


class MemoryStore:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._frames: dict[int, FrameData] = {}
        self._stats: dict[int, Arrays] = {0: {name: np.zeros(0) for name in STATS}}
        self._waypoints: dict[int, Waypoints] = {}
        self.committed: Record = {}

    def begin(self, record: Record, frame: FrameData) -> None:
        self.write(frame, 0)
        self.commit(record)

    def write(
        self, frames: FrameData, first_frame: int, stats: Arrays | None = None, first_step: int = 0
    ) -> None:
        if len(frames.times):
            self._frames[first_frame] = frames
        if stats is not None:
            self._stats[first_step] = stats

    def write_waypoints(self, waypoints: Waypoints, first: int) -> None:
        self._waypoints[first] = waypoints

    def commit(self, record: Record, checkpoint: Arrays | None = None) -> None:
        self.committed = record

    def run(self, record: Record) -> Run:
        frames, steps = record["summary"]["frames"], record["summary"]["steps"]
        # A field at a time, in the chunks' place, so that a long run is never in memory twice.
        rows, starts = {}, np.cumsum([0, *(len(chunk.times) for chunk in self._frames.values())])
        for name, (dtype, _) in layout.frame_fields(self._description).items():
            whole = np.concatenate([getattr(chunk, name) for chunk in self._frames.values()], dtype=dtype)
            parts = zip(self._frames.items(), np.split(whole, starts[1:-1]), strict=True)
            self._frames = {first: replace(chunk, **{name: part}) for (first, chunk), part in parts}
            rows[name] = whole[:frames]
        stats = {
            name: np.concatenate([chunk[name] for chunk in self._stats.values()])[:steps] for name in STATS
        }
        chunks = [chunk for first, chunk in self._waypoints.items() if first < layout.waypoint_count(record)]
        waypoints = Waypoints(
            np.concatenate([rows["times"][:0], *(chunk.times for chunk in chunks)]),
            np.concatenate([rows["positions"][:0], *(chunk.positions for chunk in chunks)]),
        )
        return Run(self._description, record, FrameData(**rows), stats, waypoints=waypoints)

    def close(self) -> None:
        pass


class FolderStore:
    """Holds the folder's lock from the moment that the folder exists until `close`."""

    def __init__(self, description: Description, folder: Path) -> None:
        self.folder = folder
        self.lay_out(description)
        self._files: dict[str, IO[bytes]] = {}
        self._lock: BaseFileLock | None = None
        self.committed: Record = {}  # empty where the folder holds no run yet
        with self._refusing():
            if os.path.lexists(folder):
                self._check_is_ours()
                self._lock = lock_folder(self.folder, "run")
                self.committed = layout.read_record(folder) or {}

    def begin(self, record: Record, frame: FrameData, marks: Marks | None = None) -> None:
        """Starts a run of one frame, in place of any earlier one. Other files in the folder stay."""
        with self._refusing():
            if self._lock:
                self._fill(record, frame, marks)
                return
            # A new folder is filled under a temporary name, so that it appears atomically.
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            final, self.folder = self.folder, self.folder.with_name(f".{uuid.uuid4().hex}{layout.PARTIAL}")
            try:
                self.folder.mkdir()
                self._fill(record, frame, marks)
                self._close_files()
                if os.path.lexists(final):
                    raise SceneError(f"another run has just begun to write {final}")
                self.folder.rename(final)
            finally:
                shutil.rmtree(self.folder, ignore_errors=True)
                self.folder = final
            files.sync_folder(final.parent)
            self._lock = lock_folder(self.folder, "run")

    def resume(self, description: Description) -> None:
        """Goes on with the stored run, whose duration and looks may have changed."""
        self.lay_out(description)
        with self._refusing():
            for path in self._row_files():
                self._own(path)
            self._save(layout.SCENE, encode(description, looks=True))

    def write(
        self, frames: FrameData, first_frame: int, stats: Arrays | None = None, first_step: int = 0
    ) -> None:
        with self._writing():
            for name, (dtype, _) in self._fields.items():
                rows = np.ascontiguousarray(getattr(frames, name), dtype)
                self._write_at(f"{name}.bin", first_frame * self._row_bytes[name], rows)
            if stats is not None:
                rows = np.column_stack([stats[name] for name in self.committed["stats"]]).astype("<f8")
                self._write_at(layout.STEPS, first_step * 8 * rows.shape[1], rows)

    def write_waypoints(self, waypoints: Waypoints, first: int) -> None:
        rows = np.empty(len(waypoints.times), self._waypoint_row)
        rows["times"], rows["positions"] = waypoints.times, waypoints.positions
        with self._writing():
            self._write_at(layout.WAYPOINTS, first * rows.itemsize, rows.view(np.uint8))

    def commit(self, record: Record, checkpoint: Arrays | None = None) -> None:
        """Makes the rows that `record` counts part of the run. `checkpoint` is the state after them."""
        with self._writing():
            record = record | {"checkpoint": self.committed.get("checkpoint")}
            self._cut_to(record)
            name = f"checkpoint-{record['summary']['steps']}.npz"
            if checkpoint is not None and name != record["checkpoint"]:
                for file in self._files.values():
                    os.fsync(file.fileno())
                self._save(name, checkpoint)
                record["checkpoint"] = name
            self._save_record(record)

    def run(self, record: Record) -> Run:
        return read_run(self.folder, record)

    def close(self) -> None:
        self._close_files()
        if self._lock:
            self._lock.release()

    def lay_out(self, description: Description) -> None:
        self._description = description
        self._fields = layout.frame_fields(description)
        self._row_bytes = layout.row_bytes(description)
        self._waypoint_row = layout.waypoint_row(description)

    def _check_is_ours(self) -> None:
        if not self.folder.is_dir():
            raise SceneError(f"{self.folder} exists and is not a folder")
        names = {path.name for path in self.folder.iterdir()}
        # A kill just after an empty folder was taken leaves our lock, and no record yet.
        is_empty = not names or (
            layout.LOCK in names and names <= {layout.LOCK, layout.SCENE, layout.PARTIAL}
        )
        if not is_empty and layout.read_record(self.folder) is None:
            layout.check_record_is_there(self.folder)
            raise SceneError(f"{self.folder} is not a run folder and is not empty, so it is never written to")

    def _fill(self, record: Record, frame: FrameData, marks: Marks | None) -> None:
        empty = amended(record, frames=0, status="unfinished")
        if self.committed:
            self._save_record(empty)
        self._save(layout.SCENE, encode(self._description, looks=True))
        self._save_record(empty)
        for path in (*self._row_files(), self.folder / layout.MARKS):
            path.unlink(missing_ok=True)  # not truncated: a reader may have the old run mapped
        if marks is not None:
            self._save(layout.MARKS, vars(marks))
        self.write(frame, 0)
        self.commit(record)

    def _row_files(self) -> list[Path]:
        names = layout.STEPS, layout.WAYPOINTS, *(f"{name}.bin" for name in self._fields)
        return [self.folder / name for name in names]

    def _own(self, path: Path) -> None:
        """Rows are written in place, so their file must not also be one outside the folder."""
        files.refuse_link(path)
        if not path.exists():
            return
        if not path.is_file():
            raise SceneError(f"cannot write to {path}: it is not a plain file")
        if path.stat().st_nlink > 1:  # a hard link, as backups and `cp -l` make
            with self._replacing(path.name) as copy, path.open("rb") as shared:
                shutil.copyfileobj(shared, copy)

    def _write_at(self, name: str, offset: int, rows: np.ndarray) -> None:
        if not rows.size:
            return
        if name not in self._files:
            (self.folder / name).touch()
            self._files[name] = (self.folder / name).open("r+b", buffering=0)
        self._files[name].seek(offset)
        remaining = rows.data.cast("B")
        while remaining:
            remaining = remaining[self._files[name].write(remaining) :]

    def _cut_to(self, record: Record) -> None:
        """Drops rows that will never be committed, which also frees space for the record on a full disk."""
        summary = record["summary"]
        sizes = {f"{name}.bin": size * summary["frames"] for name, size in self._row_bytes.items()}
        sizes[layout.STEPS] = 8 * len(record["stats"]) * summary["steps"]
        sizes[layout.WAYPOINTS] = self._waypoint_row.itemsize * layout.waypoint_count(record)
        for name, file in self._files.items():
            if file.seek(0, os.SEEK_END) > sizes[name]:
                file.truncate(sizes[name])

    def _save(self, name: str, arrays: dict[str, Any]) -> None:
        with self._replacing(name) as file:
            np.savez(file, **arrays)

    def _save_record(self, record: Record) -> None:
        with self._replacing(layout.RECORD) as file:
            file.write(json.dumps(record, indent=1, allow_nan=False).encode() + b"\n")
        self.committed = record
        for path in self.folder.glob("checkpoint-*.npz"):
            if path.name != record["checkpoint"] and path.stem.removeprefix("checkpoint-").isdecimal():
                path.unlink()

    def _close_files(self) -> None:
        while self._files:
            with suppress(OSError):
                self._files.popitem()[1].close()

    @contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        with (
            files.atomic_write(self.folder / name, layout.PARTIAL, sync=True) as draft,
            draft.open("wb") as file,
        ):
            yield file

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteError(f"cannot write to {self.folder}: {error.strerror or error}") from error

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Before the first step, a folder that cannot be written is bad input."""
        folder = self.folder
        try:
            yield
        except (OSError, WriteError) as error:
            cause = error.__cause__ if isinstance(error, WriteError) else error
            raise SceneError(f"cannot write to {folder}: {getattr(cause, 'strerror', cause)}") from None
