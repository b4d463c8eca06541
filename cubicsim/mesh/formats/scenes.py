"""What glTF and USD share: parts that move over time become one mesh, in metres with z up."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.cells import Cells
from cubicsim.mesh.mesh import Animation, Mesh, checked_points
from cubicsim.mesh.welding import first_equal, renumbered

Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # turns y into z

_STRAY = 5e-4  # of the mesh's size: how far a straight move between frames may be from the true path
_SHORTEST = 0.01  # s: an interval that is not split again
_PROBES = np.array([0.31, 0.68])  # uneven, so that whole turns between two keys cannot hide

Poses = Callable[[np.ndarray], np.ndarray]  # from (times,) to (times, vertices, 3)


class Choice(NamedTuple):
    """Which of a file's objects and animations to read."""

    part: str | None = None
    animation: str | bool = True


def check_part(part: str | None, names: Collection[str]) -> None:
    if part is not None and part not in names:
        raise SceneError(f"there is no part {part!r} that holds a mesh. {suggestion(part, names)}")


def listing(names: Iterable[str]) -> str:
    distinct = [*dict.fromkeys(names)]
    return ", ".join(map(repr, distinct[:8])) + (
        f" and {len(distinct) - 8} more" if len(distinct) > 8 else ""
    )


def assembled(authored: Authored, poses: Poses, keys: np.ndarray, places: np.ndarray | None = None) -> Mesh:
    """The mesh at time 0. Vertices with equal rows of `places` become one, unless they move apart."""
    start = checked_points(poses(np.zeros(1))[0])
    size = float(np.ptp(start, axis=0).max())
    animation = _sampled(poses, np.unique(np.append(0.0, keys[keys > 0])), len(start), _STRAY * size)
    joined = np.arange(len(start))
    if places is not None:
        first = first_equal(places)
        apart = np.zeros(len(start), dtype=bool)
        for frame in animation.positions:
            apart |= np.abs(frame - frame[first]).max(axis=1) > 1e-6 * size
        joined = np.where(apart, joined, first)
    stays, number = renumbered(joined)
    cells = Cells(start[stays])
    cells.add_faces(number[authored.corners], authored.counts)
    cells.add_polylines(number[authored.line_corners], authored.line_counts)
    mesh = cells.mesh(keep_segments=True)
    mesh._authored = replace(authored, carriers=number)
    if (animation.positions != animation.positions[0]).any():
        mesh._animation = Animation(animation.times, animation.positions[:, stays])
    return mesh


def _sampled(poses: Poses, times: np.ndarray, vertices: int, tolerance: float) -> Animation:
    """Frames at the keys, and between them wherever a vertex's path is curved."""
    frames: dict[float, np.ndarray] = {}

    def at(times: np.ndarray) -> np.ndarray:
        count = (len(frames) + len(times)) * vertices
        limits.check_limit(count, limits.MAX_ANIMATION_POSITIONS, "positions", "the animation")
        positions = poses(times)
        sound = (np.abs(positions) <= limits.MAX_COORDINATE).all(axis=(1, 2))
        if not sound.all():
            raise SceneError(f"at {times[~sound][0]:g} s, the animation puts a vertex at no finite place")
        return positions

    frames.update(zip(times.tolist(), at(times), strict=True))
    waiting = np.column_stack([times[:-1], times[1:]]).tolist()
    while waiting:
        spans, waiting = np.array(waiting[-64:]), waiting[:-64]
        spans = spans[spans[:, 1] - spans[:, 0] > np.maximum(_SHORTEST, 1e-6 * spans[:, 1])]
        inner = spans[:, :1] + _PROBES * np.diff(spans)
        probed = at(inner.ravel()).reshape(-1, 2, vertices, 3) if len(spans) else ()
        for (begin, end), (early, late), found in zip(spans.tolist(), inner.tolist(), probed, strict=True):
            straight = frames[begin] + _PROBES[:, None, None] * (frames[end] - frames[begin])
            if np.linalg.norm(found - straight, axis=2).max() > tolerance:
                frames[early], frames[late] = found.copy()
                waiting += [[begin, early], [early, late], [late, end]]
    order = sorted(frames)
    return Animation(np.array(order), np.stack([frames[time] for time in order]))
