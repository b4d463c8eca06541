"""The one clock that all runs in a window follow."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Clock:
    ticks: np.ndarray  # (frames,) s: the times of every run's frames, in order
    speed: float = 1.0
    playing: bool = True
    looping: bool = True
    growing: bool = False  # more frames may come, and the clock waits for them at its end
    time: float = 0.0

    @property
    def end(self) -> float:
        return float(self.ticks[-1])

    def advance(self, seconds: float) -> None:
        """The last frame is always shown before the clock starts over."""
        if not self.playing or (self.growing and self.time >= self.end):
            return
        if self.time < self.end:
            self.time = min(self.time + seconds * self.speed, self.end)
        elif self.looping:
            self.time = 0.0
        else:
            self.playing = False

    def toggle(self) -> None:
        self.playing = not self.playing
        if self.playing and self.time >= self.end and not self.growing:
            self.time = 0.0

    def seek(self, time: float) -> None:
        self.time, self.playing = min(max(time, 0.0), self.end), False

    def step(self, frames: int) -> None:
        here = int(np.abs(self.ticks - self.time).argmin())
        self.seek(float(self.ticks[np.clip(here + frames, 0, len(self.ticks) - 1)]))
