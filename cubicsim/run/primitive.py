"""Steps as one JAX primitive, with its rules for `vmap`, `jvp` and `vjp`.

On a CPU, a user's program calls the engine through XLA's foreign function interface. On another device, the
engine's XLA form becomes part of that program. Derivatives are always taken on the host.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters.partial_eval import JaxprTracer

from cubicsim.base.errors import SceneError
from cubicsim.run import inlining
from cubicsim.run.calls import Call, Mode
from cubicsim.run.devices import FILLS_A_GPU
from cubicsim.run.worlds import prepare, run_worlds
from cubicsim.xla.calling import is_traced

_advance = Primitive("cubicsim_advance")
_advance.multiple_results = True


class _Operation(NamedTuple):
    """Its operands are the call's, and then a derivative for each of `given`. It gives those of `wanted`."""

    call: Call
    mode: Mode
    batch: tuple[int, ...] = ()  # each operand has these axes first, or ones of length 1
    given: tuple[int, ...] = ()
    wanted: tuple[int, ...] = ()

    def results(self, operands: Sequence[Any]) -> list[Any]:
        own = self.call.results
        if self.mode == Mode.PULL:
            own = [jax.ShapeDtypeStruct(each.shape[len(self.batch) :], each.dtype) for each in operands]
        chosen = own if self.mode in (Mode.PLAIN, Mode.EXACT) else [own[k] for k in self.wanted]
        return [jax.core.ShapedArray(self.batch + each.shape, each.dtype) for each in chosen]


def advance(call: Call, operands: Sequence[Any]) -> list[Any]:
    """NumPy's arrays give NumPy's."""
    operation = _Operation(call, Mode.PLAIN)
    if is_traced(operands):
        return _advance.bind(*operands, operation=operation)
    with jax.core.eval_context():
        if _is_inlined(operation, jax.default_backend()):
            return [*map(np.asarray, _jitted(*operands, operation=operation))]
        return _copied(operation, *operands)


def _on_host(operation: _Operation, results: Sequence[np.ndarray], operands: Sequence[Any]) -> None:
    run_worlds(*operation, [*map(np.asarray, operands)], results)


@jax.enable_x64(True)
def _eagerly(*operands: Any, operation: _Operation) -> list[Any]:
    if _is_inlined(operation, jax.default_backend()):
        return _jitted(*operands, operation=operation)
    return jax.device_put(_copied(operation, *operands))


def _is_inlined(operation: _Operation, platform: str) -> bool:
    vertices = operation.call.blueprint.setup.description.moving_vertices
    is_large = math.prod(operation.batch) * vertices > FILLS_A_GPU
    return operation.mode == Mode.PLAIN and (
        prepare(operation.call, Mode.PLAIN) == "xla" or (platform != "cpu" and is_large)
    )


@jax.enable_x64(True)  # a user's program is lowered under the user's setting
def _lowered(context: Any, *operands: Any, operation: _Operation) -> Any:
    def inlined(*operands: Any) -> Any:
        function: Any = partial(inlining.advance, operation.call)
        for _ in operation.batch:
            function = jax.vmap(function)
        batch = operation.batch
        return function(
            *(jax.numpy.broadcast_to(each, batch + each.shape[len(batch) :]) for each in operands)
        )

    def called(*operands: Any) -> Any:
        def callback(_: Any, results: Any, *operands: Any) -> None:
            _on_host(operation, [np.asarray(each) for each in results], operands)

        prepare(operation.call, operation.mode)  # so that the callback has nothing to compile
        if platform == "cpu":
            return buffer_callback(callback, operation.results(operands))(*operands)
        return jax.pure_callback(partial(_copied, operation), operation.results(operands), *operands)

    platform = (context.platforms or context.module_context.platforms)[0]
    return mlir.lower_fun(inlined if _is_inlined(operation, platform) else called)(context, *operands)


def _copied(operation: _Operation, *operands: Any) -> list[np.ndarray]:
    results = [np.zeros(each.shape, each.dtype) for each in operation.results(operands)]
    _on_host(operation, results, operands)
    return results


@jax.enable_x64(True)
def _batched(
    operands: Sequence[Any], axes: Sequence[Any], operation: _Operation
) -> tuple[list[Any], list[int]]:
    size = next(each.shape[axis] for each, axis in zip(operands, axes, strict=True) if axis is not None)
    moved = [
        jax.lax.expand_dims(each, [0]) if axis is None else jax.numpy.moveaxis(each, axis, 0)
        for each, axis in zip(operands, axes, strict=True)
    ]
    results = _advance.bind(*moved, operation=operation._replace(batch=(size, *operation.batch)))
    return results, [0] * len(results)


@jax.enable_x64(True)
def _with_tangents(
    primals: Sequence[Any], tangents: Sequence[Any], operation: _Operation
) -> tuple[list[Any], list[Any]]:
    if operation.mode != Mode.PLAIN:
        raise NotImplementedError("a step has first derivatives only; take differences of its gradient")
    call = operation.call
    # Tangents are recorded to be transposed. Without x64, JAX cannot transpose any indexing of a float64
    # array, be it ours or the user's.
    if call.lacks_x64 and any(isinstance(each, JaxprTracer) for each in tangents):
        raise SceneError(
            'a gradient of a scene with precision = "float64" needs JAX\'s 64-bit mode. Take it inside '
            '`with jax.enable_x64(True):`, or use precision = "mixed", whose gradients are also '
            "computed in float64."
        )
    results = _advance.bind(*primals, operation=operation._replace(mode=Mode.EXACT))
    given = tuple(k for k in call.varying_operands if type(tangents[k]) is not ad.Zero)
    linear = operation._replace(mode=Mode.PUSH, given=given, wanted=call.varying_results)
    pushed = _advance.bind(*primals, *(tangents[k] for k in given), operation=linear) if given else []
    found = dict(zip(linear.wanted, pushed, strict=False))
    return results, [
        found.get(k, ad.Zero(jax.typeof(own).to_tangent_aval())) for k, own in enumerate(results)
    ]


@jax.enable_x64(True)
def _transposed(cotangents: Sequence[Any], *operands: Any, operation: _Operation) -> list[Any]:
    count = len(operands) - len(operation.given)
    seeds = {k: own for k, own in zip(operation.wanted, cotangents, strict=True) if type(own) is not ad.Zero}
    other = Mode.PULL if operation.mode == Mode.PUSH else Mode.PUSH
    reverse = operation._replace(mode=other, given=tuple(seeds), wanted=operation.given)
    found = _advance.bind(*operands[:count], *seeds.values(), operation=reverse)

    def summed(cotangent: Any, operand: Any) -> Any:
        """Over the worlds that share it."""
        if not ad.is_undefined_primal(operand):
            return None
        shared = tuple(axis for axis, size in enumerate(operation.batch) if operand.aval.shape[axis] != size)
        return cotangent.sum(shared, keepdims=True) if shared else cotangent

    return [None] * count + [summed(*both) for both in zip(found, operands[count:], strict=True)]


_jitted = jax.jit(_advance.bind, static_argnames="operation")
_advance.def_impl(_eagerly)
_advance.def_abstract_eval(lambda *operands, operation: operation.results(operands))
mlir.register_lowering(_advance, _lowered)
batching.primitive_batchers[_advance] = _batched
ad.primitive_jvps[_advance] = _with_tangents
ad.primitive_transposes[_advance] = _transposed
