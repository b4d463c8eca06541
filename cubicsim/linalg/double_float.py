"""Numbers kept as a rounded value and its remainder, which doubles their digits."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.indexing import take


class DoubleFloat(NamedTuple):
    value: Array
    remainder: Array

    def take(self, index: Array) -> "DoubleFloat":
        return DoubleFloat(take(self.value, index), take(self.remainder, index))

    def minus(self, other: "DoubleFloat") -> Array:
        """The difference, rounded once: it is as precise far from the origin as near it."""
        return (self.value - other.value) + (self.remainder - other.remainder)

    def shifted(self, shift: Array) -> "DoubleFloat":
        return DoubleFloat(self.value, self.remainder + shift)

    def normalised(self) -> "DoubleFloat":
        """The same number exactly, with the smallest remainder (Knuth's two-sum)."""
        # Without the barriers XLA simplifies the remainder to 0 when an operand is a constant.
        value, remainder = lax.optimization_barrier((self.value, self.remainder))
        rounded = lax.optimization_barrier(value + remainder)
        moved = lax.optimization_barrier(rounded - value)
        return DoubleFloat(rounded, (value - (rounded - moved)) + (remainder - moved))

    def float64(self) -> Array:
        return self.value.astype(jnp.float64) + self.remainder.astype(jnp.float64)

    def astype(self, dtype: Any) -> "DoubleFloat":
        """With the smallest remainder. It serves on the host too."""
        value = (self.value.astype(np.float64) + self.remainder.astype(np.float64)).astype(dtype)
        value = lax.optimization_barrier(value) if isinstance(value, jax.core.Tracer) else value
        lost = self.value.astype(np.float64) - value.astype(np.float64)
        return DoubleFloat(value, (lost + self.remainder).astype(dtype))


def split(numbers: Any, dtype: Any) -> DoubleFloat:
    """Host numbers as a pair of NumPy arrays of the given type."""
    whole = np.asarray(numbers, dtype=np.float64)
    value: Any = whole.astype(dtype)
    return DoubleFloat(value, np.asarray(whole - value, dtype))  # type: ignore[arg-type]
