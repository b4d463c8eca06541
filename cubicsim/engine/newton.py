"""Newton's method on the incremental potential of one island's substep.

Newton moves a trial pose, which may pass through things. A safe pose follows it along straight lines,
as far as collision detection allows. Whatever stops the safe pose becomes a contact in the next solve,
so all the contacts of an impact are found together and not one an iteration.

The safe pose can walk round an obstacle, one free leg at a time. So it proves nothing: the solve ends
by testing the one straight move from the start to the trial, and only that move is ever kept.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine import line_search
from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.collision import narrow_phase, tubes
from cubicsim.engine.collision.narrow_phase import Impact
from cubicsim.engine.dofs.vertices import ALL, INERTIA, REMAINDER, SAFE, SOLVED, TRIAL
from cubicsim.engine.linear import cg, system, tautness
from cubicsim.engine.potentials import contact, elements
from cubicsim.engine.safeguard import Watchdog
from cubicsim.engine.scene import BODIES, BODY, OPTIONS, SETTINGS, WORLD, each_member
from cubicsim.engine.vectors import choose, largest
from cubicsim.kernel.loops import either, repeat, when
from cubicsim.kernel.tables import real, whole

_FOLLOW = 0.7  # of the way to an obstacle, so that the safe pose never gets too close to move
_SLACK = 0.1  # the fraction of a gap that a move must leave
_SOLVED_SLACK = 1e-4  # the same for the move to a solution, whose gaps are what the barrier makes them

_AT_ONCE, _NEGLIGIBLE = 0.03, 0.003  # of the tolerance
_POLISHING = 12  # iterations
_RELAXING = 8  # likewise, after which a matrix that is still too taut is so by rounding
# The fraction of the tolerance that a solve goes on towards, for a while. Derivatives need less than 1.
POLISH = WORLD.table("polish", real())
HALT = WORLD.table("halt", whole())  # another thread may set it, to have the program return soon


class Progress(NamedTuple):
    """With the watchdog, what a solve needs to go on after the broad phase."""

    iterations: Any
    solved: Any
    unblocked: Any  # whether the last move of the safe pose reached the trial
    polished: Any  # iterations that it has gone on for within the tolerance


class Solve(NamedTuple):
    progress: Progress
    watchdog: Watchdog
    planes_safe: Array  # how much of their motion the planes have made in the safe pose
    impact: Impact  # of the last move tested: in the end, the one from the start to the trial
    strained: Any  # a node at which a limit stopped that move, or a negative number
    newton_iterations: Any
    cg_iterations: Any
    broke_down: Any  # a linear solve did, which rounding can cause
    finite: Any  # whether the first guess and the first forces were
    waiting: Any  # for the broad phase
    finished: Any

    @property
    def converged(self) -> Array:
        return self.progress.solved & ~self.broke_down


PROGRESS = BODIES.table("progress", Progress(*[whole()] * 4))
_WATCHDOG = BODIES.table("watchdog", Watchdog(*[real()] * 5))


def solve(island: Array, afresh: Array, may_abandon: Array) -> Solve:
    """With `may_abandon`, a solve that has stopped making progress ends before its iterations do.

    One whose safe pose is held up always does, since more would only drive the forces up.
    """
    substep = SUBSTEP[island]
    tolerance = SETTINGS.tolerance[0] * substep.dt
    # An iteration's longest move: a wild one would sweep a mesh through itself and fill the pair lists.
    predicted = SOLVED.of_island(
        island, lambda i: jnp.where(INERTIA.mass[i] > 0, largest(INERTIA.predicted[i]), 0), "max"
    )
    spare = 5 * substep.share * each_member(island, lambda body: BODY.margin[body], "max")

    def iterate(now: Solve) -> Solve:
        is_covered, longest = tubes.place_within(island)
        is_first = now.progress.iterations == 0
        now = now._replace(watchdog=choose(is_first, Watchdog.start(longest), now.watchdog))
        hopeless = now.watchdog.hopeless & (may_abandon | ~now.progress.unblocked)
        last = (
            now.converged | hopeless | now.broke_down | (now.progress.iterations >= OPTIONS.max_iterations[0])
        )

        def proceed() -> Solve:
            followed, behind = _follow(island, now, last)
            trusted = 2 * jnp.maximum(longest, predicted) + spare
            return either(
                last,
                lambda: followed._replace(finished=True),
                lambda: _newton_step(island, followed, behind, tolerance, trusted),
            )

        def stop() -> Solve:
            finite = now.finite & (is_finite | ~is_first)
            return now._replace(
                waiting=is_finite, broke_down=now.broke_down | ~is_finite, finite=finite, finished=True
            )

        is_finite = jnp.isfinite(longest)
        return either(is_covered & (HALT[0] == 0), proceed, stop)

    kept, zero = PROGRESS[island], jnp.zeros_like(tolerance)
    iterations, polished = (jnp.where(afresh, 0, own) for own in (kept.iterations, kept.polished))
    progress = Progress(iterations, ~afresh & (kept.solved > 0), kept.unblocked > 0, polished)
    impact = Impact(zero, jnp.int32(-1), zero, jnp.int32(0))
    start = Solve(progress, _WATCHDOG[island], zero, impact, -1, 0, 0, False, True, False, False)
    end = repeat(lambda now: ~now.finished, iterate, start)
    PROGRESS[island], _WATCHDOG[island] = end.progress, end.watchdog
    return end


def _follow(island: Array, now: Solve, last: Array) -> tuple[Solve, Array]:
    """Moves the safe pose towards the trial. Also returns how far it stays behind."""
    from_start = last | (now.newton_iterations == 0)
    slack = jnp.where(now.converged, _SOLVED_SLACK, _SLACK).astype(now.planes_safe.dtype)
    when(from_start, lambda: ALL.of_island(island, lambda i: SAFE.__setitem__(i, REMAINDER[i])))
    planes_safe = jnp.where(from_start, 0, now.planes_safe)
    impact = narrow_phase.detect(island, slack, planes_safe, from_start)

    def limit(body: Array) -> tuple[Array, Array]:
        elements.SLACK[body], elements.FRACTION[body], elements.STRAINED[body] = slack, 1, -1
        elements.LIMIT(body)
        return elements.FRACTION[body], elements.STRAINED[body]

    allowed, strained = each_member(island, limit, "min", "max")
    toi = jnp.minimum(impact.toi, allowed)
    fraction = jnp.where(toi >= 1, 1, _FOLLOW * toi)

    def node(i: Array) -> Array:
        safe, trial = SAFE[i], TRIAL[i]
        SAFE[i] = safe = jnp.where(toi >= 1, trial, safe + fraction * (trial - safe))
        return largest(trial - safe)

    behind = either(last, lambda: jnp.zeros_like(toi), lambda: ALL.of_island(island, node, "max"))
    return now._replace(
        progress=now.progress._replace(unblocked=toi >= 1),
        planes_safe=planes_safe + fraction * (1 - planes_safe),
        impact=impact,
        strained=jnp.where(allowed < impact.toi, strained, -1),
    ), behind


def _newton_step(island: Array, now: Solve, behind: Array, tolerance: Array, trusted: Array) -> Solve:
    iterations, _, unblocked, polished = now.progress

    def revise(body: Array) -> Array:
        elements.ERROR[body] = 0
        elements.REVISE(body)
        return elements.ERROR[body]

    def take_step() -> Array:
        may_extend = unblocked & (size > tolerance)
        line_search.take_step(island, iterations, now.watchdog.damped, may_extend, trusted)
        contact.REVISE(island)
        return jnp.maximum(contact.ERROR[island], each_member(island, revise, "max"))

    system.ASSEMBLE(island)
    contact.LINEARISE(island)
    step = system.solve(island, POLISH[0] * tolerance)
    size = jnp.maximum(SOLVED.of_island(island, lambda i: largest(cg.X[i]), "max"), 0)
    is_sound = step.finite & jnp.isfinite(size)
    # An island's error is its last Newton step, or that of its multipliers if it is larger.
    error = jnp.maximum(size, either(is_sound, take_step, lambda: 0.0))
    will_do = unblocked & (error <= tolerance) & step.converged
    is_taut = either(
        will_do,
        lambda: tautness.is_taut(island, SUBSTEP.h[island], size, _NEGLIGIBLE * tolerance),
        lambda: False,
    )
    # A first step errs the same way in every substep, which only backward Euler's damping would hide.
    wanted = jnp.minimum(POLISH[0], jnp.where((iterations == 0) & (SUBSTEP.past[island] > 0), _AT_ONCE, 1))
    solved = will_do & ~is_taut & ((error <= wanted * tolerance) | (polished >= _POLISHING))
    when(solved & now.watchdog.damped, lambda: line_search.finish_step(island))
    return now._replace(
        progress=Progress(iterations + 1, solved, unblocked, polished + will_do),
        watchdog=choose(will_do, now.watchdog, now.watchdog.after(jnp.maximum(error, behind))),
        newton_iterations=now.newton_iterations + 1,
        cg_iterations=now.cg_iterations + step.iterations,
        broke_down=step.broke_down | ~is_sound | (is_taut & (polished >= _RELAXING)),
        finite=now.finite & ((iterations > 0) | step.finite),
    )
