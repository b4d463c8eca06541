"""From the engine's tables to the reports that `step` and `rollout` return."""

from typing import Any

import numpy as np

from cubicsim.base.status import Status
from cubicsim.engine import report
from cubicsim.model.state import Report, State, Trajectory
from cubicsim.run.calls import Call, Counts, Results
from cubicsim.xla.calling import namespace


def counts_of(own: report.Counts, fallbacks: Any) -> Counts:
    """Of steps that succeeded."""
    counted = (
        own.newton_iterations,
        own.cg_iterations,
        own.contacts,
        fallbacks,
        own.pair_fallbacks,
        own.substeps,
    )
    return Counts(0 * own.substeps + Status.OK.value, own.unconverged == 0, *counted, own.pair_rows)


def failed(status: Any, needed: Any) -> Counts:
    return Counts(status, 0, 0, 0, 0, 0, 0, 0, needed)


def fill_after_failure(call: Call, out: Results, done: int, failure: Counts) -> None:
    out.counts[done:] = failure
    for rows in out.rows.values():
        rows[done:] = 0


def trajectory_of(call: Call, results: Results, start: State, end: State, dt: Any) -> Trajectory:
    """The rows from a failure on have the state that the steps ended in."""
    rows, xp, setup = (
        results.rows,
        namespace(*results.rows.values(), results.counts, start.time, dt),
        call.blueprint.setup,
    )
    counts = Counts._make(results.counts[:, k] for k in range(len(Counts._fields)))
    is_done = counts.status == Status.OK.value

    def or_last(own: Any, last: Any) -> Any:
        return xp.where(is_done.reshape(-1, *[1] * last.ndim), own, last)

    joints = setup.description.joints
    starts, units = (
        np.array([getattr(joint, key) for joint in joints], setup.real) for key in ("start", "unit")
    )
    reports = Report(
        **counts._replace(converged=counts.converged > 0)._asdict(),
        **{name: rows[report.FIGURES][:, 0, k] for k, name in enumerate(report.Figures._fields)},
        contact_forces=rows[report.BODY_FORCES][:, call.blueprint.sources],
        joint_positions=or_last(
            rows[report.JOINT_POSITIONS][..., 0], (end._joints.position.astype(setup.real) + starts) / units
        ),
        joint_forces=rows[report.JOINT_FORCES][..., :6],
        motor_forces=rows[report.JOINT_FORCES][..., 6],
    )
    if not call.has_trajectory:
        return Trajectory(None, None, None, reports)  # type: ignore[arg-type]
    began = xp.asarray(start.time, np.float64) + xp.asarray(start._time_remainder)
    times = (began + xp.asarray(dt, np.float64).sum() * xp.cumsum(is_done)).astype(setup.real)
    return Trajectory(
        times,
        or_last(rows[report.POSITIONS], end.positions),
        or_last(rows[report.VELOCITIES], end.velocities),
        reports,
    )
