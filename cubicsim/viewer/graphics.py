"""Starting polyscope, with a window or without, and saying what is missing where it cannot start."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cubicsim.base.errors import SceneError

_PACKAGES = "libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libx11-6"
_USE_RENDER = "`cubicsim render RUN --out FILE` makes the same picture as a .png, .gif or .mp4 without one."
_IS_LINUX = sys.platform.startswith("linux")


class NoGraphics(SceneError):
    """OpenGL cannot be had."""


def require_display() -> None:
    """Polyscope itself would wait for ever on a window that nobody can close."""
    if _IS_LINUX and not os.environ.get("DISPLAY"):
        raise SceneError(f"there is no display to open a window on. {_USE_RENDER}")


@contextmanager
def graphics(size: tuple[int, int], window: bool) -> Iterator[None]:
    """Polyscope with an empty scene of `size` pixels, for the length of the block."""
    if window:
        require_display()
    try:
        import polyscope as ps
    except ImportError as error:
        raise _missing(error) from None
    if ps.is_initialized():
        ps.shutdown()
    _start(ps, size, window)
    try:
        ps.set_window_size(*size)
        ps.set_ground_plane_mode("none")  # a scene's own planes are drawn, which may tilt and move
        ps.set_background_color((1.0, 1.0, 1.0))
        ps.set_up_dir("z_up")
        ps.set_front_dir("neg_y_front")
        ps.set_automatically_compute_scene_extents(False)
        ps.set_transparency_mode("none")
        # Polyscope applies an option only when a draw finds it changed, even from an earlier start.
        ps.set_SSAA_factor(1)
        ps.screenshot_to_buffer()
        ps.set_SSAA_factor(1 if window else 2)
        yield
    finally:
        ps.clear_user_callback()
        ps.shutdown(allow_mid_frame_shutdown=True)


def _start(ps: Any, size: tuple[int, int], window: bool) -> None:
    ps.set_program_name("cubicsim")
    ps.set_use_prefs_file(False)
    ps.set_verbosity(0)
    ps.set_errors_throw_exceptions(True)
    ps.set_warn_for_invalid_values(False)
    ps.set_window_size(*size)
    backends = ["openGL3_egl"] if _IS_LINUX and not window else []
    if not _IS_LINUX or os.environ.get("DISPLAY"):
        backends.append("openGL3_glfw")  # its window stays hidden until it is shown
    failures = []
    for backend in backends:
        try:
            return ps.init(backend)
        except RuntimeError as error:
            failures.append(error)
    ps.init("openGL_mock")  # after a failed start, polyscope's exit hook would print an error
    ps.shutdown()
    if window:
        where = f" on the display {os.environ['DISPLAY']}" if _IS_LINUX else ""
        raise NoGraphics(
            f"cannot open a window{where}. {_USE_RENDER} If the display works: {_missing(failures[0])}"
        )
    raise _missing(failures[0])


def _missing(error: Exception) -> NoGraphics:
    cause = " ".join(str(error).replace("[polyscope]", "").replace("[EXCEPTION]", "").split())
    remedy = (
        f"On Debian or Ubuntu: sudo apt install {_PACKAGES}" if _IS_LINUX else "Update the graphics driver."
    )
    return NoGraphics(f"OpenGL 3.3 is not available ({cause}). {remedy}")
