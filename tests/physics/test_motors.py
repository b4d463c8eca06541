"""Motors, dampers, brakes, springs and gears against closed forms, and the forces that they report."""

import numpy as np
import pytest
from judging import G, assert_converged, assert_near

import cubicsim as cs

INERTIA = 0.1**2 / 6  # of the cube of 1 kg
Y, Z = (0, 1, 0), (0, 0, 1)


def wheel(duration=1.0, spin=0.0, dt=0.002, **keys) -> np.ndarray:
    scene = cs.Scene(duration=duration, dt=dt, integrator="bdf2")
    scene.add_rigid("a", box={"size": 0.1}, spin=(0, 0, np.degrees(spin)))
    scene.add_joint("hinge", ("a", "world"), point=(0, 0, 0), axis=Z, **keys)
    run = cs.simulate(scene)
    assert_converged(run)
    return np.radians(run.joint_positions[:, 0])


def test_a_torque_turns_a_body_and_its_armature():
    angle = wheel(motor={"force": 1, "max_force": 0.01}, armature=2 * INERTIA)[-1]
    assert_near("angle", angle, 0.01 / (3 * INERTIA) / 2, rel=2e-3)


def test_an_armature_keeps_its_speed_at_a_small_step():
    # Each step rounds its travel by about half of float32's epsilon, and the speed keeps that: a random walk.
    walk = np.finfo(np.float32).eps / 2 * np.sqrt(1000**3 / 3)
    assert_near("angle", wheel(0.1, spin=20, dt=1e-4, armature=100 * INERTIA)[-1], 2, abs=4 * walk)


def test_a_damper_and_a_brake_stop_a_spin_where_they_should():
    assert_near("damped", wheel(spin=5, damping=10 * INERTIA)[-1], 0.5, rel=2e-3)
    braked = wheel(spin=5, friction=10 * INERTIA)
    assert_near("braked", braked[-1], 1.25, rel=2e-3)
    assert_near("crept", np.ptp(wheel(friction=0.02, motor={"force": 0.019})[10:]), 0, abs=2e-5)


@pytest.mark.parametrize("as_motor", [True, False])
def test_gains_and_springs_give_the_damped_oscillator(as_motor):
    gains = {"stiffness": 100 * INERTIA, "damping": 4 * INERTIA}
    angle = wheel(**({"motor": {"target": 45} | gains} if as_motor else {"rest": 45} | gains))
    time, frequency = np.linspace(0, 1, len(angle)), np.sqrt(96)
    exact = 1 - np.exp(-2 * time) * (np.cos(frequency * time) + 2 / frequency * np.sin(frequency * time))
    assert_near("off the closed form", abs(angle / (np.pi / 4) - exact).max(), 0, abs=3e-3)


def test_a_speed_motor_with_a_gain_gathers_speed():
    angle = wheel(motor={"speed": np.degrees(2), "damping": 10 * INERTIA})
    assert_near("angle", angle[-1], 2 * (1 - 0.1), rel=2e-3)


@pytest.mark.parametrize(("axis", "target"), [(Z, 90), (Y, 60), (Y, -60)])
def test_a_weak_position_motor_brakes_in_time_with_all_that_it_carries(axis, target):
    scene = cs.Scene(duration=3.0)
    for name, x in (("near", 0.1), ("far", 0.4)):
        scene.add_rigid(name, box={"size": 0.1}, position=(x, 0, 0))
    motor = {"target": target, "max_force": 0.5 if axis == Z else 1.15 * 0.5 * G}
    scene.add_joint("hinge", ("near", "world"), point=(0, 0, 0), axis=axis, motor=motor)
    scene.add_joint("weld", ("near", "far"))
    angle = cs.simulate(scene).joint_positions[:, 0]
    assert_near("furthest", abs(angle).max(), abs(target), abs=0.2)
    assert_near("last", angle[-1], target, abs=0.02)


def test_a_position_motor_follows_a_moving_target_and_keeps_its_top_speed():
    scene = cs.Scene(duration=1.0, integrator="backward-euler")
    for name, y, limit in (("free", 0, {}), ("slow", 1, {"max_speed": 30})):
        scene.add_rigid(name, box={"size": 0.1}, position=(0, y, 0))
        motor = {"target": 0, "max_force": 0.05} | limit
        scene.add_joint("hinge", (name, "world"), name=f"{name}-axle", point=(0, y, 0), axis=Z, motor=motor)
    run = cs.simulate(scene, controls={"free-axle": np.arange(1, 101), "slow-axle": 90})
    assert run.joints == ("free-axle", "slow-axle")
    assert_near("tracked", run.joint_positions[-1, 0], 100, abs=0.01)
    assert_near("top speed", np.diff(run.joint_positions[:, 1]).max() / 0.01, 30, rel=1e-2)


def test_a_rack_and_pinion_share_their_load():
    scene = cs.Scene(duration=0.3, dt=0.002, integrator="bdf2")
    scene.add_rigid("pinion", box={"size": 0.1})
    scene.add_rigid("rack", box={"size": 0.1}, position=(1, 0, 0))
    scene.add_joint("hinge", ("pinion", "world"), name="axle", point=(0, 0, 0), axis=Y)
    scene.add_joint(
        "slider", ("rack", "world"), axis=Z, mimic={"joint": "axle", "multiplier": np.radians(0.05)}
    )
    turned, fallen = cs.simulate(scene).joint_positions[-1]
    assert_near("fallen", fallen, -G / (1 + INERTIA / 0.05**2) * 0.3**2 / 2, rel=3e-3)
    assert_near("geared", np.radians(turned) * 0.05, fallen, abs=1e-5)


def test_joints_and_contacts_report_the_loads_of_statics():
    scene = cs.Scene()
    scene.add_rigid("shelf", box={"size": (0.4, 0.2, 0.02)}, position=(0.2, 0, 0), mass=2)
    scene.add_rigid("load", box={"size": 0.05}, position=(0.3, 0.04, 0.0359), mass=1)
    scene.add_joint("hinge", ("shelf", "world"), name="hinge", point=(0, 0, 0), axis=Y, motor={"target": 0})
    model, state = scene.build()
    state, trajectory = cs.rollout(model.with_values({"bodies.load.mass": 3.0}), state, 60)
    hinge, reports = model.joint("hinge"), trajectory.reports
    np.testing.assert_allclose(hinge.force(reports)[-1], (0, 0, 5 * G), atol=0.05)
    np.testing.assert_allclose(hinge.torque(reports)[-1], (0.12 * G, -1.3 * G, 0), atol=0.02)
    assert_near("motor", hinge.motor_force(reports)[-1], -1.3 * G, rel=2e-3)
    np.testing.assert_allclose(model.force_between(state, "shelf", "load"), (0, 0, -3 * G), atol=0.05)
    contacts = model.contacts(state, "load")
    centre = contacts.normal_forces @ contacts.points / contacts.normal_forces.sum()
    np.testing.assert_allclose(centre, (0.3, 0.04, 0.0104), atol=5e-4)
    assert (contacts.bodies == (1, 0)).all() and (contacts.forces[:, 2] > 0).all()
