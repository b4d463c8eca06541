"""A program with its memory, as the host sees it: write tables, run, and read tables."""

import ctypes
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from cubicsim.kernel.compiling import loaded
from cubicsim.kernel.loops import Routine
from cubicsim.kernel.tables import TILE, Layout, Space, Table, dtype_of
from cubicsim.kernel.xla import Traced
from cubicsim.xla import activity

T = TypeVar("T")

_CACHE_LINE = 64
_MOST_NUMBERS = 2**31 - 2**16  # in a table, whose offsets have 32 bits


class Program(NamedTuple):
    main: Routine
    hooks: Mapping[str, Sequence[Routine]]


class Machine(ABC):
    """Tables start as zeros. Each is kept as (rows, width) numbers."""

    def __init__(self, program: Program, real: Any) -> None:
        self.program, self.real = program, real
        self.lengths: dict[str, int] = {}
        self._tables: dict[Layout, Any] = {}
        self._ready: Any = None

    def reserve(self, space: Space, length: int) -> None:
        """Makes a space at least so long. Its tables keep their rows."""
        length = self._rounded(max(-(-length // space.factor), 1))
        if length > self.lengths.get(space.name, 0):
            old = {layout: self._rows(layout) for layout in self._tables if layout.space == space.name}
            self.lengths[space.name], self._ready = length, None
            for layout, rows in old.items():
                del self._tables[layout]
                self._put(layout, 0, rows)

    def write(self, table: Table, rows: Any) -> None:
        """From the first row on. Each field has an array with a row for each, or one number for one row."""
        place, parts = table.place, [np.asarray(part) for part in table.parts(rows)]
        count = max(
            len(part) if part.ndim > len(shape) else 1
            for part, shape in zip(parts, place.shapes, strict=True)
        )
        columns = [
            np.broadcast_to(part, (count, *shape)).reshape(count, int(np.prod(shape)))
            for part, shape in zip(parts, place.shapes, strict=True)
        ]
        self.reserve(Space(place.layout.space, place.layout.factor), count)
        self._put(place.layout, place.start, np.hstack(columns))

    def read(self, table: Table[T], count: int | None = None) -> T:
        """The first rows, which may change when the program next runs."""
        rows, start, parts = self._rows(table.place.layout, count), table.place.start, []
        for shape in table.place.shapes:
            end = start + int(np.prod(shape))
            parts.append(rows[:, start:end].reshape(len(rows), *shape))
            start = end
        return table.joined(parts)

    def signal(self, flag: Table) -> None:
        """From another thread: sets a table's first number, if the running program can see that."""
        return

    def take_over(self, other: "Machine", used: Mapping[Space, int]) -> None:
        """Copies the used rows of a machine that may have another precision."""
        counts = {space.name: count for space, count in used.items()}
        for name, length in other.lengths.items():
            self.reserve(Space(name), length)
        for layout in other._tables:
            self._put(layout, 0, other._rows(layout, counts.get(layout.space)))

    def prepare(self) -> None:
        """Compiles or loads the program, if that is still to do."""
        self._ready = self._ready or self._prepared()

    def run(self) -> None:
        self.prepare()
        self._ready()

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
    def _prepared(self) -> Any: ...


class NativeMachine(Machine):
    """With CUBICSIM_CHECKED set, every index is tested, and a bad one raises IndexError."""

    def __init__(self, program: Program, real: Any, checked: bool | None = None) -> None:
        super().__init__(program, real)
        self._checked = bool(os.environ.get("CUBICSIM_CHECKED")) if checked is None else checked

    def signal(self, flag: Table) -> None:
        if (numbers := self._tables.get(flag.place.layout)) is not None:
            numbers[0, 0] = 1

    def _rounded(self, length: int) -> int:
        return length + -length % TILE

    def _memory(self, layout: Layout) -> np.ndarray:
        """(tiles, TILE, width), however it lies."""
        if layout not in self._tables:
            (rows, width), dtype = self._shape(layout), np.dtype(dtype_of(layout.kind, self.real))
            spare = TILE * width * dtype.itemsize
            size = rows * width * dtype.itemsize
            whole = np.zeros(size + 2 * spare + _CACHE_LINE, np.uint8)
            start = spare + -(whole.ctypes.data + spare) % _CACHE_LINE
            numbers = whole[start : start + size].view(dtype)
            tiles = numbers.reshape(-1, width, TILE).swapaxes(1, 2)
            self._tables[layout] = tiles if layout.tiled else numbers.reshape(-1, TILE, width)
        return self._tables[layout]

    def _rows(self, layout: Layout, count: int | None = None) -> np.ndarray:
        tiles = self._memory(layout)[: None if count is None else -(-count // TILE)]
        return tiles.reshape(-1, layout.width)[:count]

    def _put(self, layout: Layout, start: int, rows: np.ndarray) -> None:
        tiles, (count, width) = self._memory(layout)[:, :, start : start + rows.shape[1]], rows.shape
        full = count // TILE
        tiles[:full] = rows[: full * TILE].reshape(full, TILE, width)
        tiles[full : full + 1, : count % TILE] = rows[full * TILE :]

    def _prepared(self) -> Any:
        kept: list[np.ndarray] = []

        def address_of(words: list[int]) -> int:
            kept.append(np.array([*words, 0], np.uint64))
            return kept[-1].ctypes.data

        @cache
        def linked(routine: Routine) -> tuple[int, int]:
            code = loaded(routine, self.real, self._checked)
            return code.address, address_of([filled(*slot) for slot in code.slots])

        def filled(kind: str, what: Any) -> int:
            if kind == "hook":
                return address_of([word for own in self.program.hooks.get(what, ()) for word in linked(own)])
            return self._memory(what).ctypes.data if kind == "table" else self.lengths.setdefault(what, TILE)

        address, slots = linked(self.program.main)
        return partial(self._call, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address), slots, kept)

    def _call(self, function: Any, slots: int, kept_alive: Any) -> None:
        if fault := function(slots):
            name = next(layout.name for layout, own in self._tables.items() if own.ctypes.data == fault)
            raise IndexError(f"an index is outside the table {name}")


class XlaMachine(Machine):
    """Lengths are compiled in, so they are powers of two."""

    def __init__(self, program: Program, real: Any, device: Any) -> None:
        super().__init__(program, real)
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

    def _prepared(self) -> Any:
        hooks = tuple((name, tuple(routines)) for name, routines in self.program.hooks.items())
        traced = _traced(self.program.main, hooks, self.real)
        layouts = sorted(traced.tables(traced.main[0]))
        shapes = tuple((own.name, self._rows(own).shape, self._rows(own).dtype) for own in layouts)
        program = _compiled(traced, tuple(sorted(self.lengths.items())), shapes, self._device)

        def run() -> None:
            with jax.enable_x64(True):
                self._tables |= jax.device_put({own: self._tables[own] for own in layouts}, self._device)
                written = jax.block_until_ready(program({own.name: self._tables[own] for own in layouts}))
            self._tables |= {own: written[own.name] for own in layouts if own.name in written}

        return run


@cache
def _traced(main: Routine, hooks: Any, real: Any) -> Traced:
    return Traced(main, dict(hooks), real)


@lru_cache(maxsize=4)
def _compiled(traced: Traced, lengths: Any, shapes: Any, device: Any) -> Any:
    activity.announce(True)
    try:
        with jax.enable_x64(True), jax.default_device(device):
            tables = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype in shapes}
            lengths = defaultdict(lambda: TILE, lengths)
            program = jax.jit(lambda tables: traced(lengths, tables)).lower(tables).compile()
    finally:
        activity.announce(False)
    activity.add_compiles(1)
    return program
