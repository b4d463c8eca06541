"""The frames of an export, and where they lie among the stored ones."""

from collections.abc import Callable

import numpy as np

from cubicsim.base import limits
from cubicsim.store.run import Run

_SAME = 1e-6  # of a stored frame


class Timeline:
    def __init__(self, run: Run, fps: float | None) -> None:
        stored_fps = 1 / (run.settings.dt * run.settings.steps_per_frame)
        self.fps = fps or float(f"{stored_fps:.12g}")
        self.stored_frames = len(run.times)
        self.times, self.places = run.times, np.arange(len(run.times), dtype=float)
        if fps:
            count = int((len(run.times) - 1 + _SAME) * fps / stored_fps) + 1
            limits.check_frames(count, "the export at this fps")
            self.times = np.arange(count) / fps
            places = self.times * stored_fps
            self.places = np.where(abs(places - places.round()) <= 2 * _SAME, places.round(), places)

    def __len__(self) -> int:
        return len(self.times)

    def sample(self, frame: int, stored: Callable[[int], np.ndarray]) -> np.ndarray:
        """`stored` gives a stored frame's values. Between two of them they change linearly."""
        before, fraction = divmod(float(self.places[frame]), 1)
        values = stored(int(before))
        return values + fraction * (stored(int(before) + 1) - values) if fraction else values
