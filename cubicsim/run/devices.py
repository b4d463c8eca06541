"""Choosing the device to simulate on."""

import logging
import os
from functools import cache
from typing import TYPE_CHECKING

from cubicsim.base.errors import SceneError
from cubicsim.base.values import choice

if TYPE_CHECKING:
    import jax

DEVICES = ("auto", "cpu", "gpu")
BACKENDS = ("native", "xla")

_GPU_PLATFORMS = ("cuda", "rocm", "gpu")
_DRIVER_FILES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")  # without one, JAX does not try CUDA

# Vertices that move. On fewer, a GPU's time is that of launching its kernels, and a CPU is the quicker.
FILLS_A_GPU = 2304

_log = logging.getLogger("cubicsim")


def choose_device(wanted: str, vertices: int | None = None, backend: str | None = None) -> "jax.Device":
    """`auto` takes a GPU where JAX finds one, unless too few `vertices` move. It says why where not."""
    wanted = choice(*DEVICES)(wanted, "device")
    if backend is not None and choice(*BACKENDS)(backend, "backend") == "native":
        if wanted == "gpu":
            raise SceneError("the native back end runs on a CPU. On a GPU, use --backend xla.")
        wanted = "cpu"
    import jax

    _start_backends()
    cpu, platforms = _first_device("cpu"), jax.config.values["jax_platforms"]
    if wanted != "cpu" and (gpu := _first_device("gpu")):
        if wanted == "gpu" or not cpu or vertices is None:
            return gpu
        if vertices > FILLS_A_GPU:
            _note_once(f"running on the GPU, {gpu.device_kind}. Or use --device cpu.")
            return gpu
        _note_once(
            f"running on the CPU, which is the quicker up to about {FILLS_A_GPU:,} moving vertices. "
            "Or use --device gpu."
        )
        return cpu
    allows_gpu = not platforms or any(name in platforms for name in _GPU_PLATFORMS)
    if cpu and wanted != "gpu":
        if wanted == "auto" and allows_gpu and (_gpu_plugins() or _has_card()):
            _note_once(f"running on the CPU, since JAX finds no GPU. {_why_no_gpu()} Or use --device cpu.")
        return cpu
    if wanted == "cpu" or not allows_gpu:
        kind = "GPU" if wanted == "gpu" else "CPU"
        causes = " ".join(_start_backends())
        raise SceneError(f"JAX_PLATFORMS={platforms} leaves JAX without a {kind}. Unset it. {causes}".strip())
    instead = "use --device cpu" if cpu else f"unset JAX_PLATFORMS, which is {platforms!r}, to use the CPU"
    raise SceneError(f"JAX finds no GPU. {_why_no_gpu()} Or {instead}.")


@cache
def _start_backends() -> tuple[str, ...]:
    """What went wrong. JAX tells that only once, as an exception or as a traceback in its log."""
    import jax

    causes = []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or not record.funcName.endswith(("_plugins", "_backends")):
            return True
        if record.funcName.endswith("_plugins"):
            causes.append(str(record.exc_info[1]) if record.exc_info else record.getMessage())
        return "TPU" in record.getMessage()

    bridge = logging.getLogger("jax._src.xla_bridge")
    bridge.addFilter(keep)
    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:  # the second where JAX_PLATFORMS leaves no backend
        causes.append(str(error))
    finally:
        bridge.removeFilter(keep)
    return tuple(" ".join(cause.split()).rstrip(".") + "." for cause in causes if cause)


def _first_device(platform: str) -> "jax.Device | None":
    import jax

    try:
        return jax.devices(platform)[0]
    except (RuntimeError, AssertionError):
        return None


def _why_no_gpu() -> str:
    if not (plugins := _gpu_plugins()):
        needed = "the CUDA support" if _has_card() else "its driver and the CUDA support"
        return f'For an NVIDIA card, install {needed}: pip install "jax[cuda12]".'
    causes = " ".join(_start_backends())
    text = f"Its plugin {plugins} is installed, but " + (f"failed: {causes}" if causes else "gave no device.")
    if "cuda" not in plugins:
        return text
    if not _has_card():
        return f"{text} No NVIDIA card is visible: install its driver, or give this container or job a GPU."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        text += f" CUDA_VISIBLE_DEVICES is {visible!r}."
    return f"{text} Check that nvidia-smi shows the card, with a driver as new as the plugin's CUDA."


def _gpu_plugins() -> str:
    from importlib.metadata import entry_points

    names = sorted(entry_points(group="jax_plugins").names)
    return ", ".join(name for name in names if any(kind in name for kind in _GPU_PLATFORMS))


def _has_card() -> bool:
    return any(map(os.path.exists, _DRIVER_FILES))


@cache
def _note_once(text: str) -> None:
    _log.warning("%s", text)
