"""`sweep`: every combination of some values, dealt to all cores or cards of all processes."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cubicsim.base import limits
from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.files import output_path
from cubicsim.base.messages import refusal
from cubicsim.base.values import integer_in
from cubicsim.base.version import VERSION
from cubicsim.scene.scene import Scene
from cubicsim.store.encoding import jsonable
from cubicsim.sweeps.cluster import Cluster, Message, cluster_options
from cubicsim.sweeps.folder import PLOT, TABLE, SweepFolder
from cubicsim.sweeps.grid import MAX_WORLDS, Axes, checked_axes
from cubicsim.sweeps.metrics import code_digest
from cubicsim.sweeps.plotting import plot_sweep
from cubicsim.sweeps.results import UNFINISHED, Row, Sweep, blank_row, write_worlds
from cubicsim.sweeps.worlds import World, each_note_once, load_worlds
from cubicsim.xla.cache_folder import size_limit

Watcher = Callable[[float, int], None]  # called with the worlds done, and their total

_ENGINE = "kernel"  # a version may have had several, whose rows differ
_ROWS_A_MESSAGE = 1000

_log = logging.getLogger("cubicsim")


@dataclass(frozen=True)
class Request:
    scene: Any
    parameters: dict[str, Any]
    axes: Axes
    folder: Path | None
    keep_runs: bool
    overwrite: bool
    device: str
    chunk: int | None
    trust: bool = False

    def __post_init__(self) -> None:
        if self.keep_runs and self.folder is None:
            raise SceneError("keep_runs needs a folder: give out")
        size_limit()  # a bad one is refused before a sweep is replaced


def sweep(
    scene: Scene | str | os.PathLike[str],
    vary: Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    keep_runs: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    chunk: int | None = None,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
) -> Sweep:
    """Runs a world for each combination of the values in `vary`, whose keys are as for `load_scene`.

    `parameters` are the same in every world. The folder `out` gets a table and a plot, and with `keep_runs`
    each world's run; worlds that are finished there are not run again. A world that fails says so in its
    `status`, and raises nothing. `chunk` is the most worlds under way on a device at once.
    """
    if not isinstance(parameters, Mapping | None) or not all(
        isinstance(key, str) for key in parameters or ()
    ):
        raise refusal("parameters", "a dict from keys to values", parameters)
    folder = None if out is None else output_path(out)
    request = Request(
        scene, dict(parameters or {}), checked_axes(vary), folder, keep_runs, overwrite, device, chunk
    )
    return run_sweep(request, cluster_options(coordinator, processes, process_id))


def run_sweep(request: Request, joining: dict[str, Any] | None, watcher: Watcher | None = None) -> Sweep:
    cluster = Cluster(joining)
    try:
        cluster.join()
        with each_note_once():
            result = _SweepRunner(request, cluster, watcher).run()
    except BaseException as error:
        cluster.leave(error)
        raise
    cluster.leave(None)
    return result


class _SweepRunner:
    """Process 0 owns the folder, says which worlds are left, and gathers their rows."""

    def __init__(self, request: Request, cluster: Cluster, watcher: Watcher | None) -> None:
        self._began = time.perf_counter()
        self._request, self._cluster, self._watcher = request, cluster, watcher
        self._chunk = None if request.chunk is None else integer_in(1, MAX_WORLDS)(request.chunk, "chunk")
        self._worlds = load_worlds(request.scene, request.parameters, request.axes, request.trust)
        self._rows = [blank_row(world.number, world.values) for world in self._worlds]
        self._folder: SweepFolder | None = None
        self._done = 0
        self._record = {
            "cubicsim": VERSION,
            "engine": _ENGINE,
            "metrics": code_digest({world.metrics_file for world in self._worlds if world.metrics_file}),
            "scene": self._worlds[0].scene()._name,
            "parameters": jsonable(request.parameters),
            "vary": jsonable(request.axes),
        }

    def run(self) -> Sweep:
        from cubicsim.sweeps.worker import Worker, local_devices

        request, cluster = self._request, self._cluster
        largest = max(world.vertices for world in self._worlds)
        devices = local_devices(request.device, cluster.gpus, largest, self._chunk)
        runs = request.folder if request.keep_runs else None
        worker = Worker(devices, runs, lambda own: cluster.inbox.put((cluster.process, own)))
        with ExitStack() as stack:
            if request.folder is not None and cluster.process == 0:
                self._folder = stack.enter_context(closing(self._open(request.folder)))
            worlds = self._plan()[cluster.process :: cluster.processes]
            setup_seconds = time.perf_counter() - self._began
            self._tell(0)
            try:
                with worker.running(worlds):
                    costs = self._lead() if cluster.process == 0 else self._follow()
            except (SimulationError, KeyboardInterrupt):
                self._salvage()
                raise
            if self._folder:
                self._write(self._folder.folder)
        return Sweep(self._rows, request.folder, devices[0].platform, len(devices), setup_seconds, *costs)

    def _open(self, path: Path) -> SweepFolder:
        request = self._request
        if request.keep_runs and not os.path.lexists(path):
            with suppress(OSError):  # the folder says what is wrong with it
                limits.check_disk_space(sum(world.run_bytes for world in self._worlds), path)
        folder = SweepFolder(path, self._record, self._worlds, request.overwrite, request.keep_runs)
        for world in self._worlds:
            row = folder.finished.get(world.fingerprint)
            if row and (not request.keep_runs or ("run" in row and (path / row["run"]).is_dir())):
                self._rows[world.number] = row
                self._done += 1
        if self._done:
            _log.warning(
                f"{self._done:,} of {len(self._rows):,} worlds are finished already, and are not run again"
            )
        return folder

    def _plan(self) -> list[World]:
        """The worlds that are left."""
        asked = hashlib.sha256(json.dumps([self._record, self._request.keep_runs]).encode()).hexdigest()
        if self._cluster.process == 0:
            plan = {
                "asked": asked,
                "left": [row["world"] for row in self._rows if row["status"] == UNFINISHED],
            }
            self._cluster.send(plan)
        else:
            plan = self._cluster.receive()[1]
        if plan["asked"] != asked:
            raise SceneError(
                "the processes were given different sweeps, or run different versions of cubicsim"
            )
        left: Any = plan["left"]
        return [self._worlds[number] for number in left]

    def _lead(self) -> list[Any]:
        """The seconds of compiling and running, and the compiles: the most of any process."""
        ended: list[list[float]] = []
        while len(ended) < self._cluster.processes:
            message = self._receive()[1]
            if "rows" in message:
                self._keep(message["rows"])
            if "ended" in message:
                ended.append(message["ended"])
            self._tell(message.get("under_way", 0))
        costs = [max(column) for column in zip(*ended, strict=True)]
        for first in range(0, len(self._rows), _ROWS_A_MESSAGE):
            self._cluster.send({"rows": self._rows[first : first + _ROWS_A_MESSAGE]})
        self._cluster.send({"ended": costs})
        return costs

    def _follow(self) -> list[Any]:
        while True:
            sender, message = self._receive()
            if sender != 0:
                message.pop("under_way", None)  # only that of process 0 is shown
                if message:
                    self._cluster.send(message)
            elif "rows" in message:
                self._keep(message["rows"])
            elif "ended" in message:
                return message["ended"]

    def _receive(self) -> tuple[int, Message]:
        sender, message = self._cluster.receive()
        if "raised" in message:
            raise message["raised"]
        return sender, message

    def _keep(self, rows: list[Row]) -> None:
        if self._folder:
            self._folder.add({self._worlds[row["world"]].fingerprint: row for row in rows})
        self._done += len(rows)
        for row in rows:
            self._rows[row["world"]] = row

    def _tell(self, under_way: float) -> None:
        if self._watcher and self._cluster.process == 0:
            self._watcher(self._done + under_way, len(self._rows))

    def _salvage(self) -> None:
        if self._folder:
            with suppress(SimulationError):
                while not self._cluster.inbox.empty():  # worlds that ended meanwhile
                    self._keep(self._cluster.inbox.get()[1].get("rows", []))
            with suppress(SceneError):  # the journal has them
                write_worlds(self._folder.folder / TABLE, self._rows)
            _log.warning(
                f"{self._done:,} of {len(self._rows):,} worlds are kept in {self._folder.folder}. "
                "Run the sweep again for the rest."
            )

    def _write(self, folder: Path) -> None:
        try:
            write_worlds(folder / TABLE, self._rows)
            plot_sweep(folder / PLOT, str(self._record["scene"]), self._rows)
        except SceneError as error:  # no longer bad input: the worlds have run
            raise SimulationError(str(error)) from None
