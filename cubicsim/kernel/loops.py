"""The loops and branches of a kernel, which may read and write tables. Whole numbers have 32 bits.

Items of `each` run in any order, or all at once. So one may not read what another writes in the same
loop, except that the TILE items of an innermost loop's tile take each statement together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray

from cubicsim.kernel.tables import INDEX, Space, Table, primitive

T = TypeVar("T")


class Routine(NamedTuple):
    """A function of a few whole numbers, which compiles on its own and returns nothing."""

    key: str  # tells it from all others, in every process
    function: Callable[..., None]
    arguments: int = 0


@dataclass(frozen=True)
class Hook:
    """Calls the routines that a program binds to it, in turn. Its callers' code does not depend on them."""

    name: str
    arguments: int = 1

    def __call__(self, *arguments: Any) -> None:
        hook_p.bind(*arguments, hook=self.name)


def each(
    space: Space, first: Any, last: Any, body: Callable[[Array], Any], *reductions: str, grain: Any = None
) -> Any:
    """`body(i)` for first <= i < last, within the space. Its results are joined by "add", "min" or "max".

    Loops nest. The ranges that the items of an outer loop give to an inner one must not overlap.

    With a `grain`, threads may share the loop, in chunks of at least so many items. No two items, or tiles,
    may then write one number that is ever used, not even to add 0 to it. But an outer loop may `claim`, in
    any order. And an innermost one may `append`, once, to a list that has a free row for each item.
    """

    def results(index: Array) -> list[Array]:
        found = body(index)
        return [_number(one) for one in ([found] if len(reductions) == 1 else found if reductions else [])]

    jaxpr, consts, _ = traced(results, np.int32(0))
    bounds = first, last, 0 if grain is None else grain
    totals = each_p.bind(*bounds, *consts, body=jaxpr, space=space, reductions=reductions)
    return totals[0] if len(totals) == 1 else totals


def when(condition: Any, body: Callable[[], Any]) -> None:
    either(condition, lambda: (body(), None)[1], lambda: None)


def either(condition: Any, body: Callable[[], T], otherwise: Callable[[], Any]) -> T:
    """The results have the types of the first's."""
    first, consts, like = traced(lambda: jax.tree.map(_strong, body()))
    second, others, _ = traced(lambda: _cast(otherwise(), like))
    results = either_p.bind(condition, *consts, *others, body=first, otherwise=second)
    return jax.tree.unflatten(jax.tree.structure(like), results)


def repeat(going: Callable[[T], Any], body: Callable[[T], T], start: T) -> T:
    start = jax.tree.map(_strong, start)
    test, asked, _ = traced(going, start)
    turn, consts, _ = traced(lambda now: _cast(body(now), start), start)
    leaves, structure = jax.tree.flatten(start)
    return jax.tree.unflatten(structure, repeat_p.bind(*asked, *consts, *leaves, going=test, body=turn))


def count(first: Any, last: Any, body: Callable[..., Any], start: Any = None) -> Any:
    """`body(k)` for first <= k < last, in order. With a `start`, each `body(k, so_far)` gives the next."""

    def turn(loop: tuple[Array, Any]) -> tuple[Array, Any]:
        found = body(loop[0]) if start is None else body(*loop)
        return loop[0] + 1, None if start is None else found

    return repeat(lambda loop: loop[0] < last, turn, (first, start))[1]


def claim(counter: Table[Array], row: Any, amount: Any = 1) -> Array:
    """Adds to a counter, and gives what it held before. The items of one loop take their turns in order."""
    return claim_p.bind(row, amount, place=counter.place)


def append(condition: Any, counter: Table[Array], row: Any, start: Any, *rows: tuple[Table, Any]) -> None:
    """Where the condition holds, writes a row of each table after the `counter[row]` that follow `start`.

    What doesn't fit is counted and not written. `row` and `start` are the same for a whole loop.
    """
    values = [value for table, own in rows for value in table.parts(own)]
    places = tuple(table.place for table, _ in rows)
    append_p.bind(condition, row, start, *values, place=counter.place, lists=places)


def across_tile(values: Array, reduction: str) -> Array:
    """Joins the values of an innermost loop's items that share `i // TILE`, and gives each the result."""
    return across_tile_p.bind(values, reduction=reduction)


def any_in_tile(condition: Array) -> Array:
    """A branch on this is taken by a whole tile."""
    return across_tile_p.bind(condition, reduction="or")


def neutral(reduction: str, dtype: Any) -> Any:
    limits = np.iinfo(np.int32)
    least, most = (-np.inf, np.inf) if np.issubdtype(dtype, np.floating) else (limits.min, limits.max)
    return np.asarray({"add": 0, "or": 0, "min": most, "max": least}[reduction], dtype)


def traced(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Any], Any]:
    """Its jaxpr, the values that it closes over, and the shapes of its results."""
    closed, like = jax.make_jaxpr(lambda *own: function(*own), return_shape=True)(*arguments)
    return closed.jaxpr, list(closed.consts), like


def equations(jaxpr: Any) -> Iterator[Any]:
    """With those in its loops and branches."""
    for equation in jaxpr.eqns:
        yield equation
        if equation.primitive in (each_p, either_p, repeat_p):
            for name in ("going", "body", "otherwise"):
                if name in equation.params:
                    yield from equations(equation.params[name])


def has_loops(jaxpr: Any) -> bool:
    """Over items, or may have. A loop that has none is an innermost one."""
    return any(equation.primitive in (each_p, hook_p) for equation in equations(jaxpr))


def _strong(value: Any) -> Array:
    dtype = jnp.result_type(value)
    return _as(value, np.dtype(np.int32) if dtype.kind == "i" else dtype)


def _number(value: Any) -> Array:
    return _as(value, np.dtype(np.int32)) if jnp.result_type(value).kind in "ib" else _strong(value)


def _as(value: Any, dtype: Any) -> Array:
    if isinstance(value, jax.core.Tracer) and value.dtype == dtype and not value.weak_type:
        return value  # type: ignore[return-value]
    return jax.lax.convert_element_type(value, dtype)


def _cast(tree: T, like: Any) -> T:
    return jax.tree.map(lambda own, other: jnp.broadcast_to(_as(own, other.dtype), other.shape), tree, like)


def _results(*_: Any, body: Any, **__: Any) -> list[Any]:
    return [ShapedArray(result.aval.shape, result.aval.dtype) for result in body.outvars]


each_p, either_p, repeat_p = (primitive(name, _results) for name in ("each", "either", "repeat"))
claim_p = primitive("claim", lambda *_, **__: INDEX, many=False)
across_tile_p = primitive("across_tile", lambda values, reduction: values, many=False)
append_p, hook_p = primitive("append"), primitive("hook")
