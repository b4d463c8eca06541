"""Starting OpenGL through polyscope, with a window or without, and saying what is missing for it."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from cubicsim.base.errors import SceneError
from cubicsim.viewer.renderer import Renderer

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
def graphics(window: tuple[int, int] | None = None) -> Iterator[Renderer]:
    """A renderer for the length of the block, in the context of polyscope's window if it is given a size."""
    if window:
        require_display()
    try:
        import moderngl
        import polyscope as ps
    except ImportError as error:
        raise _missing(error) from None
    if ps.is_initialized():
        ps.shutdown()
    _start(ps, window or (64, 64), window is not None)
    try:
        try:
            moderngl.init_context()
        except (RuntimeError, OSError) as error:
            raise _missing(error) from None
        with closing(Renderer(moderngl.get_context())) as renderer:
            yield renderer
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
