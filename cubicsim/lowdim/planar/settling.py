"""The host's side of solving a sketch: step sizes, perturbing unstable equilibria, and when to stop."""

import jax
import numpy as np

from cubicsim.base.errors import SimulationError
from cubicsim.lowdim.planar.relaxation import CHUNK_STEPS, observe, relax, unstable_direction
from cubicsim.lowdim.planar.strains import LENGTH, Springs

_EVEN_STEPS = 100  # the visible motion; longer steps after it finish off slow modes
_NUDGE = 1e-2  # of the sketch's size
_GOLDEN_ANGLE = 2.399963


def schedule(springs: Springs, steps: int, dt: float | None) -> np.ndarray:
    if dt is not None:
        return np.full(steps, dt)
    growth = 1.1 ** np.clip(np.arange(steps) - _EVEN_STEPS, 0, 120)
    return 0.15 * (springs.masses.max() / springs.softest) ** 0.5 * growth


def _parted(springs: Springs, x: np.ndarray) -> np.ndarray:
    """Nudges apart the ends of lines that have no direction yet, since no force could tell which way."""
    points = x.reshape(-1, 2)
    lines = springs.ends.T[(springs.kinds != LENGTH) | (springs.targets > 0)].reshape(-1, 2)
    collapsed = np.hypot(*(points[lines[:, 0]] - points[lines[:, 1]]).T) < 1e-9 * springs.size
    index = np.arange(len(points))
    spiral = np.column_stack([np.cos(_GOLDEN_ANGLE * index), np.sin(_GOLDEN_ANGLE * index)])
    return (
        x
        + _NUDGE * springs.size * springs.free * (spiral * np.isin(index, lines[collapsed])[:, None]).ravel()
    )


def settle(
    springs: Springs, x: np.ndarray, dts: np.ndarray, stop_when_settled: bool
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The (steps + 1, 3, coordinates) states, the last errors, and whether the end is a stable rest."""
    state, errors, _ = jax.device_get(observe(springs, np.stack([x, 0 * x])))
    chunks, done, converged = [state[None]], 0, False
    y, padded = np.stack([_parted(springs, x), 0 * x]), np.pad(dts, (0, CHUNK_STEPS))
    while True:
        count = min(CHUNK_STEPS, len(dts) - done)
        if count:
            stop = stop_when_settled or not converged
            states, taken = jax.device_get(relax(springs, y, padded[done : done + CHUNK_STEPS], count, stop))
            chunks.append(states[:taken])
            done += int(taken)
        y = chunks[-1][-1, :2].copy()
        if not np.isfinite(y).all():
            raise SimulationError(f"the sketch's numbers overflowed by step {done}: bring its scales closer")
        _, errors, converged = jax.device_get(observe(springs, y))
        if converged and (direction := unstable_direction(springs, y[0])) is not None:
            y[0] += _NUDGE * springs.size * direction
            converged = False
        if done == len(dts) or (converged and stop_when_settled):
            return np.concatenate(chunks), errors, bool(converged)
