"""Identities that steer XLA's fusion, and the one place where that differs by platform.

On a CPU a kernel has one output, and every cheap operation is copied into each kernel that needs it.
A long formula with many results is so computed many times over, and a formula that ends in a
transpose isn't vectorised at all. Both cost about ten times. A GPU fuses well, and gets nothing.

XLA removes an `optimization_barrier` before it fuses, unless an option tells it not to. Only an
outermost `jit` takes options, so inside a user's program a division and a scatter stand in for it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

T = TypeVar("T")
U = TypeVar("U")

_boundary = Primitive("fusion_boundary")
_barriers_hold = ContextVar("barriers_hold", default=False)


def once(values: T) -> T:
    """Computed once for all their uses."""
    return jax.tree.map(lambda x: _marked(x, in_memory=x.dtype == bool), values)


def stored(x: Array) -> Array:
    """Written to memory as it is laid out, even for a single use."""
    return _marked(x, in_memory=True)


def only_after(values: T, earlier: U) -> tuple[T, U]:
    """Both as they are. XLA writes over a buffer only where it can tell that its readers have finished."""
    return lax.optimization_barrier((values, earlier))


def by_platform(cpu: Callable[[T], T], gpu: Callable[[T], T], carry: T) -> T:
    """Two forms of one function, of which only one is compiled."""
    return lax.platform_dependent(carry, cpu=cpu, default=gpu)


def repeated(turns: int, body: Callable[[T], T], carry: T) -> T:
    """A loop on a CPU, where code is slow to compile. On a GPU its turns are written out, and fuse."""

    def loop(carry: T, unroll: bool) -> T:
        return lax.fori_loop(0, turns, lambda _, carry: body(carry), carry, unroll=unroll)

    return by_platform(partial(loop, unroll=False), partial(loop, unroll=True), carry)


@contextmanager
def lowering_with_barriers(hold: bool) -> Iterator[None]:
    """For a program that will be compiled with the option that keeps barriers."""
    token = _barriers_hold.set(hold)
    try:
        yield
    finally:
        _barriers_hold.reset(token)


def _marked(x: Array, in_memory: bool) -> Array:
    return _boundary.bind(x, in_memory=in_memory) if isinstance(x, jax.core.Tracer) and x.size else x


@jax.enable_x64(True)  # a user's program is lowered under the user's setting
def _on_cpu(x: Array, *, in_memory: bool) -> Array:
    if _barriers_hold.get():
        return lax.optimization_barrier(x)
    if not in_memory:
        # XLA never copies a division, and can't tell that this is by 1. LLVM can, and removes it.
        return x / jnp.where((x == x).astype(jnp.int32) < 2, jnp.ones((), x.dtype), 2)
    rows = jnp.atleast_1d(x)
    axes = tuple(range(rows.ndim))
    corner, nothing = np.zeros((2, rows.ndim), np.int32), np.zeros(2, x.dtype)
    scatter = lax.scatter_max if x.dtype == bool else lax.scatter_add  # nothing is fused through one
    numbers = lax.ScatterDimensionNumbers((), axes, axes)
    return scatter(rows, corner, nothing, numbers, mode="promise_in_bounds").reshape(x.shape)


def _transposed(cotangent: Any, _: Any, *, in_memory: bool) -> list[Any]:
    return [cotangent if in_memory else _marked(cotangent, in_memory)]


_boundary.def_impl(lambda x, **_: x)
_boundary.def_abstract_eval(lambda x, **_: x)
ad.deflinear2(_boundary, _transposed)
batching.primitive_batchers[_boundary] = lambda xs, axes, **given: (_boundary.bind(*xs, **given), axes[0])
mlir.register_lowering(_boundary, lambda _, x, **__: [x])
mlir.register_lowering(_boundary, mlir.lower_fun(_on_cpu, multiple_results=False), platform="cpu")
