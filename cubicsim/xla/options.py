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
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # so that more stays in the cache
}
_SKIPPED = (
    "tree_reduction_rewriter",  # its trees are not vectorised, where a plain sum is
    # These take a quarter of the time to compile, and find nothing that makes a step faster.
    "while-loop-invariant-code-motion",
    "simplify-while-loops",
    "while-loop-trip-count-annotator",
)
_THREADS = "cpu-parallel-task-assigner"
_SMALL = 3_000_000  # numbers in all the arguments, below which threads don't pay for their hand-overs


def options_for(arguments: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves(arguments)
    platforms = {
        device.platform for leaf in leaves if isinstance(leaf, jax.Array) for device in leaf.devices()
    }
    if (platforms or {jax.default_backend()}) != {"cpu"}:
        return {}
    large = sum(map(np.size, leaves)) > _SMALL
    return _known_options() | {
        "xla_disable_hlo_passes": ",".join(_SKIPPED if large else (*_SKIPPED, _THREADS))
    }


@cache
def _known_options() -> dict[str, Any]:
    """They are experimental, so a jaxlib may lack some."""
    options, probe = _OPTIONS, jax.jit(lambda: None).lower()
    while True:
        try:
            probe.compile(compiler_options=options)
        except jax.errors.JaxRuntimeError as error:
            known = {name: value for name, value in options.items() if name not in str(error)}
            if known == options:
                return {}
            options = known
        else:
            return options


def small_jit(function: Callable[..., Any], static: tuple[str, ...] = ()) -> Callable[..., Any]:
    """`jax.jit` for a long loop over small arrays."""

    @cache
    def jitted() -> Callable[..., Any]:
        return jax.jit(function, static_argnames=static, compiler_options=options_for(()))

    return lambda *arguments: jitted()(*arguments)


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Saves launching each operation, which is most of the time on a few numbers.

    The function must hold no scatter, sort, callback or call to LAPACK.
    """

    def marked(*arguments: Any) -> Any:
        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
            return jax.jit(function)(*arguments)

    return marked
