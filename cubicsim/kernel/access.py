"""Native code's reads and writes of tables, with an item in each vector lane.

A routine finds its memory through slots: the address of each table, and the length of each space.
Every table has spare rows at each end. Lanes that are off use one before the first, which is another for each
thread, and a full list is written over those after its last.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from cubicsim.kernel.instructions import LANES, Instructions, Value, constant, kind_of
from cubicsim.kernel.loops import neutral
from cubicsim.kernel.tables import QUAD, TILE, Layout, Place, dtype_of

Slot = tuple[str, Any]  # ("table", its layout), ("space", its name), ("hook", its name) or ("board", "")

MOST_THREADS, SEATS = 8, 4  # a thread takes its next seat for each shared loop that it is within
SPARE_ROWS = 4 * SEATS * MOST_THREADS
SEAT = Value("%seat", "i32")


class Appended(NamedTuple):
    """A list that a shared loop adds to."""

    counter: Place
    row: Value
    start: Value
    layouts: list[Layout]
    length: Value  # a variable: of the rows that one chunk has added


class Access(Instructions):
    def __init__(self, real: Any, checked: bool) -> None:
        super().__init__()
        self.real, self.checked = real, checked
        self.slots: dict[Slot, int] = {}
        self.in_lanes = False
        self.mask: Value | None = None  # the lanes that are on, if not all. At least one is.
        self.chunk_offset: Value | None = None  # in an innermost shared loop, the items before this chunk
        self.appended: list[Appended] = []

    def another(self) -> "Access":
        """For a further function of the same routine."""
        made = Access(self.real, self.checked)
        made.slots, made.declarations = self.slots, self.declarations
        return made

    def defined(self, name: str, *arguments: Any) -> str:
        head = f"define {name}({', '.join(map(str, ['ptr %slots', SEAT, *arguments]))}) nounwind {{"
        return "\n".join([head, *self.variables, *self.lines, "ret ptr null", "}"])

    def call(self, function: str, *arguments: Any) -> None:
        fault = self.effect(f"call ptr {function}({', '.join(map(str, arguments))})")
        if self.checked:
            self.leave_if(self.effect(f"icmp ne ptr {fault}, null"), fault)

    def slot(self, slot: Slot, type_: str) -> str:
        place = self.pure(
            f"getelementptr i64, ptr %slots, i64 {self.slots.setdefault(slot, len(self.slots))}"
        )
        return self.pure(f"load {type_}, ptr {place}, !invariant.load !{{}}")

    def capacity(self, space: str, factor: int) -> Value:
        length = Value(self.slot(("space", space), "i32"), "i32", aligned=True)
        return self.binary("mul", length, constant(factor))

    def kind(self, layout: Layout) -> str:
        return kind_of(dtype_of(layout.kind, self.real))

    def within_mask(self, test: Value) -> Value:
        return test if self.mask is None else self.binary("and", self.mask, test)

    @contextmanager
    def masked(self, mask: Value | None) -> Iterator[None]:
        before, self.mask = self.mask, mask
        yield
        self.mask = before

    def where_on(self, value: Value, otherwise: Value) -> Value:
        return value if self.mask is None else self.select(self.mask, value, otherwise)

    def joined(self, reduction: str, x: Value) -> Value:
        """Of the lanes that are on."""
        return self.across(reduction, self.where_on(x, self.neutral(reduction, x.kind)))

    def neutral(self, reduction: str, kind: str) -> Value:
        return constant(neutral(reduction, "int32" if kind == "i32" else "float64"), kind)

    def leave_if(self, test: str, fault: str) -> None:
        """A routine returns null, or in the checked mode the table whose bounds an index broke."""
        leaving, staying = self.name(), self.name()
        self.lines.append(f"br i1 {test}, label {leaving}, label {staying}")
        self.label(leaving)
        self.lines.append(f"ret ptr {fault}")
        self.label(staying)

    def check(self, layout: Layout, row: Value, beyond: str = "ge") -> None:
        if self.checked:
            past = self.binary(beyond, row, self.capacity(layout.space, layout.factor))
            outside = self.binary("or", self.binary("lt", row, constant(0)), past)
            self.leave_if(self.any(self.within_mask(outside)), self.slot(("table", layout), "ptr"))

    def load(self, place: Place, row: Value) -> list[Value]:
        layout, kind = place.layout, self.kind(place.layout)
        self.check(layout, row)
        columns = range(place.start, place.start + place.size)
        if not row.varying or _is_tile(layout, row):
            start, like = self._start(layout, row.first or row), Value("", kind, row.varying)
            texts = (self._load(like.type, self._column(layout, start, column)) for column in columns)
            return [Value(text, kind, row.varying) for text in texts]
        starts, values = self._starts(layout, row), {}
        for group in _groups(layout, columns, 2):
            places = [self._column(layout, start, group[0]) for start in starts]
            if len(group) == 1:
                values[group[0]] = self.gathered([Value(self._load(kind, own), kind) for own in places])
                continue
            # Whole rows, transposed, are quicker than the processor's own gather.
            quads = [self._load(f"<{QUAD} x {kind}>", own) for own in places]
            pairs = [self.shuffle(quads[k], quads[k + QUAD], QUAD, kind, range(TILE)) for k in range(QUAD)]
            for column, text in zip(group, self._transposed(pairs, kind), strict=True):
                values[column] = Value(text, kind, True)
        return [values[column] for column in columns]

    def store(self, place: Place, row: Value, values: Sequence[Value], operation: str) -> None:
        self.check(place.layout, row)
        self._store(place, row, values, operation)

    def _store(self, place: Place, row: Value, values: Sequence[Value], operation: str) -> None:
        layout, kind = place.layout, self.kind(place.layout)
        by_column = dict(enumerate((self.convert(value, kind) for value in values), place.start))
        if self.in_lanes and not row.varying and operation != "set":
            by_column = {column: self.joined(operation, value) for column, value in by_column.items()}
        if _is_tile(layout, row) or not any(x.varying for x in (row, *by_column.values())):
            start = self._start(layout, row.first or row)
            for column, value in by_column.items():
                value = self.spread(value) if row.varying else value
                self._update(self._column(layout, start, column), value, operation)
            return
        if place.is_whole:
            by_column |= dict.fromkeys(range(place.size, layout.width), constant(0, kind))
        starts = self._starts(layout, row)
        for group in _groups(layout, list(by_column), QUAD if operation in ("set", "add") else QUAD + 1):
            if len(group) == 1:
                for lane, start in enumerate(starts):
                    own = self.lane(by_column[group[0]], lane)
                    self._update(self._column(layout, start, group[0]), own, operation)
                continue
            pairs = self._transposed([self.spread(by_column[column]).text for column in group], kind)
            for lane, start in enumerate(starts):
                half, quad = lane // QUAD * QUAD, f"<{QUAD} x {kind}>"
                text = self.shuffle(pairs[lane % QUAD], "poison", TILE, kind, range(half, half + QUAD))
                address = self._column(layout, start, group[0])
                if operation == "add":
                    adding = "add" if kind == "i32" else "fadd"
                    text = self.effect(f"{adding} {quad} {text}, {self._load(quad, address)}")
                self.lines.append(f"store {quad} {text}, ptr {address}, align 4")

    def claim(self, place: Place, row: Value, amount: Value) -> Value:
        self.check(place.layout, row)
        if not self.in_lanes:  # a shared loop may hold this one
            address = self._column(place.layout, self._start(place.layout, row), place.start)
            return Value(self.effect(f"atomicrmw add ptr {address}, {amount} monotonic"), "i32")
        before = []
        for lane, start in enumerate(self._starts(place.layout, row)):
            address = self._column(place.layout, start, place.start)
            before.append(Value(self._load("i32", address), "i32"))
            self._update(address, self.binary("add", before[-1], self.lane(amount, lane)), "set")
        return self.gathered(before)

    def append(
        self, wanted: Value, counter: Place, row: Value, start: Value, rows: list[tuple[Place, list[Value]]]
    ) -> None:
        """Without a branch, which could seldom be foreseen."""
        assert not (row.varying or start.varying), "a list must be the same for all the items of a loop"
        if not self.in_lanes:
            wanted = self.binary("and", wanted, self.binary("eq", LANES, constant(0)))
        wanted, (before,) = self.spread(self.within_mask(wanted)), self.load(counter, row)
        bits = self.pure(f"zext i{TILE} {self.bits(wanted)} to i32")
        added = self.intrinsic("ctpop", Value(bits, "i32"))
        # A count that wrapped round would pass for one that fits.
        if self.chunk_offset is None:
            self._store(counter, row, [self.intrinsic("sadd.sat", before, added)], "set")
        else:
            assert all(own.counter != counter for own in self.appended), "one statement for each list"
            count = self.variable("i32", False)
            self.appended.append(Appended(counter, row, start, [own.layout for own, _ in rows], count))
            self.assign(count, self.binary("add", so_far := self.read(count), added))
            before = self.intrinsic("sadd.sat", before, self.binary("add", self.chunk_offset, so_far))
        for place, values in rows:
            layout = place.layout
            end = self.capacity(layout.space, layout.factor)
            first = self.binary("min", self.intrinsic("sadd.sat", start, before), end)
            self.check(layout, first, "gt")
            if layout.width > 1:
                lower = self.binary("and", Value(bits, "i32"), _LOWER_LANES)
                with self.masked(wanted):
                    self._store(
                        place, self.binary("add", first, self.intrinsic("ctpop", lower)), values, "set"
                    )
                continue
            value = self.spread(self.convert(values[0], self.kind(layout)))
            packed = self.pure(
                f"call {value.type} @llvm.experimental.vector.compress"
                f"({value}, {wanted}, {value.type} poison)"
            )
            target, used = self._start(layout, first), self.binary("lt", LANES, added)
            self.lines.append(f"call void @llvm.masked.store({value.type} {packed}, ptr {target}, {used})")

    def move_rows(self, layouts: list[Layout], target: Value, source: Value, count: Value) -> None:
        for layout in layouts:
            assert not layout.tiled
            row_bytes = layout.width * (8 if self.kind(layout) == "double" else 4)
            size = self.effect(f"mul i64 {self.effect(f'sext {count} to i64')}, {row_bytes}")
            ends = ", ".join(f"ptr {self._start(layout, own)}" for own in (target, source))
            self.lines.append(f"call void @llvm.memmove({ends}, i64 {size}, i1 false)")

    def _update(self, address: str, value: Value, operation: str) -> None:
        if operation != "set" or (value.varying and self.mask):
            old = Value(self._load(value.type, address), value.kind, value.varying)
            value = value if operation == "set" else self.binary(operation, old, value)
            value = self.where_on(value, old) if value.varying else value
        self.lines.append(f"store {value}, ptr {address}, align 4")

    def _load(self, type_: str, address: str) -> str:
        return self.effect(f"load {type_}, ptr {address}, align 4")

    def _offset(self, layout: Layout, row: Value) -> Value:
        """In rows; or, in a tiled table, in numbers."""
        if not layout.tiled:
            return row
        tile = self.binary("mul", self.binary("and", row, constant(-TILE)), constant(layout.width))
        return tile if row.aligned else self.binary("add", tile, self.binary("and", row, constant(TILE - 1)))

    def _address(self, layout: Layout, offset: Value) -> str:
        unit = self.kind(layout) if layout.tiled else f"[{layout.width} x {self.kind(layout)}]"
        table = self.slot(("table", layout), "ptr")
        return self.pure(f"getelementptr {unit}, ptr {table}, i64 {self.pure(f'sext {offset} to i64')}")

    def _start(self, layout: Layout, row: Value) -> str:
        return self._address(layout, self._offset(layout, row))

    def _starts(self, layout: Layout, row: Value) -> list[str]:
        if row.first and self.mask is None and not layout.tiled:
            first, unit = self._start(layout, row.first), f"[{layout.width} x {self.kind(layout)}]"
            return [self.pure(f"getelementptr {unit}, ptr {first}, i64 {lane}") for lane in range(TILE)]
        spare = self.binary("mul", self.binary("and", SEAT, constant(-SEATS)), constant(-4))
        offsets = self._offset(layout, self.where_on(row, self.binary("sub", spare, constant(1))))
        return [self._address(layout, self.lane(offsets, lane)) for lane in range(TILE)]

    def _column(self, layout: Layout, start: str, column: int) -> str:
        offset = column * (TILE if layout.tiled else 1)
        return self.pure(f"getelementptr {self.kind(layout)}, ptr {start}, i64 {offset}") if column else start

    def _transposed(self, four: list[str], kind: str) -> list[str]:
        """Each half of four vectors, as a matrix of 4 by 4."""

        def mixed(a: str, b: str, picks: list[int]) -> str:
            both = [half + pick % QUAD + TILE * (pick // QUAD) for half in (0, QUAD) for pick in picks]
            return self.shuffle(a, b, TILE, kind, both)

        a, b, c, d = (mixed(x, y, p) for x, y in (four[:2], four[2:]) for p in ([0, 4, 1, 5], [2, 6, 3, 7]))
        return [mixed(x, y, p) for x, y in ((a, c), (b, d)) for p in ([0, 1, 4, 5], [2, 3, 6, 7])]


_LOWER_LANES = Value(f"<{', '.join(f'i32 {(1 << k) - 1}' for k in range(TILE))}>", "i32", True)


def _is_tile(layout: Layout, row: Value) -> bool:
    return row.first is not None and (layout.tiled or layout.width == 1)


def _groups(layout: Layout, columns: Sequence[int], least: int) -> Iterator[Sequence[int]]:
    """Each quad that holds at least so many of the columns, and the other columns singly."""
    for first in sorted({column - column % QUAD for column in columns}):
        quad = range(first, first + QUAD)
        own = [column for column in columns if column in quad]
        if len(own) >= least and not layout.tiled and quad[-1] < layout.width:
            yield quad
        else:
            yield from ([column] for column in own)
