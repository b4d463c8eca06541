"""The step controller: one step, in as many substeps as it takes, and in float64 where float32 stalls.

A substep is kept if its solve converged and its straight move is possible. If not, it is dropped
whole and tried at a quarter of the length. As it shortens, inertia outweighs all else, so Newton
converges, and the move shrinks inside the gaps. Nothing is ever held back or moved in part.
"""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.base.status import Status
from cubicsim.contact.law import bodies_of
from cubicsim.contact.readout import body_forces
from cubicsim.contact.system import slot_pairs
from cubicsim.linalg import cg
from cubicsim.linalg.double_float import Wide
from cubicsim.linalg.indexing import take
from cubicsim.linalg.vectors import epsilon, largest, least_with_label
from cubicsim.linalg.worlds import choose, only_if
from cubicsim.model.model import Model, Report, State
from cubicsim.solver import balances, newton
from cubicsim.solver.problem import (
    Inputs,
    Problem,
    Substep,
    advance,
    energies,
    joint_units,
    node_positions,
    pose_problem,
)
from cubicsim.solver.trail import Trail

T = TypeVar("T")
_CUT, _GROW = 0.25, 1.5  # a substep's length, after one that was dropped and after one that was kept
_SHORTEST = 2.0**-28  # of the step
_TURN = 0.8  # radians: a rigid body's vertices move in straight lines, which cut inside its true path
_AIM = 0.9  # of that turn
_RETRIES = 256  # dropped substeps, after which an unconverged one will do if it is safe
_MOST_TRIES = 1 << 15  # substeps, kept or dropped, after which the step fails


class Outcome(NamedTuple):
    state: State  # meaningless where the step failed or stalled
    report: Report
    stalled: Array  # float64 might do better
    displacement: Array  # of the nodes, in the last substep
    coefficients: Array
    culprits: Array  # the two bodies that stopped a failed step
    place: Array
    trail: Trail | None = None


class _Control(NamedTuple):
    left: Array  # of the step, in float64, so that the shortest substep can be taken from it
    dropped: Array
    going: Array


def complete_step(model: Model, state: State, inputs: Inputs, going: Array) -> Outcome:
    """The step, with all that is done to save it. If it fails, or isn't `going`, the state stays."""
    outcome = attempt(model, state, inputs, going)
    if state.positions.dtype == jnp.float32:
        outcome = only_if(
            outcome.stalled, lambda stalled: redo_in_float64(model, state, inputs, stalled), outcome
        )
    return outcome._replace(state=only_if(outcome.report.status != Status.OK, lambda _: state, outcome.state))


def attempt(
    model: Model, state: State, inputs: Inputs, going: Array | bool = True, trail: Trail | None = None
) -> Outcome:
    """The step in the model's own precision. The poses between its substeps are added to `trail`."""
    first = _Control(jnp.float64(1), jnp.int32(0), jnp.asarray(going))
    blank = blank_outcome(model, state)
    start = blank._replace(report=blank.report._replace(converged=first.going), trail=trail)
    end = lax.while_loop(
        lambda loop: loop[1].going, lambda loop: _try_substep(model, inputs, *loop), (start, first)
    )[0]
    # The clock is spared the substeps' rounding.
    time = Wide(state.time, state._time_remainder + jnp.where(going, model.values.dt, 0)).normalised()
    return end._replace(state=replace(end.state, time=time.value, _time_remainder=time.remainder))


def redo_in_float64(
    model: Model, state: State, inputs: Inputs, stalled: Outcome, trail: Trail | None = None
) -> Outcome:
    wide = attempt(
        _cast(model, jnp.float64),
        _cast_state(state, jnp.float64),
        _cast(inputs, jnp.float64),
        stalled.stalled,
        trail,
    )
    narrow = _cast(wide, jnp.float32)._replace(state=_cast_state(wide.state, jnp.float32), trail=wide.trail)
    spent, report = stalled.report, narrow.report
    report = report._replace(
        newton_iterations=report.newton_iterations + spent.newton_iterations,
        cg_iterations=report.cg_iterations + spent.cg_iterations,
        pair_fallbacks=spent.pair_fallbacks,
        float64_fallbacks=jnp.int32(1),
    )
    return narrow._replace(report=report)


