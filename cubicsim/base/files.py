"""Checking an output path, and writing a file atomically, never through a link."""

import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cubicsim.base.errors import SceneError


def output_path(out: str | os.PathLike[str]) -> Path:
    if not isinstance(out, str | os.PathLike) or not os.fspath(out) or "\0" in os.fspath(out):
        raise SceneError(f"out must be the name of a file or a folder, not {reprlib.repr(out)}")
    return Path(out)


def refuse_link(path: Path) -> None:
    """For a name of ours inside an output folder. That may be someone else's, and a link lead anywhere."""
    if os.path.islink(path):
        raise SceneError(
            f"{path} is a link to {os.readlink(path)!r}, and nothing is written through a link. "
            "Put the real thing in its place, or choose another --out."
        )


@contextmanager
def atomic_write(path: Path, draft_name: str, *, sync: bool = False) -> Iterator[Path]:
    """Yields a draft that is renamed to `path` on success. A failure leaves an older file as it was.

    A link at `path` is replaced, and what it led to is left alone.
    With `sync`, the new file also survives a power cut once the block has ended.
    """
    draft = path.with_name(draft_name)
    draft.unlink(missing_ok=True)  # what a kill left there, or a link that came with the folder
    draft.touch(exist_ok=False)
    try:
        yield draft
        if sync:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if sync:
        sync_folder(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """`atomic_write` for a path that a user chose: it makes the folder, and a failure is bad input."""
    if path.is_dir():
        raise SceneError(f"cannot write {path}: it is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, f".draft{os.getpid()}-{path.name}") as draft:
            yield draft
    except OSError as error:
        raise SceneError(f"cannot write {path}: {error.strerror or error}") from None


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network disks cannot, and need not
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
