"""A controller's episode, and a loop of one's own, are runs."""

import jax
import numpy as np
import pytest

import cubicsim as cs


def wheel(duration=0.2):
    scene = cs.Scene(duration=duration)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("cube", box={"size": 0.1}, position=(1, 0, 0.0509))
    scene.add_rigid("wheel", cylinder={"radius": 0.1, "height": 0.02}, position=(0, 0, 1))
    joint = {"point": (0, 0, 1), "axis": (0, 0, 1), "armature": 0.01, "motor": {"force": 0}}
    scene.add_joint("hinge", ("wheel", "world"), name="axle", **joint)
    return scene


def controller_for(model):
    axle = model.joint("axle")
    return lambda state: {"axle": 0.02 * (45 - axle.position(state)) - 0.002 * axle.speed(state)}


def test_a_controller_a_table_a_resumed_run_and_a_recorded_loop_agree(tmp_path, cli):
    model, state = wheel().build()
    controller, torques = controller_for(model), []
    run = cs.simulate(wheel(), controller=controller)
    assert run.joint_positions[-1, 0] > 10
    with cs.Recorder(wheel(), state, tmp_path / "loop") as recorder:
        for _ in range(20):
            torques.append((controls := controller(state))["axle"])
            state, report = cs.step(model, state, controls=controls)
            recorder.add(state, report)
    cs.simulate(wheel(0.1), tmp_path / "halves", controller=controller)
    with pytest.raises(cs.SceneError, match="without its controls"):
        cs.simulate(wheel(), tmp_path / "halves", resume=True)
    resumed = cs.simulate(wheel(), tmp_path / "halves", resume=True, controller=controller)
    for other in (cs.open_run(tmp_path / "loop"), resumed, cs.simulate(wheel(), controls={"axle": torques})):
        assert other.status == "ok"
        for name in ("times", "positions", "joint_positions", "vertex_forces"):
            np.testing.assert_allclose(getattr(other._frames, name), getattr(run._frames, name), atol=1e-3)
    assert cli("check", "loop").status == 0


def test_one_world_of_a_batch_is_recorded():
    model, state = wheel().build()
    worlds = [model.place(state, joints={"axle": angle}) for angle in (10, 20)]

    def batch(trees):
        return jax.tree.map(lambda *each: np.stack(each), *trees)

    with pytest.raises(cs.SceneError, match="a batch of 2 worlds"):
        cs.Recorder(wheel(), batch(worlds))
    recorder = cs.Recorder(wheel(), batch(worlds), world=1)
    recorder.add(*batch([cs.step(model, each) for each in worlds]))
    np.testing.assert_allclose(recorder.close().joint_positions, 20, atol=1e-3)


def test_a_controller_that_fails_loses_no_step(tmp_path):
    def controller(state):
        return {"axle": np.nan if state.time > 0.125 else 0.1}

    with pytest.raises(cs.SceneError, match=r"returned at 0\.13 s: 'axle' must be finite"):
        cs.simulate(wheel(), tmp_path / "run", controller=controller)
    assert cs.open_run(tmp_path / "run").summary["steps"] == 13


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"controls": {"axel": 1}}, "did you mean 'axle'"),
        ({"controls": {"axle": np.zeros(7)}}, r"shape \(\) or \(20,\)"),
        ({"controller": {"axle": 1}}, "a function"),
    ],
)
def test_wrong_controls_are_refused_before_a_folder_is_made(tmp_path, keys, message):
    with pytest.raises(cs.SceneError, match=message):
        cs.simulate(wheel(), tmp_path / "run", **keys)
    assert not (tmp_path / "run").exists()
