"""Where an export goes, to one file or to a folder with a file a frame, and what goes there."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.base.files import refuse_link, replacing
from cubicsim.exports.registry import FORMATS


@dataclass(frozen=True)
class Destination:
    format: str
    path: Path  # as the user gave it
    overwrite: bool
    bodies: tuple[str, ...]
    fps: float | None  # None keeps the stored frames

    def file(self) -> Path:
        """The file to write, for a format of one file. Given a folder, it is `bodies` in that folder."""
        path, suffixes = self.path, FORMATS[self.format]
        if path.is_dir() or not path.suffix:
            path = path / f"bodies{suffixes[0]}"
        if path.suffix.lower() not in suffixes:
            raise SceneError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
        self.check_free([path])
        return path

    def write_frames(
        self,
        count: int,
        write: Callable[[int, Path], None],
        others: Sequence[Path] = (),
        beside: Mapping[Path, bytes] | None = None,
    ) -> list[Path]:
        """Calls `write(frame, draft)` for each frame. `others` are files that the format will write too."""
        if self.path.exists() and not self.path.is_dir():
            raise SceneError(f"cannot write {self.path}: {self.format} needs a folder, and that is a file")
        pattern = re.compile(rf"frame-\d+\.{self.format}")
        earlier = sorted(path for path in self.path.glob("frame-*") if pattern.fullmatch(path.name))
        self.check_free([*earlier, *others])
        self.write_beside(beside or {})
        digits = max(5, len(str(count - 1)))
        paths = [self.path / f"frame-{frame:0{digits}}.{self.format}" for frame in range(count)]
        for frame, path in enumerate(paths):
            with replacing(path) as draft:
                write(frame, draft)
        for stale in set(earlier) - set(paths):  # a longer export's last frames would pass for this run's
            stale.unlink()
        return paths

    def write_beside(self, files: Mapping[Path, bytes]) -> None:
        """Materials and textures. One that is there already, and the same, needs no --overwrite."""
        for folder in {path.parent for path in files} - {self.path}:
            refuse_link(folder)
        changed = [path for path in files if not (path.is_file() and path.read_bytes() == files[path])]
        self.check_free(changed)
        for path in changed:
            with replacing(path) as draft:
                draft.write_bytes(files[path])

    def check_free(self, paths: list[Path]) -> None:
        for path in paths:
            if not self.overwrite and os.path.lexists(path):
                raise SceneError(f"{path} already exists. Add --overwrite to replace it.")
