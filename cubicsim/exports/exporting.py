"""`export`: checking the request, and calling the format's writer."""

import os
from importlib import import_module
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path
from cubicsim.base.values import choice
from cubicsim.exports.destination import Destination
from cubicsim.exports.registry import FORMATS
from cubicsim.store.salvage import RunSource, open_whole


def export(run: RunSource, format: str, out: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Writes a run for other programs, and returns what to open there.

    `out` is a folder for a format with a file a frame, such as vtu, and otherwise a file, as for usd.
    """
    format = choice(*FORMATS)(format, "the format")
    destination = Destination(format, output_path(out), overwrite)
    opened = open_whole(run)
    try:
        return import_module(f"cubicsim.exports.formats.{format}").write(opened, destination)
    except OSError as error:
        raise SceneError(f"cannot write {destination.path}: {error.strerror or error}") from None
