"""The damped motion by which a Sketch settles."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve

from cubicsim.lowdim.integrators import backward_euler
from cubicsim.lowdim.newton import Map, newton
from cubicsim.lowdim.planar.strains import LENGTH, Springs, Strains, force_of, hessian, rates_of, strains_at
from cubicsim.lowdim.planar.vectors import dot

CHUNK_STEPS = 64
_MOST_TRIES = 300  # a step
_SETTLED = 1e-10  # of the sketch's size


def _acceleration(springs: Springs, strains: Strains, rates: Array, v: Array) -> Array:
    force = force_of(springs, strains, springs.stiffness * strains.errors + springs.damping * rates)
    return force / springs.masses - springs.drag * v


def _step(springs: Springs, y: Array, dt: Array) -> Array:
    """Takes substeps where a torsion spring is fast: one long step would collapse its line, not turn it."""

    def try_substep(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        y, left, substep, tries = carry
        last_try = tries >= _MOST_TRIES
        substep = jnp.where(last_try, left, jnp.minimum(substep, left))
        after = _implicit_step(springs, y, substep)
        old, new = (strains_at(springs, state[0]).levers for state in (y, after))
        # No lever may turn by more than 25° or lose three quarters of its length.
        least = jnp.maximum(0.9 * jnp.sqrt(dot(old, old) * dot(new, new)), 0.25 * dot(old, old))
        kept = last_try | jnp.all(dot(old, new) >= least)
        return (
            jnp.where(kept, after, y),
            left - kept * substep,
            substep * jnp.where(kept, 2.0, 0.25),
            tries + 1,
        )

    start: tuple[Array, ...] = (y, dt, dt, jnp.array(0))
    return jax.lax.while_loop(lambda carry: carry[1] > 1e-6 * dt, try_substep, start)[0]


def _implicit_step(springs: Springs, y: Array, dt: Array) -> Array:
    """Backward Euler. The dampers resist each error's change over the step, which makes it a minimisation."""
    start, velocity = y
    before = strains_at(springs, start).errors

    def measure(x: Array) -> tuple[Strains, Array]:
        strains = strains_at(springs, x)
        change = strains.errors - before
        whole_turns = jnp.where(springs.kinds == LENGTH, 0.0, jnp.round(change / (2 * jnp.pi)))
        return strains, (change - 2 * jnp.pi * whole_turns) / dt

    def potential(x: Array) -> Array:
        v, (strains, rates) = (x - start) / dt, measure(x)
        inertia = jnp.sum(springs.masses * ((v - velocity) ** 2 + dt * springs.drag * v**2))
        return (
            inertia + jnp.sum(springs.stiffness * strains.errors**2 + dt * springs.damping * rates**2)
        ) / 2

    def solve(residual: Map, _: Array) -> Array:
        def state_at(x: Array) -> Array:
            return jnp.stack([x, (x - start) / dt])

        def newton_direction(x: Array) -> Array:
            strains, rates = measure(x)
            tensions = springs.stiffness * strains.errors + springs.damping * rates
            stiffness, inertia = (
                springs.stiffness + springs.damping / dt,
                springs.masses * (1 / dt + springs.drag),
            )
            factor = _positive_factor(hessian(springs, strains, stiffness, tensions, inertia / dt))
            return -cho_solve((factor, True), springs.masses * residual(state_at(x))[1] / dt)

        return state_at(newton(newton_direction, potential, start, 1e-11)[0])

    def rate(_: Array, y: Array) -> Array:
        return jnp.stack([y[1], _acceleration(springs, *measure(y[0]), y[1])])

    return backward_euler(rate, jnp.zeros(()), y, dt, solve)


def _positive_factor(matrix: Array) -> Array:
    """Cholesky's factor, after the least shift of the diagonal that allows one."""

    def shifted(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        shift = carry[1]
        factor = jnp.linalg.cholesky(matrix + shift * jnp.abs(matrix).max() * jnp.eye(len(matrix)))
        return factor, jnp.maximum(4 * shift, 1e-14)

    def failed(carry: tuple[Array, Array]) -> Array:
        return jnp.isnan(carry[0][-1, -1]) & (carry[1] < 1e6)

    return jax.lax.while_loop(failed, shifted, (jnp.full_like(matrix, jnp.nan), jnp.zeros(())))[0]


@jax.jit
def observe(springs: Springs, y: Array) -> tuple[Array, Array, Array]:
    """Position, velocity and acceleration; the constraints' errors; and whether the sketch has settled."""
    x, v = y
    strains = strains_at(springs, x)
    force = jnp.abs(force_of(springs, strains, springs.stiffness * strains.errors)).max()
    rounding = 1e-14 * springs.stiffest * jnp.abs(x).max()
    balanced = force <= _SETTLED * springs.size * springs.softest + rounding
    still = jnp.abs(v).max() <= _SETTLED * springs.size * jnp.sqrt(springs.softest / springs.masses.max())
    return (
        jnp.stack([x, v, _acceleration(springs, strains, rates_of(springs, strains, v), v)]),
        strains.errors,
        balanced & still,
    )


@jax.jit
def relax(
    springs: Springs, y: Array, dts: Array, count: Array, stop_when_settled: Array
) -> tuple[Array, Array]:
    """Up to `count` steps: their (CHUNK_STEPS, 3, coordinates) states, and how many were taken."""

    def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        done, y, states, _ = carry
        y = _step(springs, y, dts[done])
        state, _, settled = observe(springs, y)
        return done + 1, y, states.at[done].set(state), settled & stop_when_settled

    start: tuple[Array, ...] = (jnp.array(0), y, jnp.zeros((CHUNK_STEPS, 3, y.shape[1])), jnp.array(False))
    done, _, states, _ = jax.lax.while_loop(lambda carry: (carry[0] < count) & ~carry[3], advance, start)
    return states, done


@jax.jit
def _curvature(springs: Springs, x: Array) -> Array:
    strains = strains_at(springs, x)
    return hessian(springs, strains, springs.stiffness, springs.stiffness * strains.errors, jnp.zeros_like(x))


def unstable_direction(springs: Springs, x: np.ndarray) -> np.ndarray | None:
    """A direction of negative curvature at an equilibrium, such as a flat triangle's. None if stable."""
    curvatures, directions = np.linalg.eigh(_curvature(springs, x))
    if curvatures[0] > -1e-6 * springs.softest - 1e-12 * np.abs(curvatures).max():
        return None
    direction = directions[:, 0] * springs.free
    return direction / direction[np.argmax(np.abs(direction))]
