"""The keys of the scene language. Files, Python and `--set` all go through these tables."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.mesh.mesh import Mesh
from cubicsim.scene import values as v
from cubicsim.shapes import PlaneShape

KINDS = ("springs", "solid", "shell", "rod", "rigid", "collider")
BARRIERS = ("cubic", "quadratic", "quadratic-paper", "log")
GEOMETRIES = ("mesh", "box", "sphere", "sheet", "line", "plane")


def _poisson(value: Any, place: str) -> float:
    ratio = v.number(value, place)
    if not 0 <= ratio < 0.5:
        raise v.refusal(place, "at least 0 and below 0.5", value)
    return ratio


def _path(value: Any, place: str, wanted: str = "a file's name") -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text:
        raise v.refusal(place, wanted, value)
    if any(letter < " " for letter in text):
        raise SceneError(
            f"{place}: {text!r} holds a control character, as a backslash in double quotes makes one. "
            "Write the path with / or in single quotes."
        )
    return text


def _mesh(value: Any, place: str) -> Mesh | PlaneShape | str:
    if isinstance(value, Mesh | PlaneShape):
        return value
    return _path(value, place, "a file's name, or in Python a cubicsim.Mesh")


def _pose(value: Any, place: str) -> Mesh | np.ndarray | str:
    """Another shape of the same mesh: only its points matter."""
    if isinstance(value, Mesh):
        return value
    if isinstance(value, str | os.PathLike):
        return _path(value, place)
    return v.array(value, place, (None, 3), "a file's name, a Mesh or an array of shape (vertices, 3)")


def _poses(value: Any, place: str) -> Any:
    return _path(value, place) if isinstance(value, str | os.PathLike) else v.list_of(_pose)(value, place)


def _positions(value: Any, place: str) -> np.ndarray:
    return v.array(value, place, (None, None, 3), "an array of shape (frames, vertices, 3)")


def _or_endless(reader: v.Reader) -> v.Reader:
    """Also takes an infinity of a sign that `reader` allows, for what never ends or has no bound."""

    def read(value: Any, place: str) -> float:
        if isinstance(value, float) and math.isinf(value):
            return reader(math.copysign(1.0, value), place) * math.inf
        return reader(value, place)

    return read


SIMULATION: dict[str, v.Reader] = {
    "dt": v.positive,
    "duration": v.positive,
    "fps": v.positive,
    "gravity": v.vector,
    "integrator": v.choice("backward-euler", "bdf2"),
    "tolerance": v.positive,
    "max_iterations": v.integer_in(1, 1_000_000),
    "retry": v.boolean,
    "precision": v.choice("mixed", "float64"),
}

CONTACT: dict[str, v.Reader] = {
    "barrier": v.choice(*BARRIERS),
    "gap": v.positive,
    "friction": v.non_negative,
    "separate": v.boolean,
}

_count = v.integer_in(1, 10**15)
_two_bodies = v.list_of(v.name, 2, "a list of two bodies' names")
_key = v.table(
    {"time": v.non_negative, "translate": v.vector, "rotate": v.vector, "pivot": v.vector}, ("time",)
)

_SCRIPT: dict[str, v.Reader] = {
    "motion": v.list_of(_key, wanted="a list of keys, such as [{ time = 1, translate = [0, 0, 1] }]"),
    "pivot": v.vector,
    "frames": v.table(
        {"times": v.list_of(v.non_negative), "meshes": _poses, "positions": _positions}, ("times",)
    ),
}

BODY: dict[str, v.Reader] = {
    "name": v.name,
    "kind": v.choice(*KINDS),
    "mesh": _mesh,
    "box": v.table({"size": v.one_or(v.positive, 3), "cells": v.one_or(_count, 3)}),
    "sphere": v.table({"radius": v.positive, "subdivisions": v.integer_in(0, 100)}),
    "sheet": v.table({"size": v.one_or(v.positive, 2), "cells": v.one_or(_count, 2)}),
    "line": v.table({"start": v.vector, "end": v.vector, "cells": _count}),
    "plane": v.table({"normal": v.direction}),
    "scale": v.one_or(v.positive, 3),
    "rotation": v.vector,
    "position": v.vector,
    "velocity": v.vector,
    "spin": v.vector,
    "density": v.positive,
    "young": v.positive,
    "poisson": _poisson,
    "damping": v.non_negative,
    "stiffness": v.positive,
    "thickness": v.non_negative,
    "radius": v.non_negative,
    "rest_mesh": _pose,
    "strain_limit": v.positive,
    "friction": v.non_negative,
    "self_contact": v.boolean,
    "force": v.vector,
    **_SCRIPT,
}

PIN: dict[str, v.Reader] = {
    "name": v.name,
    "body": v.name,
    "inside": v.list_of(v.list_of(_or_endless(v.number), 3, "a list of 3 numbers"), 2, "two corners"),
    "vertices": v.indices((None,), "a list of vertex numbers"),
    "until": _or_endless(v.non_negative),
    **_SCRIPT,
}

PAIR: dict[str, v.Reader] = {"bodies": _two_bodies, "friction": v.non_negative, "collide": v.boolean}

STITCH: dict[str, v.Reader] = {
    "bodies": _two_bodies,
    "vertices": v.indices((None, 2), "a list of pairs of vertex numbers"),
}

JOINT: dict[str, v.Reader] = {
    "name": v.name,
    "kind": v.choice("hinge", "ball", "slider", "weld"),
    "bodies": _two_bodies,
    "point": v.vector,
    "axis": v.direction,
    "limits": v.list_of(_or_endless(v.number), 2, "a list of 2 numbers"),
    "motor": v.table({"speed": v.number, "target": v.number, "max_force": _or_endless(v.non_negative)}),
}

SETTINGS = {"simulation": v.table(SIMULATION), "contact": v.table(CONTACT)}
LISTS = {
    "bodies": v.table(BODY, ("name", "kind")),
    "pins": v.table(PIN, ("body",)),
    "pairs": v.table(PAIR, ("bodies",)),
    "stitches": v.table(STITCH, ("bodies", "vertices")),
    "joints": v.table(JOINT, ("kind", "bodies")),
}


def place_of(section: str, index: int, entry: Any) -> str:
    """An entry's dotted path, as `--set` would spell it."""
    name = entry.get("name") if isinstance(entry, Mapping) else None
    return f"{section}.{name if isinstance(name, str) and name.isprintable() and name else index}"


def setting_path(key: str) -> str | None:
    """The dotted path of a bare setting such as `dt`."""
    return f"simulation.{key}" if key in SIMULATION else f"contact.{key}" if key in CONTACT else None
