"""Joints and seams under heavy loads, small steps and resets. They share one scene, to compile once."""

import jax
import numpy as np
import pytest
from judging import assert_converged, assert_near

import cubicsim as cs
from cubicsim.building import setup

Y, Z = (0, 1, 0), (0, 0, 1)
TURRET, OPENING = 4, 0.1


def machine(piston: float = 100, motor: dict | None = None, limits=None, **settings) -> cs.Scene:
    """A slider-crank, a turret on a hinge of its own, and two cords that a seam pulls together."""
    scene = cs.Scene(**settings)
    scene.add_rigid("crank", box={"size": (0.1, 0.02, 0.02)}, position=(0.05, 0, 0))
    scene.add_rigid("rod", box={"size": (0.4, 0.02, 0.02)}, position=(0.3, 0.03, 0))
    scene.add_rigid("piston", box={"size": 0.05}, position=(0.5, 0.08, 0), density=piston / 0.05**3)
    scene.add_joint("hinge", ("crank", "world"), point=(0, 0, 0), axis=Y, motor={"speed": 180})
    scene.add_joint("hinge", ("rod", "crank"), point=(0.1, 0, 0), axis=Y)
    scene.add_joint("hinge", ("piston", "rod"), point=(0.5, 0, 0), axis=Y)
    scene.add_joint("slider", ("piston", "world"), axis=(1, 0, 0))

    scene.add_rigid("turret", box={"size": (0.3, 0.05, 0.05)}, position=(0, 2, 0))
    hinge = {"motor": motor or {"speed": 0}} | ({"limits": limits} if limits else {})
    scene.add_joint("hinge", ("turret", "world"), point=(0, 2, 0), axis=Z, **hinge)

    for name, x in (("left", -0.1), ("right", OPENING)):
        scene.add_rod(name, cs.shapes.line((x, 4, 0), (x + 0.1, 4, 0), 2), radius=2e-3, young=1e8)
    scene.add_stitch(("left", "right"), [[2, 0]])
    return scene


@pytest.mark.parametrize("piston", [0.1, 100, 1e4])
def test_a_slider_crank_follows_its_closed_form_whatever_the_piston_weighs(piston):
    run = cs.simulate(machine(piston, duration=2.0))
    assert_converged(run)
    angle = np.radians(run.joint_positions[:, 0])
    exact = 0.1 * np.cos(angle) + np.sqrt(0.4**2 - (0.1 * np.sin(angle)) ** 2) - 0.5
    assert_near("off the closed form", abs(run.joint_positions[:, 3] - exact).max(), 0, abs=5e-4)
    assert_near("turned", run.joint_positions[-1, 0], 360, rel=1e-3)


