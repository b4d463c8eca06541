"""A sweep's folder. Each world that ends gets a line in a journal, so a kill loses only those under way."""

import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from filelock import BaseFileLock

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.files import atomic_write, refuse_link
from cubicsim.store import layout
from cubicsim.store.chunk import FrameData
from cubicsim.store.locking import lock_folder
from cubicsim.sweeps.results import Row
from cubicsim.sweeps.worlds import World

FORMAT = 1
KIND = "cubicsim sweep"

RECORD = "sweep.json"
JOURNAL = "worlds.jsonl"
TABLE = "worlds.csv"
PLOT = "sweep.png"
RUNS = "worlds"

_SYNC_SECONDS = 1.0

_log = logging.getLogger("cubicsim")


def run_folder(folder: Path, number: int) -> Path:
    return folder / RUNS / f"{number:04d}"


class SweepFolder:
    """Holds the folder's lock until `close`. `finished` has earlier runs' rows, by fingerprint."""

    def __init__(
        self, folder: Path, record: dict[str, Any], worlds: list[World], overwrite: bool, keep_runs: bool
    ) -> None:
        self.folder = folder
        self.finished: dict[str, Row] = {}
        self._lock: BaseFileLock | None = None
        self._journal: IO[bytes] | None = None
        self._sync_at = 0.0
        try:
            with self._writing(SceneError):
                stored = self._take()
                if keep_runs or overwrite:
                    refuse_link(folder / RUNS)
                for world in worlds if keep_runs else ():
                    refuse_link(run_folder(folder, world.number))
                self.finished = {} if overwrite else self._read_journal()
                if self.finished:
                    self._drop_what_is_stale(stored, record, worlds)
                self._begin(record, overwrite, is_new=not stored)
                self._journal = (folder / JOURNAL).open("ab")
        except BaseException:
            self.close()
            raise

    def add(self, rows: dict[str, Row]) -> None:
        """A kill loses none. The disk is waited for only now and then, as that may outlast a small world."""
        assert self._journal is not None
        with self._writing(SimulationError):
            self._journal.write(_lines(rows))
            self._journal.flush()
            if time.monotonic() >= self._sync_at:
                os.fsync(self._journal.fileno())
                self._sync_at = time.monotonic() + _SYNC_SECONDS

    def close(self) -> None:
        if self._journal:
            with suppress(OSError), self._journal:  # a row that is lost is only run again
                os.fsync(self._journal.fileno())
        if self._lock:
            self._lock.release()

    def _take(self) -> dict[str, Any]:
        """The record that is there, if any."""
        if os.path.lexists(self.folder) and not self.folder.is_dir():
            raise SceneError(f"{self.folder} exists and is not a folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        is_used = {path.name for path in self.folder.iterdir()} - {layout.LOCK, layout.PARTIAL}
        stored = self._read_record() if is_used else {}
        self._lock = lock_folder(self.folder, "sweep")
        return stored

    def _read_record(self) -> dict[str, Any]:
        try:
            record = json.loads((self.folder / RECORD).read_bytes())
        except (OSError, ValueError, RecursionError):
            record = None
        if not isinstance(record, dict) or record.get("kind") != KIND:
            raise SceneError(
                f"{self.folder} is not a sweep's folder and is not empty, so it is never written to"
            )
        if record.get("format") != FORMAT:
            raise SceneError(
                f"{self.folder} has sweep format {record.get('format')!r}, but this cubicsim knows only "
                f"up to {FORMAT}. Upgrade cubicsim."
            )
        return record

    def _read_journal(self) -> dict[str, Row]:
        """A line that a kill cut short is left out, and its world runs again."""
        rows = {}
        with suppress(FileNotFoundError):
            for line in (self.folder / JOURNAL).read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError, AttributeError):
                    row = json.loads(line)
                    if [type(row[key]) for key in ("world", "status", "metrics")] == [int, str, dict]:
                        rows[row.pop("fingerprint")] = row
        return rows

    def _drop_what_is_stale(
        self, stored: dict[str, Any], record: dict[str, Any], worlds: list[World]
    ) -> None:
        """A table holds only rows that this cubicsim would give again."""

        def agree(*keys: str) -> bool:
            return all(stored.get(key) == record[key] for key in keys)

        is_ours = agree("cubicsim", "engine")
        others = len(self.finished.keys() - {world.fingerprint for world in worlds})
        # Another cubicsim may have described the same scene in another way.
        if others and (is_ours or not agree("scene", "parameters", "vary")):
            raise SceneError(
                f"{self.folder} holds {others:,} worlds that are not this sweep's: the scene or the "
                "values have changed. Add --overwrite to replace them, or use another --out."
            )
        if not is_ours:
            cause = f"another version of cubicsim made them. What it wrote is now in {self._set_aside()}"
        elif not agree("metrics"):
            cause = "the code of the scene's metrics has changed"
        else:
            return
        _log.warning(f"{len(self.finished):,} worlds in {self.folder} are run again, since {cause}.")
        self.finished = {}

    def _set_aside(self) -> Path:
        """The journal goes last, so that after a kill the next sweep moves the rest."""
        names = (self.folder / f"earlier-{number}" for number in count(1))
        aside = next(path for path in names if not os.path.lexists(path))
        aside.mkdir()
        shutil.copyfile(self.folder / RECORD, aside / RECORD)
        for name in (RUNS, TABLE, PLOT, JOURNAL):
            if os.path.lexists(self.folder / name):
                (self.folder / name).rename(aside / name)
        return aside

    def _begin(self, record: dict[str, Any], overwrite: bool, is_new: bool) -> None:
        header = json.dumps({"kind": KIND, "format": FORMAT} | record, indent=1) + "\n"
        files = [(RECORD, header.encode()), (JOURNAL, _lines(self.finished))]
        # A kill in between must leave neither a journal without a record, nor an old one under a new record.
        for name, content in files if is_new else reversed(files):
            with atomic_write(self.folder / name, layout.PARTIAL, sync=True) as draft:
                draft.write_bytes(content)
        for name in (TABLE, PLOT):
            (self.folder / name).unlink(missing_ok=True)
        if overwrite:
            for run in (self.folder / RUNS).glob("[0-9]*"):
                _remove_run(run)

    @contextmanager
    def _writing(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise kind(f"cannot write to {self.folder}: {error.strerror or error}") from None


def _lines(rows: dict[str, Row]) -> bytes:
    return "".join(json.dumps({"fingerprint": key} | row) + "\n" for key, row in rows.items()).encode()


def _remove_run(run: Path) -> None:
    """A run in whose folder a user has put files of their own stays, until its world is stored again."""
    if run.is_symlink() or layout.read_record(run) is None:
        return
    ours = {layout.RECORD, layout.SCENE, layout.STEPS, layout.WAYPOINTS, layout.LOCK, layout.PARTIAL}
    ours |= {f"{name}.bin" for name in FrameData.__annotations__}
    if all(path.name in ours or path.match("checkpoint-[0-9]*.npz") for path in run.iterdir()):
        shutil.rmtree(run)
