"""The native emitter: a routine as LLVM text, with real loops, and the innermost in vector lanes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cubicsim.kernel.access import SEAT, Access, Slot
from cubicsim.kernel.instructions import LANES, Value, constant, kind_of
from cubicsim.kernel.interpreter import Interpreter, opened, split
from cubicsim.kernel.loops import Routine, has_loops, traced
from cubicsim.kernel.sharing import shared
from cubicsim.kernel.tables import INDEX, TILE, Place, Space, precision, real_type
from cubicsim.kernel.unrolling import array_of, constants, mapped, unrolled

Arrays = list[np.ndarray]  # of `Value`s


def emitted(routine: Routine, real: Any, checked: bool) -> tuple[str, list[Slot]]:
    """The text of `ptr @routine(ptr slots, i32 seat, i32 ...)`, and what its slots must hold."""
    with precision(real):
        jaxpr, consts, _ = traced(routine.function, *[np.int32(0)] * routine.arguments)
    emitter = _Emitter(Access(real, checked))
    arguments = [Value(f"%argument{k}", "i32") for k in range(routine.arguments)]
    emitter.call(jaxpr, consts, [array_of([each]) for each in arguments])
    code = emitter.code
    return "\n".join([code.defined("ptr @routine", *arguments), *code.declarations]), list(code.slots)


def can_be_emitted(function: Callable[..., Any], *example_arguments: Any) -> bool:
    """Whether all the primitives of a function that touches no table have a native form."""
    jaxpr, consts, _ = traced(function, *example_arguments)
    emitter, given = _Emitter(Access(real_type(), False)), [own.aval for own in jaxpr.invars]
    try:
        unknown = [Value(emitter.code.name(), kind, True) for kind in _kinds(given)]
        emitter.call(jaxpr, consts, _shaped(unknown, [own.shape for own in given]))
    except NotImplementedError:
        return False
    return True


def _kinds(types: Sequence[Any]) -> list[str]:
    return [kind_of(own.dtype) for own in types for _ in range(own.size)]


def _flat(arrays: Sequence[np.ndarray]) -> list[Value]:
    return [value for array in arrays for value in array.ravel()]


def _shaped(values: Sequence[Value], shapes: Sequence[tuple[int, ...]]) -> Arrays:
    left = iter(values)
    return [array_of([next(left) for _ in np.ndindex(shape)], shape) for shape in shapes]


def _row(arrays: Sequence[np.ndarray], place: Place) -> list[Value]:
    return _flat([np.broadcast_to(*both) for both in zip(arrays, place.shapes, strict=True)])


class _Emitter(Interpreter):
    def __init__(self, code: Access) -> None:
        self.code = code
        # The lanes behind each loop's total. A loop around it adds those up, and joins them only once.
        self._lanes_of: dict[tuple[str, str], Value] = {}

    def literal(self, numbers: np.ndarray) -> np.ndarray:
        return constants(numbers)

    def computed(self, equation: Any, arguments: Arrays) -> Any:
        results = unrolled(self.code, equation, arguments)
        if equation.primitive.multiple_results:
            return [np.asarray(each, object) for each in results]
        return np.asarray(results, object)

    def emit_jit(self, arguments: Arrays, jaxpr: Any, **_: Any) -> Arrays:
        return self.call(*opened(jaxpr), arguments)

    emit_remat2 = emit_jit

    def emit_scan(self, arguments: Arrays, jaxpr: Any, length: int, reverse: bool, **options: Any) -> Arrays:
        """Unrolled, unless it has no array to go through or to fill."""
        if "ft_in" in options:
            fixed, carried, _ = map(len, options["ft_in"].unpack())
        else:
            fixed, carried = options["num_consts"], options["num_carry"]
        consts, now, given = (
            arguments[:fixed],
            arguments[fixed : fixed + carried],
            arguments[fixed + carried :],
        )
        if not given and len(jaxpr.out_avals) == carried:
            return self._looped(
                lambda own: self.code.binary("lt", own[0].item(), constant(length)),
                lambda own: [
                    array_of([self.code.binary("add", own[0].item(), constant(1))]),
                    *self.emit_jit([*consts, *own[1:]], jaxpr),
                ],
                [array_of([constant(0)]), *now],
                [INDEX, *jaxpr.out_avals],
            )[1:]
        stacks = [np.empty((length, *own.shape), object) for own in jaxpr.out_avals[carried:]]
        for turn in range(length)[:: -1 if reverse else 1]:
            found = self.emit_jit([*consts, *now, *(own[turn, ...] for own in given)], jaxpr)
            now = found[:carried]
            for stack, own in zip(stacks, found[carried:], strict=True):
                stack[turn, ...] = own
        return [*now, *stacks]

    def emit_load(self, arguments: Arrays, place: Place, dtype: Any) -> Arrays:
        return _shaped(self.code.load(place, arguments[0].item()), place.shapes)

    def emit_store(self, arguments: Arrays, place: Place, operation: str) -> None:
        self.code.store(place, arguments[0].item(), _row(arguments[1:], place), operation)

    def emit_capacity(self, _: Arrays, space: Space) -> np.ndarray:
        return array_of([self.code.capacity(*space)])

    def emit_claim(self, arguments: Arrays, place: Place) -> np.ndarray:
        row, amount = _flat(arguments)
        return array_of([self.code.claim(place, row, self.code.convert(amount, "i32"))])

    def emit_append(self, arguments: Arrays, place: Place, lists: tuple[Place, ...]) -> None:
        (wanted, row, start), left = _flat(arguments[:3]), iter(arguments[3:])
        rows = [(own, _row([next(left) for _ in own.shapes], own)) for own in lists]
        self.code.append(wanted, place, row, start, rows)

    def emit_across_tile(self, arguments: Arrays, reduction: str) -> np.ndarray:
        assert self.code.in_lanes, "only an innermost loop has tiles"
        return mapped(lambda value: self.code.joined(reduction, value), arguments[0])

    def emit_hook(self, arguments: Arrays, hook: str) -> None:
        """Its slot leads to the address and the slots of each routine, and then to a null."""
        code = self.code
        cursor = code.variable("ptr", False)
        code.assign(cursor, Value(code.slot(("hook", hook), "ptr"), "ptr"))

        def entry(offset: int) -> str:
            return code.effect(f"getelementptr i64, ptr {code.read(cursor).text}, i64 {offset}")

        def call() -> None:
            function, slots = (code.effect(f"load ptr, ptr {entry(offset)}") for offset in (0, 1))
            code.call(function, f"ptr {slots}", SEAT, *_flat(arguments))
            code.assign(cursor, Value(entry(2), "ptr"))

        code.repeat(
            lambda: code.effect(f"icmp ne ptr {code.effect(f'load ptr, ptr {entry(0)}')}, null"), call
        )

    def emit_each(self, arguments: Arrays, body: Any, space: Space, reductions: tuple[str, ...]) -> Arrays:
        code, in_lanes, given = self.code, not has_loops(body), arguments[3:]
        first, last, grain = _flat(arguments[:3])
        last = code.binary("min", last, code.capacity(*space))
        joins = [
            name for name, own in zip(reductions, body.outvars, strict=True) for _ in range(own.aval.size)
        ]

        def chunk(inner: Access, low: Value, high: Value, values: list[Value]) -> list[Value]:
            inner.chunk_offset = inner.chunk_offset if in_lanes else None
            return _Emitter(inner)._totals(
                low, high, body, _shaped(values, [own.shape for own in given]), joins
            )

        if grain.known == 0:
            totals = self._totals(first, last, body, given, joins)
        else:
            totals = shared(code, (first, last, grain), in_lanes, _flat(given), joins, chunk)
        results = []
        for join, total in zip(joins, totals, strict=True):
            results.append(code.across(join, total) if total.varying else total)
            self._lanes_of[join, results[-1].text] = total
        return _shaped(results, [own.aval.shape for own in body.outvars])

    def _totals(self, first: Value, last: Value, body: Any, given: Arrays, joins: list[str]) -> list[Value]:
        """Emits a loop over items. Each lane has a total of its own."""
        code, in_lanes, start = self.code, not has_loops(body), first
        if in_lanes and not first.aligned:
            start = code.select(
                code.binary("lt", first, last), code.binary("and", first, constant(-TILE)), last
            )
        before, totals = len(code.lines), []

        def turn(index: Value) -> None:
            mask = None
            if in_lanes:
                index = code.binary("add", LANES, replace(index, aligned=True))
                for end, side in ((first, "ge"), (last, "lt")):
                    if not end.aligned:
                        inside = code.binary(side, index, end)
                        mask = code.binary("and", mask, inside) if mask else inside
            with code.masked(mask):
                code.in_lanes = in_lanes
                results = _flat(self.run(body, [*given, array_of([index])]))
                code.in_lanes = False
                for join, result in zip(joins, results, strict=True):
                    result = self._lanes_of.get((join, result.text), result) if not in_lanes else result
                    totals.append(code.variable(result.kind, in_lanes or result.varying))
                    so_far = code.read(totals[-1])
                    code.assign(totals[-1], code.where_on(code.binary(join, result, so_far), so_far))

        code.count(start, last, turn, TILE if in_lanes else 1)
        loop, code.lines[before:] = code.lines[before:], []
        for join, total in zip(joins, totals, strict=True):
            code.assign(total, code.neutral(join, total.kind))
        code.lines += loop
        return [*map(code.read, totals)]

    def emit_either(self, arguments: Arrays, body: Any, otherwise: Any) -> Arrays:
        test, (first, second, _) = arguments[0].item(), split(arguments[1:], body, otherwise)
        opposite = self.code.binary("xor", test, constant(1, "i1"))
        return self._branched(test, [(test, body, first), (opposite, otherwise, second)])

    def emit_cond(self, arguments: Arrays, branches: Any, **_: Any) -> Arrays:
        index, sides = arguments[0].item(), []
        for k, (jaxpr, consts) in enumerate(map(opened, branches)):
            given = [*(constants(np.asarray(own)) for own in consts), *arguments[1:]]
            sides.append((self.code.binary("eq", index, constant(k)), jaxpr, given))
        return self._branched(index, sides)

    def _branched(self, test: Value, sides: list[tuple[Value, Any, Arrays]]) -> Arrays:
        """Each side has its own condition, which follows from the test."""
        code = self.code

        def emit(variables: list[Value]) -> list[bool]:
            varying = [test.varying] * len(variables)
            for variable in variables:
                code.assign(variable, constant(0, variable.kind))
            for own, jaxpr, consts in sides:
                if not (jaxpr.eqns or variables):
                    continue
                mask = code.within_mask(own) if test.varying else code.mask
                taken = code.any(mask if mask and test.varying else own)
                with code.only_if(taken), code.masked(mask):
                    for k, result in enumerate(_flat(self.run(jaxpr, consts))):
                        varying[k] |= result.varying
                        kept = code.select(own, result, code.read(variables[k])) if test.varying else result
                        code.assign(variables[k], kept)
            return varying

        return self._settled([own.aval for own in sides[0][1].outvars], emit, test.varying)

    def loop(self, going: Any, body: Any, asked: Arrays, consts: Arrays, start: Arrays) -> Arrays:
        return self._looped(
            lambda now: self.run(going, [*asked, *now])[0].item(),
            lambda now: self.run(body, [*consts, *now]),
            start,
            [own.aval for own in body.outvars],
        )

    def _looped(
        self,
        going: Callable[[Arrays], Value],
        body: Callable[[Arrays], Arrays],
        start: Arrays,
        types: list[Any],
    ) -> Arrays:
        code = self.code
        shapes = [each.shape for each in start]

        def emit(variables: list[Value]) -> list[bool]:
            varying = [value.varying for value in _flat(start)]
            for variable, value in zip(variables, _flat(start), strict=True):
                code.assign(variable, value)
            # A lane that has left stays out, whatever it would read later.
            staying = code.variable("i1", True)
            code.assign(staying, code.mask or constant(1, "i1"))
            now: list[Value] = []
            mask, diverges = code.mask, False

            def test() -> str:
                nonlocal mask, diverges
                now[:] = map(code.read, variables)
                own = going(_shaped(now, shapes))
                if diverges := own.varying:
                    mask = own = code.binary("and", code.read(staying), own)
                    code.assign(staying, own)
                return code.any(own)

            def turn() -> None:
                with code.masked(mask):
                    for k, new in enumerate(_flat(body(_shaped(now, shapes)))):
                        varying[k] |= new.varying or diverges
                        code.assign(variables[k], code.where_on(new, now[k]) if diverges else new)

            code.repeat(test, turn)
            return varying

        return self._settled(types, emit, False)

    def _settled(self, types: list[Any], emit: Callable[[list[Value]], list[bool]], all_vary: bool) -> Arrays:
        """Emits with results that are the same in all lanes, and again while more turn out to differ."""
        code, start, lists = self.code, len(self.code.lines), len(self.code.appended)
        kinds = _kinds(types)
        varying = [all_vary] * len(kinds)
        while True:
            variables = list(map(code.variable, kinds, varying))
            with code.scope():
                found = [a or b for a, b in zip(varying, emit(variables), strict=True)]
            if found == varying:
                return _shaped([*map(code.read, variables)], [own.shape for own in types])
            varying = found
            del code.lines[start:], code.appended[lists:]
