"""Choosing the device to simulate on."""

import os
import sys
from typing import TYPE_CHECKING

from cubicsim.base.errors import SceneError
from cubicsim.base.values import choice

if TYPE_CHECKING:
    import jax

DEVICES = ("auto", "cpu", "gpu")


def choose_device(wanted: str) -> "jax.Device":
    """`auto` takes a GPU where JAX finds one."""
    wanted = choice(*DEVICES)(wanted, "device")
    import jax

    if wanted != "cpu":
        try:
            return jax.devices("gpu")[0]
        except RuntimeError:
            if wanted == "gpu":
                raise SceneError(
                    "JAX finds no GPU. For an NVIDIA card, install its driver and the CUDA support: "
                    'pip install "jax[cuda12]". Or use --device cpu.'
                ) from None
    return jax.devices("cpu")[0]


def use_every_core() -> None:
    """Makes each core a CPU device, for a program that shards worlds. JAX reads this as it is imported."""
    if "jax" not in sys.modules and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(cores))
