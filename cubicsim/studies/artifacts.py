"""Finding jitter, bounces, creep and resting gaps in the frames of any run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cubicsim.store.run import Run, RunBody
from cubicsim.studies.dominoes import SNAGS_BY, measure_chain, pieces_of

# Times are in seconds. Lengths are in units of the barrier's range (ĝ in reports), and speeds in ĝ/s.
_BRAKING, _RECOVERY = 0.05, 0.2
_FAST = 50.0
_LOST = 2 / 3  # of the speed; an inelastic hit on an equal mass loses a half
_WINDOW = 0.1
_SLOW, _STILL = 10.0, 0.1
_VISIBLE = 0.1


@dataclass(frozen=True)
class Event:
    body: str
    start: float
    end: float
    size: float  # in the unit of its artifact


class Motion:
    """A body's centre of mass, frame by frame."""

    def __init__(self, run: Run, body: RunBody) -> None:
        self.times, self.gap_range = np.asarray(run.times), run.settings.gap
        self.centre = body.center_of_mass
        # From positions, because a step that is cut short need not move at its stored velocity.
        moves = np.diff(self.centre, axis=0) / np.diff(self.times)[:, None]
        self.velocity = np.concatenate([body._mean(body.velocities[:1]), moves])
        self.speed = np.linalg.norm(self.velocity, axis=1)
        self.touching = np.linalg.norm(body.contact_force, axis=1) > 0
        self.gap = run._frames.gaps[:, body.vertices].min(axis=1).astype(float)
        self._run = run

    def frames_in(self, seconds: float) -> int:
        return max(1, round(seconds / (self._run.settings.dt * self._run.settings.steps_per_frame)))

    def height(self, frame: int) -> np.ndarray:
        """Over where it is in `frame`: away from the nearest plane, or without one against gravity."""
        planes, here = self._run._description.planes, self.centre[frame]
        nearest = min(planes, key=lambda plane: (here - plane.point) @ plane.normal, default=None)
        up = np.array(nearest.normal) if nearest else -np.array(self._run.settings.gravity)
        return (self.centre - here) @ up / (np.linalg.norm(up) or 1)


Found = Iterator[tuple[int, int, float]]  # first frame, last frame, size


def _jitters(motion: Motion) -> Found:
    braking, recovery = motion.frames_in(_BRAKING), motion.frames_in(_RECOVERY)
    done = 0
    for frame in np.flatnonzero(motion.speed >= _FAST * motion.gap_range).tolist():
        if frame < done:
            continue
        ahead = slice(frame, frame + braking + recovery + 1)
        kept = motion.velocity[ahead] @ motion.velocity[frame] / motion.speed[frame] ** 2
        slowest = int(kept[: braking + 1].argmin())
        again = slowest + int(np.argmax(kept[slowest:] > _LOST))
        is_peak = kept[: slowest + 1].max() <= kept[0]
        is_held = motion.touching[ahead][slowest : again + 1].all()
        if is_peak and is_held and kept[slowest] < 1 - _LOST and again > slowest:
            done = frame + again
            yield frame, done, (1 - kept[slowest]) * motion.speed[frame]


def _bounces(motion: Motion) -> Found:
    for first, last in _stretches(~motion.touching):
        if first > 0:
            rise = motion.height(first - 1)[first : last + 1].max()
            if rise > _VISIBLE * motion.gap_range:
                yield first - 1, last, rise


def _rests(motion: Motion) -> list[tuple[int, int]]:
    slow = motion.touching & (motion.speed < _SLOW * motion.gap_range)
    return [
        (first, last) for first, last in _stretches(slow) if last - first >= 3 * motion.frames_in(_WINDOW)
    ]


def _creeps(motion: Motion) -> Found:
    window = motion.frames_in(_WINDOW)
    for first, last in _rests(motion):
        path, times = motion.centre[first : last + 1], motion.times[first : last + 1]
        drift = (path[window:] - path[:-window]) / (times[window] - times[0])
        # Creep is three windows of similar speed in one direction, which rules out settling and jitter.
        windows = np.array([drift[: -2 * window], drift[window:-window], drift[2 * window :]])
        direction = windows.sum(axis=0)
        direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), np.finfo(float).tiny)
        speeds = (windows * direction).sum(axis=2)
        least = speeds.min(axis=0)
        for start, end in _stretches((least > _STILL * motion.gap_range) & (2 * least > speeds.max(axis=0))):
            yield first + start, first + end + 3 * window, least[start : end + 1].max()


def _resting_gaps(motion: Motion) -> Found:
    for first, last in _rests(motion):
        gap = np.median(motion.gap[first : last + 1])
        if gap > _VISIBLE * motion.gap_range:
            yield first, last, float(gap)


def _stretches(flags: np.ndarray) -> list[tuple[int, int]]:
    """The first and last index of each stretch of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [(first, stop - 1) for first, stop in edges.tolist()]


class Artifact(NamedTuple):
    find: Callable[[Motion], Found] | None  # None where it takes other runs to tell
    unit: str
    scale: float  # from what `find` gives to that unit
    definition: str


ARTIFACTS = {
    "snag": Artifact(
        None,
        "%",
        100,
        f"As it pushes the next, a domino loses more of its speed than at that push in the converged motion, "
        f"by over {SNAGS_BY:.0%} of that speed. Its size is the whole share that is lost.",
    ),
    "jitter": Artifact(
        _jitters,
        "m/s",
        1,
        f"A body at {_FAST:g} ĝ/s or more loses over {_LOST:.0%} of its speed within {_BRAKING:g} s, stays "
        f"in contact, and is back at {_LOST:.0%} of it in the same direction within {_RECOVERY:g} s more. "
        "Its size is the speed lost. A domino's own push is not counted.",
    ),
    "bounce": Artifact(
        _bounces,
        "mm",
        1e3,
        f"A body loses all contact and rises by over {_VISIBLE:g} ĝ: away from the nearest plane, "
        "or without one against gravity.",
    ),
    "creep": Artifact(
        _creeps,
        "mm/s",
        1e3,
        f"A resting body drifts one way at over {_STILL:g} ĝ/s in each of three successive spells of "
        f"{_WINDOW:g} s, the slowest at over half the pace of the fastest. A body rests while it is "
        f"in contact and slower than {_SLOW:g} ĝ/s, for {3 * _WINDOW:g} s or more.",
    ),
    "resting gap": Artifact(
        _resting_gaps,
        "mm",
        1e3,
        f"The median of a resting body's smallest gap is over {_VISIBLE:g} ĝ.",
    ),
}

Events = dict[str, list[Event]]  # by artifact


def find_artifacts(run: Run) -> Events:
    """All but the snags, which `Study` finds."""
    finders = {name: artifact.find for name, artifact in ARTIFACTS.items() if artifact.find}
    events: Events = {name: [] for name in finders}
    for body in map(run.body, run.bodies):
        if body.kind != "collider":
            motion = Motion(run, body)
            for name, find in finders.items():
                scale = ARTIFACTS[name].scale
                events[name] += [
                    Event(body.name, float(run.times[first]), float(run.times[last]), float(size * scale))
                    for first, last, size in find(motion)
                ]
    if pieces_of(run):
        chain = measure_chain(run)
        pushes = {chain.names[touch.pusher]: touch for touch in chain.touches}
        events["jitter"] = [
            event
            for event in events["jitter"]
            if not ((push := pushes.get(event.body)) and event.start <= push.slowest_time <= event.end)
        ]
    return events


def worst_of(events: list[Event]) -> Event:
    return max(events, key=lambda event: event.size)
