"""Watching a simulation as it goes.

The window is a separate process that reads the run's folder, so a lost display or a crashed
graphics driver cannot stop the simulation.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.run.driver import Progress, Watcher
from cubicsim.run.endings import INTERRUPTED
from cubicsim.store.run import Run, open_run
from cubicsim.viewer.graphics import graphics, require_display
from cubicsim.viewer.looks import Look
from cubicsim.viewer.processes import start_process
from cubicsim.viewer.tracks import Track
from cubicsim.viewer.window import SIZE, Window

_READY = b"cubicsim: the window is ready\n"

_log = logging.getLogger("cubicsim")


def watch(simulate: Callable[..., Run], watcher: Watcher, folder: Path) -> Run:
    """Returns once the run has ended and the window is closed, in either order."""
    require_display()
    with start_process(show, os.fspath(folder), stdout=subprocess.PIPE) as window:
        try:
            _await_ready(window)
            run = simulate(watcher=_telling(window, watcher))
            if run.status != INTERRUPTED and window.poll() is None:
                _log.warning("the run has ended and is stored. Close the window to finish")
                with suppress(KeyboardInterrupt):
                    window.wait()
            return run
        finally:
            window.kill()


def _await_ready(window: subprocess.Popen) -> None:
    assert window.stdout is not None
    said = b""
    for line in window.stdout:
        if line == _READY:
            return
        said = line
    raise SceneError(said.decode(errors="replace").strip() or "the window could not be opened")


def _telling(window: subprocess.Popen, watcher: Watcher) -> Watcher:
    """Lets the window start once the folder holds this run, and not an earlier one."""
    is_open = True

    def tell(progress: Progress) -> None:
        nonlocal is_open
        assert window.stdin is not None
        window.stdin.close()
        if is_open and window.poll() is not None:
            is_open = False
            _log.warning("the window is closed, and the simulation goes on. Ctrl-C stops it")
        watcher(progress)

    return tell


def show(folder: str) -> None:
    """The window's process."""
    try:
        with graphics(SIZE, window=True):
            os.write(1, _READY)
            os.dup2(2, 1)  # nobody reads the pipe from here on
            sys.stdin.buffer.read()
            run = open_run(folder)
            window = Window([Track.of(run, run.name)], Look())
            window.clock.time, window.clock.looping = window.clock.end, False
            window.play()
    except SceneError as error:
        os.write(1, f"{error}\n".encode(errors="replace"))
