"""A glTF document as it is built: its JSON in memory, and its one buffer in a file."""

import json
import shutil
import struct
from collections import defaultdict
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.version import VERSION

VERTICES, INDICES = 34962, 34963

_FLOAT, _UNSIGNED = 5126, 5125
_MOST_BYTES = 2**32 - 1


class Document:
    def __init__(self, buffer: IO[bytes]) -> None:
        self.lists: dict[str, list[Any]] = defaultdict(list)
        self._buffer = buffer

    def add(self, section: str, **entry: Any) -> int:
        self.lists[section].append(entry)
        return len(self.lists[section]) - 1

    def uses(self, extension: str) -> None:
        self.lists["extensionsUsed"] = sorted({*self.lists["extensionsUsed"], extension})

    def view(self, content: bytes, **keys: Any) -> int:
        start = self._buffer.tell()
        check_size(start + len(content))
        self._buffer.write(content + bytes(-len(content) % 4))
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(content), **keys)

    def accessor(self, values: np.ndarray, target: int | None = None, bounded: bool = False) -> int:
        """glTF has no NaN, so what a damaged run has lost is written as 0."""
        is_float = values.dtype.kind == "f"
        rows = np.nan_to_num(values.astype("<f4" if is_float else "<u4")).reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=self.view(rows.tobytes(), **({"target": target} if target else {})),
            componentType=_FLOAT if is_float else _UNSIGNED,
            count=len(rows),
            type=f"VEC{rows.shape[1]}" if rows.shape[1] > 1 else "SCALAR",
            **({"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()} if bounded else {}),
        )

    def write_binary(self, path: Path) -> None:
        text, size = self._text(), self._buffer.tell()
        text += b" " * (-len(text) % 4)
        check_size(total := 28 + len(text) + size)
        with path.open("wb") as file:
            file.write(struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON") + text)
            file.write(struct.pack("<I4s", size, b"BIN"))
            self._copy_buffer(file)

    def write_text(self, path: Path, buffer: Path, buffer_name: str) -> None:
        path.write_bytes(self._text(uri=quote(buffer_name, errors="surrogateescape")))
        with buffer.open("wb") as file:
            self._copy_buffer(file)

    def _text(self, **keys: str) -> bytes:
        whole = {
            "asset": {"version": "2.0", "generator": f"cubicsim {VERSION}"},
            "scene": 0,
            **{section: entries for section, entries in self.lists.items() if entries},
            "buffers": [{"byteLength": self._buffer.tell(), **keys}],
        }
        return json.dumps(whole, separators=(",", ":")).encode()

    def _copy_buffer(self, file: IO[bytes]) -> None:
        self._buffer.seek(0)
        shutil.copyfileobj(self._buffer, file)


def check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise SceneError("this would pass glTF's limit of 4 GB. Lower --fps, choose --bodies, or write USD.")
