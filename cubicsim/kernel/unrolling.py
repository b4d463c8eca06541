"""JAX's own primitives on small arrays, as instructions on each of their numbers."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from cubicsim.kernel.instructions import BINARY, Instructions, Value, constant, kind_of

_INTRINSICS = {"sqrt", "log", "exp", "sin", "cos", "tanh", "floor", "ceil", "atan2", "pow", "sinh"}
_FROM_LIBM = {"asinh", "expm1", "log1p"}
_UNCHANGED = {"stop_gradient", "copy", "copy_p", "fusion_boundary"}


def mapped(function: Callable[..., Value], *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def array_of(values: Sequence[Value], shape: tuple[int, ...] = ()) -> np.ndarray:
    return np.array(values, object).reshape(shape)


def constants(numbers: np.ndarray) -> np.ndarray:
    kind = kind_of(numbers.dtype)
    return array_of([constant(number, kind) for number in numbers.ravel()], numbers.shape)


def unrolled(code: Instructions, equation: Any, arguments: list[np.ndarray]) -> Any:
    """Raises NotImplementedError, with its name, for a primitive that has no such form."""
    name, options = equation.primitive.name, equation.params
    result = equation.outvars[0].aval
    if function := _elementwise(code, name, options, result.dtype):
        return mapped(function, *arguments)
    if name.startswith("reduce_") and (operation := name[7:].replace("sum", "add")) in BINARY:
        terms = np.moveaxis(arguments[0], options["axes"], range(len(options["axes"])))
        return reduce(partial(mapped, partial(code.binary, operation)), terms.reshape(-1, *result.shape))
    if name == "dot_general":
        return _product(code, arguments[0], arguments[1], *options["dimension_numbers"])
    if name == "dynamic_slice":
        return _picked(code, arguments[0], [start.item() for start in arguments[1:]], result.shape)
    if name in ("gather", "scatter") and all(index.known is not None for index in arguments[1].ravel()):
        return _by_known_indices(equation, arguments)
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


def _picked(code: Instructions, x: np.ndarray, starts: list[Value], shape: tuple[int, ...]) -> np.ndarray:
    for axis, (start, size) in enumerate(zip(starts, shape, strict=True)):
        chosen = x.take(range(size), axis)
        for first in range(1, x.shape[axis] - size + 1):
            reached = code.binary("ge", start, constant(first))
            chosen = mapped(partial(code.select, reached), x.take(range(first, first + size), axis), chosen)
        x = chosen
    return x


def _by_known_indices(equation: Any, arguments: list[np.ndarray]) -> np.ndarray:
    """JAX itself moves the numbers' places about."""
    x, indices, *updates = arguments
    pool = np.concatenate([own.ravel() for own in (x, *updates)])
    places = np.split(np.arange(len(pool), dtype=np.int32), [x.size])
    places = [own.reshape(like.shape) for own, like in zip(places, (x, *updates), strict=False)]
    known = np.array([index.known for index in indices.ravel()], np.int32).reshape(indices.shape)
    options = equation.params | ({} if updates else {"fill_value": len(pool)})
    found = np.asarray(equation.primitive.bind(places[0], known, *places[1:], **options))
    if (found == len(pool)).any():
        raise NotImplementedError("a gather past an array's end")
    return pool[found]


def _rearranged(name: str, options: Any, arguments: list[np.ndarray], shape: tuple[int, ...]) -> Any:
    if name == "iota":
        return constants(np.indices(shape)[options["dimension"]].astype(options["dtype"]))
    x = arguments[0]
    match name:
        case _ if name in _UNCHANGED:
            return x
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
        case "pad" if np.min(options["padding_config"]) >= 0:
            padded, ends = np.broadcast_to(arguments[1], shape).copy(), options["padding_config"]
            places = (slice(a, n - b, c + 1) for (a, b, c), n in zip(ends, shape, strict=True))
            padded[tuple(places)] = x
            return padded
    raise NotImplementedError(name)
