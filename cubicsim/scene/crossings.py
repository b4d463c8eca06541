"""Where a collider's animation takes it through itself, which would pinch whatever lies between."""

from collections.abc import Iterator

import numpy as np

from cubicsim.base.messages import format_point
from cubicsim.description.description import Body, Description, Frames
from cubicsim.description.surface import Surface
from cubicsim.mesh.intersections import Pairs, find_close_pairs
from cubicsim.scene.placement import Source

_TESTED = 1_000_000  # elements times poses, for one collider
_FEWEST, _MOST = 8, 120  # poses
_SHOWN = 3


def self_crossings(description: Description, sources: dict[str, Source]) -> Iterator[str]:
    """Elements that cross in every pose, as eyes in a head do, close on nothing, and earn no warning."""
    for body in description.bodies:
        if not isinstance(body.script, Frames) or body.ghost:
            continue
        own = Surface(Description(description.settings, (body,))).tangible
        count = np.clip(_TESTED // (len(own.triangles) + len(own.lines)), _FEWEST, _MOST)
        times = _times(body.script, int(count))
        found = [
            find_close_pairs(_pose(body.script, time), own.triangles, own.lines).crossings for time in times
        ]
        numbers = [pairs.first * len(own.triangles) + pairs.second for pairs in found]
        distinct, counts = np.unique(np.concatenate(numbers), return_counts=True)
        lasting = distinct[counts == len(times)]
        found = [pairs.select(~np.isin(each, lasting)) for pairs, each in zip(found, numbers, strict=True)]
        if any(found):
            yield _warning(body, sources[body.name], times, found)


def _times(frames: Frames, count: int) -> np.ndarray:
    """Even ones, each moved to a key if one is near, since a vertex is furthest out at a key."""
    even, spacing = np.linspace(frames.times[0], frames.times[-1], count, retstep=True)
    nearest = frames.times[np.rint(np.interp(even, frames.times, np.arange(len(frames.times)))).astype(int)]
    return np.unique(np.where(abs(nearest - even) <= spacing / 2, nearest, even))


def _pose(frames: Frames, time: float) -> np.ndarray:
    key, share = divmod(np.interp(time, frames.times, np.arange(len(frames.times))), 1)
    around = frames.positions[int(key) : int(key) + 2]
    return around[0] + share * (around[-1] - around[0])


def _warning(body: Body, source: Source, times: np.ndarray, found: list[Pairs]) -> str:
    counts = np.array([len(pairs) for pairs in found])
    spans = np.flatnonzero(np.diff(counts > 0, prepend=False, append=False)).reshape(-1, 2)
    when = [f"from {times[first]:.3g} to {times[last - 1]:.3g} s" for first, last in spans]
    worst = found[counts.argmax()]
    row = np.linalg.norm(worst.position - np.median(worst.position, axis=0), axis=1).argmin()
    one, other = (_called(each[row, 0], source) for each in (worst.first_vertices, worst.second_vertices))
    return (
        f"bodies.{body.name}: its animation crosses itself {', '.join(when[:_SHOWN])}"
        + f" and {len(when) - _SHOWN} more times" * (len(when) > _SHOWN)
        + f", most at {times[counts.argmax()]:.3g} s near {format_point(worst.position[row])}, "
        f"by {one} and {other}. What is caught there is pinched; `ignore` can leave out one side."
    )


def _called(vertex: int, source: Source) -> str:
    """By its number in the given mesh, and by its smallest group."""
    assert source.given is not None
    number = np.flatnonzero(source.kept)[vertex]
    groups = {name: np.unique(np.concatenate(pieces)) for name, pieces in source.given._groups.items()}
    holding = [(len(own), name) for name, own in groups.items() if number in own]
    return f"vertex {number}" + (f" in {min(holding)[1]!r}" if holding else "")
