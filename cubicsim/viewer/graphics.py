"""Starting polyscope, with a window or without, and saying what is missing for it."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cubicsim.base.errors import SceneError

_PACKAGES = "libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libx11-6"
_USE_RENDER = "`cubicsim render RUN --out FILE` makes the same picture as a .png, .gif or .mp4 without one."
_IS_LINUX = sys.platform.startswith("linux")

# Ours, and polyscope's defaults. Its settings outlive a shutdown, and most cannot be read to be put back.
_SETTINGS: dict[str, tuple[Any, Any]] = {
    "verbosity": (0, 2),
    "errors_throw_exceptions": (True, False),
    "display_message_popups": (False, True),
    "warn_for_invalid_values": (False, True),
    "automatically_compute_scene_extents": (False, True),
    "ground_plane_mode": ("none", "tile_reflection"),
    "transparency_mode": ("none", "none"),
    "transparency_render_passes": (6, 8),
    "SSAA_factor": (1, 1),
    "background_color": ((1.0, 1.0, 1.0, 0.0),) * 2,
    "max_fps": (-1, 60),  # its own wait keeps a core busy
    "build_gui": (True, True),
    "build_default_gui_panels": (True, True),
    "open_imgui_window_for_user_callback": (True, True),
    "right_gui_pane_width": (305, 500),
}
_FIRST_VIEW = {
    "nearClip": 0.005,
    "farClip": 20,
    "upDir": "Y Up",
    "frontDir": "Z Forward",
    "navigateStyle": "Turntable",
}
_FIRST_SIZE = (1280, 720)


class NoGraphics(SceneError):
    """OpenGL cannot be had."""


def is_running() -> bool:
    """Whether this process has started polyscope already."""
    return "polyscope" in sys.modules and sys.modules["polyscope"].is_initialized()


def require_display() -> None:
    """Polyscope itself would wait for ever on a window that nobody can close."""
    if _IS_LINUX and not os.environ.get("DISPLAY"):
        raise SceneError(f"there is no display to open a window on. {_USE_RENDER}")


def imported_polyscope() -> Any:
    try:
        import polyscope
    except ImportError as error:
        raise _missing(error) from None
    return polyscope


@contextmanager
def graphics(
    size: tuple[int, int] = (64, 64), window: bool = False, supersampling: int = 1
) -> Iterator[None]:
    """Polyscope for the length of the block.

    If the user has started it, it keeps its size, and goes on afterwards with their structures and camera.
    """
    is_borrowed = is_running()
    if window and not is_borrowed:
        require_display()
    ps = imported_polyscope()
    if is_borrowed and window and ps.is_headless():
        raise SceneError(f"polyscope has been started without a display, so it has no window. {_USE_RENDER}")
    view, lens = (
        json.loads(ps.get_view_as_json()) if is_borrowed else _FIRST_VIEW,
        ps.get_vertical_fov_degrees(),
    )
    try:
        _set(ps, 0)
        ps.set_SSAA_factor(supersampling)
        if not is_borrowed:
            _start(ps, size, window)
            _take_up_settings(ps)
        yield
    finally:
        if ps.is_initialized():
            _put_back(ps, view, lens)
            if not is_borrowed:
                _stop(ps)
        _set(ps, 1)


def look_askew() -> None:
    """Before another axis is made up, along which the camera must not look."""
    imported_polyscope().look_at_dir((1, 1, 1), (0, 0, 0), (0, 0, 1))


def _put_back(ps: Any, view: dict[str, Any], lens: float) -> None:
    look_askew()
    ps.set_view_from_json(json.dumps({key: view[key] for key in view if not key.startswith("window")}))
    ps.set_vertical_fov_degrees(lens)
    ps.set_automatically_compute_scene_extents(True)
    ps.update_scene_extents()
    if None in view.get("viewMat", ()):  # it had not been shown yet
        ps.reset_camera_to_home_view()


def _set(ps: Any, column: int) -> None:
    for name, choices in _SETTINGS.items():
        getattr(ps, f"set_{name}")(choices[column])


def _take_up_settings(ps: Any) -> None:
    """Polyscope does so only when it draws, and without a window only when it is given a size.

    A window must not be given one: on Linux that waits for an event, which may never come.
    """
    ps.set_render_scene(False)
    ps.screenshot_to_buffer()
    ps.set_render_scene(True)
    if ps.is_headless():
        ps.set_window_size(*ps.get_window_size())


def _stop(ps: Any) -> None:
    ps.remove_everything()
    _set(ps, 1)
    _take_up_settings(ps)  # or its next start would think ours still in force
    ps.shutdown(allow_mid_frame_shutdown=True)
    ps.set_window_size(*_FIRST_SIZE)


def _start(ps: Any, size: tuple[int, int], window: bool) -> None:
    ps.set_program_name("cubicsim")
    ps.set_use_prefs_file(False)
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
