"""LLVM instructions, as text, on numbers that are the same in all vector lanes or differ among them.

Nothing is reordered, so that double-floats and bounds on rounding hold. A product may fuse with a sum.
"""

import operator
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cubicsim.kernel.tables import TILE

_DTYPES = {"float": np.float32, "double": np.float64, "i32": np.int32, "i1": np.bool_}
_ARITHMETIC = {  # on reals, on whole numbers, and on constants
    "add": ("fadd", "add", operator.add),
    "sub": ("fsub", "sub", operator.sub),
    "mul": ("fmul", "mul", operator.mul),
    "div": ("fdiv", "sdiv", None),
    "rem": ("frem", "srem", None),
    "and": ("", "and", operator.and_),
    "or": ("", "or", operator.or_),
    "xor": ("", "xor", operator.xor),
    "shift_left": ("", "shl", None),
    "shift_right_arithmetic": ("", "ashr", None),
    "shift_right_logical": ("", "lshr", None),
}
_COMPARISONS = {
    "lt": ("olt", "slt"),
    "le": ("ole", "sle"),
    "gt": ("ogt", "sgt"),
    "ge": ("oge", "sge"),
    "eq": ("oeq", "eq"),
    "ne": ("une", "ne"),
}
BINARY = {*_ARITHMETIC, *_COMPARISONS, "min", "max"}


@dataclass(slots=True, eq=False)
class Value:
    text: str
    kind: str  # a key of _DTYPES
    varying: bool = False  # from lane to lane
    known: Any = None  # the number, if it is a constant
    # Only these two facts let a tile be read at once, so no read can be out of line.
    aligned: bool = False  # whether it is known to be a multiple of TILE
    first: "Value | None" = None  # if the lanes count up from an aligned number

    @property
    def type(self) -> str:
        return f"<{TILE} x {self.kind}>" if self.varying else self.kind

    @property
    def is_real(self) -> bool:
        return self.kind in ("float", "double")

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def kind_of(dtype: Any) -> str:
    dtype = np.dtype(dtype)
    if dtype.kind == "i":
        return "i32"
    for kind, own in _DTYPES.items():
        if dtype == own:
            return kind
    raise NotImplementedError(f"numbers of type {dtype}")


def constant(number: Any, kind: str = "i32") -> Value:
    known = _DTYPES[kind](number)
    if kind in ("float", "double"):
        return Value("0x" + struct.pack(">d", known).hex(), kind, known=known)
    return Value(str(int(known)), kind, known=known, aligned=int(known) % TILE == 0)


LANES = Value(f"<{', '.join(f'i32 {k}' for k in range(TILE))}>", "i32", True, first=constant(0))


