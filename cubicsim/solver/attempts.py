"""One step, tried whole, then in pieces, and in float64 where float32 stalls."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact.law import bodies_of
from cubicsim.contact.readout import body_forces
from cubicsim.contact.setting import Pose
from cubicsim.contact.system import slot_pairs
from cubicsim.linalg import cg
from cubicsim.linalg.indexing import take
from cubicsim.linalg.vectors import dot, epsilon, largest, least_with_label
from cubicsim.linalg.wide import Wide
from cubicsim.linalg.worlds import choose, only_if
from cubicsim.model import Model, Report, State
from cubicsim.solver import newton
from cubicsim.solver.problem import (
    Inputs,
    Problem,
    advance,
    energies,
    joint_units,
    node_positions,
    pose_problem,
)
from cubicsim.status import Status

T = TypeVar("T")
_CUT = 4  # a piece that doesn't converge is cut into this many
_FINE, _FINEST = 16, 256  # pieces to a step
_PATIENCE = 20  # times `max_iterations`: a step that has used more is cut no finer than _FINE


class Outcome(NamedTuple):
    state: State  # meaningless where the step failed or stalled
    report: Report
    stalled: Array  # float64 might do better
    displacement: Array  # of the nodes
    coefficients: Array
    culprits: Array  # the two bodies that stopped a failed step
    place: Array


class _Try(NamedTuple):
    pieces: Array  # that the step is cut into
    piece: Array
    iterations: Array  # at most


def complete_step(model: Model, state: State, inputs: Inputs, going: Array) -> Outcome:
    """The step, with all that is done to save it. If it fails, or isn't `going`, the state stays."""
    outcome = attempt(model, state, inputs, going)
    if state.positions.dtype == jnp.float32:
        outcome = only_if(
            outcome.stalled, lambda stalled: redo_in_float64(model, state, inputs, stalled), outcome
        )
    return outcome._replace(state=only_if(outcome.report.status != Status.OK, lambda _: state, outcome.state))


