"""What glTF and USD share: parts that move over time become one mesh, in metres with z up."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.cells import Cells
from cubicsim.mesh.mesh import Animation, Mesh, checked_points
from cubicsim.mesh.point_data import add_to_group, optional_data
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


def assembled(
    authored: Authored,
    poses: Poses,
    keys: np.ndarray,
    from_rest: Poses | None,
    places: np.ndarray | None = None,
) -> Mesh:
    """The mesh at time 0. Vertices with equal rows of `places` become one, unless they move apart.

    `from_rest` goes from the rest pose at 0 to the first frame at 1.
    """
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
    if from_rest:
        with optional_data(mesh._notes, "its rest pose"):
            lead_in = _sampled(from_rest, np.arange(2.0), len(start), _STRAY * size)
            if np.abs(lead_in.positions - start).max() > 1e-6 * size:
                mesh._lead_in = Animation(lead_in.times, lead_in.positions[:, stays])
    return mesh


def slerp(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Between rows of unit quaternions, the short way round. The result is not normalised."""
    cosine = (first * second).sum(axis=-1, keepdims=True)
    angle = np.arccos(np.abs(cosine).clip(0, 1)) / np.pi
    second = np.where(cosine < 0, -second, second)
    return (1 - share) * np.sinc((1 - share) * angle) * first + share * np.sinc(share * angle) * second


def add_joints(mesh: Mesh, parts: list[tuple[int, dict[str, np.ndarray]]]) -> None:
    """A group for each joint, from each part's count of vertices and the vertices that its joints carry."""
    assert mesh._authored is not None
    authored, first = mesh._authored, 0
    taken = {
        name.casefold()
        for name in (*authored.objects, *authored.groups, *authored.materials, *mesh.point_data)
    }
    for count, limbs in parts:
        for name, vertices in limbs.items():
            if name.casefold() not in taken:
                add_to_group(mesh, name, authored.carriers[first + vertices])
        first += count


def limbs(influence: Any, lineages: list[list[str]]) -> dict[str, np.ndarray]:
    """The vertices of which each joint, with those below it, carries half or more.

    `influence` is sparse, (vertices, joints). A lineage names a joint and those above it.
    """
    names = dict.fromkeys(name for lineage in lineages for name in lineage)
    return {
        name: np.flatnonzero(influence @ np.array([name in each for each in lineages], float) >= 0.5)
        for name in names
    }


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
