"""Newton's method on the incremental potential.

Two poses advance. Newton moves the trial, which may pass through things. The safe pose follows it
along straight lines, as far as collision detection allows, and only it is ever returned. Whatever
stops the safe pose becomes a contact in the next solve, so all the contacts of an impact are found
together and not one an iteration.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact import candidates
from cubicsim.contact import system as contact
from cubicsim.contact.setting import Pose
from cubicsim.contact.sweep import Sweep, empty_sweep, sweep
from cubicsim.linalg import cg
from cubicsim.linalg.vectors import largest, ratio
from cubicsim.linalg.worlds import only_if
from cubicsim.model import Memory
from cubicsim.solver import line_search
from cubicsim.solver.direction import assemble
from cubicsim.solver.problem import Problem

_FOLLOW = 0.7  # of the way to an obstacle, so that the safe pose never gets too close to move
_STANDSTILL = 1e-3  # of the way to the trial
_JAMMED = 10  # iterations at a standstill, after which more would only drive the forces up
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
    tally: Tally
    step_size: Array  # of the last iteration, or its error in the contact forces if that is larger
    arrived: Array  # whether the safe pose has ever reached a trial, and so every script's target
    standstill: Array  # iterations in a row in which the safe pose got nowhere
    strained: Array  # the node at which a strain limit last stopped the safe pose, or -1
    broke_down: Array  # a linear solve did, which rounding can cause
    finite: Array  # whether the inputs and the first forces were
    converged: Array
    finished: Array

    @property
    def jammed(self) -> Array:
        return self.standstill >= _JAMMED


def solve(problem: Problem, memory: Memory, max_iterations: Array) -> Solved:
    model = problem.setting.model
    tolerance = model.values.tolerance * problem.setting.dt
    capacity = jnp.array(model.layout.capacity, jnp.int32)

    def iterate(now: Solved) -> Solved:
        now = _follow(problem, _refresh_candidates(problem, now))
        converged = (now.swept.share == 1) & (now.strained < 0) & (now.step_size <= tolerance)
        gave_up = (now.tally.iterations >= max_iterations) | now.broke_down | now.jammed
        finished = converged | gave_up | jnp.any(now.tally.needed > capacity)
        now = now._replace(converged=converged & ~now.broke_down, finished=finished)
        return only_if(~finished, lambda now: _newton_step(problem, now, tolerance), now)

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
    may_extend = (now.swept.share == 1) & (size > tolerance)
    trusted = _trusted(problem, now.trial)
    stride = line_search.stride(
        direction, now.stride, now.tally.iterations, may_extend, trusted, model.pattern.neighbours
    )
    with jax.named_scope("assembly"):
        memory, contact_error = contact.revise(
            model, system.contacts, now.memory, direction, stride.share, tolerance
        )
        duals, dual_error = system.revise_duals(direction)
    size = jnp.maximum(size, jnp.maximum(contact_error, dual_error))
    longest = step.iterations >= jnp.sum(now.tally.coefficients[0] > 0, dtype=jnp.int32)
    tally = now.tally._replace(
        iterations=now.tally.iterations + 1,
        cg_iterations=now.tally.cg_iterations + step.iterations,
        needed=now.tally.needed.at[2].max(memory.length),
        coefficients=jnp.where(longest, step.coefficients, now.tally.coefficients),
    )
    return now._replace(
        trial=problem.pose(now.trial.nodes + stride.move),
        stride=stride,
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


def _follow(problem: Problem, now: Solved) -> Solved:
    """Moves the safe pose towards the trial."""
    with jax.named_scope("narrow_phase"):
        swept = sweep(problem.setting, now.memory.candidates, now.safe, now.trial, now.swept)
    within, node = problem.elasticity.within_limits(now.safe.nodes, now.trial.nodes)
    share = jnp.minimum(swept.share, within)
    return now._replace(
        safe=now.safe.towards(now.trial, jnp.where(share < 1, _FOLLOW * share, 1)),
        swept=swept,
        tally=now.tally._replace(pair_fallbacks=now.tally.pair_fallbacks + swept.fallbacks),
        arrived=now.arrived | (share == 1),
        standstill=jnp.where(share < _STANDSTILL, now.standstill + 1, 0),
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
        tally=Tally(zero, zero, zero, jnp.zeros(3, jnp.int32), jnp.zeros((2, cg.RECORDED), problem.h.dtype)),
        step_size=jnp.full_like(problem.h, jnp.inf),
        arrived=no,
        standstill=zero,
        strained=jnp.int32(-1),
        broke_down=~finite,
        finite=finite,
        converged=no,
        finished=~finite,
    )
