"""How far a body may turn in a substep, if the integrator is to keep the energy of that turn.

Joints, contacts and elasticity act in the pose at a substep's end. So a turn of θ loses about θ² of its
energy under backward Euler, and θ⁴/130 under generalised-α.
"""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import CLOCK, SUBSTEP, TIME
from cubicsim.engine.dofs import rigid
from cubicsim.engine.dofs.vertices import DISPLACEMENT, MASS, MOTION, REMAINDER, ROOM, SOLVED, VALUE
from cubicsim.engine.scene import BODIES, ISLAND, ROLE, TICKS
from cubicsim.engine.vectors import cross, dot, inverse_inertia, norm, outer, ratio
from cubicsim.kernel.loops import when
from cubicsim.kernel.tables import TILE, Table, real, whole

_SMOOTH, _PLAIN = 0.3, 0.15  # radians
_FIRST = 0.01  # of the first substep, in which a small pendulum would else lose much of its swing
_SLENDER = 1e-3

IS_TIED = BODIES.table("is_tied", whole())  # by a joint, a pin, a seam or a field
SPINNING = BODIES.table("spin_energy", real())  # J: twice that of its mean rotation


def _mean_spin(body: Array, table: Table[Array]) -> tuple[Array, Array]:
    """The size of the rigid rotation that is nearest to these velocities or moves, and its Σ m·v²."""
    first = TILE * SOLVED.ranges.first[body]

    def node(i: Array) -> tuple[Array, ...]:
        arm, own = (VALUE[i] - VALUE[first]) + (REMAINDER[i] - REMAINDER[first]), table[i] - table[first]
        weighted = MASS[i] * arm
        return MASS[i], weighted, MASS[i] * own, cross(weighted, own), outer(weighted, arm)

    mass, moment, momentum, spin, spread = SOLVED.of_body(body, node, *["add"] * 5)
    centre = ratio(moment, mass)
    adjugate, divisor = inverse_inertia(spread - outer(centre, moment), _SLENDER)
    own = spin - cross(centre, momentum)
    return norm(rate := ratio(dot(adjugate, own), divisor)), dot(rate, own)


def foresee(body: Array, _: Array) -> None:
    """A loose sphere loses nothing, since its contacts lie alike in every pose."""
    substep = SUBSTEP[ISLAND[body]]

    def limit() -> None:
        rate, SPINNING[body] = _mean_spin(body, MOTION.velocity)
        turn = substep.dt * rate
        ROOM.lower(body, jnp.where(substep.past > 0, _SMOOTH, _PLAIN).astype(turn.dtype) / turn)

    when((ROLE.is_collider[body] == 0) & ((rigid.IS_SPHERE[body] == 0) | (IS_TIED[body] > 0)), limit)


def measure(body: Array) -> None:
    is_first = (TIME[0][0] == 0) & (CLOCK.left[body] == TICKS) & (IS_TIED[body] > ROLE.is_collider[body])
    when(is_first, lambda: ROOM.lower(body, _FIRST / _mean_spin(body, DISPLACEMENT)[0]))
