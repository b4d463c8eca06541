"""Newton's method on the incremental potential of one substep.

Newton moves a trial pose, which may pass through things. A safe pose follows it along straight lines,
as far as collision detection allows. Whatever stops the safe pose becomes a contact in the next solve,
so all the contacts of an impact are found together and not one an iteration.

The safe pose can walk round an obstacle, one free leg at a time. So it proves nothing: the solve ends
by testing the one straight move from the start to the trial, and only that move is ever kept.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact import candidates
from cubicsim.contact import system as contact
from cubicsim.contact.narrow_phase import Sweep, empty_sweep, sweep
from cubicsim.contact.setting import Pose
from cubicsim.linalg import cg
from cubicsim.linalg.vectors import largest, ratio
from cubicsim.linalg.worlds import choose, only_if
from cubicsim.model.model import Memory
from cubicsim.solver import line_search
from cubicsim.solver.direction import assemble
from cubicsim.solver.problem import Problem
from cubicsim.solver.safeguard import Watchdog

_FOLLOW = 0.7  # of the way to an obstacle, so that the safe pose never gets too close to move
_SLACK = 0.1  # the share of a gap that a move must leave
_SOLVED_SLACK = 1e-4  # the same for the move to a solution, whose gaps are what the barrier makes them
_CG_RELATIVE = 1e-2
_CG_NEGLIGIBLE = 1e-3  # of Newton's tolerance
_CG_BOUND = 0.3  # likewise, on the error of a step that is small enough to be the last
_CG_LIMIT = 2000


class Tally(NamedTuple):
    iterations: Array
    cg_iterations: Array
    pair_fallbacks: Array
    needed: Array  # the three capacities
    coefficients: Array  # of the longest linear solve


class Solved(NamedTuple):
    safe: Pose
    trial: Pose
    memory: Memory
    swept: Sweep
    rows: contact.Rows
    stride: line_search.Stride
    watchdog: Watchdog
    tally: Tally
    step_size: Array  # of the last iteration, or its error in the multipliers if that is larger
    free: Array  # whether the last move tested was free: in the end, the one from the start to the trial
    strained: Array  # the node at which a strain limit stopped that move, or -1
    broke_down: Array  # a linear solve did, which rounding can cause
    finite: Array  # whether the inputs and the first forces were
    converged: Array
    finished: Array


def solve(problem: Problem, memory: Memory, max_iterations: Array, may_abandon: Array) -> Solved:
    """With `may_abandon`, a solve that has stopped making progress ends before its iterations do.

    One whose safe pose is held up always does, since more would only drive the forces up.
    """
    model = problem.setting.model
    tolerance = model.values.tolerance * problem.setting.dt
    capacity = jnp.array(model.layout.capacity, jnp.int32)

    def iterate(now: Solved) -> Solved:
        converged = now.free & (now.step_size <= tolerance) & ~now.broke_down
        abandoned = (now.watchdog.stuck | now.watchdog.ran_away) & (may_abandon | ~now.free)
        last = converged | abandoned | now.broke_down | (now.tally.iterations >= max_iterations)
        now = now._replace(safe=choose(last, jax.tree.map(jnp.zeros_like, now.safe), now.safe))
        slack = jnp.where(converged, _SOLVED_SLACK, _SLACK).astype(tolerance.dtype)
        now = _follow(problem, _refresh_candidates(problem, now), slack)
        now = now._replace(converged=converged, finished=last | jnp.any(now.tally.needed > capacity))
        return only_if(~now.finished, lambda now: _newton_step(problem, now, tolerance), now)

    return lax.while_loop(lambda now: ~now.finished, iterate, _start(problem, memory))


def _newton_step(problem: Problem, now: Solved, tolerance: Array) -> Solved:
    model = problem.setting.model
    with jax.named_scope("narrow_phase"):
        length, pressed = contact.pressed_in(problem.setting, now.memory, now.swept)
    system = assemble(problem, now.trial, now.memory.duals, length, pressed, now.rows)
    with jax.named_scope("cg"):
        compliance = ratio(problem.h**2, problem.mass) / (_CG_BOUND * tolerance)
        goal = cg.Goal(_CG_RELATIVE, _CG_NEGLIGIBLE * tolerance, tolerance, compliance)
        # Without rounding, one iteration for each unknown would do.
        limit = min(_CG_LIMIT, 100 + 2 * system.forces.size)
        step = cg.solve(system.matrix, system.precondition, system.forces, goal, limit)
    sound = jnp.isfinite(jnp.sum(step.x) + jnp.sum(system.forces))
    direction = jnp.where(sound, step.x, 0)
    size = jnp.max(largest(direction))
    stride = line_search.stride(
        direction,
        now.stride,
        now.tally.iterations,
        now.watchdog.damped,
        now.free & (size > tolerance),
        _trusted(problem, now.trial),
        model.pattern.neighbours,
    )
    with jax.named_scope("assembly"):
        memory, contact_error = contact.revise(
            model, system.contacts, now.memory, direction, stride.share, tolerance
        )
        duals, dual_error = system.revise_duals(direction)
    size = jnp.maximum(size, jnp.maximum(contact_error, dual_error))
    behind = jnp.max(largest(now.trial.vertices - now.safe.vertices))
    longest = step.iterations >= jnp.sum(now.tally.coefficients[0] > 0, dtype=jnp.int32)
    tally = now.tally._replace(
        iterations=now.tally.iterations + 1,
        cg_iterations=now.tally.cg_iterations + step.iterations,
        needed=now.tally.needed.at[2].max(memory.length),
        coefficients=jnp.where(longest, step.coefficients, now.tally.coefficients),
    )
    return now._replace(
        trial=problem.pose(problem.moved(now.trial.nodes, stride.move)),
        stride=stride,
        watchdog=now.watchdog.after(jnp.maximum(size, behind)),
        memory=memory._replace(duals=duals),
        rows=system.contacts.rows,
        tally=tally,
        step_size=jnp.where(step.converged, size, jnp.inf),
        broke_down=step.broke_down | ~sound,
        finite=(now.tally.iterations > 0) | jnp.isfinite(jnp.sum(system.forces)),
    )


def _trusted(problem: Problem, trial: Pose) -> Array:
    """An iteration's longest move: a wild one would sweep a mesh through itself and fill the pair lists."""
    so_far = jnp.maximum(jnp.max(largest(trial.vertices)), jnp.max(problem.free * largest(problem.coasting)))
    model = problem.setting.model
    return 2 * so_far + 5 * jnp.max(model.surface.margin) * (problem.setting.dt / model.values.dt)


