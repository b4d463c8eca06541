"""A barrier's force, with the stiffness that elasticity and inertia give it.

κ = elastic + inertial/g² is held constant when the force is taken from the energy, but not when the
force is differentiated: Newton's matrix so gets the term ψ′·(∂κ/∂g)/κ, for every barrier alike.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim import barriers
from cubicsim.engine.vectors import ratio
from cubicsim.kernel.loops import count

BUILT_IN = {
    "cubic": barriers.cubic,
    "quadratic": barriers.quadratic,
    "quadratic-paper": barriers.quadratic_paper,
    "log": barriers.log,
}
REGISTERED: dict[str, Callable[..., Array]] = {}  # users' own

# The range over this is the speed hidden in the published M/g², 1 m/s at the default range. No time step
# enters the force, so a smaller step solves the same physics more closely.
RESPONSE_TIME = 1e-3
# Below this fraction of the range, κ rises with another eighth power. With M/g² alone, a blow at 1,000 times
# that speed would leave a gap of 10⁻⁶ of the range, which float32 cannot resolve and nothing can slide in.
_CORE = 0.3
_ODDS = 1e-5, 1e2  # of depth over gap, between which a multiplier's gap is looked for
_HALVINGS = 9


@partial(jax.jit, static_argnums=0)
def _force(energy: Callable[..., Array], d_hat: Array, elastic: Array, mass: Array, gap: Array) -> Array:
    closeness = d_hat / gap
    kappa = elastic + mass * RESPONSE_TIME**-2 * closeness**2 * (1 + (_CORE * closeness) ** 8)
    return jax.jvp(lambda gap: energy(gap, d_hat, kappa), (gap,), (-jnp.ones_like(gap),))[1]


class Barrier(NamedTuple):
    energy: Callable[..., Array]  # of (g, ĝ, κ)
    d_hat: Array  # m
    elastic: Array  # N/m
    mass: Array  # kg

    def force(self, gap: Array) -> Array:
        return _force(*self, gap)

    def tangent(self, gap: Array) -> tuple[Array, Array]:
        """The force, and its stiffness."""
        return jax.jvp(self.force, (gap,), (-jnp.ones_like(gap),))

    def gap_carrying(self, multiplier: Array) -> Array:
        """The gap at which the force is `multiplier`: bisection on log(depth/gap), then a Newton step."""

        def halve(_: Array, loop: tuple[Array, Array]) -> tuple[Array, Array]:
            odds, factor = loop
            is_short = self.force(self.d_hat / (1 + odds)) < multiplier
            return odds * jnp.where(is_short, factor, 1 / factor), jnp.sqrt(factor)

        middle = jnp.full_like(multiplier, (_ODDS[0] * _ODDS[1]) ** 0.5)
        odds, _ = count(
            0, _HALVINGS, halve, (middle, jnp.asarray((_ODDS[1] / _ODDS[0]) ** 0.25, middle.dtype))
        )
        force, stiffness = self.tangent(gap := self.d_hat / (1 + odds))
        limit = 0.1 * jnp.minimum(gap, self.d_hat - gap)
        return gap + jnp.clip(ratio(force - multiplier, stiffness), -limit, limit)

    def converged(self, gap: Array, multiplier: Array) -> Array:
        """The force to differentiate. Its value is the solve's `multiplier`, which the gap's error misses."""
        carrying = jnp.where(multiplier > 0, self.gap_carrying(multiplier), self.d_hat)
        return self.force(gap + jax.lax.stop_gradient(carrying - gap))

    def linearised(self, gap: Array, multiplier: Array, dt: Array) -> tuple[Array, Array, Array]:
        """Newton's model of the force at `gap`, its stiffness, and the multiplier that it was taken at.

        A stiff barrier's force is told far better by the last solve than by the gap, which a small
        error puts out of range or behind the wall. So the tangent is taken where the barrier carries
        that `multiplier`. The two points meet as Newton converges.
        """
        # A pair with no multiplier yet starts from the force that would push its own mass back out.
        pushing = self.mass * jnp.maximum(self.d_hat - gap, 0) / dt**2
        multiplier = jnp.maximum(
            multiplier, jnp.minimum(pushing, self.force(jnp.maximum(gap, self.d_hat / _ODDS[1])))
        )
        anchor = self.gap_carrying(multiplier)
        force, stiffness = (jnp.where(multiplier > 0, value, 0) for value in self.tangent(anchor))
        return force + stiffness * (anchor - gap), stiffness, multiplier


def register(name: str, key: str, energy: Callable[..., Array]) -> None:
    """`key` changes with what the energy computes."""
    REGISTERED[name] = energy
    energy.__qualname__ = key  # by which compiled routines are known


def energy_of(name: str) -> Callable[..., Array]:
    return REGISTERED.get(name) or BUILT_IN[name]


def names() -> list[str]:
    return [*BUILT_IN, *REGISTERED]
