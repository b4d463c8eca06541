"""Measuring a chain of dominoes: when each falls, how fast the wave runs, and how hard pieces snag."""

from dataclasses import dataclass

import numpy as np

from cubicsim.store.run import Run

_STIRRED = np.radians(0.1)  # a standing piece that leans this much has been touched
_UNDER_WAY = np.radians(20.0)  # well before the pushed piece can reach the one after it
_FALLEN = np.radians(30.0)
_RUN_UP = 0.03  # seconds before a touch, over which the pusher's speed is taken
_SETTLING = 4  # pieces that fall before the wave is steady

SNAGS_BY = 0.2  # of a piece's speed; converged runs agree on a push to within half of this


@dataclass(frozen=True)
class Touch:
    """One piece pushing the next, from the first touch until that one leans 20°."""

    pusher: int
    time: float
    slowest_time: float
    before: float  # the speed of the pusher's top, m/s
    slowest: float  # at most `before`; negative where it is thrown back

    @property
    def snag(self) -> float:
        """The share of its speed that the pusher loses: 1 where it is stopped dead, and never 0."""
        return 1 - self.slowest / self.before


@dataclass(frozen=True)
class Chain:
    names: list[str]
    fall_times: np.ndarray  # (pieces,) s; NaN for a piece that stays up
    distances: np.ndarray  # (pieces,) m along the chain
    top_speeds: np.ndarray  # (frames, pieces) m/s, over the time since the frame before
    touches: list[Touch]

    @property
    def fallen(self) -> int:
        return int(np.isfinite(self.fall_times).sum())

    @property
    def wave_speed(self) -> float | None:
        """The slope of distance against fall time, without the first pieces if there are enough others."""
        pieces = np.flatnonzero(np.isfinite(self.fall_times))
        pieces = pieces[_SETTLING:] if len(pieces) >= 2 * _SETTLING else pieces
        if len(set(self.fall_times[pieces])) < 2:
            return None
        return float(np.polyfit(self.fall_times[pieces], self.distances[pieces], 1)[0])

    def touch_of(self, pusher: int) -> Touch | None:
        return next((touch for touch in self.touches if touch.pusher == pusher), None)

    def figures(self) -> dict[str, float | None]:
        snags = [touch.snag for touch in self.touches]
        return {
            "fallen": self.fallen,
            "last_fall_time": float(np.nanmax(self.fall_times)) if self.fallen else None,
            "wave_speed": self.wave_speed,
            "mean_snag": float(np.mean(snags)) if snags else None,
            "worst_snag": max(snags, default=None),
        }


def pieces_of(run: Run) -> list[str]:
    """The bodies piece-0, piece-1 and so on, in a scene whose metrics have `fall_times`."""
    names: list[str] = []
    while "fall_times" in run.metrics and f"piece-{len(names)}" in run.bodies:
        names.append(f"piece-{len(names)}")
    return names


def measure_chain(run: Run) -> Chain:
    names, times = pieces_of(run), run.times
    feet, axes = zip(*(_foot_and_axis(run.body(name).positions) for name in names), strict=True)
    heights = np.linalg.norm(np.array(axes)[:, 0], axis=1)
    leans = np.array([np.arctan2(np.hypot(axis[:, 0], axis[:, 1]), axis[:, 2]) for axis in axes]).T
    speeds = (
        np.concatenate([np.zeros((1, len(names))), np.diff(leans, axis=0) / np.diff(times)[:, None]])
        * heights
    )
    stirred, under_way, fallen = (_first(leans >= angle) for angle in (_STIRRED, _UNDER_WAY, _FALLEN))

    touches = []
    for pusher in range(len(names) - 1):
        first, last = stirred[pusher + 1], min(under_way[pusher + 1], len(times) - 1)
        if not stirred[pusher] < first < len(times):
            continue
        run_up = min(first - 1, int(np.searchsorted(times, times[first] - _RUN_UP - 1e-9)))
        before = speeds[run_up : first + 1, pusher].max()
        slowest = first + speeds[first : last + 1, pusher].argmin()
        if before > 0:
            numbers = times[first], times[slowest], before, speeds[slowest, pusher]
            touches.append(Touch(pusher, *map(float, numbers)))
    distances = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(feet, axis=0), axis=1))])
    return Chain(names, np.append(times, np.nan)[fallen], distances, speeds, touches)


def _foot_and_axis(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of a piece's foot at the start, and for each frame the line from its foot to its top."""
    heights = positions[0, :, 2]
    near = 1e-3 * np.ptp(heights)
    top, foot = (
        positions[:, end].mean(axis=1)
        for end in (heights >= heights.max() - near, heights <= heights.min() + near)
    )
    return foot[0], top - foot


def _first(flags: np.ndarray) -> np.ndarray:
    """The first true row of each column, or the number of rows."""
    return np.where(flags.any(axis=0), flags.argmax(axis=0), len(flags))
