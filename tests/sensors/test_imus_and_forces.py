"""An IMU and a force sensor on a pendulum, against closed forms."""

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import cubicsim as cs

G, MASS, ARM, START = 9.81, 2.0, 0.3, np.radians(60)
INERTIA = MASS * (ARM**2 + (0.1**2 + 0.4**2) / 12)  # about the pivot


def pendulum(offset=0.0, bodies=("bob", "world"), **settings):
    """Its own z points to the pivot, and its IMU lies 0.45 m from that."""
    scene = cs.Scene(**{"dt": 0.01, "duration": 0.8} | settings)
    centre = ARM * np.array([-np.sin(START), 0, -np.cos(START)]) + offset
    scene.add_rigid("bob", cs.shapes.box((0.1, 0.06, 0.4)), position=centre, rotation=(0, 60, 0), mass=MASS)
    scene.add_joint("hinge", bodies, name="pivot", point=[offset] * 3, axis=(0, 1, 0))
    scene.add_sensor("imu", "imu", body="bob", position=(0, 0, -0.15))
    scene.add_sensor("load", "force", body="bob", position=(0, 0, 0.1))
    return scene


@pytest.mark.parametrize(
    "keys",
    [
        {"dt": 5e-3},
        {"integrator": "bdf2", "dt": 5e-3, "offset": 30_000, "bodies": ("world", "bob")},
        {"integrator": "backward-euler", "dt": 2e-4, "fps": 100, "precision": "float64"},
    ],
)
def test_a_pendulum_reads_as_its_closed_form(keys):
    run = cs.simulate(pendulum(**keys))
    pull = MASS * G * ARM / INERTIA
    swing = solve_ivp(
        lambda _, y: [y[1], -pull * np.sin(y[0])], (0, 1), [START, 0], t_eval=run.times, rtol=1e-10
    )
    (angle, rate), zero = swing.y, 0 * run.times

    def felt(length):
        return np.transpose([(length * pull - G) * np.sin(angle), zero, length * rate**2 + G * np.cos(angle)])

    imu, load, force = run.sensor("imu"), run.sensor("load"), MASS * felt(ARM)
    for name, found, wanted in (
        ("acceleration", imu.acceleration, felt(0.45)),
        ("spin", imu.spin, np.transpose([zero, np.degrees(rate), zero])),
        ("rotation", imu.rotation[:, :, 2], np.transpose([np.sin(angle), zero, np.cos(angle)])),
        ("force", load.force, force),
        ("torque", load.torque, np.cross([0, 0, 0.2], force)),
    ):
        print(name, error := abs(found - wanted)[1:].max() / abs(wanted).max())
        assert error < 0.01, name


def test_an_imu_off_the_centre_of_a_tumbling_body_reads_its_points_acceleration():
    scene = cs.Scene(dt=1e-3, duration=0.1, integrator="bdf2")
    scene.add_rigid("brick", cs.shapes.box((0.1, 0.2, 0.3)), spin=(300, 200, 400), rotation=(10, 20, 30))
    scene.add_sensor("imu", "imu", body="brick", position=(0.05, 0.1, 0.15), rotation=(40, 0, 70))
    scene.add_sensor("still", "imu", rotation=(90, 0, 0))
    run = cs.simulate(scene)
    pose, imu = run.body("brick").pose, run.sensor("imu")
    path = (pose.position + pose.rotation @ (0.05, 0.1, 0.15))[10::10]
    in_world = np.einsum("fij,fj->fi", imu.rotation, imu.acceleration)[20:-10:10]
    np.testing.assert_allclose(in_world, np.diff(path, 2, axis=0) / 0.01**2 + (0, 0, G), atol=0.03)
    np.testing.assert_allclose(run.sensor("still").acceleration[-1], (0, G, 0), atol=1e-5)


def test_a_wrist_weighs_the_hand_below_it():
    scene = cs.Scene(duration=0.2)
    scene.add_robot("arm", "package://cubicsim/arm.urdf", joints={"elbow": 90}, hold=True)
    scene.add_sensor("wrist", "force", body="arm/hand")
    load = cs.simulate(scene).sensor("wrist")
    assert np.linalg.norm(load.force[-1]) == pytest.approx(0.6 * G, rel=0.01)
    assert np.linalg.norm(load.torque[-1]) == pytest.approx((0.5 * 0.015 + 0.1 * 0.07) * G, rel=0.01)


def test_they_read_the_same_under_jit_and_vmap_and_have_gradients():
    model, start = pendulum().build()

    def swung(gravity):
        own = model.with_values({"simulation.gravity": gravity * np.array([0, 0, -1])})
        state, trajectory = cs.rollout(own, start, 10)
        imu, load = own.sense(state, "imu"), own.sense(state, "load")
        off = (imu.rotation * load.force).sum(axis=1) - model.joint("pivot").force(trajectory.reports)[-1]
        return jax.numpy.stack([imu.acceleration[2], imu.spin[1], load.force[2], load.torque[1]]), off

    readings, off = jax.jit(jax.vmap(swung))(np.array([9.0, 10, 11]))
    np.testing.assert_allclose(off, 0, atol=1e-3)
    np.testing.assert_allclose(readings[1], swung(10.0)[0], rtol=1e-3)
    slopes = jax.jacrev(lambda gravity: swung(gravity)[0])(10.0)
    np.testing.assert_allclose(slopes, (readings[2] - readings[0]) / 2, rtol=0.02)


def test_a_state_that_is_put_elsewhere_forgets_its_loads():
    model, state = pendulum().build()
    state = model.place(cs.rollout(model, state, 5)[0], joints={"pivot": -60}, speeds={"pivot": 0})
    np.testing.assert_allclose(model.sense(state, "imu").acceleration, (0, 0, G), atol=1e-4)
    assert not np.any(model.sense(state, "load"))
