"""TetGen and fTetWild, each in a process of its own, because they print, leave files and can crash."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from cubicsim.base.errors import SceneError

_WORKER = Path(__file__).with_name("mesher_worker.py")
# How long each may take, and as much again for each 10,000 triangles.
_SECONDS = {"tetgen": 120.0, "pytetwild": 600.0}


def is_installed(library: str) -> bool:
    return find_spec(library) is not None


class Mesher:
    def __init__(self, process: subprocess.Popen[bytes], folder: Path, seconds: float, label: str) -> None:
        self._process, self._folder, self._seconds, self._label = process, folder, seconds, label

    def begin(self, points: np.ndarray, triangles: np.ndarray) -> None:
        np.savez(self._folder / "surface.npz", points=points, triangles=triangles)
        self._seconds *= 1 + len(triangles) / 10_000
        assert self._process.stdin
        with suppress(OSError):  # `result` says why it has ended
            os.write(self._process.stdin.fileno(), b"go\n")

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        try:
            errors = self._process.communicate(timeout=self._seconds)[1]
        except subprocess.TimeoutExpired:
            raise SceneError(
                f"{self._label}: the mesher did not fill the surface in {self._seconds:.0f} s"
            ) from None
        if self._process.returncode or not (self._folder / "solid.npz").exists():
            said = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise SceneError(f"{self._label}: the mesher could not fill the surface ({said or 'it crashed'})")
        with np.load(self._folder / "solid.npz") as solid:
            return solid["points"], solid["tets"].astype(np.int64).reshape(-1, 4)


@contextmanager
def started(library: str, label: str) -> Iterator[Mesher]:
    """The library loads while the caller prepares a surface, and meshes while the caller checks it."""
    command = [sys.executable, "-P", str(_WORKER), library]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with (
        tempfile.TemporaryDirectory(prefix="cubicsim-") as folder,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process,
    ):
        try:
            yield Mesher(process, Path(folder), _SECONDS[library], label)
        finally:
            process.kill()
