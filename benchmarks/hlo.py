"""Reads a compiled program's text: each instruction's phase, and an estimate of its work."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

OTHER = "other"

_COMPUTATION = re.compile(r"(?:ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][a-z0-9-]*)\(([^)]*)\)(.*)")
_ARRAY = re.compile(r"([a-z]+)(\d*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")
_CONTROL = {"while", "conditional", "call"}
_READS_PART = {"slice", "dynamic-slice", "gather"}
_ARITHMETIC = {
    *("add", "subtract", "multiply", "divide", "negate", "abs", "minimum", "maximum", "sqrt", "rsqrt"),
    *("power", "exponential", "log", "log-plus-one", "sine", "cosine", "atan2", "cbrt", "tanh"),
}


@dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    operands: tuple[str, ...]
    callees: tuple[str, ...]
    source: str  # the named scopes and the JAX primitive, as a path
    attributes: str

    @property
    def arrays(self) -> list[tuple[int, list[int]]]:
        """The bytes of an element, and the dimensions, for each array of the result."""
        return [
            (max(int(bits or 8) // 8, 1), [int(size) for size in sizes.split(",") if size])
            for _, bits, sizes in _ARRAY.findall(self.shape)
        ]

    @property
    def elements(self) -> int:
        return sum(math.prod(sizes) for _, sizes in self.arrays)

    @property
    def bytes(self) -> int:
        return sum(width * math.prod(sizes) for width, sizes in self.arrays)


class Program:
    def __init__(self, text: str, phases: Sequence[str]) -> None:
        self.instructions: dict[str, Instruction] = {}
        self._phases = phases
        self._computations: dict[str, list[Instruction]] = {}
        self._callers: dict[str, Instruction] = {}
        self._home: dict[str, str] = {}
        computation = ""
        for line in text.splitlines():
            if opening := _COMPUTATION.match(line):
                computation = opening[1]
            elif match := _INSTRUCTION.match(line):
                self._add(computation, *match.groups())

    def _add(self, computation: str, name: str, shape: str, opcode: str, operands: str, rest: str) -> None:
        source = re.search(r'op_name="([^"]*)"', rest)
        instruction = Instruction(
            name,
            re.sub(r"\{[^}]*\}|/\*.*?\*/", "", shape),
            opcode,
            tuple(_NAME.findall(operands)),
            tuple(_NAME.findall(rest.partition("metadata=")[0])),
            source[1] if source else "",
            rest,
        )
        self.instructions[name], self._home[name] = instruction, computation
        self._computations.setdefault(computation, []).append(instruction)
        self._callers.update(dict.fromkeys(instruction.callees, instruction))

    def inside(self, instruction: Instruction) -> Iterator[Instruction]:
        for callee in instruction.callees:
            for inner in self._computations.get(callee, ()):
                yield inner
                yield from self.inside(inner)

    def encloses(self, name: str, others: set[str]) -> bool:
        """Whether this is a loop or a branch around some of `others`. A small loop is one kernel."""
        instruction = self.instructions[name]
        if instruction.opcode == "call":
            return any(inner.name in others for inner in self.inside(instruction))
        return instruction.opcode in _CONTROL

    def phase(self, name: str) -> str:
        """The innermost marked scope. What the compiler added, such as a copy, counts with its loop."""
        instruction = self.instructions[name]
        if marked := self._marked(instruction):
            return marked
        votes = Counter(self._marked(inner) for inner in self.inside(instruction) if "/" in inner.source)
        if instruction.opcode in ("fusion", "call") and votes and (marked := votes.most_common(1)[0][0]):
            return marked
        while caller := self._callers.get(self._home[name]):
            if marked := self._marked(caller):
                return marked
            name = caller.name
        return OTHER

    def _marked(self, instruction: Instruction) -> str | None:
        return next(
            (word for word in re.findall(r"\w+", instruction.source)[::-1] if word in self._phases), None
        )

    def operations(self, name: str) -> int:
        """Floating-point operations of one call, if no fused value is computed twice and no loop repeats."""
        instruction = self.instructions[name]
        return sum(map(self._own_operations, (instruction, *self.inside(instruction))))

    def _own_operations(self, instruction: Instruction) -> int:
        if not instruction.shape.lstrip("(").startswith("f"):
            return 0
        operands = [self.instructions[name] for name in instruction.operands]
        if instruction.opcode in ("reduce", "reduce-window"):
            return operands[0].elements
        if instruction.opcode == "scatter":
            return operands[-1].elements
        if instruction.opcode == "dot":
            axes = re.search(r"lhs_contracting_dims=\{([\d,]*)\}", instruction.attributes)
            sizes = [
                operands[0].arrays[0][1][int(axis)] for axis in re.findall(r"\d+", axes[1] if axes else "")
            ]
            return 2 * instruction.elements * math.prod(sizes)
        return instruction.elements if instruction.opcode in _ARITHMETIC else 0

    def traffic(self, name: str) -> int:
        """Bytes that one call must read and write. Of an array that is sliced, only the slices count."""
        instruction = self.instructions[name]
        if instruction.opcode == "fusion":
            body = self._computations[instruction.callees[0]]
            inputs = [inner for inner in body if inner.opcode == "parameter"]
        else:
            body, inputs = [instruction], [self.instructions[each] for each in set(instruction.operands)]
        return self._written(body[-1]) + sum(self._read(each, body) for each in inputs)

    def _written(self, instruction: Instruction) -> int:
        if instruction.opcode == "dynamic-update-slice":
            return self.instructions[instruction.operands[1]].bytes
        if instruction.opcode == "scatter":
            return self.instructions[instruction.operands[-1]].bytes
        return instruction.bytes

    def _read(self, array: Instruction, body: list[Instruction]) -> int:
        total = 0
        for user in body:
            if array.name not in user.operands:
                continue
            if user.opcode in ("bitcast", "reshape", "transpose") and len(body) > 1 and user is not body[-1]:
                total += self._read(user, body)
            elif user.operands[0] == array.name and user.opcode in (*_READS_PART, "scatter"):
                total += self._written(user)
            elif (user.operands[0], user.opcode) != (array.name, "dynamic-update-slice"):
                return array.bytes
        return min(total, array.bytes)
