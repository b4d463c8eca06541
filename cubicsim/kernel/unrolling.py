"""JAX's own primitives on small arrays, as instructions on each of their numbers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, product
from typing import Any

import numpy as np

from cubicsim.kernel.instructions import BINARY, Instructions, Value, constant, kind_of

_INTRINSICS = {"sqrt", "log", "exp", "sin", "cos", "tanh", "floor", "ceil", "atan2", "pow", "sinh"}
_FROM_LIBM = {"tan", "asin", "acos", "atan", "cosh", "asinh", "acosh", "atanh"}
_FROM_LIBM |= {"expm1", "log1p", "exp2", "cbrt", "erf", "erfc"}
_UNCHANGED = {"stop_gradient", "copy", "copy_p", "name"}
_JOINS = {"sum": "add", "prod": "mul"} | {name: name for name in ("min", "max", "and", "or", "xor")}
_SCATTERS = {"scatter", *(f"scatter-{name}" for name in ("add", "sub", "mul", "min", "max"))}
# JAX's derivative of a scatter labels the updates with unsigned numbers. These treat them as they do signed.
_ON_LABELS = {"iota", "add", "eq", "reshape", "broadcast_in_dim", "scatter", "gather"}


def mapped(function: Callable[..., Value], *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def array_of(values: Sequence[Value], shape: tuple[int, ...] = ()) -> np.ndarray:
    return np.array(values, object).reshape(shape)


def constants(numbers: np.ndarray) -> np.ndarray:
    kind = "i32" if numbers.dtype.kind == "u" and (numbers < 2**16).all() else kind_of(numbers.dtype)
    return array_of([constant(number, kind) for number in numbers.ravel()], numbers.shape)


def unrolled(code: Instructions, equation: Any, arguments: list[np.ndarray]) -> Any:
    """Raises NotImplementedError, with its name, for a primitive that has no such form."""
    name, options = equation.primitive.name, equation.params
    is_unsigned = any(getattr(own.aval.dtype, "kind", "u") == "u" for own in equation.invars)
    if not equation.outvars or (is_unsigned and name not in _ON_LABELS):
        raise NotImplementedError(name)
    result = equation.outvars[0].aval
    if function := _elementwise(code, name, options, result.dtype):
        return mapped(function, *arguments)
    if name.startswith("reduce_") and (operation := _JOINS.get(name[7:])):
        terms = np.moveaxis(arguments[0], options["axes"], range(len(options["axes"])))
        return reduce(partial(mapped, partial(code.binary, operation)), terms.reshape(-1, *result.shape))
    if name.startswith("cum") and (operation := _JOINS.get(name[3:])):
        order = slice(None, None, -1 if options["reverse"] else 1)
        terms = np.moveaxis(arguments[0], options["axis"], 0)[order]
        totals = accumulate(terms[:, None], partial(mapped, partial(code.binary, operation)))
        return np.moveaxis(np.concatenate([*totals])[order], 0, options["axis"])
    if name in ("argmax", "argmin"):
        best = partial(_best, code, "gt" if name == "argmax" else "lt")
        return mapped(best, *np.moveaxis(arguments[0], options["axes"][0], 0))
    if name == "dot_general":
        return _product(code, arguments[0], arguments[1], *options["dimension_numbers"])
    if name == "dynamic_slice":
        return _picked(code, arguments[0], [start.item() for start in arguments[1:]], result.shape)
    if name == "dynamic_update_slice":
        return _placed(code, arguments[0], [start.item() for start in arguments[2:]], arguments[1])
    if name == "gather":
        return _gathered(code, options, arguments[0], arguments[1], result)
    if name in _SCATTERS:
        return _scattered(code, name[8:], options, *arguments)
    return _rearranged(name, options, arguments, result.shape)


def _elementwise(code: Instructions, name: str, options: Any, dtype: Any) -> Callable[..., Value] | None:
    def like(number: float, x: Value) -> Value:
        return constant(number, x.kind)

    def power(x: Value, exponent: int) -> Value:
        if exponent < 0:
            return code.binary("div", like(1, x), power(x, -exponent))
        if exponent < 2:
            return x if exponent else like(1, x)
        return code.binary("mul", power(x, exponent // 2), power(x, exponent - exponent // 2))

    def size(x: Value) -> Value:
        return code.intrinsic("fabs", x) if x.is_real else code.binary("max", x, code.negated(x))

    def sign(x: Value) -> Value:
        below = code.select(code.binary("lt", x, like(0, x)), like(-1, x), x)
        return code.select(code.binary("gt", x, like(0, x)), like(1, x), below)

    def case(which: Value, *cases: Value) -> Value:
        if which.kind == "i1":
            return code.select(which, cases[1], cases[0])
        chosen = cases[0]
        for number, own in enumerate(cases[1:], 1):
            chosen = code.select(code.binary("ge", which, constant(number)), own, chosen)
        return chosen

    if name in BINARY or name == "add_any":
        return partial(code.binary, name.removesuffix("_any"))
    if name in _INTRINSICS:
        return lambda *values: code.intrinsic(name, *(code.convert(x, kind_of(dtype)) for x in values))
    if name in _FROM_LIBM:
        return partial(code.from_libm, name)
    functions: dict[str, Callable[..., Value]] = {
        "neg": code.negated,
        "abs": size,
        "sign": sign,
        "not": lambda x: code.binary("xor", x, like(-1, x)),
        "square": lambda x: power(x, 2),
        "one_minus_square": lambda x: code.binary(
            "mul", *(code.binary(op, like(1, x), x) for op in ("add", "sub"))
        ),
        "integer_pow": lambda x: power(x, options["y"]),
        "rsqrt": lambda x: power(code.intrinsic("sqrt", x), -1),
        "logistic": lambda x: power(
            code.binary("add", like(1, x), code.intrinsic("exp", code.negated(x))), -1
        ),
        "is_finite": lambda x: code.binary("lt", size(x), like(np.inf, x)),
        "clamp": lambda low, x, high: code.binary("min", code.binary("max", x, low), high),
        "round": lambda x: code.intrinsic("roundeven" if options["rounding_method"] else "round", x),
        "select_n": case,
        "convert_element_type": lambda x: code.convert(x, kind_of(dtype)),
    }
    return functions.get(name)


def _product(code: Instructions, a: np.ndarray, b: np.ndarray, summed: Any, shared: Any) -> np.ndarray:
    def in_order(x: np.ndarray, side: int) -> np.ndarray:
        leading = [*summed[side], *shared[side]]
        x = np.moveaxis(x, leading, range(len(leading)))
        return x.reshape(-1, *x.shape[len(summed[side]) :])

    a, b, kept = in_order(a, 0), in_order(b, 1), 1 + len(shared[0])
    a, b = a[(..., *[None] * (b.ndim - kept))], b[(*[slice(None)] * kept, *[None] * (a.ndim - kept))]
    return reduce(partial(mapped, partial(code.binary, "add")), mapped(partial(code.binary, "mul"), a, b))


def _best(code: Instructions, comparison: str, *values: Value) -> Value:
    """The place of the first extreme, or of the first NaN."""
    best, *others = (code.convert(x, "i32") if x.kind == "i1" else x for x in values)
    place = constant(0)
    for k, x in enumerate(others, 1):
        better = code.binary("or", code.binary(comparison, x, best), code.binary("ne", x, x))
        better = code.binary("and", better, code.binary("eq", best, best))
        best, place = code.select(better, x, best), code.select(better, constant(k), place)
    return place


def _choices(
    code: Instructions, x: np.ndarray, starts: list[Value], shape: Sequence[int]
) -> Iterator[tuple[Value, tuple[Any, ...]]]:
    """Each window that the starts may give, once it is moved inside the array, and whether they do."""

    def along(start: Value, size: int, length: int) -> list[tuple[Value, slice]]:
        start = code.binary("min", code.binary("max", start, constant(0)), constant(length - size))
        firsts = range(length - size + 1) if start.known is None else [start.known]
        return [(code.binary("eq", start, constant(first)), slice(first, first + size)) for first in firsts]

    for sides in product(*map(along, starts, shape, x.shape)):
        yield _all(code, [test for test, _ in sides]), (*(own for _, own in sides), ...)


def _all(code: Instructions, tests: list[Value]) -> Value:
    return reduce(partial(code.binary, "and"), tests, constant(1, "i1"))


def _picked(code: Instructions, x: np.ndarray, starts: list[Value], shape: Sequence[int]) -> np.ndarray:
    for axis, (start, size) in enumerate(zip(starts, shape, strict=True)):
        last = x.shape[axis] - size
        if start.known is not None:
            x = x.take(np.arange(size) + min(max(start.known, 0), last), axis)
            continue
        chosen = x.take(range(size), axis)
        for first in range(1, last + 1):
            reached = code.binary("ge", start, constant(first))
            chosen = mapped(partial(code.select, reached), x.take(range(first, first + size), axis), chosen)
        x = chosen
    return x


def _placed(code: Instructions, x: np.ndarray, starts: list[Value], update: np.ndarray) -> np.ndarray:
    x = x.copy()
    for test, window in _choices(code, x, starts, update.shape):
        x[window] = mapped(partial(code.select, test), update, x[window])
    return x


def _windows(
    code: Instructions, options: Any, x: np.ndarray, indices: np.ndarray, shape: Sequence[int]
) -> Iterator[tuple[tuple[Any, ...], list[Value], Value]]:
    """Of a gather or a scatter: the place of each index, where its window starts, and whether it counts."""
    _, _, indexed, batched, batches = options["dimension_numbers"]
    for place in np.ndindex(indices.shape[:-1]):
        given = dict(zip(indexed, indices[place], strict=True))
        given |= {axis: constant(place[own]) for axis, own in zip(batched, batches, strict=True)}
        limits = [
            code.binary(side, start, constant(end))
            for axis, start in given.items()
            for side, end in (("ge", 0), ("le", x.shape[axis] - shape[axis]))
            if options["mode"].name == "FILL_OR_DROP"
        ]
        yield (*place, ...), [given.get(axis, constant(0)) for axis in range(x.ndim)], _all(code, limits)


def _gathered(code: Instructions, options: Any, x: np.ndarray, indices: np.ndarray, like: Any) -> np.ndarray:
    found, axes, shape = np.empty(like.shape, object), options["dimension_numbers"][0], options["slice_sizes"]
    by_index = np.moveaxis(found, axes, range(-len(axes), 0))
    for place, starts, counts in _windows(code, options, x, indices, shape):
        window = _picked(code, x, starts, shape).reshape(by_index[place].shape)
        if not counts.known:
            filling = constants(np.asarray(options["fill_value"], like.dtype))
            window = mapped(partial(code.select, counts), window, filling)
        by_index[place] = window
    return found


def _scattered(
    code: Instructions, operation: str, options: Any, x: np.ndarray, indices: np.ndarray, updates: np.ndarray
) -> np.ndarray:
    if not operation and options["update_jaxpr"] is not None and options["update_jaxpr"].eqns:
        raise NotImplementedError("a scatter that applies a function")
    axes, inserted, _, batched, _ = options["dimension_numbers"]
    by_index, sizes = np.moveaxis(updates, axes, range(-len(axes), 0)), (updates.shape[own] for own in axes)
    shape = [1 if axis in (*inserted, *batched) else next(sizes) for axis in range(x.ndim)]
    for place, starts, counts in _windows(code, options, x, indices, shape):
        old, new = _picked(code, x, starts, shape), by_index[place].reshape(shape)
        new = mapped(partial(code.binary, operation), old, new) if operation else new
        x = _placed(code, x, starts, mapped(partial(code.select, counts), new, old))
    return x


def _rearranged(name: str, options: Any, arguments: list[np.ndarray], shape: tuple[int, ...]) -> Any:
    if name == "iota":
        return constants(np.indices(shape)[options["dimension"]].astype(options["dtype"]))
    if name in ("empty", "empty2"):
        return constants(np.zeros(shape, options["dtype"]))
    if not arguments:
        raise NotImplementedError(name)
    x = arguments[0]
    match name:
        case _ if name in _UNCHANGED:
            return x
        case "optimization_barrier":  # nothing is reordered here
            return arguments
        case "reshape" | "squeeze" if not (name == "reshape" and options["dimensions"]):
            return x.reshape(shape)
        case "transpose":
            return x.transpose(options["permutation"])
        case "rev":
            return np.flip(x, options["dimensions"])
        case "concatenate":
            return np.concatenate(arguments, options["dimension"])
        case "stack":
            return np.stack(arguments, options["axis"])
        case "unstack":
            return list(np.moveaxis(x, options["axis"], 0))
        case "split":
            return np.split(x, np.cumsum(options["sizes"])[:-1], options["axis"])
        case "slice":
            strides = options["strides"] or [1] * x.ndim
            return x[tuple(map(slice, options["start_indices"], options["limit_indices"], strides))]
        case "broadcast_in_dim":
            sizes = dict(zip(options["broadcast_dimensions"], x.shape, strict=True))
            return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)
        case "pad":
            low, high, between = np.array(options["padding_config"], int).reshape(-1, 3).T
            before, after = np.maximum(low, 0), np.maximum(high, 0)
            whole = shape + (before - low) + (after - high)
            padded = np.broadcast_to(arguments[1], whole).copy()
            padded[tuple(map(slice, before, whole - after, between + 1))] = x
            return padded[tuple(map(slice, before - low, before - low + shape))]
    raise NotImplementedError(name)
