"""Choosing the device to simulate on."""

from typing import TYPE_CHECKING

from cubicsim.errors import SceneError
from cubicsim.scene.values import choice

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
                    'pip install "cubicsim[cuda]". Or use --device cpu.'
                ) from None
    return jax.devices("cpu")[0]
