"""Newton's method on the incremental potential of one substep.

Newton moves a trial pose, which may pass through things. A safe pose follows it along straight lines,
as far as collision detection allows. Whatever stops the safe pose becomes a contact in the next solve,
so all the contacts of an impact are found together and not one an iteration.

The safe pose can walk round an obstacle, one free leg at a time. So it proves nothing: the solve ends
by testing the one straight move from the start to the trial, and only that move is ever kept.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact import candidates
from cubicsim.contact import system as contact
from cubicsim.contact.narrow_phase import Impact, detect
from cubicsim.contact.setting import Pose
from cubicsim.energies.elasticity import Sums
from cubicsim.linalg import cg
from cubicsim.linalg.indexing import vector_sums
from cubicsim.linalg.vectors import largest, ratio
from cubicsim.linalg.worlds import at_most_once, choose, most
from cubicsim.model.state import Memory
from cubicsim.solver import line_search
from cubicsim.solver.direction import Workspace, assemble, by_node, flat
from cubicsim.solver.problem import Problem
from cubicsim.solver.safeguard import Watchdog

_FOLLOW = 0.7  # of the way to an obstacle, so that the safe pose never gets too close to move
_SLACK = 0.1  # the fraction of a gap that a move must leave
_SOLVED_SLACK = 1e-4  # the same for the move to a solution, whose gaps are what the barrier makes them
_CG_RELATIVE = 1e-2  # a looser one costs as many Newton iterations as it saves of CG
_CG_NEGLIGIBLE = 1e-3  # of Newton's tolerance
_CG_BOUND = 0.3  # likewise, on the error of a step that is small enough to be the last
_CG_LIMIT = 2000


class Tally(NamedTuple):
    iterations: Array  # ()
    cg_iterations: Array  # ()
    needed: Array  # (3,): the `Capacity`
    coefficients: Array  # of the longest linear solve


class Solved(NamedTuple):
    safe: Pose
    trial: Pose
    memory: Memory
    workspace: Workspace  # or None, where each iteration makes its own
    impact: Impact  # of the last move tested: in the end, the one from the start to the trial
    strained: Array  # the node at which a strain limit stopped that move, or -1
    free: Array  # whether nothing stopped it
    elastic: Sums  # at the trial
    held_energy: Array  # J: if only the pinned nodes had moved. Known where an unconverged solve may be kept.
    last_move: line_search.Move
    watchdog: Watchdog
    tally: Tally
    error: Array  # m: the last Newton step, or the multipliers' error if that is larger
    broke_down: Array  # a linear solve did, which rounding can cause
    finite: Array  # whether the inputs and the first forces were
    converged: Array  # (), bool
    finished: Array  # (), bool


def solve(
    problem: Problem, memory: Memory, workspace: Workspace | None, max_iterations: Array, may_abandon: Array
) -> Solved:
    """With `may_abandon`, a solve that has stopped making progress ends before its iterations do.

    One whose safe pose is held up always does, since more would only drive the forces up.
    """
    model = problem.setting.model
    tolerance = model.values.tolerance * problem.setting.dt
    compliance = flat(ratio(problem.h**2, problem.mass) / (_CG_BOUND * tolerance))
    goal = cg.Goal(_CG_RELATIVE, _CG_NEGLIGIBLE * tolerance, tolerance, compliance)

    def iterate(now: Solved) -> Solved:
        now = now._replace(workspace=now.workspace or Workspace.of(problem, memory.contacts))
        converged = now.free & (now.error <= tolerance) & ~now.broke_down
        abandoned = (now.watchdog.stuck | now.watchdog.ran_away) & (may_abandon | ~now.free)
        last = converged | abandoned | now.broke_down | (now.tally.iterations >= max_iterations)
        now = now._replace(safe=choose(last, jax.tree.map(jnp.zeros_like, now.safe), now.safe))
        slack = jnp.where(converged, _SOLVED_SLACK, _SLACK).astype(tolerance.dtype)
        now = _follow(problem, _refresh_candidates(problem, now), slack)
        now = now._replace(
            converged=converged, finished=last | jnp.any(now.tally.needed > model.lengths.capacity)
        )
        now = _evaluate(problem, now, now.finished & ~converged & ~may_abandon)
        now = at_most_once(~now.finished, lambda now: _newton_step(problem, now, goal, tolerance), now)
        return now._replace(workspace=workspace and now.workspace)  # type: ignore[arg-type]

    return lax.while_loop(lambda now: ~now.finished, iterate, _start(problem, memory, workspace))


def _evaluate(problem: Problem, now: Solved, with_held: Array) -> Solved:
    """Elasticity at the trial pose. A turn of the same code before it gives `held_energy`."""

    def evaluate(turn: Array, carry: tuple) -> tuple:
        displacement = jnp.where((turn == 0) & (problem.free > 0), 0, now.trial.nodes)
        return carry[1].energy, *problem.elasticity.evaluate(
            displacement, now.memory.duals, carry[2], ~now.finished
        )

    with jax.named_scope("assembly"):
        start = now.held_energy, now.elastic, now.workspace.elastic
        held, sums, buffers = lax.fori_loop(
            1 - most(with_held).astype(jnp.int32), jnp.int32(2), evaluate, start
        )
    return now._replace(held_energy=held, elastic=sums, workspace=now.workspace._replace(elastic=buffers))


def _newton_step(problem: Problem, now: Solved, goal: cg.Goal, tolerance: Array) -> Solved:
    model = problem.setting.model
    with jax.named_scope("narrow_phase"):
        length, pressed = contact.pressed_in(model, now.memory, now.workspace.touches)
    system = assemble(problem, now.trial, now.elastic.gradient, length, pressed, now.workspace)
    with jax.named_scope("cg"):
        # Without rounding, one iteration for each unknown would do.
        limit = jnp.minimum(_CG_LIMIT, 100 + 6 * model.lengths.nodes)
        step = cg.solve(system.matrix, system.precondition, system.forces, goal, limit)
    sound = jnp.isfinite(jnp.sum(step.x + system.forces))
    solution = jnp.where(sound, step.x, 0)
    direction, size = by_node(solution), jnp.max(abs(solution))
    move = line_search.search(
        direction,
        now.last_move,
        now.tally.iterations,
        now.watchdog.damped,
        now.free & (size > tolerance),
        _trusted(problem, now.trial),
        model.pattern.columns[:, : len(problem.free)],
        model.lengths.levels > 1,
    )
    with jax.named_scope("assembly"):
        memory, contact_error = contact.revise(
            model, system.contacts, now.memory, solution.reshape(-1, 4), move.length, tolerance
        )
        duals, dual_error = problem.elasticity.revise(memory.duals, now.workspace.elastic, direction)
    size = jnp.maximum(size, jnp.maximum(contact_error, dual_error))
    behind = jnp.max(largest(now.trial.vertices - now.safe.vertices))
    longest = step.iterations >= jnp.sum(now.tally.coefficients[0] > 0, dtype=jnp.int32)
    tally = Tally(
        iterations=now.tally.iterations + 1,
        cg_iterations=now.tally.cg_iterations + step.iterations,
        needed=jnp.maximum(now.tally.needed, jnp.int32([0, 0, 1]) * memory.length),
        coefficients=jnp.where(longest, step.coefficients, now.tally.coefficients),
    )
    return now._replace(
        trial=problem.pose(problem.moved(now.trial.nodes, move.move)),
        last_move=move,
        watchdog=now.watchdog.after(jnp.maximum(size, behind)),
        memory=memory._replace(duals=duals),
        workspace=system.workspace,
        tally=tally,
        error=jnp.where(step.converged, size, jnp.inf),
        broke_down=step.broke_down | ~sound,
        finite=(now.tally.iterations > 0) | jnp.isfinite(jnp.sum(system.forces)),
    )


def _trusted(problem: Problem, trial: Pose) -> Array:
    """An iteration's longest move: a wild one would sweep a mesh through itself and fill the pair lists."""
    so_far = jnp.maximum(jnp.max(largest(trial.vertices)), jnp.max(problem.free * largest(problem.predicted)))
    model = problem.setting.model
    return 2 * so_far + 5 * jnp.max(model.surface.margin) * (problem.setting.dt / model.values.dt)


