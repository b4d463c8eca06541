"""The XLA emitter: a routine as plain JAX, in which a loop is one operation on its whole space, masked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.kernel.interpreter import Interpreter, split
from cubicsim.kernel.loops import Routine, equations, has_loops, neutral, traced
from cubicsim.kernel.tables import TILE, Layout, Place, Space, precision

_JOINS: dict[str, Any] = {"add": jnp.sum, "min": jnp.min, "max": jnp.max, "or": jnp.any}
# Items of an outer loop. For so few, setting each against every inner item takes no scatter and no scan.
_FEW = 16
_UPDATES: dict[str, Any] = {"add": jnp.add, "min": jnp.minimum, "max": jnp.maximum}


class Traced:
    """A routine with all that its hooks call."""

    def __init__(self, main: Routine, hooks: Mapping[str, Sequence[Routine]], real: Any) -> None:
        self._real, self._routines = real, hooks
        self._hooks: dict[str, list[tuple[Any, list[Any]]]] = {}
        self.main = self._trace(main)

    def _trace(self, routine: Routine) -> tuple[Any, list[Any]]:
        with precision(self._real):
            return traced(routine.function, *[np.int32(0)] * routine.arguments)[:2]

    def hook(self, name: str) -> list[tuple[Any, list[Any]]]:
        """Traced when it is first reached, since a program may have many that it never calls."""
        if name not in self._hooks:
            self._hooks[name] = [*map(self._trace, self._routines.get(name, ()))]
        return self._hooks[name]

    def tables(self, *jaxprs: Any, written: bool = False) -> set[Layout]:
        found: set[Layout] = set()
        for equation in (equation for jaxpr in jaxprs for equation in equations(jaxpr)):
            name, options = equation.primitive.name, equation.params
            if name == "hook":
                found |= self.tables(*(own for own, _ in self.hook(options["hook"])), written=written)
            elif name in ("store", "claim", "append") or (name == "load" and not written):
                found |= {place.layout for place in (options["place"], *options.get("lists", ()))}
        return found

    def __call__(self, lengths: Mapping[str, int], memory: Mapping[str, Array]) -> dict[str, Array]:
        """The tables that it writes. Each is (rows, width)."""
        emitter = _Emitter(self, lengths, dict(memory))
        emitter.call(*self.main, [])
        return emitter.written(self.main[0])


class _Value(NamedTuple):
    array: Any
    depth: int = 0  # of the loop whose items its first axis is over; 0 if it has no such axis
    is_index: bool = False  # whether it is that loop's own, whose rows need no gather or scatter


@dataclass
class _Loop:
    owner: Any  # for each item, that of the loop around it
    mask: Any  # the items that are on
    lifted: dict[int, tuple[_Value, Array]] = field(default_factory=dict)


class _Emitter(Interpreter):
    def __init__(self, program: Traced, lengths: Mapping[str, int], memory: dict[str, Array]) -> None:
        self.program, self.lengths, self.memory = program, lengths, memory
        self.loops = [_Loop(None, jnp.bool_(True))]

    @property
    def depth(self) -> int:
        return len(self.loops) - 1

    @property
    def mask(self) -> Array:
        return self.loops[-1].mask

    def written(self, *jaxprs: Any) -> dict[str, Array]:
        return {own.name: self.memory[own.name] for own in self.program.tables(*jaxprs, written=True)}

    def at(self, value: _Value, depth: int | None = None) -> Array:
        """With a number for each item of a loop: by default, the innermost."""
        depth = self.depth if depth is None else depth
        loop = self.loops[depth]
        if value.depth == depth:
            return jnp.asarray(value.array)
        if value.depth == 0:
            return jnp.broadcast_to(value.array, (*loop.mask.shape, *np.shape(value.array)))
        if id(value) not in loop.lifted:
            loop.lifted[id(value)] = value, self.at(value, depth - 1).at[loop.owner].get(mode="clip")
        return loop.lifted[id(value)][1]

    @contextmanager
    def within(self, mask: Array) -> Iterator[None]:
        """Also keeps what is lifted in a branch or a loop from being used outside it."""
        before = self.loops
        self.loops = [_Loop(loop.owner, loop.mask, dict(loop.lifted)) for loop in before]
        self.loops[-1].mask = mask
        yield
        self.loops = before

    def literal(self, numbers: np.ndarray) -> _Value:
        return _Value(numbers)

    def computed(self, equation: Any, arguments: list[_Value]) -> Any:
        depth = max((each.depth for each in arguments), default=0)

        def bound(*arrays: Any) -> Any:
            return equation.primitive.bind(*arrays, **equation.params)

        function = jax.vmap(bound, tuple(0 if each.depth else None for each in arguments)) if depth else bound
        results = function(*(self.at(each, depth) if each.depth else each.array for each in arguments))
        return jax.tree.map(lambda array: _Value(array, depth), results)

    def emit_capacity(self, _: list[_Value], space: Space) -> _Value:
        return _Value(np.int32(self.lengths[space.name] * space.factor))

    def emit_load(self, arguments: list[_Value], place: Place, dtype: Any) -> list[_Value]:
        (row,), start, results = arguments, place.start, []
        rows = self.memory[place.layout.name]
        if not (row.is_index and len(row.array) == len(rows)):
            rows = rows.at[row.array].get(mode="clip", wrap_negative_indices=False)
        for shape in place.shapes:
            end = start + int(np.prod(shape))
            results.append(_Value(rows[..., start:end].reshape(*rows.shape[:-1], *shape), row.depth))
            start = end
        return results

    def emit_store(self, arguments: list[_Value], place: Place, operation: str) -> None:
        self._store(place, arguments[0], arguments[1:], operation, self.mask)

    def _store(
        self, place: Place, row: _Value, values: Sequence[_Value], operation: str, mask: Array
    ) -> None:
        table, items, parts = self.memory[place.layout.name], mask.shape, []
        for value, shape in zip(values, place.shapes, strict=True):
            own = self.at(value).astype(table.dtype)
            own = jnp.expand_dims(own, range(len(items), len(items) + len(items + shape) - own.ndim))
            parts.append(jnp.broadcast_to(own, items + shape).reshape(*items, -1))
        new, start, end = jnp.concatenate(parts, -1), place.start, place.start + place.size
        if row.is_index and row.depth == self.depth and len(mask) == len(table):
            old = table[:, start:end]
            new = _where(mask, new if operation == "set" else _UPDATES[operation](old, new), old)
            self.memory[place.layout.name] = jnp.concatenate([table[:, :start], new, table[:, end:]], 1)
            return
        rows = table.at[jnp.where(mask, self.at(row), len(table)), start:end]
        self.memory[place.layout.name] = getattr(rows, operation)(
            new, mode="drop", wrap_negative_indices=False
        )

    def emit_claim(self, arguments: list[_Value], place: Place) -> _Value:
        row, amount = arguments
        amounts = jnp.where(self.mask, self.at(amount), 0).astype(jnp.int32)
        before = self.at(self.emit_load([row], place, np.int32)[0])
        if row.depth:
            order = jnp.argsort(self.at(row), stable=True)
            rows, sums = self.at(row)[order], jnp.cumsum(amounts[order], dtype=jnp.int32) - amounts[order]
            before = before.at[order].add(sums - sums[jnp.searchsorted(rows, rows)])
        elif self.depth:
            before += jnp.cumsum(amounts, dtype=jnp.int32) - amounts
        self._store(place, row, [_Value(amounts, self.depth)], "add", self.mask)
        return _Value(before, self.depth)

    def emit_append(self, arguments: list[_Value], place: Place, lists: tuple[Place, ...]) -> None:
        (wanted, row, start), left = arguments[:3], iter(arguments[3:])
        rows = self.at(start) + self.emit_claim([row, wanted], place).array
        for own in lists:
            self._store(
                own,
                _Value(rows, self.depth),
                [next(left) for _ in own.shapes],
                "set",
                self.mask & self.at(wanted),
            )

    def emit_across_tile(self, arguments: list[_Value], reduction: str) -> _Value:
        own = self.at(arguments[0])
        tiles = _where(self.mask, own, neutral(reduction, own.dtype)).reshape(-1, TILE, *own.shape[1:])
        return _Value(jnp.repeat(_JOINS[reduction](tiles, 1).astype(own.dtype), TILE, 0), self.depth)

    def emit_hook(self, arguments: list[_Value], hook: str) -> None:
        whole = [_Value(jnp.asarray(each.array, jnp.int32), each.depth) for each in arguments]
        for routine in self.program.hook(hook):
            self.call(*routine, whole)

    def emit_each(
        self, arguments: list[_Value], body: Any, space: Space, reductions: tuple[str, ...]
    ) -> list[_Value]:
        index = jnp.arange(self.lengths[space.name] * space.factor, dtype=jnp.int32)
        first, last, outer = self.at(arguments[0]), self.at(arguments[1]), self.mask
        is_dense = self.depth and len(outer) <= _FEW
        if is_dense:
            inside = outer[:, None] & (index >= first[:, None]) & (index < last[:, None])
            owner = jnp.where(inside, jnp.arange(len(outer), dtype=jnp.int32)[:, None], -1).max(0)
            mask = owner >= 0
        elif self.depth:  # each item is that of the last range to start at or before it
            starts = jnp.where(outer & (first < last), first, len(index))
            marks = (
                jnp.full_like(index, -1).at[starts].set(jnp.arange(len(outer), dtype=jnp.int32), mode="drop")
            )
            owner = marks[lax.cummax(jnp.where(marks >= 0, index, 0))]
            mask = (owner >= 0) & (index < last[owner])
        else:
            owner, mask = None, outer & (index >= first) & (index < last)
        self.loops.append(_Loop(owner, mask))
        found = [*map(self.at, self.run(body, [*arguments[3:], _Value(index, self.depth, True)]))]
        self.loops.pop()

        def joined(reduction: str, own: Array) -> Array:
            nothing = neutral(reduction, own.dtype)
            if owner is None:
                return _JOINS[reduction](_where(mask, own, nothing), 0).astype(own.dtype)
            if is_dense:
                return _JOINS[reduction](_where(inside, own[None], nothing), 1).astype(own.dtype)
            totals = jnp.full((len(outer), *own.shape[1:]), nothing).at[jnp.where(mask, owner, len(outer))]
            return getattr(totals, reduction)(own, mode="drop")

        # Totals of one kind go side by side, since each is a kernel of its own.
        totals: dict[int, _Value] = {}
        kinds = [(reduction, own.dtype, own.shape) for reduction, own in zip(reductions, found, strict=True)]
        for kind in dict.fromkeys(kinds):
            places = [k for k, own in enumerate(kinds) if own == kind]
            together = joined(kind[0], jnp.stack([found[k] for k in places], -1))
            totals |= {k: _Value(together[..., j], self.depth) for j, k in enumerate(places)}
        return [totals[k] for k in range(len(found))]

    def emit_either(self, arguments: list[_Value], body: Any, otherwise: Any) -> list[_Value]:
        test, (first, second, _) = self.at(arguments[0]), split(arguments[1:], body, otherwise)
        sides = self._side(body, first, self.mask & test), self._side(otherwise, second, self.mask & ~test)
        return [_Value(_where(test, *both), self.depth) for both in zip(*sides, strict=True)]

    def _side(self, jaxpr: Any, consts: list[_Value], mask: Array) -> list[Array]:
        """One with loops is skipped if no item takes it."""

        def taken() -> list[Array]:
            with self.within(mask):
                return [*map(self.at, self.run(jaxpr, consts))]

        if not has_loops(jaxpr):
            return taken()
        blank = [jnp.zeros(mask.shape + own.aval.shape, own.aval.dtype) for own in jaxpr.outvars]
        step = self._on_memory(lambda _: taken(), jaxpr)
        results, written = lax.cond(jnp.any(mask), step, lambda same: same, (blank, self.written(jaxpr)))
        self.memory |= written
        return results

    def loop(
        self, going: Any, body: Any, asked: list[_Value], consts: list[_Value], start: list[_Value]
    ) -> list[_Value]:
        def values(arrays: list[Array]) -> list[_Value]:
            return [_Value(array, self.depth) for array in arrays]

        def tested(mask: Array, now: list[Array]) -> tuple[Array, list[Array]]:
            return mask & self.at(self.run(going, [*asked, *values(now)])[0]), now

        def turn(loop: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
            mask, now = loop
            with self.within(mask):
                new = map(self.at, self.run(body, [*consts, *values(now)]))
                return tested(mask, [_where(mask, *both) for both in zip(new, now, strict=True)])

        first = tested(self.mask, [*map(self.at, start)]), self.written(body)
        (_, end), written = lax.while_loop(
            lambda loop: jnp.any(loop[0][0]), self._on_memory(turn, body), first
        )
        self.memory |= written
        return values(end)

    def _on_memory(self, function: Callable[[Any], Any], jaxpr: Any) -> Callable[[Any], Any]:
        """As a pure function of its argument and the tables that the jaxpr writes."""

        def pure(given: tuple[Any, dict[str, Array]]) -> tuple[Any, dict[str, Array]]:
            outside, self.memory = self.memory, self.memory | given[1]
            results = function(given[0]), self.written(jaxpr)
            self.memory = outside
            return results

        return pure


def _where(mask: Array, a: Array, b: Any) -> Array:
    return jnp.where(mask.reshape(mask.shape + (1,) * (a.ndim - mask.ndim)), a, b)
