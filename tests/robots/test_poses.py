"""Stated masses, several shapes, and reading and setting a state by name. Nothing here steps."""

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.description.masses import rigid_frame
from cubicsim.mesh.topology import is_closed, signed_volumes

pytest.importorskip("mujoco")

BENT = {"turn": 20, "shoulder": 30, "swivel": -160, "elbow": 70, "wrist": -40, "roll": 100, "grip": 0.02}
NAMED = {f"arm/{name}": value for name, value in BENT.items()}


def arm(**keys):
    scene = cs.Scene()
    scene.add_rigid("cube", box={"size": 0.1}, position=(2, 0, 0), rotation=(0, 0, 30), spin=(0, 0, 90))
    scene.add_robot("arm", "package://cubicsim/arm.urdf", **keys)
    return scene.build()


def mass_and_inertia(**keys):
    scene = cs.Scene()
    scene.add_rigid("a", **keys)
    body = scene._describe().bodies[0]
    frame = rigid_frame(body)
    mass, arms = body.density * frame.volume, frame.nodes - frame.nodes.mean(axis=0)
    return mass, frame.nodes.mean(axis=0), mass / 4 * (np.sum(arms**2) * np.eye(3) - arms.T @ arms)


@pytest.mark.parametrize(("shape", "ends"), [("cylinder", 0), ("capsule", 4 / 3 * np.pi * 0.1**3)])
def test_round_shapes_are_solids_of_their_volume(shape, ends):
    mesh = getattr(cs.shapes, shape)(0.1, 0.5, segments=64, cells=3)
    volumes = signed_volumes(mesh.points, mesh.tets)
    assert is_closed(mesh.triangles) and volumes.min() > 0
    assert volumes.sum() == pytest.approx(np.pi * 0.1**2 * 0.5 + ends, rel=3e-3)
    assert mass_and_inertia(**{shape: {"radius": 0.1, "height": 0.5, "segments": 64, "cells": 3}})[
        0
    ] == pytest.approx(1000 * (np.pi * 0.1**2 * 0.5 + ends if ends else volumes.sum()))


def test_a_stated_mass_turns_with_its_body():
    stated = {"mass": 3, "center_of_mass": (0.02, 0, 0), "inertia": (0.02, 0.03, 0.04)}
    mass, centre, inertia = mass_and_inertia(
        box={"size": 0.1}, position=(1, 0, 0), rotation=(0, 0, 90), **stated
    )
    np.testing.assert_allclose([mass, *centre], [3, 1, 0.02, 0], atol=1e-12)
    np.testing.assert_allclose(inertia, np.diag([0.03, 0.02, 0.04]), atol=1e-12)
    np.testing.assert_allclose(mass_and_inertia(box={"size": 0.1}, mass=6)[2], 0.01 * np.eye(3), atol=1e-12)


def test_several_shapes_add_up_even_where_one_lies_inside_another():
    shapes = [{"box": {"size": 0.2}}, {"box": {"size": 0.1}}, {"box": {"size": 0.1}, "position": (1, 0, 0)}]
    mass, centre, inertia = mass_and_inertia(shapes=shapes)
    np.testing.assert_allclose([mass, *centre], [10, 0.1, 0, 0], atol=1e-12)
    assert inertia[2, 2] == pytest.approx((8 * 0.04 + 2 * 0.01) / 6 + 9 * 0.1**2 + 0.9**2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"box": {}, "inertia": (1, 1, 3)}, "which no body has"),
        ({"box": {}, "inertia": [[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]}, "symmetric"),
        ({"box": {}, "mass": 1, "density": 5}, "not both"),
        ({"shapes": []}, "empty"),
        ({"shapes": [{"mesh": cs.shapes.sheet()}]}, r"shapes\[0\] must be a solid"),
    ],
)
def test_an_impossible_body_is_refused(keys, message):
    with pytest.raises(cs.SceneError, match=message):
        mass_and_inertia(**keys)


