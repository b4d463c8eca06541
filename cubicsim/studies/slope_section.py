"""What a report says of the block on the slope: its travel beside Coulomb's exact answer."""

from collections.abc import Mapping

import numpy as np

from cubicsim.plot.figures import new_figure, style
from cubicsim.store.run import Run
from cubicsim.studies.page import Page
from cubicsim.studies.solver_section import Runs, color_of

_ASIDE = 0.01  # from the friction that just holds the block


def is_slope(run: Run) -> bool:
    description = run._description
    if (
        "expected_acceleration" not in run.metrics
        or "block" not in run.bodies
        or len(description.planes) != 1
    ):
        return False
    return min(_gravity(run)[1:]) > 0


def other_frictions(run: Run) -> list[float]:
    """The coefficients to run beside the run's own, so that there is one on each side of μ = tan θ."""
    _, tangential, normal_gravity = _gravity(run)
    own, critical = run.settings.friction, tangential / normal_gravity
    if abs(own - critical) < 1e-9:
        return [round(max(critical - _ASIDE, 0), 9), round(critical + _ASIDE, 9)]
    return [round(max(2 * critical - own, 0), 9)]


def travel(run: Run) -> np.ndarray:
    centre = run.body("block").center_of_mass
    return (centre - centre[0]) @ _gravity(run)[0]


def exact_travel(run: Run, times: np.ndarray) -> np.ndarray:
    """A block that starts uphill first stops, and then either stays or slides back."""
    downhill, tangential, normal_gravity = _gravity(run)
    friction = run.settings.friction * normal_gravity
    speed = run.body("block").velocities[0].mean(axis=0) @ downhill
    acceleration = tangential - np.copysign(friction, speed)
    stop = -speed / acceleration if speed * acceleration < 0 else (np.inf if speed else 0.0)
    sliding = np.minimum(times, stop)
    after_stop = max(tangential - friction, 0) * (times - sliding) ** 2 / 2
    return speed * sliding + acceleration * sliding**2 / 2 + after_stop


def _gravity(run: Run) -> tuple[np.ndarray, float, float]:
    """The downhill direction, and gravity's components along it and into the slope."""
    gravity, normal = np.array(run.settings.gravity), np.array(run._description.planes[0].normal)
    along = gravity - gravity @ normal * normal
    tangential = float(np.linalg.norm(along))
    return along / (tangential or 1), tangential, float(-gravity @ normal)


def add_slope(page: Page, by_friction: Mapping[float, Runs]) -> None:
    figure, grid = new_figure(2, len(by_friction), size=(10, 6), sharex=True, height_ratios=(3, 2))
    rows, columns = [], {}
    with style():
        for (mu, runs), (above, below) in zip(sorted(by_friction.items()), grid.T, strict=True):
            longest = max(runs.values(), key=lambda run: len(run.times))
            for order, (barrier, run) in enumerate(runs.items()):
                found, exact = travel(run), exact_travel(run, run.times)
                width = 4.5 / (order + 1)  # so that a curve shows under those that match it
                above.plot(run.times, found, color=color_of(barrier), linewidth=width, label=barrier)
                below.plot(run.times, 1e3 * (found - exact), color=color_of(barrier))
                rows += [[barrier, mu, *row] for row in np.column_stack([run.times, found, exact]).tolist()]
                columns[f"{barrier}, μ = {mu:g}"] = {
                    "status": run.status,
                    "unconverged steps": run.summary["unconverged_steps"],
                    "acceleration (m/s²)": run.metrics.get("acceleration"),
                    "exact acceleration (m/s²)": run.metrics.get("expected_acceleration"),
                    "travel (m)": float(found[-1]),
                    "exact travel (m)": float(exact[-1]),
                }
            above.plot(longest.times, exact_travel(longest, longest.times), "k--", linewidth=1, label="exact")
            above.set(title=f"μ = {mu:g}", ylabel="travel downhill (m)")
            below.set(xlabel="time (s)", ylabel="travel − exact (mm)")
            above.legend()
    page.heading("Slope")
    page.table(columns)
    page.figure(
        "slope",
        figure,
        "The block beside a rigid one under Coulomb friction, on both sides of the μ that just holds it. "
        "The difference includes the block's first drop onto the barrier, and the integrator's own error.",
    )
    page.numbers("slope", ["barrier", "mu", "time", "travel", "exact_travel"], rows)
