"""The name and the message for each way in which a run can stop early."""

import errno
from typing import Any, NamedTuple

from cubicsim.base.errors import SimulationError
from cubicsim.base.messages import format_point
from cubicsim.base.status import Status
from cubicsim.run.allocation import is_out_of_memory
from cubicsim.store.chunk import Failure
from cubicsim.store.store import WriteError

INTERRUPTED, GAINED_ENERGY = "interrupted", "gained_energy"
_MOST_GAIN = 0.05

_EXPLANATIONS = {
    Status.PAIRS_FULL: (
        "there are more contact pairs than can be held",
        "Lower contact.gap or simulation.dt.",
    ),
    Status.BLOCKED: (
        "scripted motion cannot go on without passing through something",
        "Leave more room between the colliders or pins.",
    ),
    Status.STRAIN_LIMIT: (
        "scripted motion cannot go on without passing a strain limit",
        "Pull less far, or raise strain_limit.",
    ),
    Status.DIVERGED: (
        "the solver finds no possible motion, even in much smaller steps",
        "Lower simulation.dt, or stiffen what is being crushed.",
    ),
    Status.NOT_FINITE: (
        "the step gave a number that is not finite",
        "Look for extreme values in the scene, or try --precision float64.",
    ),
}
# These follow from the scene, so the same step would fail again.
RECURRING = {status.name.lower() for status in Status if status != Status.OK} | {GAINED_ENERGY}


class Ending(NamedTuple):
    status: str
    message: str


def ending_of_failure(failure: Failure) -> Ending:
    what, remedy = _EXPLANATIONS.get(failure.status, ("the step failed", ""))
    where = [" and ".join(map(repr, failure.bodies))] if failure.bodies else []
    if failure.place is not None:
        where.append(f"near {format_point(failure.place)}")
    detail = f": {', '.join(where)}" if where else ""
    when = f"at {failure.time:.6g} s" + ", in the pre-roll," * (failure.time < 0)
    return Ending(failure.status.name.lower(), f"{when} {what}{detail}. {remedy}".strip())


def ending_of_audit(summary: dict[str, Any]) -> Ending:
    """Of a run that has taken all its steps."""
    if summary["energy_gain_fraction"] <= _MOST_GAIN:
        return Ending("ok", "")
    remedy = "Raise simulation.max_iterations" if summary["unconverged_steps"] else "Lower simulation.dt"
    return Ending(
        GAINED_ENERGY,
        f"bodies gained {summary['energy_gained']:.3g} J that no work explains, which is "
        f"{summary['energy_gain_fraction']:.0%} of their kinetic energy, so the motion is wrong. {remedy}.",
    )


def way_on(status: str, is_controlled: bool) -> str:
    """What to do with a stored run that stopped. It follows the name of the run's folder."""
    if status not in RECURRING:
        return ", and can be resumed."
    unless = " under the same controls" if is_controlled else ""
    return f". The same step would fail again{unless}, so make that change, and start over with --overwrite."


def ending_of_error(error: BaseException) -> Ending | None:
    """None for an error that no user could have caused."""
    if isinstance(error, KeyboardInterrupt):
        return Ending(INTERRUPTED, "the run was interrupted.")
    if isinstance(error, WriteError):
        if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return Ending("disk_full", f"the disk is full ({error}). Make room.")
        return Ending("write_failed", f"{error}.")
    if isinstance(error, SimulationError):  # the engine raises it only where no pair list can be long enough
        return Ending(Status.PAIRS_FULL.name.lower(), f"{error}.")
    if is_out_of_memory(error):
        return Ending("out_of_memory", "memory ran out. Free some, or use a device that has more.")
    return None
