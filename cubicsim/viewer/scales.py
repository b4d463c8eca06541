"""The top of each field's scale, which all runs and times share."""

import numpy as np

from cubicsim.viewer.tracks import Track


class Scales:
    def __init__(self, tracks: list[Track]) -> None:
        self._tracks, self._tops = tracks, dict[str, float]()

    def top(self, name: str) -> float:
        if name not in self._tops:
            self._tops[name] = self._measure(name) or 1.0
        return self._tops[name]

    def _measure(self, name: str) -> float:
        if name == "gap":
            return max(track.surface.description.settings.gap for track in self._tracks)
        seen = np.concatenate(
            [track.sizes(name, frame) for track in self._tracks for frame in track.samples()]
        )
        seen = seen[np.isfinite(seen) & (seen > 0)]
        return float(f"{np.quantile(seen, 0.995):.2g}") if len(seen) else 0.0
