"""What the machine is, and the most that it can do."""

import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def describe() -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{name}, {cores()} of {os.cpu_count()} cores, Python {platform.python_version()}"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bandwidth(device: Any) -> float:
    """Bytes a second, read and written, in updating in place an array that no cache holds."""
    import jax
    import numpy as np

    update = jax.jit(lambda x: 0.5 * x + 1, donate_argnums=0)
    arrays = [jax.device_put(np.ones(1 << 26, np.float32), device) + 1]
    return (
        2 * arrays[0].nbytes / _best_seconds(lambda: arrays.append(update(arrays.pop()).block_until_ready()))
    )


def float32_peak(device: Any) -> float:
    """Operations a second in a large matrix product, at full float32 precision."""
    import jax
    import numpy as np

    size = 1536 if device.platform == "cpu" else 8192
    square = jax.jit(lambda x: jax.numpy.matmul(x, x, precision="highest"))
    matrix = jax.device_put(np.ones((size, size), np.float32), device)
    return 2 * size**3 / _best_seconds(lambda: square(matrix).block_until_ready())


def _best_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)
