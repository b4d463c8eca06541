"""Each body's centre, velocity and contact force as CSV."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cubicsim.base.tables import write_table
from cubicsim.exports.destination import Destination
from cubicsim.exports.timeline import Timeline
from cubicsim.store.run import Run, RunBody

_HEADER = ("time", "body", "x", "y", "z", "vx", "vy", "vz", "fx", "fy", "fz")


def write(run: Run, destination: Destination) -> Path:
    path, names, timeline = destination.file(), destination.bodies, Timeline(run, destination.fps)
    numbers = np.stack([_numbers(run, run.body(name)) for name in names], axis=1)

    def rows() -> Iterator[list]:
        for frame, time in enumerate(timeline.times.tolist()):
            sampled = timeline.sample(frame, numbers.__getitem__).tolist()
            yield from ([time, name, *row] for name, row in zip(names, sampled, strict=True))

    return write_table(path, _HEADER, rows())


def _numbers(run: Run, body: RunBody) -> np.ndarray:
    centre = body.center_of_mass
    if len(body.vertices):
        velocity = body._mean(body.velocities)
    else:  # a plane has no vertices to carry one
        velocity = np.concatenate([np.zeros((1, 3)), np.diff(centre, axis=0) / np.diff(run.times)[:, None]])
    return np.hstack([centre, velocity, body.contact_force])
