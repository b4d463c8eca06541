"""Readers for single values. Each takes a value and its place, and returns it clean or names the fault."""

import difflib
import math
import numbers
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError

Reader = Callable[[Any, str], Any]
Table = dict[str, Any]

# The engine computes in float32, whose range must also hold products of these numbers.
LARGEST = 1e18
SMALLEST = 1e-18


def refusal(place: str, wanted: str, value: Any) -> SceneError:
    return SceneError(f"{place} must be {wanted}, not {_shown(value)}")


def _shown(value: Any) -> str:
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


def number(value: Any, place: str) -> float:
    if isinstance(value, bool | np.bool_ | bytes) or np.ndim(0 if is_sequence(value) else value):
        raise refusal(place, "a number", value)
    try:
        result = float(value)
    except (TypeError, ValueError):
        raise refusal(place, "a number (in SI units, with a decimal point)", value) from None
    except OverflowError:
        result = math.inf
    if not math.isfinite(result):
        raise refusal(place, "finite", value)
    if abs(result) > LARGEST:
        raise refusal(place, f"at most {LARGEST:g} in size", value)
    return result


def positive(value: Any, place: str) -> float:
    result = number(value, place)
    if result < SMALLEST:
        raise refusal(place, "positive" if result <= 0 else f"at least {SMALLEST:g}", value)
    return result


def non_negative(value: Any, place: str) -> float:
    result = number(value, place)
    if result < 0:
        raise refusal(place, "zero or positive", value)
    return result


def integer(value: Any, place: str) -> int:
    result = number(value, place)
    if not result.is_integer():
        raise refusal(place, "a whole number", value)
    return int(value) if isinstance(value, numbers.Integral) else int(result)


def integer_in(least: int, most: int) -> Reader:
    def read(value: Any, place: str) -> int:
        result = integer(value, place)
        if not least <= result <= most:
            raise refusal(place, f"at least {least}" if result < least else f"at most {most:,}", value)
        return result

    return read


def boolean(value: Any, place: str) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    raise refusal(place, "true or false", value)


def name(value: Any, place: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > 200:
        raise refusal(place, "a name in quotes, of 1 to 200 characters", value)
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in value):
        raise refusal(place, "free of control characters", value)
    return str(value)


def choice(*words: str) -> Reader:
    def read(value: Any, place: str) -> str:
        word = value.strip().lower().replace("_", "-").replace(" ", "-") if isinstance(value, str) else None
        if word not in words:
            raise SceneError(f"{place}: {_shown(value)} is not known. {suggestion(word, words)}")
        return word

    return read


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range)


def list_of(item: Reader, length: int | None = None, wanted: str = "a list") -> Reader:
    def read(value: Any, place: str) -> tuple[Any, ...]:
        items = np.asarray(value).tolist() if hasattr(value, "__array__") else value
        if not is_sequence(items) or length not in (None, len(items)):
            raise refusal(place, wanted, items)
        return tuple(item(each, f"{place}[{index}]") for index, each in enumerate(items))

    return read


def one_or(item: Reader, length: int) -> Reader:
    """One value for all axes, or one for each."""
    each = list_of(item, length, f"one number or a list of {length}")

    def read(value: Any, place: str) -> tuple[Any, ...]:
        if is_sequence(value) or np.ndim(value):
            return each(value, place)
        return (item(value, place),) * length

    return read


vector = list_of(number, 3, "a list of 3 numbers")


def direction(value: Any, place: str) -> tuple[float, ...]:
    parts = vector(value, place)
    length = math.hypot(*parts)
    if length == 0:
        raise refusal(place, "a direction of some length", value)
    return tuple(part / length for part in parts)


def array(value: Any, place: str, shape: tuple[int | None, ...], wanted: str) -> np.ndarray:
    """A float64 copy. None in `shape` stands for any length but 0."""
    try:
        if np.asarray(value).dtype.kind not in "iufU":
            raise TypeError
        result = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise refusal(place, wanted, value) from None
    sizes = zip(shape, result.shape, strict=False)
    if result.ndim != len(shape) or not result.size or any(want not in (None, has) for want, has in sizes):
        raise SceneError(f"{place} must be {wanted}, but its shape is {result.shape}")
    if not (np.abs(result) <= LARGEST).all():
        raise SceneError(f"{place} holds a number that is not finite, or larger than {LARGEST:g}")
    return result


def indices(shape: tuple[int | None, ...], wanted: str) -> Reader:
    def read(value: Any, place: str) -> np.ndarray:
        result = array(value, place, shape, wanted)
        bad = result[(result < 0) | (result != np.round(result))]
        if bad.size:
            raise SceneError(f"{place} must be whole numbers counted from 0, but holds {bad[0]:g}")
        return result.astype(np.int64)

    return read


def table(keys: Mapping[str, Reader], required: tuple[str, ...] = ()) -> Reader:
    """A table with these keys. A value of None counts as absent."""

    def read(value: Any, place: str) -> Table:
        if not isinstance(value, Mapping):
            raise refusal(place, f"a table, with keys such as {next(iter(keys))}", value)
        for key in value:
            if key not in keys:
                raise SceneError(f"{place}: unknown key {key!r}. {suggestion(key, keys)}")
        for key in required:
            if value.get(key) is None:
                raise SceneError(f"{place}: the key {key!r} is missing")
        return {key: keys[key](each, f"{place}.{key}") for key, each in value.items() if each is not None}

    return read
