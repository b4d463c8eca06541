"""A spring, a damper, an armature and a stop on some coordinates of rigid bodies, as a hinge has them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.integrators import bdf_h
from cubicsim.engine.potentials.library.joints import Law
from cubicsim.engine.scene import ISLAND


class Past(NamedTuple):
    """Of the last substep. Each has a number for each coordinate."""

    known: Array  # 0 at the start and after a reset, when the speed is read from the bodies' velocities
    speed: Array
    travel: Array
    speed_before: Array


class Resistance(NamedTuple):
    force: Array  # against the travel
    stiffness: Array
    state: Array  # the `Past`, if the substep ends here


def resistance(
    body: Array, state: Array, travel: Array, speed: Array, damping: Any, armature: Any
) -> Resistance:
    """Implicit, with the bodies' own integrator. `speed` is what their velocities give."""
    last, substep = Past(*state.reshape(len(Past._fields), -1)), SUBSTEP[ISLAND[body]]
    h, speed = bdf_h(substep), jnp.where(last.known > 0, last.speed, speed)
    now, coasting = (
        (travel - substep.past * last.travel) / h,
        speed + substep.past * (speed - last.speed_before),
    )
    return Resistance(
        damping * now + armature * (now - coasting) / h,
        (damping + armature / h) / h,
        jnp.concatenate(Past(jnp.ones_like(now), now, travel, speed)),
    )


class Stop(NamedTuple):
    """A coordinate's limits, linearised at the last multiplier."""

    law: Law
    limits: Array  # (2,)
    here: Array
    last: Array
    side: Array  # 1 at the upper limit, -1 at the lower, and 0 between
    strain: Array
    force: Array
    stiffness: Array

    @staticmethod
    def of(law: Law, limits: Array, here: Array, last: Array, converged: bool) -> "Stop":
        side = jnp.sign(jnp.where(last != 0, last, here - jnp.clip(here, *limits)))
        strain = here - jnp.where(side > 0, limits[1], jnp.where(side < 0, limits[0], here))
        stiffness = jnp.where(side != 0, law.tangent(last), 0)
        force = last + stiffness * (strain - law.strain(last))
        if converged:
            force += lax.stop_gradient(last - force)
        return Stop(law, limits, here, last, side, strain, force, stiffness)

    def revised(self, moved: Array) -> tuple[Array, Array]:
        """The multiplier after the coordinate has moved, and by how many metres the model erred."""
        law, predicted, end = self.law, self.force + self.stiffness * moved, self.here + moved
        pulls = predicted * self.side < 0
        dual = jnp.where(pulls, 0, predicted)
        error = jnp.where(pulls, predicted / law.inertia, self.strain + moved - law.strain(dual))
        error = jnp.where(self.side == 0, end - jnp.clip(end, *self.limits), error)
        return dual[None], abs(error) * law.lever
