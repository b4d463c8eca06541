"""Each body's centre, velocity and contact force as CSV."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cubicsim.base.tables import write_table
from cubicsim.exports.destination import Destination
from cubicsim.store.run import Run

_HEADER = ("time", "body", "x", "y", "z", "vx", "vy", "vz", "fx", "fy", "fz")


def write(run: Run, destination: Destination) -> Path:
    path = destination.file()
    numbers = np.stack([_numbers(run, number) for number in range(len(run.bodies))], axis=1)

    def rows() -> Iterator[list]:
        for time, frame in zip(run.times.tolist(), numbers, strict=True):
            yield from ([time, name, *row] for name, row in zip(run.bodies, frame.tolist(), strict=True))

    return write_table(path, _HEADER, rows())


def _numbers(run: Run, number: int) -> np.ndarray:
    body = run.body(run.bodies[number])
    centre = body.center_of_mass
    if len(body.vertices):
        velocity = body._mean(body.velocities)
    else:  # a plane has no vertices to carry one
        velocity = np.concatenate([np.zeros((1, 3)), np.diff(centre, axis=0) / np.diff(run.times)[:, None]])
    return np.hstack([centre, velocity, body.contact_force])
