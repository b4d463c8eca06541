"""Show the folder and the size of the cache of compiled programs, or empty it."""

import argparse
import os
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json, print_rows
from cubicsim.xla import cache_folder

_OFF = ("n", "no", "f", "false", "off", "0")  # as JAX reads its switches


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete the cache's files, and no others")
    options.add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    place = cache_folder.location(os.environ.get("JAX_COMPILATION_CACHE_DIR"))
    if cache_folder.is_bucket(place):
        raise SceneError(f"the cache is in {place}, which only JAX reaches. Use that storage's own tools.")
    folder, limit = Path(place).absolute(), cache_folder.size_limit()
    try:
        cleared = cache_folder.entries(folder) if arguments.clear else []
        for entry in cleared:
            entry.path.unlink(missing_ok=True)
        kept = cache_folder.entries(folder)
    except OSError as error:
        verb = "clear" if arguments.clear else "read"
        raise SceneError(f"cannot {verb} the cache in {folder}: {error.strerror or error}") from None

    size, freed = (sum(entry.size for entry in each) for each in (kept, cleared))
    programs = sum(entry.path.name.startswith("code-") for entry in kept)
    enabled = os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() not in _OFF
    if not arguments.json:
        print(f"{folder}{'' if enabled else ' (switched off by JAX_ENABLE_COMPILATION_CACHE)'}")
        rows = {"programs": f"{programs:,}", "size": f"{_spelled(size)} of at most {_spelled(limit)}"}
        print_rows(rows | ({"cleared": _spelled(freed)} if arguments.clear else {}))
    figures = {"programs": programs, "bytes": size, "limit_bytes": limit, "cleared_bytes": freed}
    print_json(arguments, {"status": "ok", "folder": str(folder), "enabled": enabled} | figures)
    return exits.DONE


def _spelled(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
