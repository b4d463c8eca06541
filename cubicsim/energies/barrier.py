"""A barrier's force, with the stiffness that elasticity and inertia give it.

κ = elastic + inertial/g² is held constant when the force is taken from the energy, but not when the
force is differentiated: Newton's matrix so gets the term ψ′·(∂κ/∂g)/κ, for every barrier alike.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim import barriers
from cubicsim.linalg.vectors import ratio
from cubicsim.xla.fusion import once, repeated

ENERGIES = {
    "cubic": barriers.cubic,
    "quadratic": barriers.quadratic,
    "quadratic-paper": barriers.quadratic_paper,
    "log": barriers.log,
}
CUBIC = 0
REGISTERED: dict[str, str] = {}  # the key of each user's barrier, which changes with what it computes
BY_KEY: dict[str, Callable[..., Array]] = {}
# The range over this is the speed hidden in the published M/g², 1 m/s at the default range. No time step
# enters the force, so a smaller step solves the same physics more closely.
RESPONSE_TIME = 1e-3
# Below this fraction of the range, κ rises with another eighth power. With M/g² alone, a blow at 1,000 times
# that speed would leave a gap of 10⁻⁶ of the range, which float32 cannot resolve and nothing can slide in.
_CORE = 0.3
_ODDS = 1e-5, 1e2  # of depth over gap, between which a multiplier's gap is looked for
_HALVINGS = 9


def register(name: str, key: str, energy: Callable[..., Array]) -> None:
    REGISTERED[name], BY_KEY[key] = key, energy
    energy.__qualname__ = key  # by which compiled kernels are known


def energy_of(name: str) -> Callable[..., Array]:
    return BY_KEY[REGISTERED[name]] if name in REGISTERED else ENERGIES[name]


def names() -> list[str]:
    return [*ENERGIES, *REGISTERED]


class Barrier(NamedTuple):
    kind: Any  # its place in ENERGIES, which may be traced; or a `jax.tree_util.Partial` of a user's energy
    d_hat: Array  # m
    elastic: Array  # N/m
    mass: Array  # kg
    dt: Array  # only for Newton's first guess of the force

    def force(self, gap: Array) -> Array:
        closeness = self.d_hat / gap
        kappa = self.elastic + self.mass / RESPONSE_TIME**2 * closeness**2 * (1 + (_CORE * closeness) ** 8)

        def slope(energy: Callable[..., Array]) -> Array:
            return jax.jvp(partial(energy, g_hat=self.d_hat, kappa=kappa), (gap,), (jnp.ones_like(gap),))[1]

        if callable(self.kind):
            return -slope(self.kind)
        slopes = [slope(energy) for energy in ENERGIES.values()]
        return -(slopes[self.kind] if isinstance(self.kind, int) else lax.select_n(self.kind, *slopes))

    def tangent(self, gap: Array) -> tuple[Array, Array]:
        """The force, and its stiffness."""
        return jax.jvp(self.force, (gap,), (-jnp.ones_like(gap),))

    def gap_carrying(self, multiplier: Array) -> Array:
        """The gap at which the force is `multiplier`: bisection on log(depth/gap), then a Newton step."""

        def halve(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            odds, factor = loop
            odds = jnp.where(self.force(self.d_hat / (1 + odds)) < multiplier, odds * factor, odds / factor)
            return odds, jnp.sqrt(factor)

        middle, span = (
            (_ODDS[0] * _ODDS[1]) ** 0.5,
            jnp.asarray((_ODDS[1] / _ODDS[0]) ** 0.25, multiplier.dtype),
        )
        odds = lax.stop_gradient(repeated(_HALVINGS, halve, (jnp.full_like(multiplier, middle), span))[0])
        gap = self.d_hat / (1 + odds)
        force, stiffness = self.tangent(gap)
        limit = 0.1 * jnp.minimum(gap, self.d_hat - gap)
        return gap + jnp.clip(ratio(force - multiplier, stiffness), -limit, limit)

    def linearised(self, gap: Array, multiplier: Array) -> tuple[Array, Array, Array]:
        """Newton's model of the force at `gap`, its stiffness, and the multiplier that it was taken at.

        A stiff barrier's force is told far better by the last solve than by the gap, which a small
        error puts out of range or behind the wall. So the tangent is taken where the barrier carries
        that `multiplier`. The two points meet as Newton converges.
        """
        # A pair with no multiplier yet starts from the force that would push its own mass back out.
        pushing = self.mass * jnp.maximum(self.d_hat - gap, 0) / self.dt**2
        multiplier = jnp.maximum(
            multiplier, jnp.minimum(pushing, self.force(jnp.maximum(gap, self.d_hat / _ODDS[1])))
        )
        multiplier = once(multiplier)
        anchor = once(self.gap_carrying(multiplier))
        force, stiffness = once([jnp.where(multiplier > 0, value, 0) for value in self.tangent(anchor)])
        return force + stiffness * (anchor - gap), stiffness, multiplier
