"""Choosing where an export goes, and what writes it."""

import os
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path
from cubicsim.base.values import choice
from cubicsim.exports import sequences, tables, usd
from cubicsim.store.run import Run
from cubicsim.store.salvage import RunSource, open_whole

FORMATS = ("vtu", "obj", "ply", "usd", "csv")


def export(run: RunSource, format: str, out: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Writes a run for other programs, and returns what to open there.

    `format` is vtu, obj or ply, for a folder `out` with a file a frame, or usd or csv, for one file.
    """
    format = choice(*FORMATS)(format, "the format")
    path = output_path(out)
    opened = open_whole(run)
    try:
        if format in ("usd", "csv"):
            return _one_file(opened, format, path, overwrite)
        return _sequence(opened, format, path, overwrite)
    except OSError as error:
        raise SceneError(f"cannot write {path}: {error.strerror or error}") from None


def _one_file(run: Run, format: str, path: Path, overwrite: bool) -> Path:
    suffixes = usd.SUFFIXES if format == "usd" else (".csv",)
    if path.is_dir() or not path.suffix:
        path = path / f"bodies.{format}"
    if path.suffix.lower() not in suffixes:
        raise SceneError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
    _check_free([path], overwrite)
    return usd.write_usd(run, path) if format == "usd" else tables.write_bodies(run, path)


def _sequence(run: Run, format: str, path: Path, overwrite: bool) -> Path:
    names_index = format == "vtu" and path.suffix.lower() == ".pvd"
    folder, index = (path.with_suffix(""), path) if names_index else (path, path / sequences.INDEX)
    if folder.exists() and not folder.is_dir():
        raise SceneError(f"cannot write {folder}: {format} needs a folder, and that is a file")
    _check_free(sequences.existing_frames(folder, format) + [index] * (format == "vtu"), overwrite)
    frames = sequences.write_frames(run, format, folder)
    if format != "vtu":
        return folder
    sequences.write_index(run, frames, index)
    return index


def _check_free(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if not overwrite and os.path.lexists(path):
            raise SceneError(f"{path} already exists. Add --overwrite to replace it.")