def _follow(problem: Problem, now: Solved, slack: Array) -> Solved:
    """Moves the safe pose towards the trial."""
    with jax.named_scope("narrow_phase"):
        swept = sweep(problem.setting, now.memory.candidates, now.safe, now.trial, slack, now.swept)
    within, node = problem.elasticity.within_limits(now.safe.nodes, now.trial.nodes, slack)
    share = jnp.minimum(swept.share, within)
    return now._replace(
        safe=now.safe.towards(now.trial, jnp.where(share < 1, _FOLLOW * share, 1)),
        swept=swept,
        tally=now.tally._replace(pair_fallbacks=now.tally.pair_fallbacks + swept.fallbacks),
        free=share == 1,
        strained=jnp.where(within < swept.share, node, -1),
    )


def _refresh_candidates(problem: Problem, now: Solved) -> Solved:
    setting, memory = problem.setting, now.memory

    def search(carry: tuple) -> tuple:
        with jax.named_scope("broad_phase"):
            return candidates.search(
                setting, memory._replace(candidates=carry[0]), now.safe.vertices, now.trial.vertices
            )

    holds = [candidates.covers(memory.candidates, setting, pose.vertices) for pose in (now.safe, now.trial)]
    found, needed = only_if(~(holds[0] & holds[1]), search, (memory.candidates, jnp.zeros(2, jnp.int32)))
    tally = now.tally._replace(needed=now.tally.needed.at[:2].max(needed))
    return now._replace(memory=memory._replace(candidates=found), tally=tally)


def _start(problem: Problem, memory: Memory) -> Solved:
    model, no, zero = problem.setting.model, jnp.bool_(False), jnp.int32(0)
    finite = jnp.isfinite(
        jnp.sum(problem.guess) + jnp.sum(problem.carried) + jnp.sum(problem.setting.positions.value)
    )
    trial = problem.pose(problem.guess)
    return Solved(
        safe=jax.tree.map(jnp.zeros_like, trial),
        trial=trial,
        memory=memory._replace(
            contacts=memory.contacts._replace(
                anchor=memory.contacts.grip, origin=jnp.arange(len(memory.contacts.origin), dtype=jnp.int32)
            )
        ),
        swept=empty_sweep(problem.setting, memory.candidates),
        rows=contact.empty_rows(model, memory.contacts),
        stride=line_search.first_stride(trial.nodes),
        watchdog=Watchdog.start(jnp.max(largest(trial.vertices))),
        tally=Tally(zero, zero, zero, jnp.zeros(3, jnp.int32), jnp.zeros((2, cg.RECORDED), problem.h.dtype)),
        step_size=jnp.full_like(problem.h, jnp.inf),
        free=no,
        strained=jnp.int32(-1),
        broke_down=~finite,
        finite=finite,
        converged=no,
        finished=~finite,
    )
