"""The result of running a System."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from cubicsim.lowdim.inputs import Handle, owned
from cubicsim.lowdim.ode.drawing import Trace, plot_traces, spring_film
from cubicsim.lowdim.ode.network import Network
from cubicsim.lowdim.tables import write_steps
from cubicsim.plot.animation import play


class Body(Handle):
    """A mass of a System. It indexes the x and v that a force function receives."""


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Every step of a run, the start included."""

    integrator: str
    times: np.ndarray  # (steps + 1,) s
    positions: np.ndarray  # (steps + 1, bodies) m
    velocities: np.ndarray  # (steps + 1, bodies) m/s
    _network: Network
    _names: tuple[str, ...]
    _owner: object = field(repr=False)

    def position(self, body: Body) -> np.ndarray:
        return self.positions[:, owned(body, Body, self._owner, "position", len(self._names)).index]

    def velocity(self, body: Body) -> np.ndarray:
        return self.velocities[:, owned(body, Body, self._owner, "velocity", len(self._names)).index]

    @cached_property
    def kinetic_energy(self) -> np.ndarray:
        return np.einsum("sb,sb,b->s", self.velocities, self.velocities, self._network.masses) / 2

    @cached_property
    def potential_energy(self) -> np.ndarray:
        """That of the springs. A force of the user's has none."""
        network = self._network
        blocks = np.array_split(self.positions, 1 + len(self.times) * len(network.rest) // 2**20)
        stretches = (x[:, network.second] - x[:, network.first] - network.rest for x in blocks)
        return np.concatenate([stretch**2 @ network.stiffness / 2 for stretch in stretches])

    @property
    def energy(self) -> np.ndarray:
        return self.kinetic_energy + self.potential_energy

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Writes `time`, `energy`, and `x_NAME` and `v_NAME` for each body."""
        totals = {"time": self.times, "energy": self.energy}
        return write_steps(path, totals, self._names, {"x": self.positions, "v": self.velocities})

    def plot(self, path: str | os.PathLike[str], body: Body | None = None) -> Path:
        """Draws the energy and the phase plane of a body, by default the first that can move."""
        return plot_traces([self._trace(body)], path)

    def view(self, body: Body | None = None) -> None:
        """Plays a body on its spring, beside its phase plane, in a window."""
        play(spring_film([self._trace(body)]))

    def _trace(self, body: Body | None = None) -> Trace:
        if body is None:
            index = int(np.argmax(self._network.masses > 0))
        else:
            index = owned(body, Body, self._owner, "body", len(self._names)).index
        x, v = self.positions[:, index], self.velocities[:, index]
        return Trace(self.integrator, self.times, x, v, self.energy)
