"""The compiled motion of a linkage.

Each step is cut into moves that end at impacts. A move is one RK4 step with the constraints and the resting
contacts as equalities, and is kept only if every vertex is still in front of its separating line. So rest
costs the same single move a step as free flight, and nothing tunnels at any speed.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.lowdim.integrators import runge_kutta
from cubicsim.lowdim.planar.contacts import Lines, Pairs, contact_rows, heights, separate, times_to_impact
from cubicsim.lowdim.planar.mechanism import (
    Mechanism,
    Pose,
    Rows,
    applied_force,
    equalities,
    mass_matrix,
    pose_at,
)
from cubicsim.lowdim.planar.multipliers import Response, cancel, complement, respond

OK, CROWDED, STUCK, NOT_FINITE = range(4)
CHUNK_STEPS = 1024
CHUNK_IMPACTS = 256
MOST_MOVES = 200_000  # a step

_LARGEST_TURN = 0.05  # radians a move, which keeps RK4's error near 1e-9
_TOUCH = 1.15  # skins within which a pair is in contact
_PUSH_OUT = 0.75  # skins to which a deeper vertex is lifted
_DEEPEST = 0.5  # skins below which a move is refused


class Plan(NamedTuple):
    """A state after its impacts, and what the next move from it needs."""

    y: Array  # (2, coordinates): q and q'
    acceleration: Array
    correction: Array  # of q, back onto the constraints and out of the skins
    lines: Lines  # of all pairs
    slots: Array  # the pairs that touch, padded with others
    active: Array  # (equalities + slots,): the rows that hold during the move
    impulses: Array  # (slots,): of the impact that has just happened
    reach: Array  # the longest move that meets no impact
    crowded: Array  # more pairs touch than there are slots


class Progress(NamedTuple):
    plan: Plan
    steps: Array  # done in this chunk
    elapsed: Array  # of the step under way
    moves: Array  # tried in that step
    caution: Array  # halves with each refused move
    status: Array


class Log(NamedTuple):
    states: Array  # (CHUNK_STEPS, 2, coordinates)
    moves: Array  # (CHUNK_STEPS,)
    impacts: Array  # (CHUNK_IMPACTS, 3, slots): time, pair and impulse
    impact_count: Array


def _linearise(mechanism: Mechanism, pose: Pose, touching: Lines, t: Array) -> tuple[Rows, Response]:
    both = zip(equalities(mechanism, pose), contact_rows(mechanism, pose, touching), strict=True)
    rows = Rows(*(jnp.concatenate(parts) for parts in both))
    return rows, respond(mass_matrix(mechanism, pose), applied_force(mechanism, pose, t), rows.jacobian)


def before_start(y: np.ndarray, pairs: Pairs, equalities: int, slots: int) -> Progress:
    """Its plan is a move of no length that is always kept, so the loop itself makes the first real plan."""
    none = np.zeros(len(pairs.links))
    lines = Lines(pairs, np.stack([none, none]), none - 1, none, none)  # type: ignore[arg-type]
    rows = np.zeros(slots, int), np.zeros(equalities + slots, bool), np.zeros(slots)
    plan = Plan(y, 0 * y[0], 0 * y[0], lines, *rows, 0.0, False)  # type: ignore[arg-type]
    return jax.tree.map(np.asarray, Progress(plan, 0, 0.0, 0, 1.0, OK))  # type: ignore[arg-type]


def _plan_from(
    mechanism: Mechanism, pairs: Pairs, t: Array, y: Array, was_active: Array, slot_count: int
) -> Plan:
    """Resolves all the impacts of this instant together, and finds which contacts then bear load."""
    pose = pose_at(mechanism, y)
    lines = separate(mechanism, pose, pairs)
    touches = lines.distances < _TOUCH * lines.skins
    ranks = jnp.cumsum(touches)
    touch_count = jnp.sum(touches)
    slots = jnp.minimum(jnp.sum(ranks <= jnp.arange(slot_count)[:, None], axis=1), len(ranks) - 1)
    touching = lines.take(slots)
    rows, response = _linearise(mechanism, pose, touching, t)
    held = len(was_active) - slot_count  # the equalities come first among the rows
    index = jnp.arange(len(was_active)) - held
    equal, contact = index < 0, (index >= 0) & (index < touch_count)
    push = partial(complement, response.coupling, equal=equal)

    depths = rows.values + jnp.pad((1 - _PUSH_OUT) * touching.skins, (held, 0))
    lifts, _ = push(depths, one_sided=contact, guess=equal, slack=1e-3 * mechanism.skin)

    # A bounce too slow to rise by one skin is rest. Without this, bounces would never end.
    pull = jnp.abs(pose.jacobian @ response.free + pose.centripetal).max()
    rest_speed = jnp.sqrt(2 * pull * mechanism.skin) + 1e-7 * jnp.abs(pose.velocities).max()
    creep = 0.1 * rest_speed
    speeds = rows.jacobian @ y[1]
    impact = jnp.any(contact & (speeds < -rest_speed))
    stops, _ = push(speeds, one_sided=contact, guess=equal, slack=1e-3 * creep)
    impulses = stops * jnp.where(impact, 1 + mechanism.restitution, 1.0)
    v = y[1] + response.pushed @ impulses

    speeds = rows.jacobian @ v
    closed = contact & (speeds <= creep)
    sinking = rows.jacobian @ response.free + rows.bias
    loads, active = push(sinking, one_sided=closed, guess=was_active, slack=1e-9 * pull)
    acceleration = response.free + response.pushed @ loads
    y = jnp.stack([y[0], v + response.pushed @ cancel(response.coupling, speeds, active)])

    times = times_to_impact(mechanism, pose_at(mechanism, y), lines, acceleration, creep)
    resting = jnp.any((slots[:, None] == jnp.arange(len(ranks))) & active[held:, None], axis=0)
    spin, angular = jnp.abs(mechanism.turns @ y[1]).max(), jnp.abs(mechanism.turns @ acceleration).max()
    reach = jnp.minimum(
        jnp.where(resting, jnp.inf, times).min(initial=jnp.inf), _LARGEST_TURN / (spin + jnp.sqrt(angular))
    )
    # An impact is followed by another look at the same instant: it may have driven other contacts inwards.
    y = jnp.stack([y[0], jnp.where(impact, v, y[1])])
    impulses = jnp.where(impact, impulses[held:], 0.0)
    correction, crowded = response.pushed @ lifts, touch_count > slot_count
    return Plan(
        y, acceleration, correction, lines, slots, active, impulses, jnp.where(impact, 0.0, reach), crowded
    )


def _move(mechanism: Mechanism, plan: Plan, t: Array, h: Array, caution: Array) -> tuple[Array, Array]:
    """The state h later, and whether it may be kept."""
    touching = plan.lines.take(plan.slots)

    def rate(t: Array, y: Array) -> Array:
        rows, response = _linearise(mechanism, pose_at(mechanism, y), touching, t)
        loads = cancel(response.coupling, rows.jacobian @ response.free + rows.bias, plan.active)
        return jnp.stack([y[1], response.free + response.pushed @ loads])

    start = jnp.stack([plan.y[0] + caution * plan.correction, plan.y[1]])
    y = runge_kutta(rate, t, start, h, jnp.stack([start[1], plan.acceleration]))
    pose = pose_at(mechanism, y)
    deepest = jnp.minimum(_DEEPEST * plan.lines.skins, 0.99 * plan.lines.distances)
    held = equalities(mechanism, pose)
    drift = mechanism.skin * jnp.sqrt(jnp.sum(held.jacobian**2, axis=1)) + 1e-6 * mechanism.skin
    return y, jnp.all(heights(mechanism, pose, plan.lines) > deepest) & jnp.all(jnp.abs(held.values) <= drift)


def advance(
    mechanism: Mechanism, pairs: Pairs, progress: Progress, dt: Array, first: Array, count: Array
) -> tuple[Progress, Log]:
    """Goes on from step `first` for `count` steps, or until the log is full or the status is not OK."""
    slot_count, write = len(progress.plan.slots), partial(jax.lax.dynamic_update_index_in_dim, axis=0)

    def try_move(carry: tuple[Progress, Log]) -> tuple[Progress, Log]:
        now, log = carry
        t, left = (first + now.steps) * dt + now.elapsed, dt - now.elapsed
        h = now.caution * jnp.minimum(now.plan.reach, left)
        y, kept = _move(mechanism, now.plan, t, h, now.caution)
        plan = _plan_from(mechanism, pairs, t + h, y, now.plan.active, slot_count)
        finite = jnp.isfinite(plan.y).all() & jnp.isfinite(plan.acceleration).all()
        crowded = kept & plan.crowded
        kept &= finite & ~crowded
        finished = kept & (h == left)
        stuck = (now.moves >= MOST_MOVES) | (now.caution < 1e-12)
        status = jnp.where(stuck, jnp.where(finite, STUCK, NOT_FINITE), OK)
        impact = jnp.stack([jnp.full(slot_count, t + h), plan.slots.astype(float), plan.impulses])
        log = Log(
            write(log.states, plan.y, now.steps),
            write(log.moves, now.moves + 1, now.steps),
            write(log.impacts, impact, log.impact_count),
            log.impact_count + (kept & jnp.any(plan.impulses > 0)),
        )
        progress = Progress(
            jax.tree.map(partial(jnp.where, kept), plan, now.plan),
            now.steps + finished,
            jnp.where(finished, 0.0, now.elapsed + kept * h),
            jnp.where(finished, 0, now.moves + 1),
            jnp.where(kept, 1.0, now.caution / 2),
            jnp.where(crowded, CROWDED, status),
        )
        return progress, log

    def going(carry: tuple[Progress, Log]) -> Array:
        now, log = carry
        return (now.steps < count) & (now.status == OK) & (log.impact_count < CHUNK_IMPACTS)

    states, moves = jnp.zeros((CHUNK_STEPS, *progress.plan.y.shape)), jnp.zeros(CHUNK_STEPS, int)
    log = Log(states, moves, jnp.zeros((CHUNK_IMPACTS, 3, slot_count)), jnp.array(0))
    return jax.lax.while_loop(going, try_move, (progress, log))
