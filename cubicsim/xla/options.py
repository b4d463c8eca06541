"""What XLA is told when it compiles. Only an outermost `jit` takes options."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

_GRAPHS = "xla_gpu_enable_command_buffer"
# An option replaces XLA's list, and takes no "+WHILE" as the flag does. A test holds this copy to XLA's.
_IN_GRAPHS_BY_DEFAULT = ("FUSION", "CUBLAS", "CUBLASLT", "CUDNN", "CUSTOM_CALL", "DYNAMIC_SLICE_FUSION")
# With loops in a CUDA graph, Newton and CG stay on the card. XLA leaves them out if the driver is too old.
_CONTROL_FLOW = ("CONDITIONAL", "WHILE")

_SKIPPED = (
    "tree_reduction_rewriter",  # its trees are not vectorised, where a plain sum is
    "cpu-parallel-task-assigner",  # on small arrays, threads don't pay for their hand-overs
    # These are slow to compile, and find nothing that makes a step faster.
    "while-loop-invariant-code-motion",
    "simplify-while-loops",
    "while-loop-trip-count-annotator",
)
_FOR_SMALL_ARRAYS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # library kernels cost more than they give
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # so that more stays in the cache
    "xla_disable_hlo_passes": ",".join(_SKIPPED),
}


def options_for(device: Any) -> dict[str, Any]:
    """For the engine's XLA form. A choice of graphs in XLA_FLAGS comes first."""
    on_cuda = device.platform == "gpu" and "rocm" not in device.client.platform_version
    if not on_cuda or _GRAPHS in os.environ.get("XLA_FLAGS", ""):
        return {}
    return {_GRAPHS: ",".join(_IN_GRAPHS_BY_DEFAULT + _CONTROL_FLOW)}


@cache
def _known_options() -> dict[str, Any]:
    """They are experimental, so a jaxlib may lack some."""
    options, probe = _FOR_SMALL_ARRAYS, jax.jit(lambda: None).lower()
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
        device = jax.devices()[0]
        options = _known_options() if device.platform == "cpu" else options_for(device)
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
