"""The lock that gives a run's or a sweep's folder one writer."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from cubicsim.base.errors import SceneError
from cubicsim.base.files import refuse_link
from cubicsim.store import layout


def lock_folder(folder: Path, writer: str) -> BaseFileLock:
    """The held lock, for the caller to release. `writer` is what the refusal calls another holder.

    It is the operating system's lock, so it ends with its process and a kill leaves nothing stale.
    """
    refuse_link(folder / layout.LOCK)
    lock = FileLock(folder / layout.LOCK, blocking=False, thread_local=False, preserve_lock_file=True)
    try:
        lock.acquire()
    except Timeout:
        raise SceneError(f"another {writer} is writing {folder}") from None
    return lock
