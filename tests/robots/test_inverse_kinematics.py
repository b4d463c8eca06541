"""Inverse kinematics, judged by where `place` then puts the link."""

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cubicsim as cs

pytest.importorskip("mujoco")

LIMITS = {"turn": 2.9, "shoulder": 2, "swivel": 2.9, "elbow": 2.4, "twist": 2.9, "wrist": 2, "roll": 2.9}
LIMITS = {f"arm/{name}": np.degrees(limit) for name, limit in LIMITS.items()}


def built_arm(**keys):
    scene = cs.Scene()
    scene.add_robot("arm", "package://cubicsim/arm.urdf", joints={"shoulder": 20, "elbow": 60}, **keys)
    return scene.build()


@pytest.fixture(scope="module")
def arm():
    return built_arm()


def pose_with(model, state, joints, link="arm/tip"):
    return model.body(link).pose(model.place(state, joints=joints))


def test_a_seven_joint_arm_reaches_random_poses_within_its_limits(arm):
    (model, state), random = arm, np.random.default_rng(0)
    drawn = [{name: random.uniform(-most, most) for name, most in LIMITS.items()} for _ in range(100)]
    positions, rotations = map(np.array, zip(*(pose_with(model, state, own) for own in drawn), strict=True))
    found = jax.jit(jax.vmap(lambda *pose: model.inverse_kinematics(state, "arm/tip", *pose)))(
        positions, rotations
    )
    assert [*found] == [*LIMITS] and all(abs(found[name]).max() <= most for name, most in LIMITS.items())
    poses = [pose_with(model, state, {name: own[k] for name, own in found.items()}) for k in range(100)]
    shifts = np.linalg.norm([pose.position for pose in poses] - positions, axis=1)
    turns = np.degrees(Rotation.from_matrix([pose.rotation for pose in poses] @ rotations.mT).magnitude())
    print(found.reached.sum(), shifts.max(), turns.max())
    assert np.sum((shifts < 1e-3) & (turns < 0.5) & found.reached) >= 98
    np.testing.assert_allclose(found.position_error, shifts, atol=1e-5)


def test_a_target_out_of_reach_is_reported_with_the_nearest_pose(arm, caplog):
    model, state = arm
    found = model.inverse_kinematics(state, "arm/tip", (2, 0, 0.24))
    assert not found.reached and "out of reach of 'arm/tip'" in caplog.text
    assert found.position_error == pytest.approx(2 - 0.81, abs=2e-3)
    np.testing.assert_allclose(pose_with(model, state, found).position, (0.81, 0, 0.24), atol=0.02)


def test_a_near_target_keeps_the_arm_near_and_has_a_gradient(arm):
    model, state = arm
    position, rotation = model.body("arm/tip").pose(state)
    found = model.inverse_kinematics(state, "arm/tip", position + 0.01, rotation)
    assert found.reached and max(abs(found[name] - model.joint(name).position(state)) for name in found) < 10

    def reached(target):
        return pose_with(model, state, model.inverse_kinematics(state, "arm/tip", target)).position

    np.testing.assert_allclose(jax.jit(jax.jacrev(reached))(position + 0.01), np.eye(3), atol=1e-2)


def test_a_floating_arm_far_away_moves_a_finger_by_the_joint_that_it_mimics():
    model, state = built_arm(position=(3e4, 0, 0), rotation=(20, 0, 40), fixed=False)
    pose = pose_with(model, state, {"arm/elbow": 100, "arm/grip": 0.03, "arm/roll": 50}, "arm/right_finger")
    found = model.inverse_kinematics(state, "arm/right_finger", *pose)
    assert found.reached and 0 <= found["arm/grip"] <= 0.045 and "arm/grip_mirror" not in found
    np.testing.assert_allclose(
        pose_with(model, state, found, "arm/right_finger").position, pose.position, atol=1e-4, rtol=0
    )


def test_joints_either_way_round_turn_a_half_turn_and_slide():
    scene = cs.Scene()
    scene.add_rigid("table", cs.shapes.box(0.1))
    scene.add_rigid("sled", cs.shapes.box(0.1), position=(0.2, 0, 0))
    scene.add_joint("hinge", ("world", "table"), name="turn", point=(0, 0, 0), axis=(0, 0, 1))
    scene.add_joint("slider", ("table", "sled"), axis=(1, 0, 0), limits=(-0.5, 0))
    model, state = scene.build()
    assert model.inverse_kinematics(state, "sled", (0, 0.5, 0)) == pytest.approx(
        {"turn": -90, "1": -0.3}, abs=0.01
    )
    found = model.inverse_kinematics(state, "table", (0, 0, 0), (0, 0, 180))
    assert found.reached and abs(found["turn"]) == pytest.approx(180, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("arm/tipp", (0, 0, 0)), "did you mean 'arm/tip'"),
        (("arm/base", (0, 0, 0)), "no hinge or slider"),
        (("arm/tip", (0, np.nan, 0)), "position must be finite"),
        (("arm/tip", (0, 0, 0), 2 * np.eye(3)), "not a rotation"),
    ],
)
def test_bad_arguments_are_named(arm, arguments, message):
    with pytest.raises(cs.SceneError, match=message):
        arm[0].inverse_kinematics(arm[1], *arguments)
