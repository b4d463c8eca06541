"""A glTF file's JSON, and the arrays and images in its buffers."""

import base64
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np

from cubicsim.base import limits
from cubicsim.base.decoding import decoded
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import shown
from cubicsim.mesh.formats.files import Asset

Entry = dict[str, Any]

_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# A file may require these, and still give the right shape to a reader that knows nothing of them.
_HARMLESS = ("KHR_mesh_quantization", "KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_")
_READ = ("KHR_node_visibility", "KHR_animation_pointer")


@contextmanager
def reading(place: str) -> Iterator[None]:
    """JSON may hold anything anywhere. This names the entry that is not as glTF says."""
    try:
        yield
    except KeyError as error:
        raise SceneError(
            f"{place} lacks {shown(error.args[0])}, or has it where glTF has no such value"
        ) from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise SceneError(f"{place} is not valid glTF: {error}") from None


class Document:
    def __init__(self, data: bytes, asset: Asset) -> None:
        self.asset = asset
        text, self._packed = _chunks(data) if data.startswith(b"glTF") else (data, None)
        try:
            self.root: Entry = json.loads(
                decoded(text.rstrip(b"\0") if self._packed else text), parse_float=_number
            )
        except (ValueError, RecursionError) as error:
            raise SceneError(f"its JSON is damaged: {error}") from None
        self._buffers: dict[int, bytes] = {}
        version = str(self.root["asset"]["version"])
        if not version.startswith("2"):
            raise SceneError(f"glTF {version[:20]} is not read; export as glTF 2.0")
        for extension in self.root.get("extensionsRequired", ()):
            if not extension.startswith(_HARMLESS + _READ):
                how = "compression" if "compression" in extension else "it"
                raise SceneError(f"it needs {shown(extension)}, which is not read; export without {how}")

    def entry(self, kind: str, index: Any) -> Entry:
        entries = self.root.get(kind, ())
        if type(index) is not int:
            raise SceneError(f"one of the {kind} is named by {shown(index)}, and not by a whole number")
        if not 0 <= index < len(entries):
            raise SceneError(f"{kind}[{shown(index)}] is used, but the file has {len(entries)} {kind}")
        return entries[index]

    def name(self, kind: str, index: int) -> str:
        name = str(self.entry(kind, index).get("name", "")).encode(errors="replace").decode()
        return " ".join(name.split()) or f"{kind.removesuffix('s')}{index}"

    def linked(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        if "://" in uri:
            raise SceneError(
                f"{shown(uri)} is not fetched; save the file with its data beside it, or as .glb"
            )
        try:
            return self.asset.raw_data(unquote(uri))
        except SceneError as error:
            raise SceneError(f"it needs {uri[:200]!r}: {error}") from None

    def view(self, index: int) -> memoryview:
        view = self.entry("bufferViews", index)
        number = view["buffer"]
        buffer = self.entry("buffers", number)
        if number not in self._buffers:
            is_packed = "uri" not in buffer and self._packed is not None
            self._buffers[number] = (self._packed or b"") if is_packed else self.linked(buffer["uri"])
        start, length = view.get("byteOffset", 0), view["byteLength"]
        if not 0 <= start <= start + length <= len(self._buffers[number]):
            raise SceneError(f"bufferViews[{index}] runs past its buffer's end: the data is cut short")
        return memoryview(self._buffers[number])[start : start + length]

    def array(self, index: int, *widths: int) -> np.ndarray:
        """(count, width), in float64, or in int64 where the numbers are whole and not normalised."""
        accessor = self.entry("accessors", index)
        with reading(f"accessors[{index}]"):
            dtype, width = np.dtype(_TYPES[accessor["componentType"]]), _WIDTHS[accessor["type"]]
            if width not in widths:
                raise SceneError(f"accessors[{index}] is a {accessor['type']}, which does not fit its use")
            count = accessor["count"]
            if "bufferView" in accessor:
                values = self._rows(accessor, count, width, dtype).copy()
            else:
                limits.check_vertices(count, f"accessors[{index}]")
                values = np.zeros((count, width), dtype)
            if sparse := accessor.get("sparse"):
                index_type = np.dtype(_TYPES[sparse["indices"]["componentType"]])
                rows = self._rows(sparse["indices"], sparse["count"], 1, index_type)[:, 0]
                values[rows] = self._rows(sparse["values"], sparse["count"], width, dtype)
        if dtype.kind == "f":
            return values.astype(np.float64)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values.astype(np.int64)

    def _rows(self, place: Entry, count: int, width: int, dtype: np.dtype) -> np.ndarray:
        data, size = self.view(place["bufferView"]), width * dtype.itemsize
        stride = self.entry("bufferViews", place["bufferView"]).get("byteStride") or size
        start = place.get("byteOffset", 0)
        if start < 0 or stride < size or count < 0 or start + (count - 1) * stride + size > len(data):
            raise ValueError(f"{count} values do not fit in bufferViews[{place['bufferView']}]")
        return np.ndarray((count, width), dtype, data, start, (stride, dtype.itemsize))


def _number(text: str) -> float:
    """glTF lets an index or a count be written as 2.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _chunks(data: bytes) -> tuple[bytes, bytes | None]:
    """A GLB file's JSON, and its buffer."""
    if data[4:8] == b"\1\0\0\0":
        raise SceneError("glTF 1.0 is not read; export as glTF 2.0")
    chunks, position = {}, 12
    while position + 8 <= min(len(data), int.from_bytes(data[8:12], "little")):
        length, kind = struct.unpack_from("<I4s", data, position)
        position += 8 + length
        chunks[kind] = data[position - length : position]
    if position > len(data) or b"JSON" not in chunks:
        raise SceneError("the file ends before the last of its chunks: it is cut short")
    return chunks[b"JSON"], chunks.get(b"BIN\0")
