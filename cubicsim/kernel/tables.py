"""The memory of a kernel: tables of rows, whose lengths are not compiled in.

A table is declared once, beside the code that writes it. Reading or writing a row is a JAX primitive,
so a kernel's jaxpr names all the memory that it needs.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive

T = TypeVar("T")

TILE = 8  # consecutive items that run in step, in a CPU's vector lanes
QUAD = 4  # numbers of a row that are moved at once

_real: ContextVar[Any] = ContextVar("real", default=np.float32)


@contextmanager
def precision(dtype: Any) -> Iterator[None]:
    """Traces with this type for the `real` tables, and as JAX's default."""
    token = _real.set(dtype)
    try:
        with jax.enable_x64(dtype == np.float64):
            yield
    finally:
        _real.reset(token)


def real_type() -> Any:
    return _real.get()


def dtype_of(kind: str, real: Any) -> Any:
    return {"real": real, "wide": np.float64, "whole": np.int32}[kind]


class Field(NamedTuple):
    kind: str
    shape: tuple[int, ...]


def real(*shape: int) -> Any:
    """Numbers in the program's own precision."""
    return Field("real", shape)


def wide(*shape: int) -> Any:
    """float64 in every program. JAX computes with it only under `jax.enable_x64`."""
    return Field("wide", shape)


def whole(*shape: int) -> Any:
    return Field("whole", shape)


class Layout(NamedTuple):
    """Of one table's memory."""

    name: str
    space: str
    factor: int  # rows for each item of the space
    kind: str
    width: int  # numbers in a row, with any padding
    tiled: bool  # whether each number of TILE consecutive rows lies together
    varies: bool  # whether derivatives pass through it

    @property
    def is_derivative(self) -> bool:
        return self.name.endswith("'")


class Space(NamedTuple):
    """A list of items. Its tables all have its length, which is a multiple of TILE."""

    name: str
    factor: int = 1

    def times(self, factor: int) -> "Space":
        return Space(self.name, self.factor * factor)

    def table(
        self, name: str, row: T, tiled: bool = False, padded: bool = True, varies: bool = False
    ) -> "Table[T]":
        """`row` is a field, or a named tuple of fields of one kind.

        A `tiled` table is the quicker to go through in order, and a plain one to pick rows from.
        Only one that `varies` has a `derivative` that routines' derivatives use.
        """
        fields = _fields(row)
        (kind,), width = {field.kind for field in fields}, _size(fields)
        assert not (varies and kind == "whole"), "whole numbers have no derivatives"
        if padded and not tiled and width > 2:
            width += -width % QUAD
        return Table(Layout(f"{self.name}.{name}", self.name, self.factor, kind, width, tiled, varies), row)

    def capacity(self) -> Array:
        return capacity_p.bind(space=self)


class Place(NamedTuple):
    """Some neighbouring fields of a table's rows."""

    layout: Layout
    start: int
    shapes: tuple[tuple[int, ...], ...]
    is_whole: bool  # whether nothing else is in the row, so that its padding may be written too

    @property
    def size(self) -> int:
        return _size_of(self.shapes)

    @property
    def derivative(self) -> "Place":
        return self._replace(layout=self.layout._replace(name=self.layout.name + "'", varies=False))


class Table(Generic[T]):
    """`table[i]` is a row. `table.name[i]` is one field of it."""

    def __init__(self, layout: Layout, row: T, start: int | None = None) -> None:
        self._row: Any = row
        self.fields: tuple[str, ...] = () if isinstance(row, Field) else getattr(row, "_fields", ())
        self.place = Place(layout, start or 0, tuple(field.shape for field in _fields(row)), start is None)

    @cached_property
    def derivative(self) -> "Table[T]":
        """Its tangents in forward mode, and its cotangents in reverse."""
        place = self.place.derivative
        return Table(place.layout, self._row, None if place.is_whole else place.start)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self.place == other.place

    def __hash__(self) -> int:
        return hash(self.place)

    def __getattr__(self, name: str) -> "Table[Any]":
        if name.startswith("_") or name not in self.fields:
            raise AttributeError(name)
        position = self.fields.index(name)
        vars(self)[name] = field = Table(self.place.layout, self._row[position], _size(self._row[:position]))
        return field

    def __getitem__(self, index: Any) -> T:
        dtype = dtype_of(self.place.layout.kind, real_type())
        return self.joined(load_p.bind(index, place=self.place, dtype=np.dtype(dtype)))

    def __setitem__(self, index: Any, row: Any) -> None:
        """Of several items that write one row, any one prevails."""
        self._store("set", index, row)

    def add(self, index: Any, row: Any) -> None:
        self._store("add", index, row)

    def lower(self, index: Any, row: Any) -> None:
        self._store("min", index, row)

    def lift(self, index: Any, row: Any) -> None:
        self._store("max", index, row)

    def _store(self, operation: str, index: Any, row: Any) -> None:
        store_p.bind(index, *self.parts(row), place=self.place, operation=operation)

    def parts(self, row: Any) -> list[Any]:
        """A value for each field. One number serves for all."""
        return list(row) if isinstance(row, tuple) else [row] * len(self.place.shapes)

    def joined(self, parts: list[Any]) -> T:
        return parts[0] if isinstance(self._row, Field) else type(self._row)(*parts)


@cache
def _size_of(shapes: tuple[tuple[int, ...], ...]) -> int:
    return sum(map(math.prod, shapes))


def _fields(row: Any) -> list[Field]:
    return [row] if isinstance(row, Field) else list(row)


def _size(fields: Any) -> int:
    return sum(math.prod(field.shape) for field in fields)


def primitive(name: str, results: Any = lambda *_, **__: [], many: bool = True) -> Primitive:
    made = Primitive(name)
    made.multiple_results = many
    made.def_abstract_eval(results)
    return made


INDEX = ShapedArray((), np.dtype(np.int32))
load_p = primitive("load", lambda _, place, dtype: [ShapedArray(shape, dtype) for shape in place.shapes])
store_p = primitive("store")
capacity_p = primitive("capacity", lambda space: INDEX, many=False)
