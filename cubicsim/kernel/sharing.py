"""A loop that threads may share, in native code. Its body is a function of its own, called for each chunk.

The chunks follow from the loop's length alone, and their sums and lists are joined in order. So the results
are the same for any number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from cubicsim.kernel.access import SEAT, Access, Appended
from cubicsim.kernel.instructions import Value, constant
from cubicsim.kernel.tables import TILE

_MOST_CHUNKS = 16
_SHORT = 1500  # instructions: beside so few, the call counts where a loop has only a tile or two
_ZERO, _ONE = constant(0), constant(1)

# Emits the loop over a range, with these for the values that it closes over. Returns its totals.
Loop = Callable[[Access, Value, Value, list[Value]], list[Value]]
_OfChunk = Callable[[Value], Value]


def shared(
    code: Access, bounds: Sequence[Value], in_lanes: bool, given: list[Value], joins: list[str], loop: Loop
) -> list[Value]:
    """`bounds` are the first item, the one past the last, and the fewest that are worth a chunk."""
    first, last, grain = bounds
    start = code.binary("and", first, constant(-TILE)) if in_lanes else first
    size = Value(code.name(), "i32", aligned=in_lanes)  # worked out once the body's lists are known
    chunk = _Chunk(code, loop, [first, last, start, size, *given])
    items = code.binary("sub", last, start)
    is_long = code.binary("ge", items, code.binary("add", grain, grain))
    dealt = partial(_dealt, code, chunk, [first, start, size, grain, items, is_long], in_lanes, joins)
    if not in_lanes or chunk.lists or chunk.instructions > _SHORT:
        return dealt()
    totals = [code.variable(own.kind, own.varying) for own in chunk.totals]
    is_short = code.binary("xor", is_long, constant(1, "i1"))
    for test, emit in (is_long, dealt), (is_short, partial(loop, code, first, last, given)):
        with code.only_if(test.text):
            for total, value in zip(totals, emit(), strict=True):
                code.assign(total, value)
    return [*map(code.read, totals)]


def _dealt(
    code: Access, chunk: "_Chunk", known: list[Value], in_lanes: bool, joins: list[str]
) -> list[Value]:
    (first, start, size, grain, items, is_long), board = known, code.slot(("board", ""), "ptr")
    threads = Value(code.effect(f"load atomic i32, ptr {board} monotonic, align 4"), "i32")
    is_helped = code.binary("gt", threads, _ONE)
    is_summed = any(join == "add" and own.is_real for join, own in zip(joins, chunk.totals, strict=True))
    assert not (is_summed and chunk.lists), "a list with no room for the chunks would change a sum's order"
    wanted = [is_long, *[is_helped] * (not is_summed)]
    wanted += [code.binary("le", items, _room(code, own)) for own in chunk.lists]
    count, length = code.variable("i32", False), code.variable("i32", False)
    code.assign(count, _ONE)
    code.assign(length, code.binary("add", items, constant(TILE)))
    with code.only_if(reduce(partial(code.binary, "and"), wanted).text):
        unit = constant(TILE if in_lanes else 1)
        most = code.binary("min", code.binary("div", items, grain), constant(_MOST_CHUNKS))
        code.assign(length, code.binary("mul", _parts(code, items, code.binary("mul", most, unit)), unit))
        code.assign(count, _parts(code, items, code.read(length)))
    code.lines.append(f"{size.text} = load i32, ptr {length.text}")

    chunks, frame = code.read(count), chunk.framed()
    is_dealt = code.binary("and", code.binary("gt", chunks, _ONE), is_helped)
    with code.only_if(is_dealt.text):
        deal = code.effect(f"load ptr, ptr {code.effect(f'getelementptr i64, ptr {board}, i64 1')}")
        code.call(deal, f"ptr {board}", SEAT, f"ptr {chunk.name}", "ptr %slots", frame, chunks)
    alone = partial(code.call, chunk.name, "ptr %slots", SEAT, frame)
    code.count(code.select(is_dealt, chunks, _ZERO), chunks, alone)

    def offset(k: Value) -> Value:
        return code.binary("sub", code.binary("add", start, code.binary("mul", k, size)), first)

    for field, own in enumerate(chunk.lists, len(joins)):
        _close_up(code, own, chunks, offset, partial(chunk.recorded, field))
    return _joined(code, chunk, chunks, joins)


class _Chunk:
    """The function. It finds what it is given in a frame, and leaves a record of its totals and counts."""

    def __init__(self, outer: Access, loop: Loop, values: list[Value]) -> None:
        code, number = outer.another(), Value("%chunk", "i32")
        self._outer, self._records = outer, Value(outer.name(), "ptr")
        self._passed = list({own.text: own for own in (self._records, *values) if own.known is None}.values())
        self._frame_type = _structure(self._passed)
        inside = {
            own.text: replace(own, text=code.effect(f"load {own.type}, ptr {place}"))
            for k, own in enumerate(self._passed)
            for place in [_field(code, self._frame_type, "%frame", _ZERO, k)]
        }
        first, last, start, size, *given = (inside.get(own.text, own) for own in values)
        begin = code.binary("add", start, code.binary("mul", number, size))
        low, high = (
            code.binary("max", first, begin),
            code.binary("min", last, code.binary("add", begin, size)),
        )
        code.chunk_offset, before = code.binary("sub", low, first), len(code.lines)
        self.totals = loop(code, low, high, given)
        code.lines[before:before] = [f"store i32 0, ptr {own.length.text}" for own in code.appended]

        self._record = [*self.totals, *(code.read(own.length) for own in code.appended)]
        # The padding keeps two threads' records out of one cache line.
        self._record_type, records = _structure(self._record, "[64 x i8]"), inside[self._records.text].text
        for field, value in enumerate(self._record):
            code.lines.append(f"store {value}, ptr {_field(code, self._record_type, records, number, field)}")
        self.instructions = len(code.lines)
        self.name = f"@chunk{len(code.declarations)}"
        code.declarations[code.defined(f"internal ptr {self.name}", "ptr %frame", number)] = None

        outside = {inside[own.text].text: own for own in self._passed}

        def as_given(value: Value) -> Value:
            assert value.known is not None or value.text in outside, "a list must not depend on the item"
            return outside.get(value.text, value)

        self.lists = [own._replace(row=as_given(own.row), start=as_given(own.start)) for own in code.appended]

    def framed(self) -> Value:
        code, frame = self._outer, Value(self._outer.name(), "ptr")
        code.variables += [
            f"{frame.text} = alloca {self._frame_type}, align 64",
            f"{self._records.text} = alloca [{_MOST_CHUNKS} x {self._record_type}], align 64",
        ]
        for k, value in enumerate(self._passed):
            code.lines.append(f"store {value}, ptr {_field(code, self._frame_type, frame.text, _ZERO, k)}")
        return frame

    def recorded(self, field: int, chunk: Value) -> Value:
        like, place = (
            self._record[field],
            _field(self._outer, self._record_type, self._records.text, chunk, field),
        )
        return Value(self._outer.effect(f"load {like.type}, ptr {place}"), like.kind, like.varying)


def _structure(values: list[Value], *more: str) -> str:
    return f"{{{', '.join([*(own.type for own in values), *more])}}}"


def _field(code: Access, type_: str, pointer: str, item: Value, field: int) -> str:
    return code.effect(f"getelementptr {type_}, ptr {pointer}, {item}, i32 {field}")


def _parts(code: Access, whole: Value, part: Value) -> Value:
    return code.binary("div", code.binary("add", whole, code.binary("sub", part, _ONE)), part)


def _room(code: Access, own: Appended) -> Value:
    used = code.intrinsic("sadd.sat", own.start, code.load(own.counter, own.row)[0])
    return code.binary("sub", code.capacity(own.layouts[0].space, own.layouts[0].factor), used)


def _joined(code: Access, chunk: _Chunk, chunks: Value, joins: list[str]) -> list[Value]:
    def join(k: Value) -> None:
        for field, (name, total) in enumerate(zip(joins, totals, strict=True)):
            code.assign(total, code.binary(name, chunk.recorded(field, k), code.read(total)))

    totals = [code.variable(own.kind, own.varying) for own in chunk.totals]
    for field, total in enumerate(totals):
        code.assign(total, chunk.recorded(field, _ZERO))
    code.count(_ONE, chunks, join)
    return [*map(code.read, totals)]


def _close_up(code: Access, own: Appended, chunks: Value, offset: _OfChunk, count: _OfChunk) -> None:
    """Each chunk has written its rows from where they would be if every item before it had written one."""
    (before,), length = code.load(own.counter, own.row), code.variable("i32", False)
    code.assign(length, code.intrinsic("sadd.sat", before, count(_ZERO)))

    def move(k: Value) -> None:
        rows, so_far = count(k), code.read(length)
        source = code.binary("add", own.start, code.binary("add", before, offset(k)))
        code.move_rows(own.layouts, code.binary("add", own.start, so_far), source, rows)
        code.assign(length, code.binary("add", so_far, rows))

    code.count(_ONE, chunks, move)
    code.store(own.counter, own.row, [code.read(length)], "set")
