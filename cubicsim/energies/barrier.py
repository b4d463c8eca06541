"""A barrier's force, with the stiffness that elasticity and inertia give it.

κ = elastic + inertial/g² is held constant when the force is taken from the energy, but not when the
force is differentiated: Newton's matrix so gets the term ψ′·(∂κ/∂g)/κ, for every barrier alike.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim import barriers
from cubicsim.linalg.vectors import ratio
from cubicsim.xla.fusion import once

ENERGIES = {
    "cubic": barriers.cubic,
    "quadratic": barriers.quadratic,
    "quadratic-paper": barriers.quadratic_paper,
    "log": barriers.log,
}
# The range over this is the speed hidden in the published M/g², 1 m/s at the default range. No time step
# enters the force, so a smaller step solves the same physics more closely.
RESPONSE_TIME = 1e-3
# Below this share of the range, κ rises with another eighth power. With M/g² alone, a blow at 1,000 times
# that speed would leave a gap of 10⁻⁶ of the range, which float32 cannot resolve and nothing can slide in.
_CORE = 0.3
_ODDS = 1e-5, 1e2  # of depth over gap, between which a load's gap is looked for
_HALVINGS = 9


class Barrier(NamedTuple):
    kind: str
    reach: Array
    elastic: Array  # N/m
    mass: Array
    dt: Array  # only for Newton's first guess of the force

    def force(self, gap: Array) -> Array:
        closeness = self.reach / gap
        kappa = self.elastic + self.mass / RESPONSE_TIME**2 * closeness**2 * (1 + (_CORE * closeness) ** 8)
        return -jax.jvp(lambda g: ENERGIES[self.kind](g, self.reach, kappa), (gap,), (jnp.ones_like(gap),))[1]

    def tangent(self, gap: Array) -> tuple[Array, Array]:
        """The force, and its stiffness."""
        return jax.jvp(self.force, (gap,), (-jnp.ones_like(gap),))

    def gap_carrying(self, load: Array) -> Array:
        """The gap at which the force is `load`: bisection on log(depth/gap), then a Newton step."""
        odds = jnp.full_like(load, (_ODDS[0] * _ODDS[1]) ** 0.5)
        for halving in range(1, _HALVINGS + 1):
            factor = (_ODDS[1] / _ODDS[0]) ** (0.5 ** (halving + 1))
            odds = jnp.where(self.force(self.reach / (1 + odds)) < load, odds * factor, odds / factor)
        gap = self.reach / (1 + odds)
        force, stiffness = self.tangent(gap)
        limit = 0.1 * jnp.minimum(gap, self.reach - gap)
        return gap + jnp.clip(ratio(force - load, stiffness), -limit, limit)

    def linearised(self, gap: Array, load: Array) -> tuple[Array, Array, Array]:
        """Newton's model of the force at `gap`, its stiffness, and the load that it was taken at.

        A stiff barrier's force is told far better by the last solve than by the gap, which a small
        error puts out of range or behind the wall. So the tangent is taken where the barrier carries
        that `load`. The two points meet as Newton converges.
        """
        # A pair with no load yet starts from the force that would push its own mass back out.
        pushing = self.mass * jnp.maximum(self.reach - gap, 0) / self.dt**2
        load = jnp.maximum(load, jnp.minimum(pushing, self.force(jnp.maximum(gap, self.reach / _ODDS[1]))))
        load = once(load)
        anchor = once(self.gap_carrying(load))
        force, stiffness = once([jnp.where(load > 0, value, 0) for value in self.tangent(anchor)])
        return force + stiffness * (anchor - gap), stiffness, load
