"""The keys before time 0, by which a script eases from its rest pose to its first frame, and waits there."""

import numpy as np

from cubicsim.description.description import Frames, KeyedMotion
from cubicsim.mesh.mesh import Animation

_MOVING = 0.5  # of the pre-roll. The rest is for settling.
_EVEN = np.linspace(0, 1, 33)


def frames_led_in(frames: Frames, lead_in: Animation, seconds: float) -> Frames:
    """`lead_in` goes from the rest pose at 0 to the first frame at 1."""
    times, fractions = _eased(lead_in.times, seconds)
    key = np.searchsorted(lead_in.times, fractions).clip(1, len(lead_in.times) - 1)
    shares = (fractions - lead_in.times[key - 1]) / np.diff(lead_in.times)[key - 1]
    before, after = lead_in.positions[key - 1], lead_in.positions[key]
    positions = before + shares[:, None, None] * (after - before)
    return Frames(np.append(times, frames.times), np.concatenate([positions, frames.positions]))


def motion_led_in(motion: KeyedMotion, seconds: float) -> KeyedMotion:
    times, fractions = _eased(_EVEN[:1], seconds)
    return KeyedMotion(
        np.append(times, motion.times),
        np.vstack([np.outer(fractions, motion.translations[0]), motion.translations]),
        np.vstack([np.outer(fractions, motion.rotations[0]), motion.rotations]),
        np.vstack([np.tile(motion.pivots[0], (len(times), 1)), motion.pivots]),
    )


def without_a_skeleton(rest: np.ndarray, first: np.ndarray) -> Animation:
    """A lead-in that turns as a whole, since straight paths would flatten a body that turns round."""
    from scipy.spatial.transform import Rotation  # slow to import

    start, end = rest - rest.mean(axis=0), first - first.mean(axis=0)
    # The small pull towards no turn decides where the points leave it open, as a row of them does.
    left, _, right = np.linalg.svd(end.T @ start + 1e-9 * (start**2).sum() * np.eye(3))
    turn = Rotation.from_matrix((left * [1, 1, np.sign(np.linalg.det(left @ right))]) @ right)
    shares = _EVEN[:, None, None]
    shapes = start + shares * (turn.inv().apply(end) - start)
    turns = Rotation.from_rotvec(np.outer(_EVEN, turn.as_rotvec())).as_matrix()
    positions = shapes @ turns.mT + (1 - shares) * rest.mean(axis=0) + shares * first.mean(axis=0)
    positions[0], positions[-1] = rest, first
    return Animation(_EVEN, positions)


def _eased(fractions: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Times, and how far along 3u² − 2u³ is at each. They include these fractions."""
    at_keys = 0.5 - np.sin(np.arcsin(1 - 2 * fractions) / 3)
    u = np.unique(np.append(_EVEN, at_keys).round(9)).clip(0, 1)
    return seconds * (_MOVING * u - 1), u * u * (3 - 2 * u)
