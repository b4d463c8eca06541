"""Numbers kept as a rounded value and its remainder, which doubles their digits."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.indexing import take


class Wide(NamedTuple):
    value: Array
    remainder: Array

    def take(self, index: Array) -> "Wide":
        return Wide(take(self.value, index), take(self.remainder, index))

    def minus(self, other: "Wide") -> Array:
        """The difference, rounded once: it is as precise far from the origin as near it."""
        return (self.value - other.value) + (self.remainder - other.remainder)

    def shifted(self, shift: Array) -> "Wide":
        return Wide(self.value, self.remainder + shift)

    def normalised(self) -> "Wide":
        """The same number exactly, with the smallest remainder (Knuth's two-sum)."""
        # Without the barriers XLA simplifies the remainder to 0 when an operand is a constant.
        value, remainder = lax.optimization_barrier((self.value, self.remainder))
        rounded = lax.optimization_barrier(value + remainder)
        moved = lax.optimization_barrier(rounded - value)
        return Wide(rounded, (value - (rounded - moved)) + (remainder - moved))

    def float64(self) -> Array:
        return self.value.astype(jnp.float64) + self.remainder.astype(jnp.float64)

    def astype(self, dtype: Any) -> "Wide":
        value = lax.optimization_barrier(self.value.astype(dtype))
        lost = self.value - value.astype(self.value.dtype)
        return Wide(value, (lost + self.remainder).astype(dtype))


def split(numbers: Any, dtype: Any) -> Wide:
    """Host numbers as a pair of NumPy arrays of the given type."""
    whole = np.asarray(numbers, dtype=np.float64)
    value: Any = whole.astype(dtype)
    return Wide(value, np.asarray(whole - value, dtype))  # type: ignore[arg-type]