class Instructions:
    """Of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: list[str] = []
        self.declarations: dict[str, None] = {}
        self._names = 0
        self._seen: ChainMap[str, str] = ChainMap()

    def name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def effect(self, text: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def pure(self, text: str) -> str:
        for seen in self._seen.maps:
            if text in seen:
                return seen[text]
        name = self._seen[text] = self.effect(text)
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may be skipped, whose results later code must not share."""
        self._seen = self._seen.new_child()
        yield
        self._seen = self._seen.parents

    def label(self, name: str) -> None:
        self.lines.append(f"{name[1:]}:")

    @contextmanager
    def only_if(self, test: str) -> Iterator[None]:
        inside, after = self.name(), self.name()
        self.lines.append(f"br i1 {test}, label {inside}, label {after}")
        self.label(inside)
        with self.scope():
            yield
        self.lines.append(f"br label {after}")
        self.label(after)

    def repeat(self, test: Callable[[], str], turn: Callable[[], None]) -> None:
        head, body, end = self.name(), self.name(), self.name()
        self.lines.append(f"br label {head}")
        self.label(head)
        with self.scope():
            going = test()
            self.lines.append(f"br i1 {going}, label {body}, label {end}")
            self.label(body)
            turn()
        self.lines.append(f"br label {head}")
        self.label(end)

    def count(self, first: Value, last: Value, turn: Callable[[Value], None], stride: int = 1) -> None:
        def step() -> None:
            turn(now := self.read(cursor))
            self.assign(cursor, self.binary("add", now, constant(stride)))

        cursor = self.variable("i32", False)
        self.assign(cursor, first)
        self.repeat(lambda: self.binary("lt", self.read(cursor), last).text, step)

    def variable(self, kind: str, varying: bool) -> Value:
        """A place on the stack, which LLVM turns into registers."""
        made = Value(self.name(), kind, varying)
        self.variables.append(f"{made.text} = alloca {made.type}")
        return made

    def assign(self, variable: Value, value: Value) -> None:
        self.lines.append(f"store {self.spread(value) if variable.varying else value}, ptr {variable.text}")

    def read(self, variable: Value) -> Value:
        return replace(variable, text=self.effect(f"load {variable.type}, ptr {variable.text}"))

    def shuffle(self, a: str, b: str, width: int, kind: str, picks: Sequence[int]) -> str:
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        vector = f"<{width} x {kind}>"
        return self.pure(f"shufflevector {vector} {a}, {vector} {b}, <{len(picks)} x i32> <{mask}>")

    def spread(self, x: Value) -> Value:
        if x.varying:
            return x
        if x.known is not None:
            return Value(f"splat ({x})", x.kind, True)
        one = self.pure(f"insertelement <1 x {x.kind}> poison, {x}, i32 0")
        return Value(self.shuffle(one, "poison", 1, x.kind, [0] * TILE), x.kind, True)

    def lane(self, x: Value, number: int) -> Value:
        return Value(self.pure(f"extractelement {x}, i32 {number}"), x.kind) if x.varying else x

    def gathered(self, lanes: Sequence[Value]) -> Value:
        made = Value("poison", lanes[0].kind, True)
        for number, own in enumerate(lanes):
            made = replace(made, text=self.pure(f"insertelement {made}, {own}, i32 {number}"))
        return made

    def alike(self, *values: Value) -> Sequence[Value]:
        return [self.spread(x) for x in values] if any(x.varying for x in values) else values

    def binary(self, operation: str, a: Value, b: Value) -> Value:
        if operation in ("min", "max"):
            if a.kind == "i1":  # LLVM's true is negative
                return self.binary("and" if operation == "min" else "or", a, b)
            return self._extreme("lt" if operation == "min" else "gt", a, b)
        if simpler := self._simplified(operation, a, b):
            return simpler
        if operation in _COMPARISONS:
            x, y = self.alike(a, b)
            test = f"{'fcmp' if a.is_real else 'icmp'} {_COMPARISONS[operation][not a.is_real]}"
            return Value(self.pure(f"{test} {x}, {y.text}"), "i1", x.varying)
        if not a.is_real and operation in ("div", "rem") and b.known in (None, 0, -1):
            return self._guarded_division(operation, a, b)
        if operation.startswith("shift") and b.known is None:
            raise NotImplementedError("a shift by a number that is not constant")
        made = self._arithmetic(operation, a, b)
        return made if a.kind != "i32" else self._with_facts(operation, a, b, made)

    def _arithmetic(self, operation: str, a: Value, b: Value) -> Value:
        a, b = self.alike(a, b)
        name = _ARITHMETIC[operation][0] + " contract" if a.is_real else _ARITHMETIC[operation][1]
        return Value(self.pure(f"{name} {a}, {b.text}"), a.kind, a.varying)

    def _simplified(self, operation: str, a: Value, b: Value) -> Value | None:
        """0·x stays for reals, since it would hide a NaN."""
        if a.known is not None and b.known is not None:
            if operation in _COMPARISONS:
                return constant(getattr(operator, operation)(a.known, b.known), "i1")
            if fold := _ARITHMETIC[operation][2]:
                with np.errstate(all="ignore"):
                    return constant(fold(a.known, b.known), a.kind)
        unit = {"add": 0, "sub": 0, "mul": 1, "div": 1, "or": 0, "and": 1 if a.kind == "i1" else -1}
        if operation in unit and b.known == unit[operation]:
            return a
        if operation in ("add", "mul", "or", "and") and a.known == unit[operation]:
            return b
        if a.first and operation == "shift_right_arithmetic" and b.known is not None and 1 << b.known >= TILE:
            return self.binary(operation, a.first, b)
        if a.first and operation == "and" and (b.aligned or b.known == TILE - 1):
            return self.binary(operation, a.first, b) if b.aligned else LANES
        return None

    def _with_facts(self, operation: str, a: Value, b: Value, made: Value) -> Value:
        if operation == "add" and b.first:
            a, b = b, a
        if operation in ("add", "sub") and a.first and b.aligned:
            made.first = self.binary(operation, a.first, b)
        elif not made.varying:
            made.aligned = (operation in ("add", "sub") and a.aligned and b.aligned) or (
                operation in ("mul", "and") and (a.aligned or b.aligned)
            )
        return made

    def _guarded_division(self, operation: str, a: Value, b: Value) -> Value:
        """As XLA's. The processor's own would end the process at a zero or an overflow."""
        by_zero, negating = (self.binary("eq", b, constant(number)) for number in (0, -1))
        made = self._arithmetic(
            operation, a, self.select(self.binary("or", by_zero, negating), constant(1), b)
        )
        made = self.select(negating, self.binary("sub", constant(0), made), made)
        return self.select(by_zero, constant(-1) if operation == "div" else a, made)

    def _extreme(self, comparison: str, a: Value, b: Value) -> Value:
        """A NaN prevails, as in JAX."""
        if b.known is not None:
            a, b = b, a
        chosen = self.select(self.binary(comparison, a, b), a, b)
        return self.select(self.binary("ne", a, a), a, chosen) if a.is_real else chosen

    def select(self, test: Value, a: Value, b: Value) -> Value:
        if test.known is not None or a is b:
            return a if test.known else b
        x, y = self.alike(test, a, b)[1:]
        aligned = a.aligned and b.aligned and not test.varying
        return Value(self.pure(f"select {test}, {x}, {y}"), a.kind, x.varying, aligned=aligned)

    def negated(self, x: Value) -> Value:
        if x.known is not None:
            return constant(-x.known, x.kind)
        if not x.is_real:
            return self.binary("sub", constant(0), x)
        return Value(self.pure(f"fneg {x}"), x.kind, x.varying)

    def intrinsic(self, name: str, *values: Value) -> Value:
        first, *_ = values = tuple(self.alike(*values))
        text = self.pure(f"call {first.type} @llvm.{name}({', '.join(map(str, values))})")
        return Value(text, first.kind, first.varying)

    def from_libm(self, name: str, x: Value) -> Value:
        """A function that LLVM does not know, a lane at a time."""
        if x.varying:
            return self.gathered([self.from_libm(name, self.lane(x, lane)) for lane in range(TILE)])
        head = f"{x.kind} @{name}{'f' * (x.kind == 'float')}"
        self.declarations[f"declare {head}({x.kind}) nounwind willreturn memory(none)"] = None
        return Value(self.pure(f"call {head}({x})"), x.kind)

    def convert(self, x: Value, kind: str) -> Value:
        if x.kind == kind:
            return x
        if x.known is not None and not (x.is_real and kind == "i32"):
            return constant(x.known, kind)
        if kind == "i1":
            return self.binary("ne", x, constant(0, x.kind))
        made = Value("", kind, x.varying)
        if x.is_real and kind == "i32":
            return replace(made, text=self.pure(f"call {made.type} @llvm.fptosi.sat({x})"))
        casts = {"i1": "zext" if kind == "i32" else "uitofp", "i32": "sitofp", "float": "fpext"}
        return replace(made, text=self.pure(f"{casts.get(x.kind, 'fptrunc')} {x} to {made.type}"))

    def bits(self, test: Value) -> str:
        return self.pure(f"bitcast {self.spread(test)} to i{TILE}")

    def any(self, test: Value) -> str:
        return self.pure(f"icmp ne i{TILE} {self.bits(test)}, 0") if test.varying else test.text

    def across(self, reduction: str, x: Value) -> Value:
        """Joins the lanes, always in the same order."""
        if reduction == "or":
            return Value(self.any(x), "i1")
        x, stride = self.spread(x), TILE // 2
        while stride:
            swapped = self.shuffle(x.text, "poison", TILE, x.kind, [k ^ stride for k in range(TILE)])
            x, stride = self.binary(reduction, x, Value(swapped, x.kind, True)), stride // 2
        return self.lane(x, 0)
