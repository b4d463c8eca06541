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
from jax import Array

T = TypeVar("T")


def once(values: T) -> T:
    """Computed once for all their uses: XLA never copies a division."""
    return jax.tree.map(lambda x: x / jnp.where(x == x, jnp.ones((), x.dtype), 2), values)


def decided(mask: Array) -> Array:
    """`once` for a mask."""
    return once(mask.astype(jnp.float32)) > 0


def stored(x: Array) -> Array:
    """Written to memory as it is laid out, even for a single use: nothing is fused through a scatter."""
    corner = np.zeros(2, np.int32)
    return (
        x.at[(corner,) * x.ndim].add(0, mode="promise_in_bounds", wrap_negative_indices=False)
        if x.size
        else x
    )
