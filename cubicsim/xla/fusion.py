"""Two identities that steer XLA's fusion on a CPU.

There a kernel has one output, and every cheap operation is copied into each kernel that needs it.
A long formula with many results is so computed many times over, and a formula that ends in a
transpose isn't vectorised at all. Both cost about ten times, and `optimization_barrier` is gone
before fusion in some releases.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")


def once(values: T) -> T:
    """Computed once for all their uses: XLA never copies a division."""
    return jax.tree.map(lambda x: x / _hidden_one(x), values)


def _hidden_one(x: Array) -> Array:
    """XLA can't tell that this is 1. LLVM can, so the division is gone by the time the code runs."""
    return jnp.where((x == x).astype(jnp.int32) < 2, jnp.ones((), x.dtype), 2)


def decided(mask: Array) -> Array:
    """`once` for a mask."""
    return once(mask.astype(jnp.float32)) > 0


def stored(x: Array) -> Array:
    """Written to memory as it is laid out, even for a single use: nothing is fused through a scatter."""
    if not x.size:
        return x
    axes = tuple(range(x.ndim))
    corner, nothing = np.zeros((2, x.ndim), np.int32), np.zeros(2, x.dtype)
    scatter = lax.scatter_max if x.dtype == bool else lax.scatter_add
    return scatter(x, corner, nothing, lax.ScatterDimensionNumbers((), axes, axes), mode="promise_in_bounds")