def _follow(problem: Problem, now: Solved, slack: Array) -> Solved:
    """Moves the safe pose towards the trial."""
    with jax.named_scope("narrow_phase"):
        impact, touches = detect(
            problem.setting, now.memory.candidates, now.safe, now.trial, slack, now.workspace.touches
        )
    within, node = problem.elasticity.within_limits(now.safe.nodes, now.trial.nodes, slack)
    toi = jnp.minimum(impact.toi, within)
    return now._replace(
        safe=now.safe.towards(now.trial, jnp.where(toi < 1, _FOLLOW * toi, 1)),
        workspace=now.workspace._replace(touches=touches),
        impact=impact,
        free=toi == 1,
        strained=jnp.where(within < impact.toi, node, -1),
    )


def _refresh_candidates(problem: Problem, now: Solved) -> Solved:
    setting, memory = problem.setting, now.memory

    def search(carry: tuple) -> tuple:
        with jax.named_scope("broad_phase"):
            return candidates.search(
                setting, memory._replace(candidates=carry[0]), now.safe.vertices, now.trial.vertices
            )

    holds = [candidates.covers(memory.candidates, setting, pose.vertices) for pose in (now.safe, now.trial)]
    found, needed = at_most_once(~(holds[0] & holds[1]), search, (memory.candidates, jnp.zeros(2, jnp.int32)))
    tally = now.tally._replace(needed=jnp.maximum(now.tally.needed, jnp.pad(needed, (0, 1))))
    return now._replace(memory=memory._replace(candidates=found), tally=tally)


def _start(problem: Problem, memory: Memory, workspace: Any) -> Solved:
    model, no, zero = problem.setting.model, jnp.bool_(False), jnp.int32(0)
    finite = jnp.isfinite(
        jnp.sum(problem.guess) + jnp.sum(problem.carried) + jnp.sum(problem.setting.positions.value)
    )
    trial, nought = problem.pose(problem.guess), jnp.zeros_like(problem.h)
    return Solved(
        safe=jax.tree.map(jnp.zeros_like, trial),
        trial=trial,
        memory=memory,
        workspace=workspace,
        impact=Impact.none(model),
        elastic=Sums(nought, nought, vector_sums(len(problem.free), nought.dtype)),
        held_energy=nought,
        last_move=line_search.no_move(trial.nodes),
        watchdog=Watchdog.start(jnp.max(largest(trial.vertices))),
        tally=Tally(zero, zero, jnp.zeros(3, jnp.int32), jnp.zeros((2, cg.RECORDED), problem.h.dtype)),
        error=jnp.full_like(problem.h, jnp.inf),
        free=no,
        strained=jnp.int32(-1),
        broke_down=~finite,
        finite=finite,
        converged=no,
        finished=~finite,
    )
