"""Newton's law of impact: a jump in velocities, at which an island's pairs part at e times their approach.

It is found with Newton's own matrix and contacts, in the pose of the impact. So the impulses of all the pairs
are found together, with their friction, and through joints and elasticity. The problem is linear but for the
contacts, so the jump is solved for as a displacement, scaled until the barrier's range is nothing beside it.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine import balances
from cubicsim.engine.clocks import CLOCK, SUBSTEP, seconds
from cubicsim.engine.collision import narrow_phase
from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, each_contact, measured
from cubicsim.engine.collision.pairs import DUAL, LAW, MEAN_FORCE, PAIR, PAIRS, ROLL
from cubicsim.engine.dofs import rigid, rounds, vertices
from cubicsim.engine.dofs.vertices import (
    ALL,
    DISPLACEMENT,
    INERTIA,
    MOTION,
    NODES,
    REMAINDER,
    SOLVED,
    gathered,
)
from cubicsim.engine.events import impacts
from cubicsim.engine.events.impacts import IDLE, PART, REBOUNDS
from cubicsim.engine.integrators import Integrator
from cubicsim.engine.linear import cg, matrix, system
from cubicsim.engine.potentials import contact, elements
from cubicsim.engine.potentials.contact import Contact
from cubicsim.engine.scene import BODIES, OPTIONS, SETTINGS, TICKS, each_member
from cubicsim.engine.substeps import NEEDS_FLOAT64, TALLY
from cubicsim.engine.vectors import blend, dot, largest, ratio
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import either, repeat, when
from cubicsim.kernel.tables import real, real_type

_SCALE = 500  # ranges of the barrier, that stand for the fastest approach
_TYPICAL = 0.4  # of its range: the gap at which a barrier carries such a blow
_PRECISION = 0.02  # likewise
_ROUGH = 100  # times that: an error of 0.4% of the approach, past which a jump is not made
_UNSOLVED = 0.99
# Iterations that keep the first guess of the forces. CG's error in so long a step would swamp them.
_REFINING = 2
_WHOLE, _MOST = 10, 200  # iterations that take whole steps, and in all


class _Meeting(NamedTuple):
    velocity: Array  # (3,), m/s: of the first side's point of contact against the second's
    launch: Array  # m/s: at which the pair is to part
    lag: Array  # m/s: by which backward Euler's velocity falls short of that of its fall


class _Jump(NamedTuple):
    time: Array  # s: that turns a velocity into a displacement
    taken: Array  # 1/s: the jump in velocity, over that displacement
    delay: Array  # s: zero, with the derivative of the time of impact


JUMP = NODES.table("jump", real(3), varies=True)  # m
_VELOCITY = NODES.table("velocity_at_impact", real(3), varies=True)
_MEETING = PAIRS.table("meeting", _Meeting(real(3), real(), real()), varies=True)
_SCALES = BODIES.table("jump_scales", _Jump(*[real()] * 3), varies=True)


def rebound(kind: Contact, island: Array) -> None:
    """In place of the substep that found the impact. A rough jump is better than none, but is unconverged."""
    error, precision = solve(kind, island), _PRECISION * SETTINGS.gap[0]
    has_converged = error <= jnp.maximum(precision, _SCALES.time[island] * SETTINGS.tolerance[0])
    if real_type() == np.float64:
        is_found = error < _ROUGH * precision
    else:  # rounding in a stiff body's forces is the likely cause
        is_found, NEEDS_FLOAT64[island] = has_converged, ~has_converged
    each_member(island, lambda body: TALLY.unconverged.add(body, ~(is_found & has_converged)))
    either(is_found, lambda: land(kind, island), lambda: impacts.forgo(island))


def solve(kind: Contact, island: Array) -> Array:
    """Returns the jump's error, as a displacement."""
    pose(kind, island)

    def unload(c: Array) -> None:
        DUAL[CONTACT[c]], ROLL[CONTACT[c]] = 0, 0

    def hold(c: Array) -> None:
        DUAL.multiplier[CONTACT[c]] = contact.BEFORE.multiplier[c]

    each_contact(island, unload)
    ALL.of_island(island, lambda i: JUMP.__setitem__(i, 0))
    tolerance = _PRECISION * SETTINGS.gap[0]

    def iterate(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        def node(i: Array) -> Array:
            matrix.NEWTON_STEP[i] = matrix.Step(step := cg.X[i], length)
            JUMP.add(i, length * step)
            return largest(step)

        length = jnp.where(loop[0] < _WHOLE, 1, 0.5).astype(tolerance.dtype)
        linearise(kind, island)
        found = system.solve(island, tolerance)
        is_sound = (
            found.finite
            & ~found.broke_down
            & jnp.isfinite(SOLVED.of_island(island, lambda i: cg.X[i].sum(), "add"))
        )

        def take_step() -> Array:
            size = SOLVED.of_island(island, node, "max")
            when(loop[0] < _REFINING, lambda: each_contact(island, hold))
            when(loop[0] >= _REFINING, lambda: contact.REVISE(island))
            size = jnp.where(loop[0] < _REFINING, jnp.inf, size)
            return jnp.maximum(
                jnp.maximum(size, contact.ERROR[island]), ~found.converged * _ROUGH * tolerance
            )

        return loop[0] + 1, either(is_sound, take_step, lambda: jnp.full_like(tolerance, jnp.nan))

    start = jnp.int32(0), jnp.full_like(tolerance, jnp.inf)
    _, error = repeat(lambda loop: (loop[1] > tolerance) & (loop[0] < _MOST), iterate, start)
    return error


def _relative(kind: Contact, p: Array, touch: narrow_phase.Touch, table: Any) -> Array:
    pair = PAIR[p]
    rims = rounds.rims_of(pair, touch) if kind.has_rounds else None
    quads = contact.quads_of(kind, pair, contact.weights_of(pair, touch), rims)
    return sum(blend(quad.weights, gathered(table, quad.nodes)) for quad in quads)  # type: ignore[return-value]


def pose(kind: Contact, island: Array) -> None:
    """Puts the island where it meets. The solve gets a whole step's time, in which sound can cross a body."""
    dt, step = seconds(CLOCK.size[island]), seconds(TICKS)
    lags = (OPTIONS.integrator[0] == Integrator.BACKWARD_EULER) & (impacts.IS_FIRST[island] > 0)

    def stand(i: Array) -> None:
        _VELOCITY[i], DISPLACEMENT[i] = impacts.velocity_of(i, dt), 0
        vertices.place(i, jnp.zeros(3))

    def meet(c: Array) -> Array:
        pair, touch = PAIR[p := CONTACT[c]], measured(p, at_end=False)
        velocity = _relative(kind, p, touch, _VELOCITY) - touch.travel / dt
        approach, rebounds = jnp.maximum(-dot(velocity, touch.normal), 0), PART[p] == REBOUNDS
        falling = lax.stop_gradient(impacts.falling(pair, contact.weights_of(pair, touch), touch.normal))
        lag = jnp.where(rebounds & lags, 0.5 * step * falling, 0)
        _MEETING[p] = _Meeting(
            velocity, jnp.where(rebounds, impacts.restitution(pair) * (approach + lag) + lag, 0), lag
        )
        return approach

    def turn(body: Array) -> None:
        if kind.has_rounds:
            rigid.only_if_rigid(rounds.measure_turn, body)

    narrow_phase.relist(island, lambda p: PART[p] != IDLE)
    ALL.of_island(island, stand)
    each_member(island, turn)
    SUBSTEP[island] = SUBSTEP[island]._replace(dt=step, h=step, past=0, share=0)  # type: ignore[arg-type]
    each_member(island, elements.POSE)
    fastest = jnp.maximum(each_contact(island, meet, "max"), SETTINGS.tolerance[0])
    _SCALES.time[island] = lax.stop_gradient(_SCALE * SETTINGS.gap[0] / fastest)


def linearise(kind: Contact, island: Array) -> None:
    """Each pair meets a wall in its barrier's place, which moves out at the launch."""
    h, time = SUBSTEP.h[island], _SCALES.time[island]

    def node(i: Array) -> None:
        own = JUMP[i]
        elastic = matrix.over_links(i, lambda block, other: dot(block, JUMP[other] - own), 3)
        matrix.FORCE[i] = -INERTIA.mass[i] / h**2 * own - elastic

    def wall(c: Array) -> None:
        touch, meeting = measured(p := CONTACT[c], at_end=False), _MEETING[p]
        moved = time * meeting.velocity + _relative(kind, p, touch, JUMP)
        gap = _TYPICAL * LAW.d_hat[p] + (dot(touch.normal, moved) - time * meeting.launch)
        TOUCH[c] = touch._replace(gap=gap, travel=-moved)

    system.ASSEMBLE(island)
    SOLVED.of_island(island, node)
    if not is_differentiating():
        ALL.of_island(island, lambda i: matrix.set_vector(i, JUMP[i]))
        matrix.MULTIPLY_ELASTIC(island)
        SOLVED.of_island(island, lambda i: matrix.FORCE.add(i, -matrix.SPRING_IMAGE[i]))
    each_contact(island, wall)
    contact.LINEARISE(island)


def weigh(island: Array) -> Array:
    """An impulse P does the work P·(v⁻ + v⁺)/2. Friction off centre may make that a gain, which is cut."""
    time = _SCALES.time[island]

    def work(c: Array) -> tuple[Array, Array, Array]:
        meeting, force, normal = _MEETING[p := CONTACT[c]], DUAL.force[p], TOUCH.normal[c]
        jump = -TOUCH.travel[c] / time - meeting.velocity
        return -2 * dot(force, meeting.velocity), 2 * meeting.lag * dot(force, normal), dot(force, jump)

    def node(i: Array) -> tuple[Array, Array]:
        force = INERTIA.mass[i] / SUBSTEP.h[island] ** 2 * JUMP[i]
        return -2 * dot(force, _VELOCITY[i]), dot(force, JUMP[i]) / time

    def within(spare: Array, done: Array) -> Array:
        return jnp.where(done <= jnp.maximum(spare, 0), 1, ratio(jnp.maximum(spare, 0), done))

    spare, given, done = each_contact(island, work, *["add"] * 3)
    kept = within(spare + given, done)
    # The nodes tell the same, but also of a solve that has not converged. They know nothing of a bat's work.
    spare, done = SOLVED.of_island(island, node, "add", "add")
    driven = ALL.of_island(
        island, lambda i: jnp.where(matrix.OWN.mass[i] > 0, 0, largest(_VELOCITY[i])), "max"
    )
    is_driven, by_nodes = (driven > 0) | (balances.pushed(island) > 0), within(spare + given, done)
    kept = jnp.where(~is_driven & (by_nodes < _UNSOLVED * kept), by_nodes, kept)
    _SCALES.taken[island] = scale = jnp.where(jnp.isfinite(kept), kept, 0) / time
    return scale


def land(kind: Contact, island: Array) -> None:
    h, scale = SUBSTEP.h[island], weigh(island)
    each_contact(island, lambda c: MEAN_FORCE.add(CONTACT[c], scale * h * DUAL.force[CONTACT[c]]))
    SOLVED.of_island(island, lambda i: MOTION.velocity.add(i, scale * JUMP[i]))
    each_member(island, lambda body: rigid.only_if_rigid(rigid.carry_velocities, body))


def time_the_impact(island: Array) -> None:
    """For derivatives: a pair that starts further apart meets later, after falling for longer."""

    def pair(c: Array) -> tuple[Array, Array]:
        touch = measured(p := CONTACT[c], at_end=False)
        weight = lax.stop_gradient(jnp.where(PART[p] == REBOUNDS, DUAL.multiplier[p], 0))
        gap = touch.gap - LAW.d_hat[p]
        return weight * gap, lax.stop_gradient(-weight * dot(_MEETING.velocity[p], touch.normal))

    assert is_differentiating()
    gap, approach = each_contact(island, pair, "add", "add")
    _SCALES.delay[island] = ratio(gap - lax.stop_gradient(gap), approach)
    shift(island, 1)


def shift(island: Array, sign: int) -> None:
    """Carries the state on to the impact's own time, or back from it."""
    delay = sign * _SCALES.delay[island]

    def node(i: Array) -> None:
        motion = lax.stop_gradient(MOTION[i])
        velocity = _VELOCITY[i] + (sign < 0) * _SCALES.taken[island] * JUMP[i]
        REMAINDER.add(i, delay * lax.stop_gradient(velocity))
        when(matrix.OWN.mass[i] > 0, lambda: MOTION.velocity.add(i, delay * motion.acceleration))

    ALL.of_island(island, node)