def test_placing_joints_gives_the_pose_that_the_file_would():
    # Closed fingers touch, and so give way by a hair.
    (model, state), bent = arm(joints={"swivel": 150, "grip": 0.01}), arm(joints=BENT)[1]
    placed = model.place(state, joints=NAMED)
    np.testing.assert_allclose(placed.positions, bent.positions, atol=1e-6)
    for name, value in (NAMED | {"arm/grip_mirror": 0.02}).items():
        assert model.joint(name).position(placed) == pytest.approx(value, abs=1e-4)


def test_speeds_give_the_velocities_that_differences_of_poses_do():
    model, state = arm(joints=BENT)
    speeds = {"arm/shoulder": 50, "arm/twist": -80, "arm/grip": 0.1}
    moving = model.place(state, speeds=speeds)
    ends = [
        model.place(state, joints={name: NAMED.get(name, 0) + h * speed for name, speed in speeds.items()})
        for h in (-1e-3, 1e-3)
    ]
    finger = model.body("arm/right_finger")
    before, after = map(finger.pose, ends)
    turned = Rotation.from_matrix(after.rotation @ before.rotation.T).as_rotvec(degrees=True)
    np.testing.assert_allclose(
        finger.twist(moving).velocity, (after.position - before.position) / 2e-3, atol=1e-4
    )
    np.testing.assert_allclose(finger.twist(moving).spin, turned / 2e-3, atol=1e-2)
    assert model.joint("arm/twist").speed(moving) == pytest.approx(-80, abs=1e-2)


def test_a_floating_robot_is_posed_and_thrown_as_one():
    model, state = arm(joints=BENT, fixed=False)
    pose, twist = ((1, 2, 3), (10, 20, 30)), ((1, 0, 2), (0, 45, 5))
    placed = model.place(state, poses={"arm/tip": pose}, twists={"arm/tip": twist})
    tip, cube = model.body("arm/tip"), model.body("cube")
    np.testing.assert_allclose(tip.pose(placed).position, pose[0], atol=1e-6)
    np.testing.assert_allclose(
        tip.pose(placed).rotation, Rotation.from_euler("xyz", pose[1], True).as_matrix(), atol=1e-6
    )
    np.testing.assert_allclose(tip.twist(placed), twist, atol=1e-3)
    assert model.joint("arm/elbow").position(placed) == pytest.approx(70, abs=1e-4)
    np.testing.assert_allclose(cube.twist(placed), [(0, 0, 0), (0, 0, 90)], atol=1e-4)
    assert cube.pose(placed).rotation[1, 0] == pytest.approx(0.5)


def test_a_batch_is_placed_and_read_under_jit():
    model, state = arm()

    def reset(angle):
        return model.place(state, joints={"arm/elbow": angle}, poses={"cube": ((angle, 0, 0), (0, 0, angle))})

    batch = jax.jit(jax.vmap(reset))(np.array([-30.0, 45.0]))
    np.testing.assert_allclose(model.joint("arm/elbow").position(batch), [-30, 45], atol=1e-3)
    np.testing.assert_allclose(batch.positions[1], reset(45.0).positions, atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"joints": {"arm/elbw": 1}}, "did you mean 'arm/elbow'"),
        ({"joints": {"arm/grip_mirror": 0}}, "mimics 'arm/grip'"),
        ({"joints": {"arm/elbow": np.nan}}, "finite"),
        ({"poses": {"arm/hand": ((0, 0, 0), (0, 0, 0))}}, "held to the world"),
        ({"poses": {"cube": (0, 0, 0)}}, "a position and a rotation"),
        ({"poses": {"cube": ((0, 0, 0), 2 * np.eye(3))}}, "not a rotation"),
    ],
)
def test_what_cannot_be_placed_is_refused(keys, message):
    model, state = arm()
    with pytest.raises(cs.SceneError, match=message):
        model.place(state, **keys)
