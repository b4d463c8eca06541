"""Playing runs in a window."""

import time
from collections.abc import Sequence

import numpy as np

from cubicsim.base.values import positive
from cubicsim.store.salvage import RunSource
from cubicsim.viewer.clock import Clock
from cubicsim.viewer.graphics import graphics
from cubicsim.viewer.looks import Look
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.tracks import Track, open_tracks

SIZE = (1280, 800)

_TICK_SECONDS = 1 / 60
_LONGEST_STRIDE = 0.25  # seconds that the clock may advance in one tick
_LOOK_SECONDS = 0.5  # between looks at the runs' folders


def view(
    runs: RunSource | Sequence[RunSource],
    *,
    speed: float = 1.0,
    paused: bool = False,
    labels: Sequence[str] | None = None,
    color: str = "body",
    contacts: bool = False,
    forces: bool = False,
    see_through: bool = False,
    camera: tuple[float, float] | None = None,
    zoom: float = 1.0,
) -> None:
    """Plays one run, or a list of them side by side, until the window is closed.

    `color` is body, speed, strain, force or gap. `contacts` and `forces` draw points and arrows,
    and `see_through` makes mesh colliders faint. `camera` is an azimuth and an elevation in degrees.
    """
    look, speed = Look(color, contacts, forces, see_through, camera, zoom), positive(speed, "speed")
    tracks = open_tracks(runs, labels)
    with graphics(SIZE, window=True):
        window = Window(tracks, look)
        window.clock.speed, window.clock.playing = speed, not paused
        window.play()


class Window:
    """Needs running graphics. It follows the runs' folders, which may still be growing."""

    def __init__(self, tracks: list[Track], look: Look) -> None:
        import polyscope

        from cubicsim.viewer.panel import Panel

        self._ps, self._panel = polyscope, Panel()
        self._error: BaseException | None = None
        self._aimed: np.ndarray | None = None  # the view as it was last framed
        polyscope.set_build_gui(False)
        polyscope.set_open_imgui_window_for_user_callback(False)
        polyscope.set_frame_tick_limit_fps_mode("ignore_limits")  # its own wait keeps a core busy
        polyscope.set_user_callback(self._draw)
        self._stage, self.clock = Stage(tracks, look), Clock(np.zeros(1))
        self._set_clock()
        self._aim()

    def play(self) -> None:
        """Until the window is closed."""
        last = looked = time.monotonic()
        while not (self._panel.wants_to_close or self._ps.window_requests_close()):
            began = time.monotonic()
            self.clock.advance(min(began - last, _LONGEST_STRIDE))
            last = began
            if began > looked + _LOOK_SECONDS:
                self._follow_folders()
                looked = time.monotonic()
            self._stage.show(self.clock.time)
            self._ps.frame_tick()
            if self._error:
                raise self._error
            if self._panel.wants_framing:
                self._panel.wants_framing, self._aimed = False, None
            if self._aimed is None or self._size != self._ps.get_window_size():
                self._aim()
            spent = time.monotonic() - began
            # While a simulation is running, drawing takes at most a third of the time.
            time.sleep(max(_TICK_SECONDS - spent, 2 * spent if self.clock.growing else 0.0))

    def _follow_folders(self) -> None:
        stage = self._stage
        tracks = [track.renewed() for track in stage.tracks]
        if any(new is not old for new, old in zip(tracks, stage.tracks, strict=True)):
            self._stage = Stage(tracks, stage.look)
            self._set_clock()
            self._aim()

    def _set_clock(self) -> None:
        tracks = self._stage.tracks
        self.clock.ticks = np.unique(np.concatenate([track.frames.times for track in tracks]).round(12))
        self.clock.growing = any(track.is_unfinished for track in tracks)

    def _aim(self) -> None:
        """Frames the action, unless the user has taken the camera."""
        self._size = self._ps.get_window_size()
        if self._aimed is None or np.allclose(self._aimed, self._ps.get_camera_view_matrix(), atol=1e-5):
            pixel = self._ps.get_ui_scale() / max(self._size[1], 1)
            self._stage.aim(top=min(40 * pixel, 0.2), bottom=min((self._panel.HEIGHT + 30) * pixel, 0.45))
            self._aimed = np.array(self._ps.get_camera_view_matrix())

    def _draw(self) -> None:
        try:
            self._panel.draw(self._stage, self.clock, self._ps.get_ui_scale())
        except BaseException as error:  # Ctrl-C too: it must not unwind through polyscope's frame
            self._error = error
