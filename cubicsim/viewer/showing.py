"""What the window shows of a stage, kept in step with polyscope's selection and its panels."""

import time
from functools import partial

import numpy as np
import polyscope as ps

from cubicsim.viewer.cast import WHITE, Cast
from cubicsim.viewer.material import load_material
from cubicsim.viewer.panels.widgets import is_right_click
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.viewpoint import BORDERS, Area, Viewpoint

_SAMPLES = 16
_REST = 0.5  # s without a change, before the picture is refined
_FEW_BODIES, _FEW_VERTICES = 200, 20_000  # up to which all quantities are renewed in every frame


class Showing:
    """The picture is a draft while it changes."""

    def __init__(self) -> None:
        self.viewpoint, self._material = Viewpoint(), load_material()
        self._cast: Cast | None = None
        self._seen: object = None
        self._changed = 0.0
        self._selection: tuple | None = None

    @property
    def is_resting(self) -> bool:
        return time.monotonic() > self._changed + _REST

    def set_stage(self, stage: Stage, is_continued: bool) -> None:
        """The structures of runs that have only grown stay, with all that the user has done to them."""
        if self._cast and is_continued:
            self._cast.set_stage(stage)
        else:
            self.close()
            self._cast = Cast(stage, self._material, BORDERS)

    def close(self) -> None:
        if self._cast:
            self._cast.close()
        self._cast = None

    def show(self, clock_time: float, area: Area) -> None:
        assert self._cast
        cast, stage = self._cast, self._cast.stage
        self._take_selection(cast)
        self._take_toggles(cast)
        frames = [track.frame_at(clock_time) for track in stage.tracks]
        if (seen := (frames, ps.get_camera_view_matrix().tolist(), stage.look.slice)) != self._seen:
            self._seen, self._changed = seen, time.monotonic()
        is_resting = self.is_resting
        self.viewpoint.show(cast, clock_time, area, _SAMPLES * is_resting, stage.look.background or WHITE)
        bodies = sum(len(track.surface.bodies) for track in stage.tracks)
        vertices = sum(len(track.surface.body_of) for track in stage.tracks)
        for actor in cast.actors:
            actor.set_fields(others=is_resting or (bodies <= _FEW_BODIES and vertices <= _FEW_VERTICES))

    def screenshot(self, clock_time: float, area: Area) -> np.ndarray:
        """RGBA, of the part of the window that the panels leave."""
        assert self._cast
        pixels = self._cast.picture(partial(self.viewpoint.show, self._cast, clock_time, area, _SAMPLES))
        left, top, width, height = (round(each * len(pixels) / area.window[1]) for each in area.box)
        return np.ascontiguousarray(pixels[top : top + height, left : left + width])

    def _take_selection(self, cast: Cast) -> None:
        """A click on a body picks it, and one on anything else picks none."""
        try:
            found = ps.get_selection() if ps.have_selection() else None
        except (RuntimeError, ValueError):  # polyscope selects after a delay, in which a structure can go
            ps.reset_selection()
            found = None
        selection = None if found is None else (found.structure_name, found.screen_coords)
        if found and selection != self._selection:
            hits = ((actor.number, name) for actor in cast.actors if (name := actor.body_at(found)))
            cast.stage.picked = next(hits, None)
        elif self._selection and not found and is_right_click():  # a torn shell loses its selection too
            cast.stage.picked = None
        self._selection = selection

    def _take_toggles(self, cast: Cast) -> None:
        look = cast.stage.look
        if toggled := {name for actor in cast.actors for name, each in actor.named if each.is_toggled()}:
            look.hide = tuple(sorted(set(look.hide) ^ toggled))