def blank_outcome(model: Model, state: State) -> Outcome:
    zero, nought, no = jnp.int32(0), jnp.zeros_like(model.values.dt), jnp.bool_(False)
    report = Report(
        status=zero,
        converged=no,
        newton_iterations=zero,
        cg_iterations=zero,
        contacts=zero,
        min_gap=nought,
        float64_fallbacks=zero,
        pair_fallbacks=zero,
        substeps=zero,
        kinetic_energy=nought,
        elastic_energy=nought,
        gravity_energy=nought,
        contact_forces=jnp.zeros((len(model.layout.bodies), 3), nought.dtype),
        joint_positions=jnp.zeros_like(state._joints),
        room_needed=jnp.zeros(3, jnp.int32),
    )
    return Outcome(
        state,
        report,
        no,
        jnp.zeros((3, len(model.nodes.body)), nought.dtype),
        jnp.zeros((2, cg.RECORDED), nought.dtype),
        jnp.zeros(2, jnp.int32),
        jnp.zeros(3, nought.dtype),
    )


def _fitted(model: Model, size: Array, left: Array) -> Array:
    """The longest substep within `size` that divides the time left evenly."""
    return left / jnp.maximum(jnp.ceil(left / jnp.minimum(size, model.values.longest_substep) - 1e-3), 1)


def _following(wanted: Array, size: Array, solvable: Array, turn: Array) -> Array:
    """The length to ask of the next substep, which may be the next step's first."""
    by_solve = jnp.where(solvable, _GROW * wanted, _CUT * size)
    return jnp.clip(jnp.minimum(by_solve, _AIM * size * _TURN / turn), _SHORTEST, 1)


def _try_substep(
    model: Model, inputs: Inputs, before: Outcome, control: _Control
) -> tuple[Outcome, _Control]:
    wanted, values = 0.5**before.state._memory.halvings, model.values
    size = _fitted(model, wanted, control.left)
    substep = Substep(size.astype(wanted.dtype), control.left.astype(wanted.dtype))
    shortest = substep.size <= 2 * _SHORTEST
    retry = values.retry & (control.dropped < _RETRIES) & ~shortest
    problem = pose_problem(model, before.state, inputs, substep)
    # In a batch, a world that isn't going is carried through the loops, and must not hold them up.
    budget = jnp.where(control.going & (problem.turn <= _TURN), values.max_iterations, 0)
    solved = newton.solve(problem, before.state._memory, budget, retry)
    pose, tally = solved.trial, solved.tally

    turn = problem.turn
    if problem.frames:
        turn = jnp.maximum(turn, jnp.max(problem.frames.turn(pose.nodes)))
    possible = solved.free & (turn <= _TURN) & ~solved.broke_down
    makeshift = possible & ~solved.converged & ~retry
    error = only_if(
        makeshift | (solved.memory.candidates.length > 0),
        lambda _: balances.momentum_error(problem, pose, solved.memory),
        jnp.zeros_like(pose.nodes),
    )
    state = advance(problem, before.state, pose, solved.memory, substep, error)
    kinetic, elastic, gravity = energies(problem, state, pose)
    gained = only_if(
        makeshift, lambda _: balances.gained_energy(problem, before.state, state, pose, elastic), makeshift
    )
    kept = (possible & solved.converged) | (makeshift & ~gained)
    endless = before.report.substeps + control.dropped >= _MOST_TRIES
    status = _status(problem, solved, (~kept & shortest) | endless)
    stalled = _stalled(problem, solved, status)

    forces, contacts = body_forces(model, solved.memory)
    spent = before.report
    report = Report(
        status=status,
        converged=spent.converged & (solved.converged | ~kept) & (status == Status.OK),
        newton_iterations=spent.newton_iterations + tally.iterations,
        cg_iterations=spent.cg_iterations + tally.cg_iterations,
        contacts=contacts,
        min_gap=solved.swept.min_gap,
        float64_fallbacks=spent.float64_fallbacks,
        pair_fallbacks=spent.pair_fallbacks + tally.pair_fallbacks,
        substeps=spent.substeps + kept,
        kinetic_energy=kinetic,
        elastic_energy=elastic,
        gravity_energy=gravity,
        contact_forces=spent.contact_forces + jnp.where(kept, substep.size * forces, 0),
        joint_positions=state._joints / joint_units(model),
        room_needed=tally.needed,
    )
    left = control.left - jnp.where(kept, size, 0)
    trail = before.trail and before.trail.with_pose(state, 1 - left, kept & (left > 0))
    state = only_if(~kept, lambda _: before.state, state)
    following = _following(wanted, substep.size, kept | (problem.turn > _TURN), turn)
    state = replace(state, _memory=state._memory._replace(halvings=-jnp.log2(following)))
    blame = only_if(status != Status.OK, lambda _: _blame(problem, solved), (before.culprits, before.place))
    outcome = Outcome(state, report, stalled, pose.nodes, tally.coefficients, *blame, trail)
    going = (left > 0) & (status == Status.OK) & ~stalled
    return outcome, _Control(left, control.dropped + ~kept, going)