def attempt(model: Model, state: State, inputs: Inputs, going: Array | bool = True) -> Outcome:
    """The step in the model's own precision."""
    # In a batch, a world that isn't going is carried through the loops, and must not hold them up.
    budget = jnp.where(going, model.values.max_iterations, 0)

    def next_piece(loop: tuple[Outcome, _Try, Array]) -> tuple[Outcome, _Try, Array]:
        before, (pieces, piece, iterations), _ = loop
        outcome, cut = _piece(model, before, inputs, loop[1])
        status = outcome.report.status
        hopeless = outcome.stalled | (status == Status.PAIRS_FULL) | (status == Status.NOT_FINITE)
        cut &= ~hopeless
        # Where Newton ran away in a piece that can't be cut, an earlier iterate is the better answer.
        sooner = (
            jnp.minimum(iterations, outcome.report.newton_iterations - before.report.newton_iterations) // 2
        )
        rewind = (status == Status.DIVERGED) & ~cut & ~hopeless & (sooner > 0)
        outcome = only_if(cut | rewind, lambda failed: _undone(failed, before), outcome)
        # Once the hard part is over, the pieces are as long as they were before it.
        done = piece + 1
        run = jnp.where(done % _CUT > 0, 1, jnp.where(done % _CUT**2 > 0, _CUT, _CUT**2)).astype(jnp.int32)
        following = choose(
            cut, _Try(_CUT * pieces, _CUT * piece, budget), _Try(pieces // run, done // run, budget)
        )
        following = choose(rewind, _Try(pieces, piece, sooner), following)
        return outcome, following, cut | rewind | ((done < pieces) & (status == Status.OK) & ~hopeless)

    start = blank_outcome(model, state), _Try(jnp.int32(1), jnp.int32(0), budget), jnp.asarray(going)
    return lax.while_loop(lambda loop: loop[2], next_piece, start)[0]


def redo_in_float64(model: Model, state: State, inputs: Inputs, stalled: Outcome) -> Outcome:
    wide = attempt(
        _cast(model, jnp.float64),
        _cast_state(state, jnp.float64),
        _cast(inputs, jnp.float64),
        stalled.stalled,
    )
    narrow = _cast(wide, jnp.float32)._replace(state=_cast_state(wide.state, jnp.float32))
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


def _undone(failed: Outcome, before: Outcome) -> Outcome:
    """Of a piece that is to be tried again, only the cost is kept."""
    report = failed.report._replace(
        substeps=before.report.substeps, contact_forces=before.report.contact_forces
    )
    return failed._replace(state=before.state, report=report)


def _piece(model: Model, before: Outcome, inputs: Inputs, trying: _Try) -> tuple[Outcome, Array]:
    """Also says whether it should be tried again in smaller pieces."""
    pieces, piece, iterations = trying
    problem = pose_problem(model, before.state, inputs, pieces, piece)
    solved = newton.solve(problem, before.state._memory, iterations)
    state = advance(problem, before.state, solved.safe, solved.memory, pieces)
    forces, contacts = body_forces(model, solved.memory)
    kinetic, elastic, gravity = energies(problem, state, solved.safe)
    spent, tally = before.report, solved.tally
    gave_up = ~solved.converged & model.values.retry
    diverged = only_if(gave_up, lambda _: _gained_energy(problem, solved.safe, kinetic + elastic), gave_up)
    patient = (
        spent.newton_iterations // jnp.where(diverged, 2 * _PATIENCE, _PATIENCE) < model.values.max_iterations
    )
    cut = gave_up & (pieces < jnp.where(patient, _FINEST, _FINE))
    status = _status(problem, solved, diverged)
    min_gap = solved.swept.min_gap
    report = Report(
        status=status,
        converged=solved.converged & (pieces == 1) & (status == Status.OK),
        newton_iterations=spent.newton_iterations + tally.iterations,
        cg_iterations=spent.cg_iterations + tally.cg_iterations,
        contacts=contacts,
        min_gap=min_gap,
        float64_fallbacks=spent.float64_fallbacks,
        pair_fallbacks=spent.pair_fallbacks + tally.pair_fallbacks,
        substeps=spent.substeps + 1,
        kinetic_energy=kinetic,
        elastic_energy=elastic,
        gravity_energy=gravity,
        contact_forces=spent.contact_forces + forces / pieces.astype(forces.dtype),
        joint_positions=state._joints / joint_units(model),
        room_needed=tally.needed,
    )
    stalled = _stalled(problem, solved, ~cut) & (status != Status.PAIRS_FULL)
    blame = _blame(problem, solved, diverged)
    return Outcome(state, report, stalled, solved.safe.nodes, tally.coefficients, *blame), cut


def _gained_energy(problem: Problem, pose: Pose, energy: Array) -> Array:
    """Whether an unconverged pose has far more energy than a solution could, and would blow the scene up."""
    if {"joints", "stitches"} & problem.elasticity.givens.keys():  # they may do any amount of work
        return jnp.bool_(False)
    had = jnp.sum(0.5 * problem.mass * dot(problem.coasting, problem.coasting)) / problem.h**2
    had += problem.elasticity.energy(jnp.zeros_like(pose.nodes))
    moved = jnp.max(largest(pose.nodes)) > problem.setting.model.values.gap
    return ~problem.scripted & moved & (energy > 2 * had)


def _status(problem: Problem, solved: newton.Solved, diverged: Array) -> Array:
    full = jnp.any(solved.tally.needed > jnp.array(problem.setting.model.layout.capacity, jnp.int32))
    stopped = jnp.where(solved.strained >= 0, Status.STRAIN_LIMIT.value, Status.BLOCKED.value)
    # With no script to follow, a step that gets nowhere is still safe: it is only unconverged.
    status = jnp.where(problem.scripted & ~solved.arrived, stopped, Status.OK.value)
    status = jnp.where(diverged, Status.DIVERGED.value, status)
    status = jnp.where(solved.finite, status, Status.NOT_FINITE.value)
    return jnp.where(full, Status.PAIRS_FULL.value, status).astype(jnp.int32)


def _stalled(problem: Problem, solved: newton.Solved, last_try: Array) -> Array:
    """Whether rounding is the likely reason that Newton didn't converge."""
    if problem.h.dtype == jnp.float64:
        return jnp.bool_(False)
    size = jnp.max(largest(solved.trial.vertices))
    for given in problem.elasticity.givens.values():
        size = jnp.maximum(size, jnp.max(abs(given.start)))
    in_the_noise = solved.step_size < 1e3 * epsilon(size) * size
    return ~solved.converged & (solved.broke_down | in_the_noise | (last_try & (solved.swept.fallbacks > 0)))


def _blame(problem: Problem, solved: newton.Solved, diverged: Array) -> tuple[Array, Array]:
    setting, model = problem.setting, problem.setting.model
    pairs, plane = slot_pairs(setting, solved.memory.candidates, solved.swept.blocker[None])
    bodies, place = bodies_of(model, pairs, plane)[:, 0], take(setting.positions.value, pairs.vertices[0, 0])
    travel = largest(solved.safe.nodes)
    _, fastest = least_with_label(-travel, jnp.arange(len(travel), dtype=jnp.int32))
    node = jnp.where(diverged, fastest, jnp.maximum(solved.strained, 0))
    at_node = take(node_positions(model, setting.positions).value, node)
    return choose(
        diverged | (solved.strained >= 0), (jnp.full(2, model.nodes.body[node]), at_node), (bodies, place)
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
