"""Phrases that error messages share."""

import difflib
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError


def refusal(place: str, wanted: str, value: Any) -> SceneError:
    return SceneError(f"{place} must be {wanted}, not {shown(value)}")


def shown(value: Any) -> str:
    try:
        return reprlib.repr(value.item() if isinstance(value, np.generic) else value)
    except ValueError:  # Python will not print an integer of thousands of digits
        return "a huge number"


def suggestion(word: Any, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(word)[:100].lower(), by_lower, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    if not by_lower:
        return "There are none."
    names = list(by_lower.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def format_point(point: Iterable[float]) -> str:
    return "[" + ", ".join(f"{round(float(part), 12) + 0.0:.6g}" for part in point) + "]"


def nearest(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(str(name), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
