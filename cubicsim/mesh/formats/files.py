"""The bytes of a mesh file, and of the files that it names."""

import os
import stat
from pathlib import Path

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.text import listed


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


class Asset:
    """A mesh or robot file. What it names ends up in a run, which may be handed on.

    So a file outside its folder, once links are followed, is either refused or named to the user.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        # Where the asset is itself a link, as into a download cache, its companions are links to there too.
        self._folders = {_real(path.parent), _real(path).parent}
        self._outside: dict[Path, None] = {}

    def is_outside(self, path: Path) -> bool:
        return not any(map(_real(path).is_relative_to, self._folders))

    def find(self, name: str, folder: Path | None = None) -> Path:
        """Exporters often write a path of their own machine. The file then lies beside the one naming it."""
        folder = folder or self.folder
        path = folder / name.strip('"').replace("\\", "/")
        return path if os.path.exists(path) else folder / path.name

    def raw_data(self, name: str) -> bytes:
        """Any file would pass for raw numbers, so none is taken from outside."""
        path = self.find(name)
        if self.is_outside(path) and os.path.exists(beside := self.folder / path.name):
            path = beside
        if self.is_outside(path):
            raise SceneError(
                f"{str(_real(path))!r} lies outside the folder of the file that names it, and is not read. "
                "If it does belong to the mesh, copy it into that folder."
            )
        return contents(path)

    def uses(self, path: Path) -> Path:
        """Records a file that is known by its suffix, and gives it back."""
        if os.path.exists(path) and self.is_outside(path):
            if (real := _real(path)).suffix.lower() != path.suffix.lower():
                raise SceneError(f"{path.name!r} is a link to {str(real)!r}, another kind of file")
            self._outside[real] = None
        return path

    def notes(self) -> list[str]:
        """Names the files that were used from outside."""
        by_folder: dict[Path, list[str]] = {}
        for path in self._outside:
            by_folder.setdefault(path.parent, []).append(repr(path.name))
        return [
            f"it reads from outside its own folder: {listed(names)} in {str(folder)!r}"
            for folder, names in by_folder.items()
        ]


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:  # a name with a null in it, which opens nothing
        return path
