"""Naming a file to write, and writing it whole."""

import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cubicsim.base.errors import SceneError


def output_path(out: str | os.PathLike[str]) -> Path:
    if not isinstance(out, str | os.PathLike) or not os.fspath(out) or "\0" in os.fspath(out):
        raise SceneError(f"out must be the name of a file or a folder, not {reprlib.repr(out)}")
    return Path(out)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole, so a failure leaves an older file as it was."""
    if path.is_dir():
        raise SceneError(f"cannot write {path}: it is a folder")
    draft = path.with_name(f".draft{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SceneError(f"cannot write {path}: {error.strerror or error}") from None
