"""Where a glTF file's nodes are at any time, and the weights of their morph targets."""

import re
from typing import NamedTuple

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import shown, suggestion
from cubicsim.mesh.formats.gltf_data import Document, reading
from cubicsim.mesh.formats.scenes import Y_UP, listing, slerp

_AT_REST = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
_VISIBLE = "extensions/KHR_node_visibility/visible"
_POINTER = re.compile(r"/nodes/(\d{1,9})/(.+)")


class _Track(NamedTuple):
    times: np.ndarray  # (keys,), s
    values: np.ndarray  # (keys, 1, width), or (keys, 3, width) with a spline's tangents around each value
    interpolation: str

    def at(self, times: np.ndarray, is_rotation: bool) -> np.ndarray:
        key = (np.searchsorted(self.times, times, side="right") - 1).clip(0)
        following = np.minimum(key + 1, len(self.times) - 1)
        span = (self.times[following] - self.times[key])[:, None]
        s = ((times - self.times[key])[:, None] / np.where(span > 0, span, np.inf)).clip(0, 1)
        before, after = self.values[key], self.values[following]
        if self.interpolation == "CUBICSPLINE":
            slopes = span * s * (1 - s) * ((1 - s) * before[:, 2] - s * after[:, 0])
            return before[:, 1] + s * s * (3 - 2 * s) * (after[:, 1] - before[:, 1]) + slopes
        first, second = before[:, 0], after[:, 0]
        if self.interpolation == "STEP":
            return first
        return slerp(first, second, s) if is_rotation else first + s * (second - first)


class Nodes:
    """From time −1 to 0, each goes from where the file puts it to the animation's first frame."""

    def __init__(self, document: Document, animation: str | bool, notes: list[str]) -> None:
        self._document = document
        self._parents: dict[int, int] = {}
        for index, node in enumerate(document.root.get("nodes", ())):
            for child in node.get("children", ()):
                document.entry("nodes", child)
                if self._parents.setdefault(child, index) != index:
                    raise SceneError(f"nodes[{child}] has two parents")
        self._tracks: dict[tuple[int, str], _Track] = {}
        self._choose(animation, notes)

    @property
    def keys(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(track.times for track in self._tracks.values())])

    def lineage(self, node: int) -> list[int]:
        """From the root down to this node."""
        line = [node]
        while line[-1] in self._parents:
            line.append(self._parents[line[-1]])
            if len(line) > len(self._parents) + 1:
                raise SceneError(f"nodes[{line[-1]}] is its own ancestor")
        return line[::-1]

    def is_visible(self, node: int) -> bool:
        extensions = self._document.entry("nodes", node).get("extensions", {})
        default = extensions.get("KHR_node_visibility", {}).get("visible", True)
        return bool(self._value(node, _VISIBLE, np.zeros(1), [default])[0, 0])

    def world(self, node: int, times: np.ndarray, known: dict[int, np.ndarray]) -> np.ndarray:
        """(times, 4, 4), into a world with z up. `known` keeps the results for these times."""
        matrix = np.eye(4)
        matrix[:3, :3] = Y_UP
        for each in [node] if node in known else self.lineage(node):
            if each not in known:
                with reading(f"nodes[{each}]"):
                    known[each] = matrix @ self._local(each, times)
            matrix = known[each]
        return matrix

    def weights(self, node: int, times: np.ndarray, targets: int) -> np.ndarray:
        entry = self._document.entry("nodes", node)
        default = entry.get("weights") or self._document.entry("meshes", entry["mesh"]).get("weights")
        return self._value(node, "weights", times, default or np.zeros(targets)).reshape(len(times), targets)

    def _value(self, node: int, path: str, times: np.ndarray, default: object) -> np.ndarray:
        track, early = self._tracks.get((node, path)), times < 0
        if not track:
            return np.tile(np.array(default, dtype=np.float64), (len(times), 1))
        values = track.at(times.clip(0), path == "rotation")
        if early.any():
            ends = np.array([default, values[early][0]], np.float64)
            lead_in = _Track(np.array([-1.0, 0.0]), ends[:, None], "LINEAR")
            values[early] = lead_in.at(times[early], path == "rotation")
        return values

    def _local(self, node: int, times: np.ndarray) -> np.ndarray:
        entry = self._document.entry("nodes", node)
        if "matrix" in entry and not any((node, path) in self._tracks for path in _AT_REST):
            return np.tile(np.array(entry["matrix"], dtype=np.float64).reshape(4, 4).T, (len(times), 1, 1))
        from scipy.spatial.transform import Rotation  # slow to import

        shift, turn, scale = (
            self._value(node, path, times, entry.get(path, at)) for path, at in _AT_REST.items()
        )
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        matrices[:, :3, :3] = Rotation.from_quat(turn).as_matrix() * scale[:, None]
        matrices[:, :3, 3] = shift
        return matrices

    def _choose(self, wanted: str | bool, notes: list[str]) -> None:
        """By default the first, and later ones that move other nodes: exporters may write one an object."""
        document = self._document
        names = [
            document.name("animations", index) for index in range(len(document.root.get("animations", ())))
        ]
        if isinstance(wanted, str) and wanted not in names:
            raise SceneError(f"there is no animation {wanted!r}. {suggestion(wanted, names)}")
        played, passed, moved = [], [], set[int]()
        for index, name in enumerate(names):
            if wanted is True or wanted == name:
                with reading(f"animations[{index}]"):
                    tracks = self._tracks_of(index, notes)
                if moved & {node for node, _ in tracks}:
                    passed.append(name)
                else:
                    played.append(name)
                    moved |= {node for node, _ in tracks}
                    self._tracks |= tracks
        if passed:
            notes.append(
                f"took the animation {listing(played)}; `animation` chooses {listing(passed)} instead"
            )

    def _tracks_of(self, index: int, notes: list[str]) -> dict[tuple[int, str], _Track]:
        animation, tracks = self._document.entry("animations", index), {}
        for channel in animation["channels"]:
            target, sampler = channel["target"], animation["samplers"][channel["sampler"]]
            pointer = target.get("extensions", {}).get("KHR_animation_pointer", {}).get("pointer", "")
            if pointed := _POINTER.fullmatch(pointer):
                target = {"node": int(pointed[1]), "path": pointed[2]}
            if target.get("path") == _VISIBLE and (note := "took what is visible at time 0") not in notes:
                notes.append(note)
            if "node" not in target or target["path"] not in (*_AT_REST, "weights", _VISIBLE):
                if (note := f"skipped what animations[{index}] does to other things than nodes") not in notes:
                    notes.append(note)
                continue
            times = self._document.array(sampler["input"], 1)[:, 0].astype(np.float64)
            if not (len(times) and np.isfinite(times).all() and (np.diff(times) >= 0).all()):
                raise ValueError("its times must rise")
            interpolation = sampler.get("interpolation", "LINEAR")
            if interpolation not in ("LINEAR", "STEP", "CUBICSPLINE"):
                raise ValueError(f"the interpolation {shown(interpolation)} is not known")
            each = 3 if interpolation == "CUBICSPLINE" else 1
            width = len(_AT_REST.get(target["path"], (0,)))
            values = self._document.array(sampler["output"], width).astype(np.float64)
            shape = len(times), each, -1 if width == 1 else width
            tracks[target["node"], target["path"]] = _Track(times, values.reshape(shape), interpolation)
        return tracks
