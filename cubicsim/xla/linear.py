"""Derivatives that are given as code for both directions.

JAX transposes no loop of unknown length, and a `custom_vjp` has no forward mode. So a `custom_jvp` rule
calls `linear_map`, which is one operation whose transpose is known. Only the direction in use is traced.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from cubicsim.xla.calling import is_traced

Flat = Callable[[Sequence[Any], Sequence[Any]], list[Any]]  # (constants, vectors)
_flatten: Callable[[Any], tuple[list[Any], Any]] = jax.tree.flatten
_linear = Primitive("linear_map")
_linear.multiple_results = True


class _Map(NamedTuple):
    forward: Flat
    backward: Flat
    given: tuple[Any, ...]  # the types of the vectors that `forward` takes
    results: tuple[Any, ...]

    def transposed(self) -> "_Map":
        return _Map(self.backward, self.forward, self.results, self.given)


def linear_map(
    push: Callable[[Any, Any], Any], pull: Callable[[Any, Any], Any], constants: Any, tangents: Any, like: Any
) -> Any:
    """`push(constants, tangents)`, which is shaped as `like`. `pull(constants, cotangents)` is its transpose.

    Tangents may be symbolic zeros. Neither function may close over a tracer.
    """
    fixed, fixed_tree = _flatten(constants)
    leaves, tree = _flatten(tangents)
    results, results_tree = _flatten(like)
    types = [_type(leaf) for leaf in leaves]
    varied = [index for index, leaf in enumerate(leaves) if not isinstance(leaf, SymbolicZero)]

    def forward(fixed: Sequence[Any], vectors: Sequence[Any]) -> list[Any]:
        given = dict(zip(varied, vectors, strict=True))
        whole = [given[k] if k in given else np.zeros(each.shape, each.dtype) for k, each in enumerate(types)]
        return results_tree.flatten_up_to(push(fixed_tree.unflatten(fixed), tree.unflatten(whole)))

    def backward(fixed: Sequence[Any], vectors: Sequence[Any]) -> list[Any]:
        whole = tree.flatten_up_to(pull(fixed_tree.unflatten(fixed), results_tree.unflatten(vectors)))
        return [whole[index] for index in varied]

    own = _Map(forward, backward, tuple(types[index] for index in varied), tuple(map(_type, results)))
    return results_tree.unflatten(_linear.bind(*fixed, *(leaves[index] for index in varied), linear=own))


def no_tangent(primals: Any) -> Any:
    return zero_from_primal(primals, symbolic_zeros=True)


def derivative_of_sum(
    fold: Callable[..., Any], term: Callable[..., Any], arguments: Any, zeros: Any, reverse: bool
) -> Any:
    """`zeros`, with the derivative of Σ `term(*chunk, arguments)` over the chunks that `fold` visits.

    Each chunk is differentiated inside the loop, in the one direction that is asked for.
    """
    leaves, tree = _flatten(arguments)
    varied: list[int] = []

    def of_varied(chunk: Sequence[Any], leaves: Sequence[Any]) -> Callable[[list[Any]], Any]:
        def own(changed: list[Any]) -> Any:
            given = dict(zip(varied, changed, strict=True))
            return term(*chunk, tree.unflatten([given.get(k, leaf) for k, leaf in enumerate(leaves)]))

        return own

    def summed(each: Callable[[Sequence[Any]], Any], start: Any) -> Any:
        return fold(lambda *given: jax.tree.map(jnp.add, given[-1], each(given[:-1])), start)

    def pushed(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        varied[:] = [k for k, each in enumerate(tangents) if not isinstance(each, SymbolicZero)]
        at, along = (([each[k] for k in varied],) for each in (primals, tangents))
        return zeros, summed(lambda chunk: jax.jvp(of_varied(chunk, primals), at, along)[1], zeros)

    def keep(*given: Any) -> tuple[Any, Any]:
        varied[:] = [k for k, each in enumerate(given) if each.perturbed]
        return zeros, [each.value for each in given]

    def pulled(primals: Sequence[Any], bars: Any) -> tuple[Any, ...]:
        bars = jax.tree.map(lambda bar, zero: zero if isinstance(bar, SymbolicZero) else bar, bars, zeros)
        at = [primals[k] for k in varied]
        sums = summed(
            lambda chunk: jax.vjp(of_varied(chunk, primals), at)[1](bars)[0], [*map(jnp.zeros_like, at)]
        )
        return tuple(map(dict(zip(varied, sums, strict=True)).get, range(len(primals))))

    function: Any = (jax.custom_vjp if reverse else jax.custom_jvp)(lambda *_: zeros)
    if reverse:
        function.defvjp(keep, pulled, symbolic_zeros=True)
    else:
        function.defjvp(pushed, symbolic_zeros=True)
    return function(*leaves)


def _type(leaf: Any) -> Any:
    return jax.core.ShapedArray(leaf.shape, leaf.dtype)


@jax.enable_x64(True)  # a user's program is transposed and lowered under the user's setting
def _apply(*arguments: Any, linear: _Map) -> list[Any]:
    count = len(arguments) - len(linear.given)
    return [jnp.asarray(each) for each in linear.forward(arguments[:count], arguments[count:])]


@jax.enable_x64(True)
def _transposed(cotangents: Sequence[Any], *arguments: Any, linear: _Map) -> list[Any]:
    count = len(arguments) - len(linear.given)
    bars = _linear.bind(
        *arguments[:count], *map(ad.instantiate_zeros, cotangents), linear=linear.transposed()
    )
    wanted = map(ad.is_undefined_primal, arguments[count:])
    return [None] * count + [bar if is_wanted else None for bar, is_wanted in zip(bars, wanted, strict=True)]


@jax.enable_x64(True)
def _batched(arguments: Sequence[Any], axes: Sequence[Any], linear: _Map) -> tuple[list[Any], list[int]]:
    count = len(arguments) - len(linear.given)
    size = next(each.shape[axis] for each, axis in zip(arguments, axes, strict=True) if axis is not None)

    def over_rows(function: Flat) -> Flat:
        def batched(fixed: Sequence[Any], vectors: Sequence[Any]) -> list[Any]:
            if count or is_traced(vectors):
                return jax.vmap(function, ([*axes[:count]], 0), axis_size=size)([*fixed], [*vectors])
            # On the host, rows take turns in a program that is compiled already.
            rows = [function(fixed, [np.asarray(each)[row] for each in vectors]) for row in range(size)]
            return [np.stack(each) for each in zip(*rows, strict=True)]

        return batched

    vectors = [
        jnp.broadcast_to(each, (size, *each.shape)) if axis is None else jnp.moveaxis(each, axis, 0)
        for each, axis in zip(arguments[count:], axes[count:], strict=True)
    ]
    types = (tuple(each.update(shape=(size, *each.shape)) for each in side) for side in linear[2:])
    wide = _Map(over_rows(linear.forward), over_rows(linear.backward), *types)
    return _linear.bind(*arguments[:count], *vectors, linear=wide), [0] * len(linear.results)


def _again(*_: Any, **__: Any) -> Any:
    raise NotImplementedError("a step has first derivatives only; take differences of its gradient")


_linear.def_impl(_apply)
_linear.def_abstract_eval(lambda *_, linear: linear.results)
ad.primitive_transposes[_linear] = _transposed
ad.primitive_jvps[_linear] = _again
batching.primitive_batchers[_linear] = _batched
mlir.register_lowering(_linear, mlir.lower_fun(_apply))
