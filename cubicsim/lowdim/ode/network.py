"""A system as arrays: its forces, its energy and its implicit step."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.lowdim.functions import UserFunction
from cubicsim.lowdim.integrators import STEPS, backward_euler
from cubicsim.lowdim.newton import Map, find_root, solve_iteratively


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """Springs and dampers are both connections. A state is the array (positions, velocities)."""

    masses: np.ndarray  # (bodies,) kg; 0 for a fixed body
    first: np.ndarray  # (connections,) the body at one end
    second: np.ndarray  # (connections,) the body at the other
    stiffness: np.ndarray  # (connections,) N/m
    damping: np.ndarray  # (connections,) N s/m
    rest: np.ndarray  # (connections,) m: second's position minus first's, at rest
    forces: tuple[UserFunction, ...]
    order: np.ndarray  # (bodies,) sorted so that connected bodies are mostly neighbours
    rank: np.ndarray  # (bodies,) each body's place in that order
    is_chain: bool = field(metadata={"static": True})  # all connected moving bodies are neighbours


def merged(connections: np.ndarray, bodies: int) -> np.ndarray:
    """Rows of ends, stiffness, damping and rest, with each pair's dampers moved onto one of its springs.

    Gathering and scattering at the connections' ends dominates a step, and this often halves their number.
    """
    rows = connections[np.argsort(connections[:, 2] == 0, kind="stable")]
    low, high = np.sort(rows[:, :2].astype(np.int64)).T
    _, leader, pair = np.unique(low * bodies + high, return_index=True, return_inverse=True)
    damping = np.bincount(pair, rows[:, 3])
    rows[:, 3] = 0
    rows[leader, 3] = damping
    return rows[(rows[:, 2] > 0) | (rows[:, 3] > 0)]


def chain_order(
    masses: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The last three fields of a Network."""
    moving = (masses[first] > 0) & (masses[second] > 0)
    first, second = first[moving], second[moving]
    order = np.arange(len(masses))
    if np.any(np.abs(first - second) > 1):
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        graph = csr_array((np.ones(len(first)), (first, second)), shape=(len(masses),) * 2)
        order = reverse_cuthill_mckee(graph).astype(int)
    rank = np.argsort(order)
    return order, rank, bool(np.all(np.abs(rank[first] - rank[second]) == 1))


def _inverse_masses(network: Network) -> Array:
    return jnp.where(network.masses > 0, 1 / network.masses, 0.0)


def _across(network: Network, values: Array) -> Array:
    first, second = (
        jnp.asarray(values).at[ends].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for ends in (network.first, network.second)
    )
    return second - first


def _forces_of(network: Network, tensions: Array) -> Array:
    first, second = (
        jnp.zeros_like(network.masses).at[ends].add(tensions, wrap_negative_indices=False)
        for ends in (network.first, network.second)
    )
    return first - second


def rate(network: Network, t: Array, y: Array) -> Array:
    x, v = y
    tensions = network.stiffness * (_across(network, x) - network.rest) + network.damping * _across(
        network, v
    )
    force = sum((f.call(t, x, v) for f in network.forces), _forces_of(network, tensions))
    return jnp.stack([v, force * _inverse_masses(network)])


def step(network: Network, integrator: str, t: Array, y: Array, dt: Array) -> Array:
    f = partial(rate, network)
    if integrator == "be":
        return backward_euler(f, t, y, dt, partial(_solve_implicit, network, dt))
    return STEPS[integrator](f, t, y, dt)


def _solve_implicit(network: Network, dt: Array, residual: Map, guess: Array) -> Array:
    """Eliminates the positions, which leaves M + dt·C + dt²·K. For a chain that matrix is tridiagonal."""
    moving = network.masses > 0
    masses = jnp.where(moving, network.masses, 1.0)
    coupling = dt * (network.damping + dt * network.stiffness)
    diagonal = masses.at[network.first].add(coupling).at[network.second].add(coupling)[network.order]
    ranks = network.rank[network.first], network.rank[network.second]
    in_band = (jnp.abs(ranks[0] - ranks[1]) == 1) & moving[network.first] & moving[network.second]
    above = jnp.zeros_like(masses).at[jnp.minimum(*ranks)].add(jnp.where(in_band, -coupling, 0.0))

    def solve_band(impulse: Array) -> Array:
        column = impulse[network.order, None]
        return jax.lax.linalg.tridiagonal_solve(jnp.roll(above, 1), diagonal, above, column)[network.rank, 0]

    def solve_whole(impulse: Array) -> Array:
        def multiply(v: Array) -> Array:
            return masses * v - moving * _forces_of(network, coupling * _across(network, v))

        return solve_iteratively(multiply, impulse, solve_band)

    def invert(error: Array, solve: Map) -> Array:
        impulse = masses * error[1] + dt * _forces_of(network, network.stiffness * _across(network, error[0]))
        v = moving * solve(impulse * moving)
        return jnp.stack([error[0] + dt * v, v])

    if network.forces:
        return find_root(residual, guess, partial(invert, solve=solve_band))
    # Springs and dampers are linear, so one Newton step is exact.
    return guess - invert(residual(guess), solve_band if network.is_chain else solve_whole)


def safe_dt(network: Network, integrator: str) -> float | None:
    """A stable dt from Gershgorin's bounds, for systems too large for eigenvalues. 0 if there is none."""
    count = len(network.masses)
    moving = network.masses > 0

    def fastest(coefficients: np.ndarray) -> float:
        total = np.bincount(network.first, coefficients, count) + np.bincount(
            network.second, coefficients, count
        )
        return float(np.max(2 * total[moving] / network.masses[moving], initial=0.0))

    frequency, decay = fastest(network.stiffness) ** 0.5, fastest(network.damping)
    if frequency == decay == 0:
        return None
    if integrator == "rk":
        return 2.6 / max(frequency, decay)
    if integrator == "se":
        return 4 / (decay + (decay**2 + 4 * frequency**2) ** 0.5)
    if decay == 0:
        return 0.0
    # Forward Euler is stable when the dampers of each pair of bodies outweigh dt times its springs.
    ends = np.sort([network.first, network.second], axis=0)
    pairs = np.unique(ends[0] * count + ends[1], return_inverse=True)[1]
    stiffness, damping = np.bincount(pairs, network.stiffness), np.bincount(pairs, network.damping)
    return float(np.min(damping[stiffness > 0] / stiffness[stiffness > 0], initial=2 / decay)) or None