def _status(problem: Problem, solved: newton.Solved, failed: Array) -> Array:
    full = jnp.any(solved.tally.needed > jnp.array(problem.setting.model.layout.capacity, jnp.int32))
    stopped = jnp.where(solved.strained >= 0, Status.STRAIN_LIMIT.value, Status.BLOCKED.value)
    status = jnp.where(problem.scripted & ~solved.free, stopped, Status.DIVERGED.value)
    status = jnp.where(failed, status, Status.OK.value)
    status = jnp.where(solved.finite, status, Status.NOT_FINITE.value)
    return jnp.where(full, Status.PAIRS_FULL.value, status).astype(jnp.int32)


def _stalled(problem: Problem, solved: newton.Solved, status: Array) -> Array:
    """Whether rounding is the likely reason that Newton didn't converge, or the step is lost otherwise."""
    if problem.h.dtype == jnp.float64:
        return jnp.bool_(False)
    size = jnp.max(largest(solved.trial.vertices))
    for given in problem.elasticity.givens.values():
        size = jnp.maximum(size, jnp.max(abs(given.start)))
    if problem.frames:
        size = jnp.maximum(size, jnp.max(problem.frames.bodies.extents))
    in_the_noise = solved.watchdog.stuck & (solved.watchdog.best < 1e2 * epsilon(size) * size)
    hopeless = (status == Status.PAIRS_FULL) | (status == Status.NOT_FINITE)
    return ~hopeless & ((status != Status.OK) | (~solved.converged & (solved.broke_down | in_the_noise)))


def _blame(problem: Problem, solved: newton.Solved) -> tuple[Array, Array]:
    """The pair or the strain limit that stopped the move, or else the fastest node."""
    setting, model = problem.setting, problem.setting.model
    pairs, plane = slot_pairs(setting, solved.memory.candidates, solved.swept.blocker[None])
    bodies, place = bodies_of(model, pairs, plane)[:, 0], take(setting.positions.value, pairs.vertices[0, 0])
    travel = largest(solved.trial.nodes)
    _, fastest = least_with_label(-travel, jnp.arange(len(travel), dtype=jnp.int32))
    node = jnp.where(solved.strained >= 0, solved.strained, fastest)
    at_node = take(node_positions(model, setting.positions).value, node)
    return choose(
        solved.free | (solved.strained >= 0), (jnp.full(2, model.nodes.body[node]), at_node), (bodies, place)
    )


def _cast(tree: T, dtype: Any) -> T:
    return jax.tree.map(lambda a: a.astype(dtype) if jnp.issubdtype(a.dtype, jnp.floating) else a, tree)


def _cast_state(state: State, dtype: Any) -> State:
    positions = Wide(state.positions, state._remainder).astype(dtype).normalised()
    time = Wide(state.time, state._time_remainder).astype(dtype).normalised()
    cast = _cast(state, dtype)
    # Rounding moves the path that the pairs were found along, so they are looked for afresh.
    candidates = cast._memory.candidates._replace(reach=jnp.zeros_like(cast._memory.candidates.reach))
    return replace(
        cast,
        positions=positions.value,
        _remainder=positions.remainder,
        time=time.value,
        _time_remainder=time.remainder,
        _memory=cast._memory._replace(candidates=candidates),
    )
