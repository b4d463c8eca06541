"""Each body's motion as a whole, from the stored frames."""

from typing import NamedTuple

import numpy as np

from cubicsim.description.masses import rigid_frame
from cubicsim.store.run import Run

_NUMBERS_A_READ = 2**22  # so that a long run is never in memory whole


class Totals(NamedTuple):
    """The bodies are the description's, and then its planes. A collider's values are zero."""

    mass: np.ndarray  # (bodies,) kg
    external_force: np.ndarray  # (bodies, 3) N: weight plus body force
    centre: np.ndarray  # (frames, bodies, 3) m: of mass
    momentum: np.ndarray  # (frames, bodies, 3) kg m/s
    kinetic: np.ndarray  # (frames, bodies) J


def totals_of(run: Run) -> Totals:
    shape = len(run.times), len(run.bodies)
    centre, momentum = np.zeros((2, *shape, 3))
    totals = Totals(np.zeros(shape[1]), np.zeros((shape[1], 3)), centre, momentum, np.zeros(shape))
    for number, body in enumerate(run._description.bodies):
        if body.kind == "collider":
            continue
        own, masses = run.body(body.name), run._masses[number]
        totals.mass[number] = own.mass
        totals.external_force[number] = (1 - body.lift) * own.mass * np.array(
            run.settings.gravity
        ) + body.force
        totals.centre[:, number] = own.center_of_mass
        totals.momentum[:, number] = np.einsum("v,fvi->fi", masses, own.velocities)
        if body.kind == "rigid":  # lumped vertex masses give its centre, but not its inertia
            at_nodes = AffineFit(run, number).at(rigid_frame(body).nodes, own.velocities)
            totals.kinetic[:, number] = own.mass / 8 * np.einsum("fvi,fvi->f", at_nodes, at_nodes)
        else:
            totals.kinetic[:, number] = np.einsum("v,fvi,fvi->f", masses / 2, own.velocities, own.velocities)
    return totals


class AffineFit:
    """The affine map that best carries a rigid body's starting vertices to values at them."""

    def __init__(self, run: Run, number: int) -> None:
        mesh = run._description.bodies[number].mesh
        self._used = np.unique(mesh.triangles)
        points = mesh.points[self._used]
        self._origin = points.mean(axis=0)
        self._basis = self._homogeneous(points)
        self._inverse = np.zeros((4, len(mesh.points)))
        self._inverse[:, self._used] = np.linalg.pinv(self._basis)
        self.size = 2 * float(np.linalg.norm(points - self._origin, axis=1).max())

    def at(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`(frames, vertices, 3)` values, at other points of the body as it starts."""
        return self._homogeneous(points) @ (self._inverse @ values)

    def linear(self, positions: np.ndarray) -> np.ndarray:
        """`(frames, 3, 3)`: where each axis has gone, a row each."""
        return self._inverse[:3] @ positions

    def misfit(self, positions: np.ndarray) -> np.ndarray:
        """For each frame, how far the worst vertex is from the map."""
        misses = (
            (self._basis @ (self._inverse @ part) - part[:, self._used]) for part in in_parts(positions)
        )
        return np.concatenate([np.linalg.norm(miss, axis=2).max(axis=1) for miss in misses])

    def _homogeneous(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([points - self._origin, np.ones(len(points))])


def in_parts(frames: np.ndarray) -> list[np.ndarray]:
    return np.array_split(frames, 1 + frames.size // _NUMBERS_A_READ)


def by_interval(run: Run, per_step: np.ndarray) -> np.ndarray:
    """`(intervals, steps)`: the steps' values, in a row for each frame that they lead to."""
    each = run.settings.steps_per_frame
    return per_step[: (len(run.times) - 1) * each].reshape(-1, each)
