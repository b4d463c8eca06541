"""Rigid bodies, joints and BDF2 against closed forms. The experiments share one scene, to compile once."""

from functools import cache

import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged, speeds

import cubicsim as cs

NORMAL, DOWNHILL = np.array([[1, 0, 2], [2, 0, -1]]) / np.sqrt(5)
LENGTH, SIDE = 0.3, 0.02  # of each bar
BAR_MASS = 1000 * LENGTH * SIDE**2
LEVEL_TORQUE = BAR_MASS * G * LENGTH / 2
PERIOD = 0.2  # of the vibrating bar
X, Y, Z = np.eye(3)
PLACES = {
    name: np.array([0.0, 1.0 + row, 10.0])
    for row, name in enumerate(
        [
            "pendulum",
            "conical",
            "slide",
            "welded",
            "stopped",
            "wheel",
            "strong",
            "weak",
            "vibrating",
            "resting",
        ]
    )
}


def add_bar(scene: cs.Scene, name: str, end: np.ndarray, tilt: float, **keys) -> None:
    """A bar that hangs from `end`, turned by `tilt` degrees about y: at -90 it points along x."""
    along = -np.array([np.sin(np.radians(tilt)), 0, np.cos(np.radians(tilt))])
    box = cs.shapes.box((SIDE, SIDE, LENGTH))
    scene.add_rigid(name, box, rotation=(0, tilt, 0), position=end + along * LENGTH / 2, **keys)


def add_jointed_bar(scene: cs.Scene, name: str, tilt: float, kind: str, **keys) -> None:
    add_bar(scene, name, PLACES[name], tilt)
    scene.add_joint(kind, (name, "world"), point=PLACES[name], **keys)


@cache
def workshop(dt: float, duration: float) -> cs.Run:
    scene = cs.Scene(dt=dt, duration=duration, integrator="bdf2", friction=0.5)
    scene.add_collider("slope", cs.shapes.plane(NORMAL))
    scene.add_rigid("ball", cs.shapes.sphere(0.1, subdivisions=4), position=0.1009 * NORMAL)

    add_jointed_bar(scene, "pendulum", 5, "hinge", axis=Y)
    add_jointed_bar(scene, "slide", 0, "slider", axis=DOWNHILL, limits=(-0.1, 0.5))
    add_jointed_bar(scene, "stopped", -90, "hinge", axis=Y, limits=(-10, 30))
    add_jointed_bar(scene, "resting", -90, "hinge", axis=Y, limits=(-10, 0.5))
    add_jointed_bar(scene, "wheel", 0, "hinge", axis=Y, motor={"speed": 500})
    for name, share in (("strong", 1.2), ("weak", 0.8)):
        add_jointed_bar(
            scene, name, -90, "hinge", axis=Y, motor={"speed": 0, "max_force": share * LEVEL_TORQUE}
        )
    add_bar(scene, "conical", PLACES["conical"], -90, velocity=Y * LENGTH, spin=np.degrees(2) * Z)
    scene.add_joint("ball", ("conical", "world"), point=PLACES["conical"])
    add_jointed_bar(scene, "welded", -90, "weld")
    add_bar(scene, "extension", PLACES["welded"] + (LENGTH + 0.01) * X, -90)
    scene.add_joint("weld", ("extension", "welded"))

    # A free bar's lowest mode along its length has the period 2L/c.
    bar = cs.shapes.box((1.0, 0.1, 0.1), (16, 1, 1))
    stretched = bar.points + 0.005 * np.sin(np.pi * bar.points[:, :1]) * X
    scene.add_solid(
        "vibrating",
        cs.Mesh(stretched, tets=bar.tets),
        rest_mesh=bar.points,
        position=PLACES["vibrating"],
        young=1000 * (2 / PERIOD) ** 2,
        poisson=0,
    )
    return judged(scene)


@pytest.fixture
def run() -> cs.Run:
    return workshop(0.002, 1.0)


def joint_position(run: cs.Run, body: str) -> np.ndarray:
    return run.joint_positions[:, [joint.bodies[0] for joint in run._description.joints].index(body)]


def carried(run: cs.Run, name: str, point: np.ndarray) -> np.ndarray:
    """Where a point that is fixed in a body is in each frame."""
    positions = run.body(name).positions - point
    weights = np.linalg.pinv(np.vstack([positions[0].T, np.ones(positions.shape[1])]))[:, 3]
    return point + weights @ positions


def separation(run: cs.Run, name: str) -> float:
    return np.linalg.norm(carried(run, name, PLACES[name]) - PLACES[name], axis=1).max()


def test_every_step_converges(run):
    assert_converged(run)


