"""A Description as arrays and JSON, without pickle, and how two of them differ."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from cubicsim.description import description as parts
from cubicsim.description.description import Description
from cubicsim.mesh.mesh import Mesh

_TYPES = {name: each for name, each in vars(parts).items() if isinstance(each, type) and is_dataclass(each)}

_LOOKS = ("color", "authored", "landmarks", "sensors")  # they change nothing that is simulated
# Left out where unused: a sweep knows its worlds by the text, so older scenes must give the same as ever.
_OPTIONAL = {
    parts.Body: (
        "numbers",
        "inertia",
        "passes_through",
        "ghost",
        "weave",
        "variation",
        "twist",
        "rounds",
        "lift",
        "ignored",
        *_LOOKS,
    ),
    parts.Stitch: ("strength", "tear_stress"),
    parts.Pin: ("stiffness", "parent", "key"),
    parts.Description: ("attachments", "overlaps", "tendons", "trees", "sensors"),
    parts.Settings: ("wind", "air_density", "air_pressure", "restitution", "pre_roll"),
    parts.Pair: ("restitution", "adhesion"),
    parts.Plane: ("numbers", *_LOOKS),
    parts.Joint: (
        "start",
        "damping",
        "friction",
        "armature",
        "stiffness",
        "rest",
        "mimic",
        "turn",
        "collide",
    ),
    parts.Motor: ("force", "stiffness", "damping", "max_speed", "forces"),
}
_LONG_TEXT = 1000


def encode(description: Description, *, looks: bool = False) -> dict[str, np.ndarray]:
    """JSON text in `layout`, whose arrays point into `floats` and `integers`."""
    pools: dict[str, list[np.ndarray]] = {"floats": [np.zeros(0)], "integers": [np.zeros(0, dtype=np.int64)]}
    filled = dict.fromkeys(pools, 0)
    texts: dict[str, int] = {}  # many bodies may have one texture

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            pool = "floats" if value.dtype.kind == "f" else "integers"
            pools[pool].append(value.ravel())
            filled[pool] += value.size
            return {"type": pool, "start": filled[pool] - value.size, "shape": value.shape}
        if looks and isinstance(value, str) and len(value) > _LONG_TEXT:
            content = {} if value in texts else {"text": value}
            return {"type": "text", "number": texts.setdefault(value, len(texts))} | content
        if members := _members(value, looks):
            optional = _OPTIONAL.get(type(value), ())
            members = {
                name: each
                for name, each in members.items()
                if name not in optional or each != getattr(type(value), name)
            }
            return {"type": type(value).__name__} | {name: plain(each) for name, each in members.items()}
        return [plain(each) for each in value] if isinstance(value, tuple) else value

    layout = np.frombuffer(json.dumps(plain(description)).encode(), dtype=np.uint8)
    return {"layout": layout} | {pool: np.concatenate(arrays) for pool, arrays in pools.items()}


def decode(arrays: Mapping[str, np.ndarray]) -> Description:
    texts: dict[int, str] = {}

    def restored(entry: dict[str, Any]) -> Any:
        kind = entry.pop("type")
        if kind in ("floats", "integers"):
            return arrays[kind][entry["start"] :][: math.prod(entry["shape"])].reshape(entry["shape"])
        if kind == "text":
            return texts.setdefault(entry["number"], entry.get("text", ""))
        if kind == "Mesh":
            cells = entry.pop("cells")
            mesh = Mesh(**entry)
            mesh._cells = cells
            return mesh
        return _TYPES[kind](
            **{name: tuple(each) if isinstance(each, list) else each for name, each in entry.items()}
        )

    return json.loads(arrays["layout"].tobytes(), object_hook=restored)


def first_difference(old: Any, new: Any, place: str = "") -> str | None:
    """Where two descriptions first differ by more than rounding and their looks, as a phrase."""
    if (members := _members(old)) and type(old) is type(new):
        others = _members(new)
        found = (first_difference(members[name], others[name], f"{place}.{name}") for name in members)
    elif isinstance(old, tuple) and isinstance(new, tuple) and any(map(_members, old + new)):
        if len(old) != len(new):
            return f"there were {len(old)} {place[1:]} and are now {len(new)}"
        labels = (getattr(each, "name", None) or index for index, each in enumerate(old))
        found = (
            first_difference(a, b, f"{place}.{label}") for a, b, label in zip(old, new, labels, strict=True)
        )
    elif _same(old, new):
        return None
    elif any(isinstance(each, np.ndarray) or _members(each) for each in (old, new)):
        return f"{place[1:]} has changed"
    else:
        return f"{place[1:]} was {old!r} and is now {new!r}"
    return next(filter(None, found), None)


def _same(old: Any, new: Any) -> bool:
    first, second = np.asarray(old), np.asarray(new)
    if first.shape != second.shape or not first.dtype.kind == second.dtype.kind == "f":
        return np.array_equal(first, second)
    # The same scene may differ in the last digit on another machine, whose sine rounds differently.
    size = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=1e-14 * size)


def _members(value: Any, looks: bool = False) -> dict[str, Any]:
    if isinstance(value, Mesh):
        return {name: getattr(value, name) for name in ("points", "triangles", "tets", "edges")} | {
            "cells": value._cells
        }
    names = [each.name for each in fields(value)] if is_dataclass(value) else []
    return {name: getattr(value, name) for name in names if looks or name not in _LOOKS}


def jsonable(value: Any) -> Any:
    """Plain Python for strict JSON: NaN and infinity become None, and unknown types become text."""
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
