"""Runs one process's worlds, in a thread for each core or card. Compiled code holds no lock of Python's."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.kernel.threads import usable_cores
from cubicsim.run.devices import choose_device
from cubicsim.run.driver import Driver, Progress
from cubicsim.run.endings import INTERRUPTED, RECURRING
from cubicsim.run.simulation import scene_metrics
from cubicsim.store.records import amended, new_record, starting_frame
from cubicsim.store.run import Run
from cubicsim.store.store import FolderStore, MemoryStore, WriteError
from cubicsim.sweeps.cluster import Message
from cubicsim.sweeps.folder import run_folder
from cubicsim.sweeps.results import row_of
from cubicsim.sweeps.worlds import World, spelled

if TYPE_CHECKING:
    from cubicsim.run.stepper import Stepper

# Any other ending, such as a full disk, stops the sweep.
_WORLD_ENDINGS = {"ok", *RECURRING}
_FIRST_CHUNK = 1 << 14  # steps times vertices, so that a small world ends in one chunk
_STOPPING_SECONDS = 2.0  # a halted step ends at once, but a compiler cannot be halted


def local_devices(wanted: str, gpus: str | None, vertices: int, chunk: int | None) -> list[Any]:
    """The device of each thread. `gpus` are those that a cluster has given this process."""
    if gpus not in (None, "all"):
        jax.config.update("jax_cuda_visible_devices", gpus)
    devices = jax.local_devices(backend=choose_device(wanted, vertices).platform)
    if devices[0].platform != "cpu" or len(devices) > 1 or jax.config.values["jax_num_cpu_devices"] > 0:
        return devices
    cores = usable_cores()
    return devices * min(cores, chunk or cores)


class Worker:
    """Posts `under_way` and `rows`, and at last `ended` or `raised`."""

    def __init__(self, devices: list[Any], runs: Path | None, post: Callable[[Message], None]) -> None:
        self._devices, self._runs, self._post = devices, runs, post
        self._left: deque[World] = deque()
        self._stopping = threading.Event()
        # A scene's own code may keep state, and is run with its folder on `sys.path`.
        self._one_at_a_time = threading.Lock()
        self._steppers: list[Stepper | None] = [None] * len(
            devices
        )  # these lists have an entry for each thread
        self._under_way = [0.0] * len(devices)
        self._costs: list[tuple[float, float, int]] = []

    @contextmanager
    def running(self, worlds: list[World]) -> Iterator[None]:
        """Leaving it stops the worlds that are under way."""
        self._left.extend(worlds)
        threads = [threading.Thread(target=self._work, args=(each,)) for each in range(len(self._devices))]
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            self._stopping.set()
            for stepper in filter(None, self._steppers):
                stepper.halt()
            deadline = time.monotonic() + _STOPPING_SECONDS
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(deadline - time.monotonic(), 0))

    def _work(self, thread: int) -> None:
        began, compiling, compiles = time.perf_counter(), 0.0, 0
        try:
            while world := self._next():
                summary = self._finish(world, thread)
                compiling, compiles = compiling + summary["compile_seconds"], compiles + summary["compiles"]
        except BaseException as error:
            self._post({"raised": error})
            return
        with self._one_at_a_time:
            self._costs.append((compiling, time.perf_counter() - began - compiling, compiles))
            if len(self._costs) == len(self._devices):
                self._post({"ended": [max(column) for column in zip(*self._costs, strict=True)]})

    def _next(self) -> World | None:
        self._raise_if_stopped()
        try:
            return self._left.popleft()
        except IndexError:
            return None

    def _finish(self, world: World, thread: int) -> dict[str, Any]:
        """Posts its row, and returns its summary. Its frames are then let go."""
        try:
            run = self._run(world, thread)
        except (SceneError, SimulationError, WriteError) as error:
            raise SimulationError(f"world {world.number} ({spelled(world.values)}): {error}") from None
        finally:
            self._steppers[thread], self._under_way[thread] = None, 0.0
        kept = {"run": run_folder(Path(), world.number).as_posix()} if self._runs else {}
        row = row_of(world.number, world.values, run) | kept
        self._post({"rows": [row], "under_way": sum(self._under_way)})
        return run.summary

    def _run(self, world: World, thread: int) -> Run:
        from cubicsim.run.stepper import Stepper

        with self._one_at_a_time:
            scene = world.scene()
            description = scene._describe()
        device = self._devices[thread]
        stepper = Stepper(description, device)
        self._steppers[thread] = stepper
        self._raise_if_stopped()  # only from here on can it be halted
        record = new_record(description, scene._name, scene._parameters)
        record = amended(
            record, device=device.platform, device_name=device.device_kind, backend=stepper.backend
        )
        folder = self._runs and run_folder(self._runs, world.number)
        store = FolderStore(description, folder) if folder else MemoryStore(description)
        with closing(store):
            store.begin(record, starting_frame(description))
            first_steps = max(_FIRST_CHUNK // max(world.vertices, 1), 1)
            watcher = partial(self._watch, thread)
            record = Driver(description, stepper, store, record, watcher, first_steps).drive()
            run = store.run(record)
            if run.status == INTERRUPTED:
                raise KeyboardInterrupt
            if run.status not in _WORLD_ENDINGS:
                raise SimulationError(f"{run.status.upper()}: {run.summary['message']}")
            with self._one_at_a_time:
                run.summary["metrics"] = scene_metrics(scene, run)
            store.commit(record)
            return run

    def _watch(self, thread: int, progress: Progress) -> None:
        if 0 < progress.summary["steps"] < progress.total_steps:
            self._under_way[thread] = progress.summary["steps"] / progress.total_steps
            self._post({"under_way": sum(self._under_way)})

    def _raise_if_stopped(self) -> None:
        if self._stopping.is_set():
            raise KeyboardInterrupt
