"""Gathers and scatters, in the forms that XLA compiles best on a CPU.

A loop with a gather in it is seldom vectorised, so each gather is a kernel of its own. A scatter
costs the same for a row as for one number, so sums are kept as rows.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.vectors import total
from cubicsim.xla.fusion import stored

_ELEMENTS = lax.GatherDimensionNumbers((), (0,), (0,))
_ROWS = lax.ScatterDimensionNumbers((1, 2), (), (0,))
NOWHERE = 1 << 30  # an index that a scatter drops
_WIDTH = 4  # with a spare column, a 3-vector is one vector instruction
BLOCK = 12  # numbers in the row of a 3×3 block: a scatter of 9 takes five times as long


def take(values: Array, index: Any) -> Array:
    """values[..., index], for indices known to be in range."""
    if not np.ndim(index) or not index.size:
        return values[..., index]
    return stored(_elements(values.ravel(), _flat_index(values, index)))


def take_columns(rows: Array, index: Array, columns: int) -> Array:
    """rows[index, :columns], with that axis first."""
    offsets = jnp.arange(columns, dtype=jnp.uint32).reshape(-1, *[1] * index.ndim)
    return stored(_elements(rows.ravel(), rows.shape[1] * index.astype(jnp.uint32) + offsets))


def put(values: Array, index: Array, new: Array) -> Array:
    """Sets values[..., index]. Indices out of range are dropped."""
    flat = jnp.where(index < values.shape[-1], _flat_index(values, index), values.size)
    at = values.ravel().at[flat.ravel()]
    return at.set(new.ravel(), mode="drop", wrap_negative_indices=False).reshape(values.shape)


def raised(maxima: Array, index: Array, values: Array | int) -> Array:
    """Each at least as large as the values that are meant for it. Indices out of range are dropped."""
    return maxima.at[index].max(values, mode="drop", wrap_negative_indices=False)


def _flat_index(values: Array, index: Array) -> Array:
    """Unsigned indices are clamped at one end only, and a flat gather leaves no transpose behind."""
    starts = jnp.arange(values.size // values.shape[-1], dtype=jnp.uint32) * values.shape[-1]
    return starts.reshape(values.shape[:-1] + (1,) * index.ndim) + index.astype(jnp.uint32)


def _elements(flat: Array, index: Array) -> Array:
    return lax.gather(flat, index[..., None], _ELEMENTS, (1,), mode="promise_in_bounds")


def weighted_sum(values: Array, index: Array, weights: Array) -> Array:
    """Σₖ weights[k] · values[:, index[k]]."""
    terms = take(values, index)
    return total(weight * terms[:, k] for k, weight in enumerate(weights))


def take_rows(rows: Array, index: Array) -> Array:
    """rows[index], with indices past the end giving the last."""
    return stored(rows_at(rows, index))


def rows_at(rows: Array, index: Array) -> Array:
    """`take_rows` inside the kernel that uses it, which suits one that works on whole rows."""
    numbers = lax.GatherDimensionNumbers(tuple(range(index.ndim, index.ndim + rows.ndim - 1)), (0,), (0,))
    starts = index.astype(jnp.uint32)[..., None]
    return lax.gather(rows, starts, numbers, (1, *rows.shape[1:]), mode="promise_in_bounds")


def pick(stacked: Array, index: Array | int) -> Array:
    """stacked[index], for one index that may be traced."""
    if isinstance(index, int):
        return stacked[index]
    return stored(lax.dynamic_index_in_dim(stacked, index, 0, False, allow_negative_indices=False))


def zero_rows(count: int, width: int, dtype: Any) -> Array:
    """Filled flat, because a loop over short rows is not vectorised."""
    return stored(jnp.zeros(count * width, dtype)).reshape(count, width)


def add_rows(rows: Array, index: Array, values: Array) -> Array:
    """Adds values (c, ...) to rows (n, c or more). Those whose index is out of range are dropped."""
    spare = [(0, rows.shape[1] - len(values))] + [(0, 0)] * (values.ndim - 1)
    return add_whole_rows(rows, index, jnp.moveaxis(stored(jnp.pad(values, spare)), 0, -1))


def add_whole_rows(rows: Array, index: Any, values: Array) -> Array:
    """The same for values (..., c)."""
    updates = values.reshape(index.size, 1, rows.shape[1])
    return lax.scatter_add(rows, index.reshape(-1, 1), updates, _ROWS, mode="drop") if rows.size else rows


def vector_rows(vectors: Array, fourth: Array | None = None) -> Array:
    """Vectors (3, ...) as rows (..., 4). Choosing by column is the transpose that is vectorised."""
    column = jnp.arange(_WIDTH, dtype=jnp.int32)
    x, y, z = vectors[..., None]
    z = z if fourth is None else jnp.where(column == 2, z, fourth[..., None])
    return stored(jnp.where(column == 0, x, jnp.where(column == 1, y, z)))


def vectors_in(rows: Array) -> Array:
    """The reverse of `vector_rows`."""
    return stored(jnp.moveaxis(rows, -1, 0)[:3])


def vector_sums(count: int, dtype: Any) -> Array:
    return jnp.zeros((count, _WIDTH), dtype)


def add_vectors(sums: Array, index: Array, vectors: Array) -> Array:
    return add_whole_rows(sums, index, vector_rows(vectors))
