"""Why a run broke off, and which dt would have been stable."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.lowdim.integrators import TITLES, Rate, symplectic_euler

LARGEST_ANALYSED = 400  # numbers in a state whose dense eigenvalues are still quick
_NOISE = 1e-7  # a double eigenvalue, such as a free drift's, is only known to half the digits


def explain_failure(
    f: Rate, integrator: str, states: np.ndarray, dt: float, find_limit: Callable[[], float | None]
) -> str:
    """The message for a run that ended with `states`. A limit is 0 if no dt is stable, None if unknown."""
    title, time = TITLES[integrator], dt * (len(states) - 1)
    moderate = np.abs(states[-1]).max() < 1e6 * max(1.0, np.abs(states[0]).max())
    rates = [f(jnp.array(t), jnp.array(states[-1])) for t in (time, time + dt)]
    if moderate and not np.isfinite(rates).all():
        return f"{title} stopped at t = {time:g} s: a function that you supplied gave NaN or infinity"
    if integrator == "be":
        return (
            f"{title} found no finite next state at t = {time:g} s with dt = {dt:g} s: try a smaller dt, "
            "or an explicit integrator if a force has jumps"
        )
    limit = find_limit()
    if limit == 0:
        advice = "there is no stable dt, as it adds energy to an undamped motion. Use 'se', 'rk' or 'be'"
    elif limit is None or limit >= dt:
        advice = "no stable dt was found, and the exact solution may itself grow without bound. Try 'be'"
    else:
        advice = f"dt = {_round_down(0.95 * limit):g} s is stable, and so is 'be' at any dt"
    return f"{title} overflowed at t = {time + dt:g} s with dt = {dt:g} s: {advice}"


def _round_down(value: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.floor(value / unit) * unit


def linearised_limit(f: Rate, integrator: str, states: np.ndarray, dt: float) -> float | None:
    """The largest stable dt about the earliest of a few recorded states at which `dt` is unstable."""
    size = states[0].size
    if size > LARGEST_ANALYSED:
        return None
    jacobian = jax.jit(jax.jacfwd(f, argnums=1))
    for index in np.unique(np.geomspace(1, len(states), 12).round().astype(int) - 1):
        matrix = np.asarray(jacobian(index * dt, states[index])).reshape(size, size)
        if np.isfinite(matrix).all() and (limit := _linear_limit(matrix, integrator, dt)) < dt:
            return limit
    return None


def _linear_limit(matrix: np.ndarray, integrator: str, dt: float) -> float:
    rates = np.linalg.eigvals(matrix)
    fastest = np.abs(rates).max()
    if rates.real.max() > _NOISE * fastest:
        return math.inf  # the motion grows whatever the integrator
    if integrator == "fe":
        rates = rates[np.abs(rates) > _NOISE * fastest]
        if np.any(rates.real > -1e-13 * fastest):
            return 0.0
        return float(np.min(-2 * rates.real / np.abs(rates) ** 2, initial=math.inf))

    def stable(h: float) -> bool:
        growth: np.ndarray
        if integrator == "rk":
            growth = np.polyval([1 / 24, 1 / 6, 1 / 2, 1, 1], h * rates)
        else:
            step = symplectic_euler(
                lambda _, y: matrix @ y, jnp.zeros(()), jnp.eye(len(matrix)), jnp.array(h)
            )
            growth = np.linalg.eigvals(step)
        return bool(np.abs(growth).max() <= 1 + 10 * _NOISE)

    if fastest == 0 or stable(dt):
        return math.inf
    low, high = 0.0, min(dt, 4 / fastest)
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if stable(middle) else (low, middle)
    return low
