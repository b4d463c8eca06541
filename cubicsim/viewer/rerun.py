"""Simulating a scene into a temporary folder, and again whenever its file is saved."""

import logging
import os
import pickle
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.scene.loading import built_in_scenes, load_scene, locate
from cubicsim.store.run import open_run
from cubicsim.viewer.processes import start_process
from cubicsim.viewer.tracks import Track

_REQUEST, _RUN, _FAULT = "request.pickle", "run", "fault.txt"

_log = logging.getLogger("cubicsim")


def is_scene(source: Any) -> bool:
    """A folder of the same name as a built-in scene is taken for a run."""
    if not isinstance(source, str | os.PathLike) or os.path.isdir(source):
        return False
    return (
        Path(source).suffix.lower() in (".toml", ".py")
        or str(source).lower().replace("_", "-") in built_in_scenes()
    )


class Rerun:
    def __init__(self, scene: str | os.PathLike[str], parameters: Mapping[str, Any]) -> None:
        self._name, self.path = locate(scene)
        self._request = pickle.dumps((os.fspath(scene), dict(parameters)))
        self._home = Path(tempfile.mkdtemp(prefix="cubicsim-"))
        self._process: subprocess.Popen | None = None
        self._shown: Path | None = None
        self.restart()

    def restart(self) -> None:
        self._stop()
        self.fault = ""  # why the latest attempt stopped
        self._saved = self._stamp()
        self._attempt = Path(tempfile.mkdtemp(dir=self._home))
        (self._attempt / _REQUEST).write_bytes(self._request)
        self._process = start_process(simulate, str(self._attempt))

    @property
    def is_starting(self) -> bool:
        return self._shown != self._attempt and not self.fault

    def newer(self) -> Track | None:
        """The latest attempt's run, once, when it has a frame. Until then the one before can stay on show."""
        if self._stamp() not in (self._saved, None):  # an editor may remove the file for a moment
            self.restart()
        if self._process and (status := self._process.poll()) is not None:
            self._stop()
            if status or (self._attempt / _FAULT).exists():
                self.fault = f"the simulation's process ended with status {status}"
                with suppress(OSError):
                    self.fault = (self._attempt / _FAULT).read_text(encoding="utf-8")
                _log.warning("%s", self.fault)
        if self._shown != self._attempt:
            with suppress(SceneError):
                if len((run := open_run(self._attempt / _RUN)).times):
                    self._shown = self._attempt
                    for earlier in set(self._home.iterdir()) - {self._attempt}:
                        shutil.rmtree(earlier, ignore_errors=True)
                    return Track.of(run, self._name)
        return None

    def close(self) -> None:
        self._stop()
        shutil.rmtree(self._home, ignore_errors=True)

    def _stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._process = None

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino


def simulate(attempt: str) -> None:
    """The simulation's process."""
    from cubicsim.run.simulation import run_scene

    folder = Path(attempt)

    def end_with_the_window() -> None:
        os.read(0, 1)
        shutil.rmtree(folder.parent, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=end_with_the_window, daemon=True).start()
    logging.basicConfig(format="note: %(message)s")
    scene, parameters = pickle.loads((folder / _REQUEST).read_bytes())
    try:
        run = run_scene(load_scene(scene, **parameters), folder / _RUN)
        fault = "" if run.status == "ok" else f"{run.status.upper()}: {run.summary['message']}"
    except (SceneError, SimulationError) as error:
        fault = str(error)
    if fault:
        (folder / _FAULT).write_text(fault, encoding="utf-8", errors="replace")
