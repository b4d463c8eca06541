"""The Gymnasium environment, and the example that learns."""

from pathlib import Path

import numpy as np
import pytest

import cubicsim as cs

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def lift_env():
    pytest.importorskip("gymnasium")
    pytest.importorskip("mujoco")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        import lift_env
    return lift_env


@pytest.mark.filterwarnings("error::UserWarning")
def test_gymnasiums_checker_passes(lift_env):
    from gymnasium.utils.env_checker import check_env

    env = lift_env.gym.make("cubicsim/Lift-v0").unwrapped
    check_env(env, skip_close_check=True)
    assert env.observation_space.keys() == {"depth", "touch", "tip"}


def test_worlds_lift_by_sight_and_touch_and_are_reset_singly(lift_env, tmp_path):
    gym = lift_env.gym
    env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("cubicsim/Lift-v0", 2))
    first = observations = env.reset(seed=0)[0]
    assert abs(first["depth"][0] - first["depth"][1]).max() > 0.01
    played = []
    for _ in range(20):
        played.append(observations := env.step(lift_env.policy(observations))[0])

    # The second world begins again, and the first goes on as it would have.
    observations = env.reset(seed=0)[0]
    for step, earlier in enumerate(played):
        if step == 5:
            observations = env.reset(options={"reset_mask": np.array([False, True])})[0]
            np.testing.assert_array_equal(observations["tip"][1], first["tip"][1])
        observations = env.step(lift_env.policy(observations))[0]
        assert all(np.array_equal(observations[key][0], earlier[key][0]) for key in earlier)

    ends, has_ended, worlds = {}, np.zeros(2, bool), env.unwrapped
    for step in range(lift_env.STEPS):
        observations, rewards, terminated, truncated, info = env.step(lift_env.policy(observations))
        assert observations in env.observation_space and not truncated.any()
        np.testing.assert_array_equal(observations["tip"][has_ended], first["tip"][has_ended])
        assert not rewards[has_ended].any()
        for world in np.flatnonzero(has_ended := terminated):
            ends[world] = step
            assert rewards[world] > lift_env.GOAL and info["_episode"][world]
            np.testing.assert_allclose(
                observations["touch"][world, ..., 2].sum(axis=(1, 2)), -6.13, rtol=0.02
            )
        if len(ends) == 2 and not has_ended.any():
            break
    assert ends[0] != ends[1]
    with cs.Recorder(worlds.scene, worlds.worlds.state, tmp_path / "run", world=1) as recorder:
        np.testing.assert_allclose(recorder.run.sensor("eye").depth[0], observations["depth"][1], atol=1e-5)


@pytest.mark.slow
def test_a_gripper_learns_to_hold_with_the_least_force(tmp_path):
    from examples import learn_grip

    (sunk_before, sunk), (_, forces) = learn_grip.main(tmp_path / "run")
    assert sunk_before.min() > 0.05 and sunk.max() < learn_grip.DROPPED
    assert forces.min() > 0.99 and forces.max() < 1.15
