"""What XLA is told when it compiles. Only an outermost `jit` takes options."""

import os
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
_BARRIER_REMOVER = "cse_barrier_expander"
_LOOP_KERNELS = "small-while-loop-hoisting"  # a loop that is made one kernel can hold no barrier
_THREADS = "cpu-parallel-task-assigner"
_SMALL = 8_000_000  # numbers in all the arguments, below which threads don't pay for their hand-overs
_GRAPHS = "xla_gpu_enable_command_buffer"
# With loops in a CUDA graph, Newton and CG stay on the card. XLA leaves them out if the driver is too old.
_IN_GRAPHS = "FUSION,CUBLAS,CUBLASLT,CONDITIONAL,WHILE"


def options_for(arguments: Any, barriers: bool = True) -> dict[str, Any]:
    leaves = jax.tree.leaves(arguments)
    devices = {device for leaf in leaves if isinstance(leaf, jax.Array) for device in leaf.devices()}
    device = next(iter(devices or jax.devices()))
    if device.platform != "cpu":
        on_cuda = device.platform == "gpu" and "rocm" not in device.client.platform_version
        return {_GRAPHS: _IN_GRAPHS} if on_cuda and _GRAPHS not in os.environ.get("XLA_FLAGS", "") else {}
    large = sum(map(np.size, leaves)) > _SMALL
    skipped = [*_SKIPPED] if large else [*_SKIPPED, _THREADS]
    if barriers and _can_keep_barriers():
        skipped += [_BARRIER_REMOVER, _LOOP_KERNELS]
    return _known_options() | {"xla_disable_hlo_passes": ",".join(skipped)}


def keeps_barriers(options: dict[str, Any]) -> bool:
    return _BARRIER_REMOVER in options.get("xla_disable_hlo_passes", "")


@cache
def _can_keep_barriers() -> bool:
    """The pass's name is XLA's own affair, so it is tried."""
    with jax.default_device(jax.devices("cpu")[0]):
        probe = jax.jit(lambda x: 1 + jax.lax.optimization_barrier(x * x)).lower(np.ones(2, np.float32))
    text = probe.compile(compiler_options={"xla_disable_hlo_passes": _BARRIER_REMOVER}).as_text()
    return "opt-barrier" in (text or "")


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
        return jax.jit(function, static_argnames=static, compiler_options=options_for((), barriers=False))

    return lambda *arguments: jitted()(*arguments)


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Saves launching each operation, which is most of the time on a few numbers.

    The function must hold no scatter, sort, callback or call to LAPACK.
    """

    def marked(*arguments: Any) -> Any:
        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
            return jax.jit(function)(*arguments)

    return marked