def test_a_ball_rolls_at_five_sevenths_of_the_frictionless_acceleration(run):
    late = run.times[1:] > 0.1
    acceleration = np.polyfit(run.times[1:][late], speeds(run, "ball")[late] @ DOWNHILL, 1)[0]
    assert_near("rolling acceleration", acceleration, 5 / 7 * G / np.sqrt(5), rel=0.03)


def test_a_hinged_bar_has_the_compound_pendulums_period():
    run = workshop(0.001, 1.2)
    x = run.body("pendulum").center_of_mass[:, 0]
    before = np.flatnonzero(x[:-1] * x[1:] < 0)
    crossings = run.times[before] + 0.001 * x[before] / (x[before] - x[before + 1])
    period = 2 * np.pi * np.sqrt((LENGTH**2 / 3 + SIDE**2 / 12) / (G * LENGTH / 2))
    assert_near("period", crossings[2] - crossings[0], period, rel=0.01)
    assert_near("hinge apart", separation(run, "pendulum"), 0, abs=1e-4)


def test_a_rigid_body_keeps_its_shape(run):
    for name in ("ball", "stopped"):
        body = run.body(name)
        radii = np.linalg.norm(body.positions - body.center_of_mass[:, None], axis=2)
        assert_near(f"strain of {name}", abs(radii / radii[0] - 1).max(), 0, abs=1e-3)


def test_a_ball_joint_holds_its_point_and_keeps_angular_momentum_about_the_vertical(run):
    assert_near("ball joint apart", separation(run, "conical"), 0, abs=1e-4)
    # A box's corners have three times its second moments about its centre.
    body = run.body("conical")
    centre, velocity = body.positions.mean(axis=1), body.velocities.mean(axis=1)
    own = np.cross(body.positions - centre[:, None], body.velocities).mean(axis=1) / 3
    momentum = (np.cross(centre - PLACES["conical"], velocity) + own)[:, 2]
    assert_near("angular momentum", momentum[-1], momentum[0], rel=0.01)


def test_a_slider_runs_freely_along_its_axis_until_its_limit(run):
    travel = joint_position(run, "slide")
    assert_near("travel at 0.4 s", travel[200], G / np.sqrt(5) * 0.4**2 / 2, rel=0.01)
    assert_near("furthest travel", travel.max(), 0.5, abs=1e-4)
    moved = run.body("slide").positions - run.body("slide").positions[0]
    assert_near("off the axis", abs(moved - travel[:, None, None] * DOWNHILL).max(), 0, abs=1e-4)


def test_welds_hold_a_cantilever(run):
    positions = run.body("extension").positions
    assert_near("sag", abs(positions - positions[0]).max(), 0, abs=1e-4)


def test_a_hinge_stops_at_its_limit(run):
    assert_near("largest angle", joint_position(run, "stopped").max(), 30, abs=0.1)
    assert_near("last angle", joint_position(run, "stopped")[-1], 30, abs=0.1)
    assert_near("angle at rest", abs(joint_position(run, "resting")[-100:] - 0.5).max(), 0, abs=0.1)


def test_a_motor_keeps_its_speed_past_whole_turns(run):
    assert_near("angle after 1 s", joint_position(run, "wheel")[-1], 500, rel=1e-3)
    x, _, z = (run.body("wheel").center_of_mass - PLACES["wheel"]).T
    assert_near("angle seen", np.degrees(np.unwrap(np.arctan2(-x, -z)))[-1], 500, rel=1e-3)


def test_a_motor_yields_at_its_largest_force(run):
    assert_near("angle of the strong motor", abs(joint_position(run, "strong")).max(), 0, abs=0.01)
    acceleration = 0.2 * LEVEL_TORQUE / (BAR_MASS * (LENGTH**2 / 3 + SIDE**2 / 12))
    expected = np.degrees(acceleration * 0.1**2 / 2)
    assert_near("angle of the weak motor", joint_position(run, "weak")[50], expected, rel=0.02)


def test_bdf2_keeps_a_vibrating_bars_energy_over_five_periods(run):
    body = run.body("vibrating")
    masses = run._masses[run.bodies.index("vibrating")]
    relative = body.velocities - (masses @ body.velocities)[:, None] / body.mass
    energy = 0.5 * (relative[1:] ** 2).sum(axis=2) @ masses + run.stats["elastic_energy"]
    start = 1000 * (2 / PERIOD) ** 2 * 0.1**2 * (0.005 * np.pi) ** 2 / 4
    assert_near("energy at the start", energy[0], start, rel=0.01)
    assert_near("share of the energy kept", energy[-1] / start, 1, abs=0.03)
    length = np.ptp(body.positions[:, :, 0], axis=1)
    assert_near("fifth period's end", run.times[450 + length[450:].argmax()], 5 * PERIOD, rel=0.01)
