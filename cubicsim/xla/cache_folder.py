"""The cache's files, without JAX. The folder may be shared, with other processes and with other programs.

There are no locks: a file appears whole, has a checksum, and may vanish at any time.
"""

import os
import re
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cubicsim.base.errors import SceneError
from cubicsim.base.files import replacing

_DEFAULT_LIMIT = "1GB"
_UNITS = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
# A killed process leaves its draft. Nothing reads an index, but those of older versions must be cleared too.
_OURS = re.compile(r"(\.draft\d+-)?(index|code)-[0-9a-f]{64}")


class Entry(NamedTuple):
    used: int  # when it was last written or read, in ns
    size: int
    path: Path


def location(jax_folder: str | os.PathLike[str] | None) -> str:
    """`jax_folder` is that of JAX's own cache, which comes first."""
    if chosen := jax_folder or os.environ.get("CUBICSIM_CACHE"):
        return os.fspath(chosen)
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cubicsim")


def is_bucket(place: str) -> bool:
    """Only JAX can reach one."""
    return "://" in place


def size_limit() -> int:
    """In bytes."""
    text = os.environ.get("CUBICSIM_CACHE_SIZE") or _DEFAULT_LIMIT
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]?b)|0", text.strip().lower())
    if not found:
        raise SceneError(
            "the environment variable CUBICSIM_CACHE_SIZE must be a size such as 500MB or 2GB, "
            f"or 0 to keep nothing, not {text!r}"
        )
    return round(float(found[1]) * _UNITS[found[2]]) if found[1] else 0


def entries(folder: Path) -> list[Entry]:
    """The cache's own files, the least recently used first."""
    found = []
    with suppress(FileNotFoundError):
        for path in folder.iterdir():
            if _OURS.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    facts = path.lstat()
                    if stat.S_ISREG(facts.st_mode):
                        found.append(Entry(facts.st_mtime_ns, facts.st_size, path))
    return sorted(found)


def read(path: Path) -> bytes | None:
    """Nothing, if the file is missing or fails its checksum."""
    try:
        data = zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None
    with suppress(OSError):  # a folder that can only be read still serves
        os.utime(path)  # many file systems keep no time of access
    return data


def write(path: Path, data: bytes) -> None:
    """Drops the least recently used files to make room. Without a cache a run only starts more slowly."""
    packed, limit = zlib.compress(data, 1), size_limit()
    if len(packed) <= limit:  # or it would push out all the others, and then itself
        with suppress(SceneError, OSError), replacing(path) as draft:
            draft.write_bytes(packed)
    with suppress(OSError):
        _trim(path.parent, limit)


def _trim(folder: Path, limit: int) -> None:
    kept = entries(folder)
    excess = sum(entry.size for entry in kept) - limit
    for entry in kept:
        if excess <= 0:
            return
        with suppress(OSError):  # it may be another user's
            entry.path.unlink(missing_ok=True)
            excess -= entry.size
