"""Sudden changes of force, which a method of several steps must not carry on from.

It would turn a stop against a floor, a joint's limit or a taut rope into a bounce. The second difference of a
smooth motion's acceleration is (ω·dt)² times that acceleration, so a larger one marks a kink. The work of
the elastic forces then tells how long the blow lasts. One that the step can follow is taken in shorter
substeps, and any other by backward Euler, which stops dead. So is a substep that gains energy.
"""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine import ledger, substeps
from cubicsim.engine.clocks import CLOCK, SUBSTEP, seconds
from cubicsim.engine.dofs import rigid, turns
from cubicsim.engine.dofs.vertices import DISPLACEMENT, FLIGHT, INERTIA, MOTION, SOLVED
from cubicsim.engine.potentials.barrier import RESPONSE_TIME
from cubicsim.engine.potentials.elements import STRAINING
from cubicsim.engine.scene import BODY, TICKS, each_member
from cubicsim.engine.vectors import dot, ratio
from cubicsim.kernel.loops import either, when

PLAIN = 3  # substeps of backward Euler: one reaches the obstacle, one stops there, and one starts afresh
_KINK = 3  # the second difference, over the accelerations before it
_NOISE = 2  # tolerances: a smaller change of velocity may be the solve's own error
_SLIGHT = 0.03  # of a body's speed: a smaller one does no harm
_BUMPS = 0.5  # of the speed of its spin: a deformable body's elasticity takes those of its own facets
_COARSE = 0.05  # of its speed: a blow that takes more in one substep is not yet followed
_CUSHIONED = 0.02  # of twice its kinetic energy: more than that in its barriers is a stop
_BODILY = 0.25  # of a change: if less is that of whole bodies, it is many small stops, as of cloth that lands
_MINOR = 0.1  # of the largest kinetic energy so far: with less, the blows are those of a body that settles
_GAIN, _SURGE = 0.005, 0.02  # likewise
_RESOLVED = 2  # times the integrator's loss: with less elastic work than that, a stop is a dead one
_SHORTEST, _SHORTEST_FOR_GAIN = TICKS >> 6, TICKS >> 12


def judge(island: Array) -> None:
    substep, size = SUBSTEP[island], CLOCK.size[island]
    entry = ledger.SUBSTEP_ENTRY[island]
    h, noise = substep.h, _NOISE * ledger.least_speed()

    def member(body: Array) -> tuple[Array, ...]:
        """Each sum is of masses times squared velocities."""

        def node(i: Array) -> tuple[Array, ...]:
            mass, motion = INERTIA.mass[i], MOTION[i]
            gain = (DISPLACEMENT[i] - FLIGHT[i]) * (1 / h)
            last, before = h * motion.acceleration, h * motion.acceleration_before
            kink, change = (dot(own, own) for own in (gain - 2 * last + before, gain - last))
            # Without a past, its weight is no news.
            steady = jnp.where(CLOCK.before[body] > 0, dot(last, last) + dot(before, before), dot(pull, pull))
            sudden = jnp.clip(kink - _KINK**2 * steady, 0, change)
            return (
                mass * sudden,
                mass * change,
                mass * dot(motion.velocity, motion.velocity),
                mass,
                mass * (gain - last),
            )

        pull = h * BODY.acceleration[body]
        sudden, change, motion, mass, whole = SOLVED.of_body(body, node, *["add"] * 5)
        least = mass * noise**2 + _SLIGHT**2 * motion
        least += jnp.where(rigid.FIRST_NODE[body] < 0, _BUMPS**2 * turns.SPINNING[body], 0)
        is_kink = sudden > least
        # A very short step resolves the barrier, which is a spring too.
        is_kink |= (seconds(TICKS) < 3 * RESPONSE_TIME) & (
            abs(ledger.CUSHIONED[body]) > least + _CUSHIONED * motion
        )
        return (
            is_kink,
            jnp.where(is_kink, change, 0),
            motion,
            jnp.where(CLOCK.before[body] > 0, ratio(dot(whole, whole), mass), change),
        )

    def classify() -> None:
        # For a spring, this is (ω·h)² < 1.
        is_soft = change < straining
        is_blow = (bodily > _BODILY * change) & (motion > _MINOR * entry.peak)
        either(is_soft & is_blow, follow, stop)

    def follow() -> None:
        is_coarse = (change > _COARSE**2 * motion) & (size >= 2 * _SHORTEST) & (ratio(motion, change) > 1)
        each_member(island, lambda body: CLOCK.plain.lower(body, 1))
        substeps.AGAIN[island] = jnp.where(is_coarse, -size // 4, 0)

    def stop() -> None:
        each_member(island, lambda body: CLOCK.plain.__setitem__(body, PLAIN))
        substeps.AGAIN[island] = jnp.where(substep.past > 0, size, 0)

    is_kink, change, motion, bodily = each_member(island, member, "max", "add", "add", "add")
    straining = each_member(island, lambda body: STRAINING[body], "add")
    when((is_kink > 0) & (substeps.AGAIN[island] == 0), classify)
    has_gained = (entry.gained > _GAIN * entry.peak) & (ledger.GAIN[island] > 0)
    # Substeps that resolve the barrier hand on to the bodies whatever it gains.
    has_surged = (ledger.SURGE[island] > _SURGE * entry.peak) & (substep.dt < 3 * RESPONSE_TIME)
    has_gained = (has_gained | has_surged) & (substep.past > 0)
    substeps.AGAIN[island] = jnp.where(
        has_gained & (substeps.AGAIN[island] == 0), size, substeps.AGAIN[island]
    )
    when(has_gained, lambda: each_member(island, lambda body: CLOCK.plain.lift(body, 1)))
    # Amid a blow that is being followed, a small part's stop must not cost the whole blow its energy.
    is_followed = (size >= 2 * _SHORTEST) & (size < TICKS // 2) & (_RESOLVED * entry.lost < straining)
    is_wasteful = is_followed & (substep.past == 0) & (entry.lost > _GAIN * entry.peak)
    # Backward Euler too can gain, where a contact's normal turns within the substep.
    is_gainful = jnp.minimum(entry.gained, ledger.GAIN[island]) > _SURGE * entry.peak
    is_gainful &= (ledger.SURGE[island] > 0) & (size > _SHORTEST_FOR_GAIN)
    is_cut = (is_wasteful | is_gainful) & (substeps.AGAIN[island] == 0)
    when(is_cut, lambda: substeps.AGAIN.__setitem__(island, -size // 2))
