"""A cut step's path for the whole scene, from the trail of poses that each island left on its own."""

import numpy as np

from cubicsim.engine.scene import TICKS
from cubicsim.engine.trail import Mark


def merged(
    marks: Mark, positions: np.ndarray, body_of: np.ndarray, start: np.ndarray, end: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The fractions of the step at which any vertex turned, and all the vertices then.

    The others are on a straight part of their own path. More than `most` poses are none.
    """
    ticks = np.unique(marks.tick)
    ticks = ticks[: len(ticks) * (len(ticks) <= most)]
    poses = start + (ticks / TICKS)[:, None, None] * (end - start)
    owners = body_of[marks.vertex]
    for body in np.unique(owners) if len(ticks) else ():
        own, vertices = owners == body, np.flatnonzero(body_of == body)
        times, turn = np.unique(marks.tick[own], return_inverse=True)
        path = np.concatenate(
            [start[None, vertices], np.empty((len(times), len(vertices), 3)), end[None, vertices]]
        )
        path[1 + turn, marks.vertex[own] - vertices[0]] = positions[own]
        times = np.concatenate([[0], times, [TICKS]])
        leg = np.searchsorted(times, ticks, "right") - 1
        fraction = (ticks - times[leg]) / (times[leg + 1] - times[leg])
        poses[:, vertices] = path[leg] + fraction[:, None, None] * (path[leg + 1] - path[leg])
    return ticks / TICKS, poses
