"""Scripted motion: the `motion` and `frames` of a collider or a pin."""

from itertools import pairwise

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.description.description import Frames, KeyedMotion, Plane
from cubicsim.scene.placement import MeshFiles, Source
from cubicsim.scene.pre_roll import frames_led_in, motion_led_in, without_a_skeleton

_ZERO = (0.0, 0.0, 0.0)


def read_motion(entry: Table, centre: np.ndarray, place: str, pre_roll: float) -> KeyedMotion | None:
    if "motion" in entry and "frames" in entry:
        raise SceneError(f"{place}: give motion or frames, not both")
    if "pivot" in entry and "motion" not in entry:
        raise SceneError(f"{place}.pivot belongs to a motion, and there is none")
    keys = list(entry.get("motion", ()))
    if not keys:
        return None
    _check_rising([key["time"] for key in keys], f"{place}.motion")
    if keys[0]["time"] > 0:
        keys.insert(0, {"time": 0.0})
    jumps = any(keys[0].get("translate", _ZERO)) or any(keys[0].get("rotate", _ZERO))
    if jumps and not pre_roll:
        raise SceneError(
            f"{place}.motion: keys are measured from the starting pose, so the one at time 0 cannot move "
            "without a simulation.pre_roll"
        )
    motion = KeyedMotion(
        times=np.array([key["time"] for key in keys]),
        translations=np.array([key.get("translate", _ZERO) for key in keys]),
        rotations=np.radians([key.get("rotate", _ZERO) for key in keys]),
        pivots=_pivots(keys, entry.get("pivot", centre)),
    )
    return motion_led_in(motion, pre_roll) if jumps else motion


def _pivots(keys: list[Table], default: np.ndarray) -> np.ndarray:
    """A key without rotation takes the next rotation's pivot, so the pivot is fixed during that turn."""
    turning = [index for index, key in enumerate(keys) if "pivot" in key or any(key.get("rotate", _ZERO))]
    if not turning:
        return np.tile(default, (len(keys), 1))
    following = np.minimum(np.searchsorted(turning, np.arange(len(keys))), len(turning) - 1)
    return np.array([keys[turning[index]].get("pivot", default) for index in following])


def read_frames(
    frames: Table,
    points: np.ndarray,
    moved: np.ndarray,
    source: Source,
    files: MeshFiles,
    place: str,
    pre_roll: float,
) -> Frames:
    """The frames of the vertices `moved`, among a body's starting `points`.

    `meshes` are placed like the body's own mesh, and `positions` are in the world.
    """
    if ("meshes" in frames) == ("positions" in frames):
        raise SceneError(f"{place}: give either meshes or positions")
    times = np.array(frames["times"])
    _check_rising(list(times), place)
    poses = frames["meshes" if "meshes" in frames else "positions"]
    if isinstance(poses, str):
        poses = files.matching(poses, f"{place}.meshes")
    if len(poses) != len(times) or not len(times):
        raise SceneError(f"{place}: there are {len(times)} times for {len(poses)} frames")

    positions = np.empty((len(times), len(moved), 3))
    for index, pose in enumerate(poses):
        found = files.points(pose, f"{place}.meshes")
        if len(found) == len(source.kept):
            found = found[source.kept]
        if len(found) not in (len(points), len(moved)):
            label = pose if isinstance(pose, str) else f"frame {index}"
            pinned = f", of which {len(moved)} are pinned" if len(moved) != len(points) else ""
            raise SceneError(
                f"{place}: {label} has {len(found)} vertices, but the body has {len(points)}{pinned}"
            )
        is_whole = len(found) == len(points) and ("meshes" in frames or len(found) != len(moved))
        positions[index] = found[moved] if is_whole else found
    if "meshes" in frames:
        positions = source.placement.apply(positions)

    start = points[moved]
    if times[0] > 0:
        return Frames(np.concatenate([[0.0], times]), np.concatenate([start[None], positions]))
    jump = np.linalg.norm(positions[0] - start, axis=1).max()
    if jump > 1e-5 * np.ptp(points, axis=0).max() + 1e-7 * np.abs(start).max():
        if pre_roll:
            return frames_led_in(Frames(times, positions), without_a_skeleton(start, positions[0]), pre_roll)
        raise SceneError(
            f"{place}: the frame at time 0 is up to {jump:.3g} m from where the body starts. "
            "Meshes get the body's scale, rotation and position; positions are in the world. "
            "If the body is in its rest pose, simulation.pre_roll brings it from there."
        )
    positions[0] = start
    return Frames(times, positions)


def _check_rising(times: list[float], place: str) -> None:
    for earlier, later in pairwise(times):
        if later <= earlier:
            raise SceneError(f"{place}: times must rise, but {later:g} follows {earlier:g}")


def plane_at(plane: Plane, time: float) -> tuple[np.ndarray, np.ndarray]:
    """A plane's point and normal at a time."""
    point, normal, motion = np.array(plane.point), np.array(plane.normal), plane.script
    if motion is None:
        return point, normal
    from scipy.spatial.transform import Rotation  # slow to import

    translation, turn, pivot = (
        np.array([np.interp(time, motion.times, column) for column in keys.T])
        for keys in (motion.translations, motion.rotations, motion.pivots)
    )
    rotation = Rotation.from_rotvec(turn)
    return rotation.apply(point - pivot) + pivot + translation, rotation.apply(normal)
