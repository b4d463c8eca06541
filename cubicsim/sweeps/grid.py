"""The values of each world: every combination of the values that are varied."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.base.values import integer_in, is_sequence, number
from cubicsim.scene.toml_files import parse_value

MAX_WORLDS = 1_000_000

Axes = dict[str, list[Any]]


def parse_vary(assignments: Iterable[str]) -> Axes:
    """What the `--vary KEY=VALUES` options ask for."""
    axes: Axes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise SceneError(f"--vary takes KEY=a,b,c or KEY=first:last:count, not {assignment!r}")
        if key in axes:
            raise SceneError(f"--vary names {key!r} twice")
        axes[key] = _parse_values(text, f"--vary {key}")
    return axes


def _parse_values(text: str, place: str) -> list[Any]:
    if ":" in text and _is_number(text.partition(":")[0]):
        return _evenly_spaced(text, place)
    if isinstance(listed := parse_value(f"[{text}]"), list):  # commas within brackets and quotes stay
        return listed
    words = [word.strip() for word in text.split(",")]
    if not all(words):
        raise SceneError(f"{place}: a value is missing in {text!r}")
    return [float(word) if _is_number(word) else parse_value(word) for word in words]


def _is_number(word: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(word))
    return False


def _evenly_spaced(text: str, place: str) -> list[Any]:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) != 3:
        raise SceneError(f"{place}: a range is first:last:count, such as 0.4:0.6:21, not {text!r}")
    # In decimal fractions, so that 0.1:0.5:5 holds 0.3 and not 0.30000000000000004.
    first, last = (Fraction(repr(number(part, f"{place}: each end of the range"))) for part in parts[:2])
    count = integer_in(1 if first == last else 2, MAX_WORLDS)(parts[2], f"{place}: the range's count")
    exact = [first + (last - first) * index / max(count - 1, 1) for index in range(count)]
    whole = all(part.lstrip("+-").isdecimal() for part in parts[:2]) and all(
        x.denominator == 1 for x in exact
    )
    return [int(value) if whole else float(value) for value in exact]


def checked_axes(vary: Any) -> Axes:
    if not isinstance(vary, Mapping) or not vary:
        raise refusal("vary", "a dict from keys to their values, such as {'mu': [0.4, 0.5]}", vary)
    axes: Axes = {}
    for key, given in vary.items():
        if not isinstance(key, str):
            raise refusal("a key of vary", "a parameter's name or a dotted path", key)
        values = np.asarray(given).tolist() if hasattr(given, "__array__") else given
        if not is_sequence(values) or not values:
            raise refusal(f"the values of {key}", "a list of one or more", given)
        limits.check_limit(len(values), MAX_WORLDS, "values", key)
        axes[key] = list(values)
    limits.check_limit(math.prod(map(len, axes.values())), MAX_WORLDS, "worlds", "the sweep")
    return axes


def combinations(axes: Axes) -> list[dict[str, Any]]:
    """The last key changes fastest."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
