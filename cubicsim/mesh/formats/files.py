"""The bytes of a mesh file, and of the files that it names."""

import os
import stat
from pathlib import Path

from cubicsim.base import limits
from cubicsim.base.errors import SceneError


def contents(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SceneError("it is not a plain file")
        limits.check_limit(status.st_size, limits.MAX_MESH_FILE_BYTES, "bytes", "the file's size")
        data = path.read_bytes()
    except FileNotFoundError:
        raise SceneError("no such file") from None
    except (OSError, ValueError) as error:
        raise SceneError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None
    if not data:
        raise SceneError("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise SceneError("the file is a Git LFS pointer and not the mesh; run `git lfs pull`")
    return data


def named_file(folder: Path, name: str) -> Path:
    """Exporters often write a path of their own machine. The file then lies beside the mesh."""
    path = folder / name.strip('"').replace("\\", "/")
    return path if os.path.exists(path) else folder / path.name
