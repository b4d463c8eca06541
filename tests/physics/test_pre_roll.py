"""A pre-roll is the same steps before time 0, and what is ignored touches nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs

BOX = cs.shapes.box((0.3, 0.3, 0.02))
DT, PRE_ROLL, LIFT = 0.01, 0.37, 0.05


def tray(duration=0.04, **settings):
    """It rises with a block on it, through a part of its lid that is ignored. Another block falls freely."""
    scene = cs.Scene(dt=DT, duration=duration, pre_roll=PRE_ROLL, **settings)
    scene.add_collider("tray", BOX, motion=[{"time": 0, "translate": (0, 0, LIFT)}])
    halves = np.vstack([BOX.points + np.array([0, 0, 0.08]), BOX.points + np.array([0, 0, 1])])
    scene.add_collider("lid", cs.Mesh(halves, np.vstack([BOX.triangles, BOX.triangles + 8])), ignore=range(8))
    scene.add_solid("block", cs.shapes.box(0.04), position=(0.01, 0.02, 0.032))
    scene.add_solid("free", cs.shapes.box(0.04), position=(1, 0, 0))
    return scene


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return cs.simulate(tray(), tmp_path_factory.mktemp("pre_roll") / "run")


def test_frame_0_is_settled_in_the_first_pose(run, cli):
    assert_allclose(run.times, DT * np.arange(5), atol=1e-12)
    assert_allclose(run.body("tray").positions[0], BOX.points + np.array([0, 0, LIFT]), atol=1e-9)
    assert 0 < run.body("block").positions[0, :, 2].min() - (LIFT + 0.01) < run.settings.gap
    assert_allclose(run.body("block").velocities[0], 0, atol=1e-3)
    assert_allclose(run.body("block").contact_force[0], [0, 0, 9.81 * 1000 * 0.04**3], atol=0.01)
    speeds = run.body("free").velocities[..., 2].mean(axis=1)
    assert_allclose(speeds, -9.81 * (PRE_ROLL + run.times), rtol=1e-4)
    assert cli("check", run.folder).status == 0


def test_fewer_frames_and_a_resumed_run_are_the_same_steps(run, tmp_path):
    assert_array_equal(cs.simulate(tray(fps=25)).positions, run.positions[::4])
    cs.simulate(tray(0.02), tmp_path / "run")
    assert_array_equal(cs.simulate(tray(), tmp_path / "run", resume=True).positions, run.positions)


def test_build_gives_frame_0(run):
    model, state = tray().build()
    assert state.time == 0
    assert_allclose(state.positions, run.positions[0], atol=1e-6)
    assert_allclose(cs.rollout(model, state, 4)[0].positions, run.positions[-1], atol=1e-6)


def test_a_failure_gives_its_time_before_0():
    crushing = tray()
    crushing.add_pin("block", inside=[[-1, -1, -1], [1, 1, 1]])
    for start in (cs.simulate, cs.Scene.build):
        with pytest.raises(cs.SimulationError, match=r"BLOCKED: at -0\.3\d* s, in the pre-roll.*'block'"):
            start(crushing)
