"""One step of y' = f(t, y), for the four classic integrators. Every small system steps through these."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.lowdim.newton import find_root

Rate = Callable[[Array, Array], Array]

TITLES = {"fe": "forward Euler", "rk": "RK4", "be": "backward Euler", "se": "symplectic Euler"}


def known_integrator(name: object) -> str:
    if not isinstance(name, str) or name not in TITLES:
        choices = ", ".join(f"{key!r} ({title})" for key, title in TITLES.items())
        raise SceneError(f"unknown integrator {name!r}: choose from {choices}")
    return name


def forward_euler(f: Rate, t: Array, y: Array, dt: Array) -> Array:
    return y + dt * f(t, y)


def runge_kutta(f: Rate, t: Array, y: Array, dt: Array, first_rate: Array | None = None) -> Array:
    """The classic fourth-order rule. `first_rate` is f(t, y), where the caller has it already."""
    offsets, weights = jnp.array([0.5, 0.5, 1.0]), jnp.array([2.0, 2.0, 1.0])

    # A loop, so that a large f is compiled once and not once a stage.
    def stage(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rate, total = carry
        rate = f(t + offsets[index] * dt, y + offsets[index] * dt * rate)
        return rate, total + weights[index] * rate

    rate = f(t, y) if first_rate is None else first_rate
    return y + dt / 6 * jax.lax.fori_loop(0, 3, stage, (rate, rate))[1]


def symplectic_euler(f: Rate, t: Array, y: Array, dt: Array) -> Array:
    """Velocity first. The first half of y holds the positions and the second half their velocities."""
    half = len(y) // 2
    velocities = y[half:] + dt * f(t, y)[half:]
    positions = y[:half] + dt * f(t, jnp.concatenate([y[:half], velocities]))[:half]
    return jnp.concatenate([positions, velocities])


def backward_euler(
    f: Rate,
    t: Array,
    y: Array,
    dt: Array,
    solve: Callable[[Callable[[Array], Array], Array], Array] = find_root,
) -> Array:
    """The z with z = y + dt·f(t + dt, z), or NaN if none is found.

    A system that knows its own structure passes a faster `solve(residual, guess)`.
    """
    return solve(lambda z: z - y - dt * f(t + dt, z), y)


STEPS: dict[str, Callable[[Rate, Array, Array, Array], Array]] = {
    "fe": forward_euler,
    "rk": runge_kutta,
    "be": backward_euler,
    "se": symplectic_euler,
}
