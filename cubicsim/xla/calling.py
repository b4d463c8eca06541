"""Whether arrays are part of a user's program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def is_traced(tree: Any) -> bool:
    return any(issubclass(kind, jax.core.Tracer) for kind in set(map(type, jax.tree.leaves(tree))))


def namespace(*values: Any) -> Any:
    """NumPy where it will do, since each new shape costs JAX a small compile."""
    return jnp if is_traced(values) else np
