"""Checks on what users hand to the small systems."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from pydantic_core import core_schema as core

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Reader

_MOST_RECORDED_NUMBERS = 2**30


@dataclass(frozen=True)
class Handle:
    """Stands for one part of one system. It also indexes that system's arrays."""

    index: int
    name: str
    _owner: object = field(repr=False)

    def __index__(self) -> int:
        return self.index


H = TypeVar("H", bound=Handle)


def owned(value: object, kind: type[H], owner: object, what: str, count: float = math.inf) -> H:
    """The handle, if it is one of the first `count` of its kind that `owner` gave out."""
    noun = kind.__name__.lower()
    if not isinstance(value, kind):
        raise SceneError(f"{what} must be a {noun} of this system, not {value!r}")
    if value._owner is not owner:
        raise SceneError(f"{what}: the {noun} {value.name!r} belongs to another system")
    if value.index >= count:
        raise SceneError(f"{what}: the {noun} {value.name!r} was added after this run")
    return value


def new_name(name: str | None, default: str, taken: set[str]) -> str:
    """Claims a name that no other part has, as columns and results are told apart by it."""
    if name is None:
        name = default
        while name in taken:
            name += "_"
    elif not isinstance(name, str) or not name:
        raise SceneError(f"a name must be some text, not {name!r}")
    elif name in taken:
        raise SceneError(f"the name {name!r} is already in use")
    taken.add(name)
    return name


def _float_or_nan(value: Any) -> float:
    try:
        return math.nan if isinstance(value, str | bytes | bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _point_or_nothing(value: Any) -> tuple[float, ...]:
    try:
        x, y = value
    except (TypeError, ValueError):
        return ()
    return _float_or_nan(x), _float_or_nan(y)


# These systems compute in float64, so their numbers have none of the bounds of a scene's.
_FINITE = core.float_schema(allow_inf_nan=False)
finite = Reader().then(_float_or_nan).where(_FINITE, lambda value: f" must be a finite number, not {value!r}")
not_negative = finite.where(
    core.float_schema(ge=0), lambda value: f" must not be negative, but is {float(value):g}"
)
positive = finite.where(core.float_schema(gt=0), lambda value: f" must be positive, but is {float(value):g}")
whole = (
    Reader()
    .then(lambda value: int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None)
    .where(core.int_schema(ge=0), lambda value: f" must be a whole number, 0 or more, not {value!r}")
)
pair = (
    Reader()
    .then(_point_or_nothing)
    .where(
        core.tuple_schema([_FINITE] * 2), lambda value: f" must be two finite numbers (x, y), not {value!r}"
    )
    .then(np.array)
)


def check_record_size(steps: float, numbers_a_step: int) -> None:
    if steps * numbers_a_step > _MOST_RECORDED_NUMBERS:
        size = 8e-9 * steps * numbers_a_step
        raise SceneError(f"recording {steps:.3g} steps would take {size:.3g} GB: ask for fewer steps")


def count_steps(dt: float, duration: Any, numbers_a_step: int) -> int:
    """The fewest whole steps that cover the duration."""
    steps = not_negative(duration, "duration") / dt
    check_record_size(steps, numbers_a_step)
    return math.ceil(steps * (1 - 1e-12))
