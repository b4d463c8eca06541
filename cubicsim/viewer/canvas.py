"""The window's picture: a draft while it changes, which is refined once it rests."""

import time

import numpy as np

from cubicsim.viewer.renderer import Renderer, Shot

_SAMPLES = 16
_BUDGET = 0.025  # s of drawing in a tick
_REST = 0.5  # s without a change or any input, before refining


class Canvas:
    def __init__(self, renderer: Renderer, background: tuple[float, ...] | None) -> None:
        self.renderer, self._background = renderer, background
        self._wanted: object = None
        self._changed = 0.0
        self._done = 0  # samples
        self._cost = np.inf  # s of the latest sample

    @property
    def is_finished(self) -> bool:
        return self._done == _SAMPLES

    def show(self, shots: list[Shot], size: tuple[int, int], used: float) -> None:
        """A graphics card that has the time draws every picture whole.

        Refining waits until after `used`, the last input: ImGui takes one event a tick, and would lag.
        """
        wanted = size, [(id(shot.scenery), *shot.camera.eye, *shot.camera.target) for shot in shots]
        if wanted != self._wanted:
            self._wanted, self._changed, self._done = wanted, time.monotonic(), 0
            self.renderer.load(shots, size)
            if self._cost * _SAMPLES < _BUDGET:
                self._refine(np.inf)
            else:
                self.renderer.draw(0, self._background)
        elif time.monotonic() > max(self._changed, used) + _REST:
            self._refine(_BUDGET)

    def finished(self) -> np.ndarray:
        self._refine(np.inf)
        return self.renderer.pixels()

    def _refine(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._done < _SAMPLES and (began := time.monotonic()) < deadline:
            self.renderer.expose(self._done, _SAMPLES)
            self.renderer.finish()
            self._done, self._cost = self._done + 1, time.monotonic() - began
            if self._done == _SAMPLES:
                self.renderer.develop(_SAMPLES, self._background)
