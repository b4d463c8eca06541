"""Routines with their memory, as the host sees them: write tables, run, and read tables."""

import ctypes
import math
import mmap
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.kernel.access import SPARE_ROWS
from cubicsim.kernel.compiling import loaded
from cubicsim.kernel.loops import Routine
from cubicsim.kernel.tables import TILE, Layout, Space, Table, dtype_of
from cubicsim.kernel.threads import Board
from cubicsim.kernel.xla import Traced
from cubicsim.xla import kept

T = TypeVar("T")

_CACHE_LINE = 64
_MAPPED = range(1 << 20, 1 << 25)  # bytes: the C library may clear so many at once, though few get used
_MOST_NUMBERS = 2**31 - 2**16  # in a table, whose offsets have 32 bits


Hooks = Mapping[str, Sequence[Routine]]


class Machine(ABC):
    """Tables start as zeros. Each is kept as (rows, width) numbers."""

    def __init__(self, hooks: Hooks, real: Any) -> None:
        self.hooks, self.real = hooks, real
        self.lengths: dict[str, int] = {}
        self._tables: dict[Layout, Any] = {}
        self._ready: dict[Routine, Callable[[], None]] = {}

    def reserve(self, space: Space, length: int) -> None:
        """Makes a space at least so long. Its tables keep their rows."""
        length = self._rounded(max(-(-length // space.factor), 1))
        if length > self.lengths.get(space.name, 0):
            old = {layout: self._rows(layout) for layout in self._tables if layout.space == space.name}
            self.lengths[space.name], self._ready = length, {}
            for layout, rows in old.items():
                del self._tables[layout]
                self._put(layout, 0, rows)

    def write(self, table: Table, rows: Any) -> None:
        """From the first row on. Each field has an array with a row for each, or one number for one row."""
        self.put(table, rows_of(table, rows))

    def read(self, table: Table[T], count: int | None = None) -> T:
        """The first rows, which may change when a routine next runs."""
        return fields_of(table, self.get(table, count))

    def put(self, table: Table, rows: np.ndarray) -> None:
        """As `write`, with the fields side by side."""
        layout = table.place.layout
        if len(rows) > self.lengths.get(layout.space, 0) * layout.factor:
            self.reserve(Space(layout.space, layout.factor), len(rows))
        self._put(layout, table.place.start, rows)

    def get(self, table: Table, count: int | None = None) -> np.ndarray:
        place = table.place
        return self._rows(place.layout, count)[:, place.start : place.start + place.size]

    def signal(self, flag: Table) -> None:
        """From another thread: sets a table's first number, if the running program can see that."""
        return

    def take_over(self, other: "Machine", used: Mapping[Space, int]) -> None:
        """Copies the used rows of a machine that may have another precision."""
        counts = {space.name: count for space, count in used.items()}
        for name, length in other.lengths.items():
            self.reserve(Space(name), length)
        with np.errstate(over="ignore"):  # a bound of next to infinity
            for layout in other._tables:
                self._put(layout, 0, other._rows(layout, counts.get(layout.space)))

    def prepare(self, routine: Routine) -> Callable[[], None]:
        """Compiles or loads it, if that is still to do."""
        if routine not in self._ready:
            self._ready[routine] = self._prepared(routine)
        return self._ready[routine]

    def run(self, routine: Routine) -> None:
        self.prepare(routine)()

    def derivatives(self, used: Mapping[Space, int]) -> dict[Layout, np.ndarray]:
        """A copy of those that the routines prepared so far have, with only the used rows of some spaces."""
        counts = {space.name: count for space, count in used.items()}
        return {
            own: self._rows(own, counts.get(own.space)).copy() for own in self._tables if own.is_derivative
        }

    def put_all(self, copies: Mapping[Layout, np.ndarray]) -> None:
        for layout, rows in copies.items():
            self._put(layout, 0, rows)

    def clear_derivatives(self) -> None:
        self.put_all({own: np.broadcast_to(0, self._shape(own)) for own in self._tables if own.is_derivative})

    def _shape(self, layout: Layout) -> tuple[int, int]:
        rows = self.lengths.setdefault(layout.space, TILE) * layout.factor
        if rows * layout.width > _MOST_NUMBERS:
            raise MemoryError(f"the table {layout.name} cannot hold {rows:,} rows")
        return rows, layout.width

    @abstractmethod
    def _rounded(self, length: int) -> int: ...

    @abstractmethod
    def _rows(self, layout: Layout, count: int | None = None) -> np.ndarray: ...

    @abstractmethod
    def _put(self, layout: Layout, start: int, rows: np.ndarray) -> None: ...

    @abstractmethod
    def _prepared(self, routine: Routine) -> Any: ...


class NativeMachine(Machine):
    """With CUBICSIM_CHECKED set, every index is tested, and a bad one raises IndexError."""

    def __init__(self, hooks: Hooks, real: Any, checked: bool | None = None, threads: int = 1) -> None:
        super().__init__(hooks, real)
        self._checked = bool(os.environ.get("CUBICSIM_CHECKED")) if checked is None else checked
        self._board, self._threads = Board(), threads

    def signal(self, flag: Table) -> None:
        if (numbers := self._tables.get(flag.place.layout)) is not None:
            numbers.flat[0] = 1

    def _rounded(self, length: int) -> int:
        return length + -length % TILE

    def _memory(self, layout: Layout) -> np.ndarray:
        """(rows, width); or of a tiled table (tiles, TILE, width), however that lies."""
        if layout not in self._tables:
            (rows, width), dtype = self._shape(layout), np.dtype(dtype_of(layout.kind, self.real))
            spare = SPARE_ROWS * width * dtype.itemsize
            size = rows * width * dtype.itemsize
            whole = _zeros(spare + size + TILE * width * dtype.itemsize + _CACHE_LINE)
            start = spare + -(whole.ctypes.data + spare) % _CACHE_LINE
            numbers = whole[start : start + size].view(dtype)
            self._tables[layout] = (
                numbers.reshape(-1, width, TILE).swapaxes(1, 2)
                if layout.tiled
                else numbers.reshape(-1, width)
            )
        return self._tables[layout]

    def _rows(self, layout: Layout, count: int | None = None) -> np.ndarray:
        if not layout.tiled:
            return self._memory(layout)[:count]
        tiles = self._memory(layout)[: None if count is None else -(-count // TILE)]
        return tiles.reshape(-1, layout.width)[:count]

    def _put(self, layout: Layout, start: int, rows: np.ndarray) -> None:
        if not layout.tiled:
            self._memory(layout)[: len(rows), start : start + rows.shape[1]] = rows
            return
        tiles, (count, width) = self._memory(layout)[:, :, start : start + rows.shape[1]], rows.shape
        full = count // TILE
        tiles[:full] = rows[: full * TILE].reshape(full, TILE, width)
        tiles[full : full + 1, : count % TILE] = rows[full * TILE :]

    def _prepared(self, routine: Routine) -> Any:
        alive: list[np.ndarray] = []

        def address_of(words: list[int]) -> int:
            alive.append(np.array([*words, 0], np.uint64))
            return alive[-1].ctypes.data

        @cache
        def linked(own: Routine) -> tuple[int, int]:
            code = loaded(own, self.real, self._checked)
            return code.address, address_of([filled(*slot) for slot in code.slots])

        @cache
        def filled(kind: str, what: Any) -> int:
            if kind == "board":
                return self._board.address
            if kind == "hook":
                return address_of([word for own in self.hooks.get(what, ()) for word in linked(own)])
            return self._memory(what).ctypes.data if kind == "table" else self.lengths.setdefault(what, TILE)

        address, slots = linked(routine)
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32)(address)
        return partial(self._call, function, slots, alive)

    def _call(self, function: Any, slots: int, kept_alive: Any) -> None:
        with self._board.helped(self._threads):
            fault = function(slots, 0)
        if fault:
            name = next(layout.name for layout, own in self._tables.items() if own.ctypes.data == fault)
            raise IndexError(f"an index is outside the table {name}")


class XlaMachine(Machine):
    """Lengths are compiled in, so they are powers of two."""

    def __init__(self, hooks: Hooks, real: Any, device: Any) -> None:
        super().__init__(hooks, real)
        self._device = device

    def _rounded(self, length: int) -> int:
        return max(TILE, 1 << (length - 1).bit_length())

    def _rows(self, layout: Layout, count: int | None = None) -> np.ndarray:
        if layout not in self._tables:
            self._tables[layout] = np.zeros(self._shape(layout), dtype_of(layout.kind, self.real))
        return np.asarray(self._tables[layout])[:count]

    def _put(self, layout: Layout, start: int, rows: np.ndarray) -> None:
        table = self._rows(layout).copy()
        table[: len(rows), start : start + rows.shape[1]] = rows
        self._tables[layout] = table

    def _prepared(self, routine: Routine) -> Any:
        traced = traced_with(routine, self.hooks, self.real)
        layouts = sorted(traced.tables(traced.main[0]))
        shapes = tuple((own.name, self._rows(own).shape, self._rows(own).dtype) for own in layouts)
        program = _compiled(traced, tuple(sorted(self.lengths.items())), shapes, self._device)

        def run() -> None:
            with jax.enable_x64(True):
                self._tables |= jax.device_put({own: self._tables[own] for own in layouts}, self._device)
                written = jax.block_until_ready(program({own.name: self._tables[own] for own in layouts}))
            self._tables |= {own: written[own.name] for own in layouts if own.name in written}

        return run


class InlineMachine(Machine):
    """Its tables may be traced, and running a routine adds it to the program that JAX is tracing."""

    def repeat(self, going: Callable[[], Any], body: Callable[[], None], *routines: Routine) -> None:
        """A loop, whose body may run these routines."""

        def goes_on(tables: dict[Layout, Any]) -> Any:
            self._tables = tables
            return going()

        def turn(tables: dict[Layout, Any]) -> dict[Layout, Any]:
            self._tables = tables
            body()
            return self._tables

        for routine in routines:
            self._arguments(traced_with(routine, self.hooks, self.real))
        self._tables = jax.lax.while_loop(goes_on, turn, self._tables)

    def _rounded(self, length: int) -> int:
        return length + -length % TILE

    def _rows(self, layout: Layout, count: int | None = None) -> Any:
        if layout not in self._tables:
            self._tables[layout] = jnp.zeros(self._shape(layout), dtype_of(layout.kind, self.real))
        return self._tables[layout][:count]

    def _put(self, layout: Layout, start: int, rows: Any) -> None:
        table = self._rows(layout)
        self._tables[layout] = jax.lax.dynamic_update_slice(table, rows.astype(table.dtype), (0, start))

    def _arguments(self, traced: Traced) -> dict[Layout, Any]:
        return {own: self._rows(own) for own in sorted(traced.tables(traced.main[0]))}

    def _prepared(self, routine: Routine) -> Any:
        def run() -> None:
            tables = self._arguments(traced := traced_with(routine, self.hooks, self.real))
            written = traced(
                defaultdict(lambda: TILE, self.lengths), {own.name: rows for own, rows in tables.items()}
            )
            self._tables |= {own: written[own.name] for own in tables if own.name in written}

        return run


def _zeros(size: int) -> np.ndarray:
    """Bytes that cost nothing until they are used."""
    if size not in _MAPPED:
        return np.zeros(size, np.uint8)
    try:
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    except OSError as error:
        raise MemoryError(error.strerror) from None


def rows_of(table: Table, fields: Any, xp: Any = np) -> Any:
    """A table's fields side by side. Each is an array with a row for each, or one number for one row."""
    parts, shapes = [xp.asarray(part) for part in table.parts(fields)], table.place.shapes
    count = max(len(part) if part.ndim > len(shape) else 1 for part, shape in zip(parts, shapes, strict=True))

    def column(part: Any, shape: tuple[int, ...]) -> Any:
        is_whole = part.shape == (count, *shape) or (count == 1 and part.shape == shape)
        return (part if is_whole else xp.broadcast_to(part, (count, *shape))).reshape(count, math.prod(shape))

    columns = list(map(column, parts, shapes))
    return xp.hstack(columns) if len(columns) > 1 else columns[0]


def fields_of(table: Table[T], rows: Any) -> T:
    """The reverse of `rows_of`. The rows may have more axes before them."""
    start, parts = 0, []
    for shape in table.place.shapes:
        end = start + math.prod(shape)
        parts.append(rows[..., start:end].reshape(*rows.shape[:-1], *shape))
        start = end
    return table.joined(parts)


def traced_with(routine: Routine, hooks: Hooks, real: Any) -> Traced:
    return _traced(routine, tuple((name, tuple(routines)) for name, routines in hooks.items()), real)


@cache
def _traced(main: Routine, hooks: Any, real: Any) -> Traced:
    return Traced(main, dict(hooks), real)


@lru_cache(maxsize=32)
def _compiled(traced: Traced, lengths: Any, shapes: Any, device: Any) -> Any:
    with jax.enable_x64(True), jax.default_device(device):
        tables = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype in shapes}
        lengths = defaultdict(lambda: TILE, lengths)
        return kept.compiled(jax.jit(lambda tables: traced(lengths, tables)).lower(tables), device)
