"""A tree of arrays over some elements, as a table holds it: one row of numbers for each."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Form(NamedTuple):
    structure: Any
    leaves: tuple[tuple[tuple[int, ...], str], ...]  # each one's shape and kind of type

    @staticmethod
    def of(tree: Any) -> tuple["Form", np.ndarray]:
        """The elements are along each array's last axis. Also returns their rows."""
        leaves, structure = jax.tree.flatten(tree)
        form = Form(structure, tuple((leaf.shape[:-1], leaf.dtype.kind) for leaf in leaves))
        return form, np.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in leaves], dtype=float).T

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a row."""
        return (
            self.leaves[0][0] if len(self.leaves) == 1 else (sum(math.prod(own) for own, _ in self.leaves),)
        )

    def tree(self, row: Array) -> Any:
        if len(self.leaves) == 1:
            return jax.tree.unflatten(self.structure, [row])
        parts = jnp.split(row, np.cumsum([math.prod(shape) for shape, _ in self.leaves])[:-1])
        types: dict[str, Any] = {"b": bool, "i": np.int32, "f": row.dtype}
        leaves = (
            part.reshape(shape).astype(types[kind])
            for part, (shape, kind) in zip(parts, self.leaves, strict=True)
        )
        return jax.tree.unflatten(self.structure, leaves)
