"""`jit`, with the programs of eager calls and of eager gradients kept on disk.

Inside a user's `jit`, `vmap` or `scan` the function becomes part of their program, which is JAX's to compile.
"""

from collections.abc import Callable, Hashable
from functools import cache, partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jax.extend.core import get_opaque_trace_state

from cubicsim.xla.program_cache import cached_program

Function = Callable[..., Any]
Static = tuple[Hashable, ...]

_programs: dict[Any, Function] = {}  # kept for good, as `jit` keeps its own

with jax.ensure_compile_time_eval():  # the first import may well be inside a trace
    _EAGER = get_opaque_trace_state()


def call(function: Function, *arguments: Any, static: Static = ()) -> Any:
    """`function(*static, *arguments)`, as for `cached_program`. Only reverse mode is defined."""
    leaves, structure = jax.tree.flatten(arguments)
    is_traced = any(issubclass(kind, jax.core.Tracer) for kind in set(map(type, leaves)))
    if is_traced and all(map(_has_value, leaves)):
        return _differentiated(function, static, arguments)
    if not is_traced and _is_eager():
        places = {leaf.sharding for leaf in leaves if getattr(leaf, "committed", False)}
        if len(places) <= 1 and all(isinstance(each, jax.sharding.SingleDeviceSharding) for each in places):
            device = places.pop() if places else jax.default_device.value
            types = [getattr(leaf, "aval", None) or jax.typeof(leaf) for leaf in leaves]  # typeof is slower
            key = function, static, structure, device, *types
            if (program := _programs.get(key)) is None:
                program = _programs[key] = cached_program(function, static, arguments)
            return program(*arguments)
    return _jitted(function, len(static))(*static, *arguments)


def _is_eager() -> bool:
    return (
        get_opaque_trace_state() == _EAGER
        and not jax.config.jax_disable_jit  # type: ignore[attr-defined]
        and jax.sharding.get_abstract_mesh().empty
    )


def _has_value(leaf: Any) -> bool:
    """The tracers of `grad` outside `jit` carry their values."""
    return not isinstance(leaf, jax.core.Tracer) or leaf.to_concrete_value() is not None


@cache
def _jitted(function: Function, statics: int) -> Function:
    return jax.jit(function, static_argnums=tuple(range(statics)))


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _differentiated(function: Function, static: Static, arguments: Any) -> Any:
    """JAX hands a rule of its own plain arrays, so each of the two passes is an eager call."""
    return _jitted(function, len(static))(*static, *arguments)


def _start(function: Function, static: Static, primals: Any) -> tuple[Any, Any]:
    arguments = custom_vjp_primal_tree_values(primals)
    varied = tuple(primal.perturbed for primal in jax.tree.leaves(primals))
    with jax.enable_x64(True):
        result, residuals = call(_forward, arguments, static=(function, static, varied))
    return result, jax.tree_util.Partial(partial(_finish, function, static, varied), arguments, residuals)


def _finish(
    function: Function, static: Static, varied: tuple[bool, ...], arguments: Any, residuals: Any, bars: Any
) -> Any:
    given = [None if isinstance(bar, SymbolicZero) else bar for bar in jax.tree.leaves(bars)]
    with jax.enable_x64(True):
        found = iter(call(_backward, arguments, residuals, given, static=(function, static, varied)))
    return jax.tree.unflatten(jax.tree.structure(arguments), [next(found) if on else None for on in varied])


_differentiated.defvjp(_start, lambda _, __, finish, bars: (finish(bars),), symbolic_zeros=True)


def _vjp(function: Function, static: Static, varied: tuple[bool, ...], arguments: Any) -> tuple[Any, Any]:
    leaves, structure = jax.tree.flatten(arguments)

    def of_varied(*values: Any) -> Any:
        rest = iter(values)
        whole = [next(rest) if on else leaf for on, leaf in zip(varied, leaves, strict=True)]
        return function(*static, *jax.tree.unflatten(structure, whole))

    return jax.vjp(of_varied, *compress(leaves, varied))


def _forward(function: Function, static: Static, varied: tuple[bool, ...], arguments: Any) -> tuple[Any, Any]:
    result, pull_back = _vjp(function, static, varied, arguments)
    return result, jax.tree.leaves(pull_back)


def _backward(
    function: Function, static: Static, varied: tuple[bool, ...], arguments: Any, residuals: Any, given: Any
) -> Any:
    """The forward pass is traced only for the pull-back's code, which can't be stored. It is never run."""
    result, pull_back = _vjp(function, static, varied, arguments)
    leaves, structure = jax.tree.flatten(result)
    bars = [_zero(leaf) if bar is None else bar for leaf, bar in zip(leaves, given, strict=True)]
    return jax.tree.unflatten(jax.tree.structure(pull_back), residuals)(jax.tree.unflatten(structure, bars))


def _zero(like: Any) -> Any:
    is_real = jnp.issubdtype(like.dtype, jnp.inexact)
    return jnp.zeros_like(like) if is_real else np.zeros(like.shape, jax.dtypes.float0)
