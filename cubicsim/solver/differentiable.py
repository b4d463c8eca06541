"""The step with its derivatives, inside a user's program.

Only the state that a step begins with is kept. Its substeps are solved again when they are differentiated,
so there may be any number of them.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.worlds import choose
from cubicsim.model.model import Model
from cubicsim.model.state import Contacts, Inputs, Report, State
from cubicsim.solver.adjoint import pull_back, push_forward
from cubicsim.solver.controller import Portion, blank_outcome, complete_step
from cubicsim.solver.polishing import for_derivatives
from cubicsim.solver.varied import Causes, Effects, Saved, blank, matched, over, poisoned
from cubicsim.xla.linear import linear_map, no_tangent


class _Step(NamedTuple):
    model: Model
    state: State
    inputs: Inputs
    going: Array  # (), bool
    converged: Array  # (), bool
    substeps: Array  # ()
    contacts: Contacts  # that it ended with: only their pairs and planes


class _Place(NamedTuple):
    """Between two substeps."""

    state: State
    left: Array  # (), float64: of the step
    taken: Array  # (): substeps so far


@jax.custom_jvp
def differentiable_step(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[State, Report]:
    """Where `going` is false nothing is computed, and the state stays."""
    return _step(model, state, inputs, going)


@jax.enable_x64(True)
def _step(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[State, Report]:
    outcome = complete_step(model, state, inputs, going)
    return outcome.state, outcome.report


@jax.enable_x64(True)
def _with_tangents(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    primals = for_derivatives(primals[0]), *primals[1:]
    after, report = _step(*primals)
    contacts = blank(Contacts)._replace(
        pairs=after._memory.contacts.pairs, plane=after._memory.contacts.plane
    )
    step = _Step(*primals, report.converged, report.substeps, contacts)  # type: ignore[call-arg]
    changes = linear_map(_push, _pull, step, Causes.of(*tangents[:3]), Effects.of(after, report))
    return (after, report), over(no_tangent((after, report)), tuple(changes))


differentiable_step.defjvp(_with_tangents, symbolic_zeros=True)


def _start(step: _Step) -> _Place:
    """A step that isn't going, or didn't converge, has nothing to replay."""
    return _Place(step.state, step.converged.astype(jnp.float64), jnp.int32(0))


def _next(step: _Step, place: _Place) -> tuple[_Place, Saved]:
    outcome = complete_step(step.model, place.state, step.inputs, place.left > 0, Portion(place.left, True))
    left = jnp.where(outcome.report.converged, outcome.left, 0)
    return _Place(outcome.state, left, place.taken + 1), Saved.of(place.state, place.left, outcome)


def _push(step: _Step, change: Causes) -> Effects:
    def substep(loop: tuple[_Place, Effects]) -> tuple[_Place, Effects]:
        place, saved = _next(step, loop[0])
        own = push_forward(step.model, saved, step.inputs, change._replace(state=loop[1].state))
        return place, own._replace(report=jax.tree.map(jnp.add, own.report, loop[1].report))

    start = _start(step), Effects.blank(step.model, change.state)._replace(state=change.state)
    end, effects = lax.while_loop(lambda loop: loop[0].left > 0, substep, start)
    effects = effects._replace(state=matched(effects.state, end.state._memory.contacts, step.contacts))
    return poisoned(effects, step.converged | ~step.going)


def _pull(step: _Step, bar: Effects) -> Causes:
    """Each substep is reached from a mark, of which there are about √n. Only the latest is kept."""
    start, stride = _start(step), jnp.sqrt(step.substeps + 1.0).astype(jnp.int32)
    nothing = Saved.of(step.state, start.left, blank_outcome(step.model, step.state))

    def replay(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        place, mark, *_ = loop
        after, saved = _next(step, place)
        return after, choose(place.taken % stride == 0, place, mark), saved, place.left

    def substep(loop: tuple[Array, _Place, Causes]) -> tuple[Array, _Place, Causes]:
        left, mark, sums = loop
        mark = choose(mark.left > left, mark, start)
        end, mark, saved, began = lax.while_loop(
            lambda own: own[0].left > left, replay, (mark, mark, nothing, left)
        )
        after = choose(left > 0, sums.state, matched(sums.state, saved.solution.contacts, step.contacts))
        saved = saved._replace(converged=saved.converged & (end.left == left))
        own = pull_back(step.model, saved, step.inputs, bar._replace(state=after))
        sums = jax.tree.map(jnp.add, sums, own)._replace(state=own.state)
        return jnp.where(saved.converged, began, 1), mark, sums

    zeros = jax.tree.map(jnp.zeros_like, Causes.of(step.model, step.state, step.inputs))
    first = 1 - start.left, start, zeros._replace(state=bar.state)
    return poisoned(lax.while_loop(lambda loop: loop[0] < 1, substep, first)[2], step.converged | ~step.going)
