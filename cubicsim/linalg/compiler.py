"""What XLA is told when it compiles for a CPU. Only an outermost `jit` takes options."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # library kernels cost more than they give on small arrays
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_multi_thread_eigen": False,
}
_SCALAR_SUMS = "tree_reduction_rewriter"  # its trees are not vectorised, where a plain sum is
_THREADS = "cpu-parallel-task-assigner"
_SMALL = 3_000_000  # numbers in all the arguments, below which threads don't pay for their hand-overs


def options_for(arguments: Any) -> dict[str, Any]:
    large = sum(np.size(leaf) for leaf in jax.tree.leaves(arguments)) > _SMALL
    passes = [_SCALAR_SUMS] if large else [_SCALAR_SUMS, _THREADS]
    return _OPTIONS | {"xla_disable_hlo_passes": ",".join(passes)}


def small_jit(function: Callable[..., Any], static: tuple[str, ...] = ()) -> Callable[..., Any]:
    """`jax.jit` for a long loop over small arrays."""

    @cache
    def jitted() -> Callable[..., Any]:
        options = options_for(())
        try:
            jax.jit(lambda: 0, compiler_options=options)()
        except jax.errors.JaxRuntimeError:
            options = {}  # they are experimental, and this jaxlib lacks one
        return jax.jit(function, static_argnames=static, compiler_options=options)

    return lambda *arguments: jitted()(*arguments)


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Saves launching each operation, which is most of the time on a few numbers.

    The function must hold no scatter, sort, callback or call to LAPACK.
    """

    def marked(*arguments: Any) -> Any:
        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
            return jax.jit(function)(*arguments)

    return marked