@pytest.mark.parametrize(
    ("dt", "parts"),
    [(1e-2, 1), (1e-3, 1), (1e-4, 1), (1e-5, 1), (1e-2, 16)],
)
def test_seams_and_motors_keep_their_speeds_at_any_time_step(dt, parts, monkeypatch):
    monkeypatch.setattr(setup, "LONGEST_SUBSTEP", setup.LONGEST_SUBSTEP // parts)
    run = cs.simulate(machine(1, dt=dt, duration=0.05, fps=100))
    opening = np.linalg.norm(run.body("right").positions[:, 0] - run.body("left").positions[:, 2], axis=1)
    assert_near("seam's speed", abs(-np.diff(opening) / 0.01 - 1).max(), 0, abs=0.05)
    assert_near("motor's speed", abs(np.diff(run.joint_positions[:, 0]) / 0.01 / 180 - 1).max(), 0, abs=0.05)


def test_a_motor_that_jumps_past_half_a_turn_arrives_in_that_step():
    run = cs.simulate(machine(motor={"target": 500}, duration=0.05))
    assert_near("off its target", abs(run.joint_positions[1:, TURRET] - 500).max(), 0, abs=0.5)


@pytest.mark.parametrize("limits", [None, (-20, 300)])
@pytest.mark.parametrize("time", [{"time": 0.0}, {}])
def test_a_machine_that_is_put_back_repeats_its_motion(limits, time):
    model, start = machine(motor={"target": 270, "max_force": 5}, limits=limits).build()
    end, first = cs.rollout(model, start, 100)
    again = cs.rollout(model, end.replace(positions=start.positions, velocities=0.0, **time), 10)[1]
    np.testing.assert_allclose(again.reports.joint_positions, first.reports.joint_positions[:10], atol=0.01)
    np.testing.assert_allclose(again.positions, first.positions[:10], atol=1e-5)


def test_a_hinge_that_new_positions_leave_alone_keeps_its_turns():
    model, state = machine(motor={"target": 500}).build()
    state = cs.rollout(model, state, 10)[0]
    report = cs.step(model, state.replace(positions=state.positions))[1]
    assert_near("angle", report.joint_positions[TURRET], 500, abs=0.1)


def test_a_hinge_that_is_placed_anew_is_read_within_its_limits():
    model, state = machine(motor={"speed": 0}, limits=(-20, 300)).build()
    positions, turret = np.array(state.positions, float), slice(24, 32)
    turned = (positions[turret, 0] + 1j * (positions[turret, 1] - 2)) * np.exp(1j * np.radians(250))
    positions[turret, 0], positions[turret, 1] = turned.real, turned.imag + 2
    reports = cs.rollout(model, state.replace(positions=positions), 5)[1].reports
    assert_near("angle", reports.joint_positions[-1, TURRET], 250, abs=0.01)


def test_rounding_does_not_wear_a_small_fast_bodys_shape():
    size, scene = 1e-3, cs.Scene(dt=1e-3, duration=1.0, gravity=(0, 0, 0), gap=1e-5, tolerance=1e-5)
    scene.add_rigid("grain", cs.shapes.box(size, 2), velocity=(30, 20, 10), spin=(3000, 5000, 1000))
    positions = cs.simulate(scene).body("grain").positions
    distances = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
    # Its frame's nodes move by a step's travel, which is rounded.
    rounding = np.finfo(np.float32).eps * np.linalg.norm(positions[1, 0] - positions[0, 0])
    assert abs(distances - distances[0]).max() < 2 * rounding
    start, end = (frame - frame.mean(axis=0) for frame in (positions[0], positions[-1]))
    misfit = start @ np.linalg.lstsq(start, end, rcond=None)[0] - end
    assert abs(misfit).max() < 1e-6 * size


def with_a_cord() -> cs.Scene:
    """A cord hangs from a hinged arm, and a tag from the cord."""
    scene = cs.Scene(gravity=(0, 0, 0))
    scene.add_rigid("base", cs.shapes.box(0.05), position=(-0.1, 0, 0))
    scene.add_rigid("arm", cs.shapes.box((0.2, 0.02, 0.02)), position=(0.1, 0, 0))
    scene.add_joint("hinge", ("arm", "base"), name="elbow", point=(0, 0, 0), axis=(0, 0, 1))
    scene.add_rod("cord", cs.shapes.line((0.2, 0, -0.02), (0.2, 0, -0.2), 4))
    scene.add_rod("tag", cs.shapes.line((0.2, 0, -0.21), (0.2, 0, -0.3), 2))
    scene.add_attachment("cord", "arm", vertices=[0])
    scene.add_attachment("tag", "cord", vertices=[0])
    return scene


@pytest.mark.parametrize("traced", [False, True])
def test_what_is_attached_is_placed_along(traced):
    model, state = with_a_cord().build()
    own = np.concatenate([model.body(name).vertices for name in ("cord", "tag")])

    def place(angle):
        moved = model.place(state, joints={"elbow": angle}, poses={"base": ((0.9, 0, 0), (0, 0, 0))})
        return model.place(moved, speeds={"elbow": np.degrees(1)})

    placed = (jax.jit(place) if traced else place)(90.0)
    np.testing.assert_allclose(
        placed.positions[own], state.positions[own] + np.array([0.8, 0.2, 0]), atol=1e-6
    )
    np.testing.assert_allclose(placed.velocities[own], np.tile([-0.2, 0, 0], (len(own), 1)), atol=1e-5)
    stepped, report = cs.step(model, placed)
    assert report.status == cs.Status.OK and abs(stepped.positions - placed.positions).max() < 0.003


@pytest.mark.parametrize("holder", ["pin", "base"])
def test_what_is_also_held_elsewhere_stays_unless_its_holders_move_as_one(holder):
    scene = with_a_cord()
    if holder == "pin":
        scene.add_pin("tag", vertices=[2])
    else:
        scene.add_attachment("tag", "base", vertices=[2])
    model, state = scene.build()
    own = model.body("cord").vertices
    assert np.array_equal(model.place(state, joints={"elbow": 5}).positions[own], state.positions[own])
    lifted = model.place(state, poses={"base": ((-0.1, 0, 1), (0, 0, 0))})
    np.testing.assert_allclose((lifted.positions - state.positions)[own, 2], holder == "base", atol=1e-6)
