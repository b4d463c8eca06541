"""A sweep's folder. Each world that ends gets a line in a journal, so a kill loses only those under way."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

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
_FINGERPRINTS = {"fingerprints": 2}  # the first release's records lack this

RECORD = "sweep.json"
JOURNAL = "worlds.jsonl"
TABLE = "worlds.csv"
PLOT = "sweep.png"
RUNS = "worlds"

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
        try:
            with self._writing(SceneError):
                stored = self._take()
                if keep_runs or overwrite:
                    refuse_link(folder / RUNS)
                for world in worlds if keep_runs else ():
                    refuse_link(run_folder(folder, world.number))
                self.finished = {} if overwrite else self._read_journal()
                if _is_first_release_of(stored, record):
                    self._adopt(worlds)
                if others := len(self.finished.keys() - {world.fingerprint for world in worlds}):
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

    def _adopt(self, worlds: list[World]) -> None:
        """Worlds that are made in another way now can be known only by their place in the grid."""
        remade = {world.number: world.fingerprint for world in worlds if world.remade}
        rows = {remade.get(row["world"], key): row for key, row in self.finished.items()}
        if adopted := len(rows.keys() - self.finished.keys()):
            _log.warning(
                f"{adopted:,} worlds in {self.folder} are kept from an earlier cubicsim, which filled "
                "surfaces and fitted dt to fps in another way, so a change to the scene since then is not "
                "noticed. Add --overwrite to run all alike."
            )
        self.finished = rows

    def _begin(self, record: dict[str, Any], overwrite: bool) -> None:
        header = json.dumps({"kind": KIND, "format": FORMAT} | _FINGERPRINTS | record, indent=1) + "\n"
        files = [(RECORD, header.encode()), (JOURNAL, _lines(self.finished))]
        # A kill in between must leave neither a journal without a record, nor an old one under a new record.
        for name, content in reversed(files) if self.finished else files:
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


def _is_first_release_of(stored: dict[str, Any], record: dict[str, Any]) -> bool:
    same = all(stored.get(key) == record[key] for key in ("scene", "parameters", "vary"))
    return same and not _FINGERPRINTS.keys() & stored.keys()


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
