"""A sweep's folder. Each world that ends gets a line in a journal, so a kill loses only those under way."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.files import atomic_write
from cubicsim.store import layout
from cubicsim.store.chunk import FrameData
from cubicsim.store.locking import lock_folder
from cubicsim.sweeps.results import Row

FORMAT = 1
KIND = "cubicsim sweep"

RECORD = "sweep.json"
JOURNAL = "worlds.jsonl"
TABLE = "worlds.csv"
PLOT = "sweep.png"
RUNS = "worlds"


def run_folder(folder: Path, number: int) -> Path:
    return folder / RUNS / f"{number:04d}"


class SweepFolder:
    """Holds the folder's lock until `close`. `finished` has earlier runs' rows, by fingerprint."""

    def __init__(self, folder: Path, record: dict[str, Any], fingerprints: set[str], overwrite: bool) -> None:
        self.folder = folder
        self.finished: dict[str, Row] = {}
        self._lock: BaseFileLock | None = None
        try:
            with self._writing(SceneError):
                self._take()
                self.finished = {} if overwrite else self._read_journal()
                if others := len(self.finished.keys() - fingerprints):
                    raise SceneError(
                        f"{folder} holds {others:,} worlds that are not this sweep's: the scene or the "
                        "values have changed. Add --overwrite to replace them, or use another --out."
                    )
                self._begin(record, overwrite)
        except BaseException:
            self.close()
            raise

    def add(self, rows: dict[str, Row]) -> None:
        with self._writing(SimulationError), (self.folder / JOURNAL).open("ab") as file:
            file.write(_lines(rows))
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def _take(self) -> None:
        if os.path.lexists(self.folder) and not self.folder.is_dir():
            raise SceneError(f"{self.folder} exists and is not a folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        if {path.name for path in self.folder.iterdir()} - {layout.LOCK, layout.PARTIAL}:
            self._check_is_a_sweep()
        self._lock = lock_folder(self.folder, "sweep")

    def _check_is_a_sweep(self) -> None:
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

    def _read_journal(self) -> dict[str, Row]:
        """A line that a kill cut short is left out, and its world runs again."""
        rows = {}
        with suppress(FileNotFoundError):
            for line in (self.folder / JOURNAL).read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError, AttributeError):
                    row = json.loads(line)
                    if isinstance(row["status"], str) and isinstance(row["metrics"], dict):
                        rows[row.pop("fingerprint")] = row
        return rows

    def _begin(self, record: dict[str, Any], overwrite: bool) -> None:
        header = json.dumps({"kind": KIND, "format": FORMAT} | record, indent=1).encode() + b"\n"
        for name, content in ((RECORD, header), (JOURNAL, _lines(self.finished))):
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
    ours = {layout.RECORD, layout.SCENE, layout.STEPS, layout.LOCK, layout.PARTIAL}
    ours |= {f"{name}.bin" for name in FrameData.__annotations__}
    if all(path.name in ours or path.match("checkpoint-[0-9]*.npz") for path in run.iterdir()):
        shutil.rmtree(run)
