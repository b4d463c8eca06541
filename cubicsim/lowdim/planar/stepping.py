"""The compiled motion of a linkage.

Each step is cut into substeps that end at impacts. A substep is one RK4 step with the constraints and the
resting contacts as equalities, and is accepted only if every vertex is still in front of its separating line.
So resting contact takes one substep a step, as free flight does, and nothing tunnels at any speed.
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
from cubicsim.lowdim.planar.multipliers import Response, respond, solve_active, solve_lcp

OK, SLOTS_FULL, STUCK, NOT_FINITE = range(4)
CHUNK_STEPS = 1024
CHUNK_IMPACTS = 256
MOST_SUBSTEPS = 200_000  # a step

_LARGEST_TURN = 0.05  # radians a substep, which keeps RK4's error near 1e-9
_TOUCH = 1.15  # skins within which a pair is in contact
_PUSH_OUT = 0.75  # skins to which a deeper vertex is lifted
_DEEPEST = 0.5  # skins below which a substep is rejected


class Plan(NamedTuple):
    """A state after its impacts, and what the next substep from it needs."""

    y: Array  # (2, coordinates): q and q'
    acceleration: Array  # (coordinates,): q''
    correction: Array  # (coordinates,): of q, back onto the constraints and out of the skins
    lines: Lines  # of all pairs
    slots: Array  # (slots,): the pairs that touch, padded with others
    active: Array  # (equalities + slots,) bool: the active set during the substep
    impulses: Array  # (slots,) N s: of the impact that has just happened
    longest_substep: Array  # () s: until the next impact, or the limit on rotation
    slots_full: Array  # () bool: more pairs touch than there are slots


class Progress(NamedTuple):
    plan: Plan
    steps: Array  # () done in this chunk
    elapsed: Array  # () s, of the step under way
    substeps: Array  # () tried in that step
    step_scale: Array  # () scales the next substep, and halves with each that is rejected
    status: Array  # () OK, SLOTS_FULL, STUCK or NOT_FINITE


class Log(NamedTuple):
    states: Array  # (CHUNK_STEPS, 2, coordinates): q and q'
    substeps: Array  # (CHUNK_STEPS,)
    impacts: Array  # (CHUNK_IMPACTS, 3, slots): time in s, pair, and impulse in N s
    impact_count: Array  # () rows of `impacts` in use


def _linearise(mechanism: Mechanism, pose: Pose, touching: Lines, t: Array) -> tuple[Rows, Response]:
    both = zip(equalities(mechanism, pose), contact_rows(mechanism, pose, touching), strict=True)
    rows = Rows(*(jnp.concatenate(parts) for parts in both))
    return rows, respond(mass_matrix(mechanism, pose), applied_force(mechanism, pose, t), rows.jacobian)


def before_start(y: np.ndarray, pairs: Pairs, equalities: int, slots: int) -> Progress:
    """The first substep has length 0 and is always accepted, so the loop itself makes the first plan."""
    none = np.zeros(len(pairs.links))
    lines = Lines(pairs, np.stack([none, none]), none - 1, none, none)  # type: ignore[arg-type]
    rows = np.zeros(slots, int), np.zeros(equalities + slots, bool), np.zeros(slots)
    plan = Plan(y, 0 * y[0], 0 * y[0], lines, *rows, 0.0, False)  # type: ignore[arg-type]
    return jax.tree.map(np.asarray, Progress(plan, 0, 0.0, 0, 1.0, OK))  # type: ignore[arg-type]


def _plan_from(
    mechanism: Mechanism, pairs: Pairs, t: Array, y: Array, was_active: Array, slot_count: int
) -> Plan:
    """Resolves all the impacts of this instant together, and finds the active set of contacts after them."""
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
    solve = partial(solve_lcp, response.coupling, equal=equal)

    depths = rows.values + jnp.pad((1 - _PUSH_OUT) * touching.skins, (held, 0))
    position_multipliers, _ = solve(depths, one_sided=contact, guess=equal, slack=1e-3 * mechanism.skin)

    # A bounce too slow to rise by one skin is inelastic, or there would be infinitely many.
    free_acceleration = jnp.abs(pose.jacobian @ response.free + pose.centripetal).max()
    bounce_threshold = (
        jnp.sqrt(2 * free_acceleration * mechanism.skin) + 1e-7 * jnp.abs(pose.velocities).max()
    )
    resting_speed = 0.1 * bounce_threshold
    speeds = rows.jacobian @ y[1]
    impact = jnp.any(contact & (speeds < -bounce_threshold))
    inelastic_impulses, _ = solve(speeds, one_sided=contact, guess=equal, slack=1e-3 * resting_speed)
    impulses = inelastic_impulses * jnp.where(impact, 1 + mechanism.restitution, 1.0)
    v = y[1] + response.per_multiplier @ impulses

    speeds = rows.jacobian @ v
    closed = contact & (speeds <= resting_speed)
    free_row_accelerations = rows.jacobian @ response.free + rows.bias
    multipliers, active = solve(
        free_row_accelerations, one_sided=closed, guess=was_active, slack=1e-9 * free_acceleration
    )
    acceleration = response.free + response.per_multiplier @ multipliers
    y = jnp.stack([y[0], v + response.per_multiplier @ solve_active(response.coupling, speeds, active)])

    times = times_to_impact(mechanism, pose_at(mechanism, y), lines, acceleration, resting_speed)
    resting = jnp.any((slots[:, None] == jnp.arange(len(ranks))) & active[held:, None], axis=0)
    spin, angular = jnp.abs(mechanism.turns @ y[1]).max(), jnp.abs(mechanism.turns @ acceleration).max()
    longest_substep = jnp.minimum(
        jnp.where(resting, jnp.inf, times).min(initial=jnp.inf), _LARGEST_TURN / (spin + jnp.sqrt(angular))
    )
    # After an impact the same instant is solved again, since it may have closed other contacts.
    y = jnp.stack([y[0], jnp.where(impact, v, y[1])])
    impulses = jnp.where(impact, impulses[held:], 0.0)
    correction, slots_full = response.per_multiplier @ position_multipliers, touch_count > slot_count
    return Plan(
        y,
        acceleration,
        correction,
        lines,
        slots,
        active,
        impulses,
        jnp.where(impact, 0.0, longest_substep),
        slots_full,
    )


def _substep(mechanism: Mechanism, plan: Plan, t: Array, h: Array, step_scale: Array) -> tuple[Array, Array]:
    """The state h later, and whether it may be kept."""
    touching = plan.lines.take(plan.slots)

    def rate(t: Array, y: Array) -> Array:
        rows, response = _linearise(mechanism, pose_at(mechanism, y), touching, t)
        multipliers = solve_active(response.coupling, rows.jacobian @ response.free + rows.bias, plan.active)
        return jnp.stack([y[1], response.free + response.per_multiplier @ multipliers])

    start = jnp.stack([plan.y[0] + step_scale * plan.correction, plan.y[1]])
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

    def try_substep(carry: tuple[Progress, Log]) -> tuple[Progress, Log]:
        now, log = carry
        t, left = (first + now.steps) * dt + now.elapsed, dt - now.elapsed
        h = now.step_scale * jnp.minimum(now.plan.longest_substep, left)
        y, kept = _substep(mechanism, now.plan, t, h, now.step_scale)
        plan = _plan_from(mechanism, pairs, t + h, y, now.plan.active, slot_count)
        finite = jnp.isfinite(plan.y).all() & jnp.isfinite(plan.acceleration).all()
        slots_full = kept & plan.slots_full
        kept &= finite & ~slots_full
        finished = kept & (h == left)
        stuck = (now.substeps >= MOST_SUBSTEPS) | (now.step_scale < 1e-12)
        status = jnp.where(stuck, jnp.where(finite, STUCK, NOT_FINITE), OK)
        impact = jnp.stack([jnp.full(slot_count, t + h), plan.slots.astype(float), plan.impulses])
        log = Log(
            write(log.states, plan.y, now.steps),
            write(log.substeps, now.substeps + 1, now.steps),
            write(log.impacts, impact, log.impact_count),
            log.impact_count + (kept & jnp.any(plan.impulses > 0)),
        )
        progress = Progress(
            jax.tree.map(partial(jnp.where, kept), plan, now.plan),
            now.steps + finished,
            jnp.where(finished, 0.0, now.elapsed + kept * h),
            jnp.where(finished, 0, now.substeps + 1),
            jnp.where(kept, 1.0, now.step_scale / 2),
            jnp.where(slots_full, SLOTS_FULL, status),
        )
        return progress, log

    def going(carry: tuple[Progress, Log]) -> Array:
        now, log = carry
        return (now.steps < count) & (now.status == OK) & (log.impact_count < CHUNK_IMPACTS)

    states, substeps = jnp.zeros((CHUNK_STEPS, *progress.plan.y.shape)), jnp.zeros(CHUNK_STEPS, int)
    log = Log(states, substeps, jnp.zeros((CHUNK_IMPACTS, 3, slot_count)), jnp.array(0))
    return jax.lax.while_loop(going, try_substep, (progress, log))
