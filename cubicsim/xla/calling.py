"""Whether a call is part of a user's program, which is JAX's to compile, or can be run from the host."""

from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

with jax.ensure_compile_time_eval():  # the first import may well be inside a trace
    _EAGER = get_opaque_trace_state()


def on_host() -> Any:
    """A context in which plain arrays stay so, whatever is being traced."""
    return jax.core.eval_context()


def is_traced(tree: Any) -> bool:
    return any(issubclass(kind, jax.core.Tracer) for kind in set(map(type, jax.tree.leaves(tree))))


def runs_on_host(arguments: Any) -> bool:
    """True of plain arrays on one device, and of the tracers of `grad` outside `jit`, which have values."""
    leaves = jax.tree.leaves(arguments)
    if jax.config.jax_disable_jit or not jax.sharding.get_abstract_mesh().empty:  # type: ignore[attr-defined]
        return False
    if is_traced(leaves):
        return all(
            leaf.to_concrete_value() is not None for leaf in leaves if isinstance(leaf, jax.core.Tracer)
        )
    places = {leaf.sharding for leaf in leaves if getattr(leaf, "committed", False)}
    on_one = len(places) <= 1 and all(each.num_devices == 1 and not hasattr(each, "mesh") for each in places)
    return on_one and get_opaque_trace_state() == _EAGER
