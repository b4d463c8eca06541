"""A cut step's path for the whole scene, from the trail of poses that each island left on its own."""

import numpy as np

from cubicsim.engine.scene import TICKS
from cubicsim.engine.trail import Mark


def merged(
    marks: Mark, positions: np.ndarray, start: np.ndarray, end: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The fractions of the step at which any vertex turned, and all the vertices then.

    The others are on a straight part of their own path. More than `most` poses are none.
    """
    ticks, turned = np.unique(marks.tick), np.unique(marks.vertex).astype(np.int64)
    ticks = ticks[: len(ticks) * (len(ticks) <= most)]
    poses = start + (ticks / TICKS)[:, None, None] * (end - start)
    # The paths of those that turned, end to end on one axis.
    times = 2 * TICKS * np.concatenate([turned, marks.vertex, turned])
    times += np.concatenate([0 * turned, marks.tick, np.full(len(turned), TICKS)])
    order, wanted = np.argsort(times), 2 * TICKS * turned + ticks[:, None]
    times, path = times[order], np.concatenate([start[turned], positions, end[turned]])[order]
    leg = np.searchsorted(times, wanted, "right") - 1
    fraction = (wanted - times[leg]) / (times[leg + 1] - times[leg])
    poses[:, turned] = path[leg] + fraction[..., None] * (path[leg + 1] - path[leg])
    return ticks / TICKS, poses
