"""`export`: checking the request, and calling the format's writer."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path
from cubicsim.base.messages import refusal, suggestion
from cubicsim.base.text import listed
from cubicsim.base.values import choice, positive
from cubicsim.exports.destination import Destination
from cubicsim.exports.registry import FORMATS, format_of
from cubicsim.store.salvage import RunSource, open_whole


def export(
    run: RunSource,
    format: str | None,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    bodies: str | Iterable[str] | None = None,
    fps: float | None = None,
) -> Path:
    """Writes a run for other programs, and returns what to open there.

    `out` is a folder for a format with a file a frame, such as vtu, and otherwise a file, as for usd.
    A `format` of None follows its suffix. `bodies` are names, or patterns such as "piece*".
    `fps` samples the run at another rate than it was stored at.
    """
    path = output_path(out)
    if format is None and (format := format_of(path.suffix)) is None:
        raise SceneError(f"the name {path} does not tell the format. Give --format: {listed(FORMATS, 'or')}")
    format = choice(*FORMATS)((isinstance(format, str) and format_of(f".{format}")) or format, "the format")
    fps = None if fps is None else positive(fps, "fps")
    opened = open_whole(run)
    destination = Destination(format, path, overwrite, _chosen(opened.bodies, bodies), fps)
    try:
        return import_module(f"cubicsim.exports.formats.{format}").write(opened, destination)
    except OSError as error:
        raise SceneError(f"cannot write {destination.path}: {error.strerror or error}") from None


def _chosen(names: tuple[str, ...], wanted: str | Iterable[str] | None) -> tuple[str, ...]:
    """In the run's order, so that every export of the same bodies numbers its vertices alike."""
    if wanted is None:
        return names
    patterns = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    if not patterns or not all(isinstance(each, str) for each in patterns):
        raise refusal("bodies", "one or more names", wanted)
    chosen: set[str] = set()
    for pattern in patterns:
        found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        if not found:
            raise SceneError(f"the run has no body {pattern!r}. {suggestion(pattern, names)}")
        chosen.update(found)
    return tuple(name for name in names if name in chosen)
