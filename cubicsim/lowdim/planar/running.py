"""The host's side of a linkage's run: chunks of steps, and more slots when many pairs touch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.lowdim.planar import stepping
from cubicsim.lowdim.planar.contacts import Pairs
from cubicsim.lowdim.planar.mechanism import Mechanism
from cubicsim.lowdim.planar.multipliers import FEW
from cubicsim.lowdim.planar.stepping import CHUNK_STEPS, OK, SLOTS_FULL, Plan, advance, before_start
from cubicsim.xla.options import as_one_kernel, small_jit

_FIRST_SLOTS = 6
_IN_KERNELS, _IN_ONE_KERNEL = small_jit(advance), small_jit(as_one_kernel(advance))

_FAILURES = {
    stepping.STUCK: "it is jammed, its constraints are singular there, or it moves too fast for this dt",
    stepping.NOT_FINITE: "a force or a constraint gave NaN or infinity",
}


class Outcome(NamedTuple):
    states: np.ndarray  # (steps + 1, 2, coordinates): q and q'
    substeps: np.ndarray  # (steps,)
    impacts: np.ndarray  # (impacts, 3): time in s, pair, and impulse in N s
    failure: str | None


def run_steps(
    mechanism: Mechanism, pairs: Pairs, y: np.ndarray, equalities: int, dt: float, steps: int
) -> Outcome:
    states, substeps, impacts = [y[None]], [np.zeros(0, int)], [np.zeros((0, 3))]
    progress, done = before_start(y, pairs, equalities, min(_FIRST_SLOTS, len(pairs.links))), 0
    while done < steps and progress.status == OK:
        count = min(CHUNK_STEPS, steps - done)
        progress, log = jax.device_get(
            _program(mechanism, progress.plan)(mechanism, pairs, progress, dt, done, count)
        )
        states.append(log.states[: progress.steps])
        substeps.append(log.substeps[: progress.steps])
        impacts.append(log.impacts[: log.impact_count].swapaxes(1, 2).reshape(-1, 3))
        done += int(progress.steps)
        progress = progress._replace(steps=0 * progress.steps)
        if progress.status == SLOTS_FULL:
            progress = progress._replace(plan=_widened(progress.plan), status=np.array(OK))
    hits = np.concatenate(impacts)
    failure = _FAILURES.get(int(progress.status))
    return Outcome(np.concatenate(states), np.concatenate(substeps), hits[hits[:, 2] > 0], failure)


def _program(mechanism: Mechanism, plan: Plan) -> Callable[..., Any]:
    """A user's function may hold any operation, and a large matrix goes to LAPACK."""
    users = mechanism.timed_forces or mechanism.timed_torques or mechanism.constraints
    return _IN_KERNELS if users or max(len(plan.acceleration), len(plan.active)) > FEW else _IN_ONE_KERNEL


def _widened(plan: Plan) -> Plan:
    extra = 2 * len(plan.slots)
    slots, active, impulses = (
        np.pad(values, (0, extra)) for values in (plan.slots, plan.active, plan.impulses)
    )
    return plan._replace(slots=slots, active=active, impulses=impulses)  # type: ignore[arg-type]
