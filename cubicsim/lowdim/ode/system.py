"""Bodies on a line, assembled part by part."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim import inputs
from cubicsim.lowdim.errors import RunStoppedError
from cubicsim.lowdim.functions import adopt
from cubicsim.lowdim.integrators import known_integrator
from cubicsim.lowdim.ode.marching import march
from cubicsim.lowdim.ode.network import Network, chain_order, merged, rate, safe_dt, step
from cubicsim.lowdim.ode.record import Body, Record
from cubicsim.lowdim.ode.stability import LARGEST_ANALYSED, explain_failure, linearised_limit


class System:
    """Masses on a line, joined by springs and dampers."""

    def __init__(self) -> None:
        self._bodies: list[tuple[float, float, float]] = []  # mass, position, velocity
        self._connections: list[tuple[int, int, float, float, float]] = []  # as in a Network
        self._forces: list[Callable[[Any, Any, Any], Any]] = []
        self._names: list[str] = []
        self._taken: set[str] = set()

    def add_body(
        self, mass: float = 1.0, position: float = 0.0, velocity: float = 0.0, name: str | None = None
    ) -> Body:
        """A body of mass 0 stays put."""
        index = len(self._bodies)
        what = f"body {name or index!r}"
        mass = inputs.not_negative(mass, f"the mass of {what}")
        position = inputs.finite(position, f"the position of {what}")
        velocity = inputs.finite(velocity, f"the velocity of {what}")
        if mass == 0 and velocity != 0:
            raise SceneError(f"{what} has mass 0, so it stays put and can have no velocity")
        self._names.append(inputs.new_name(name, f"body{index}", self._taken))
        self._bodies.append((mass, position, velocity))
        return Body(index, self._names[-1], self)

    def add_spring(self, a: Body, b: Body, stiffness: float, rest_length: float | None = None) -> None:
        """At rest at the starting distance, or with b at `rest_length` on the side of a where it starts."""
        first, second = self._ends(a, b, "spring")
        what = f"the spring from {a.name!r} to {b.name!r}"
        stiffness = inputs.not_negative(stiffness, f"the stiffness of {what}")
        rest = self._bodies[second][1] - self._bodies[first][1]
        if rest_length is not None:
            rest = inputs.not_negative(rest_length, f"the rest_length of {what}") * (-1 if rest < 0 else 1)
        self._connections.append((first, second, stiffness, 0.0, rest))

    def add_damper(self, a: Body, b: Body, coefficient: float) -> None:
        first, second = self._ends(a, b, "damper")
        what = f"the coefficient of the damper from {a.name!r} to {b.name!r}"
        self._connections.append((first, second, 0.0, inputs.not_negative(coefficient, what), 0.0))

    def add_force(self, force: Callable[[Any, Any, Any], Any]) -> None:
        """`force(t, x, v)` gives a force for each body, or one number for all."""
        if not callable(force):
            raise SceneError(f"a force must be a function f(t, x, v), not {force!r}")
        self._forces.append(force)

    def run(self, dt: float, duration: float, integrator: str = "rk") -> Record:
        """Steps from the start with "fe", "rk", "be" or "se". The system itself is left as it was."""
        integrator, dt = known_integrator(integrator), inputs.positive(dt, "dt")
        if not self._bodies:
            raise SceneError("the system has no bodies: call add_body first")
        steps = inputs.count_steps(dt, duration, 2 * len(self._bodies))
        bodies = np.array(self._bodies).T.copy()
        with jax.enable_x64(True):
            network = self._network(*bodies)
            states = march(step, integrator, network, bodies[1:], dt, steps)
            times = dt * np.arange(len(states))
            record = Record(integrator, times, states[:, 0], states[:, 1], network, tuple(self._names), self)
            if len(states) <= steps:
                raise RunStoppedError(_explain(network, integrator, states, dt), record)
        return record

    def _ends(self, a: Body, b: Body, kind: str) -> tuple[int, int]:
        first, second = (inputs.owned(end, Body, self, f"a {kind}'s end").index for end in (a, b))
        if first == second:
            raise SceneError(f"a {kind} needs two bodies, but both its ends are {a.name!r}")
        return first, second

    def _network(self, masses: np.ndarray, x: np.ndarray, v: np.ndarray) -> Network:
        forces = tuple(adopt(f, f"force {number}", 0.0, x, v) for number, f in enumerate(self._forces))
        for number, force in enumerate(forces):
            if force.shape not in ((), x.shape):
                raise SceneError(
                    f"force {number} must give one value for each of the {len(x)} bodies, "
                    f"but its result has the shape {force.shape}"
                )
        table = merged(np.array(self._connections).reshape(-1, 5), len(masses)).T.copy()
        (first, second), (stiffness, damping, rest) = table[:2].astype(np.int32), table[2:]
        order = chain_order(masses, first, second)
        return Network(masses, first, second, stiffness, damping, rest, forces, *order)


def _explain(network: Network, integrator: str, states: np.ndarray, dt: float) -> str:
    f = partial(rate, jax.device_put(network))

    def limit() -> float | None:
        if states[0].size <= LARGEST_ANALYSED:
            return linearised_limit(f, integrator, states, dt)
        return None if network.forces else safe_dt(network, integrator)

    return explain_failure(f, integrator, states, dt, limit)
