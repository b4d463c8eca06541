"""Sensors in scenes, in robots' files and in run folders."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import cubicsim as cs

G = 9.81


def scene_of(**settings):
    scene = cs.Scene(**{"duration": 0.1} | settings)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider(
        "lift", cs.shapes.plane(), position=(0, 0, -1), motion=[{"time": 1, "translate": (0, 0, -1)}]
    )
    scene.add_collider(
        "cart", cs.shapes.sheet(0.1), position=(1, 0, 1), motion=[{"time": 1, "translate": (0, 0, 1)}]
    )
    scene.add_collider("wire", cs.shapes.line((2, 0, 1), (2, 1, 2)), radius=0.01)
    scene.add_solid("jelly", cs.shapes.box(0.1), position=(0, 0, 0.052))
    scene.add_rigid("door", cs.shapes.box(0.1), position=(0.3, 0, 0.5))
    scene.add_rigid("brick", cs.shapes.box(0.1), position=(-0.3, 0, 0.5))
    scene.add_joint("hinge", ("door", "world"), point=(0.2, 0, 0.5), axis=(0, 1, 0))
    return scene


def sensing(**settings):
    scene = scene_of(**settings)
    scene.add_sensor("../<eye> 1", "camera", position=(0, 0, 2), size=(12, 9))
    scene.add_sensor("ride", "camera", body="cart", size=(1, 1))
    scene.add_sensor("pad", "tactile", body="floor", size=(0.2, 0.2), taxels=(2, 3))
    scene.add_sensor("load", "force", body="door")
    scene.add_sensor("imu", "imu", body="door")
    return scene


def assert_same_readings(first, second, frames=slice(None), **tolerance):
    for name in first.sensors:
        for one, other in zip(first.sensor(name), second.sensor(name), strict=True):
            np.testing.assert_allclose(one[frames], other, **{"rtol": 0} | tolerance)


def test_readings_are_stored_with_each_frame_and_resume(tmp_path, caplog):
    whole = cs.simulate(sensing())
    assert whole.sensor("../<eye> 1").depth.shape == (11, 9, 12) and whole.sensor("pad").force[-1].any()
    assert whole.sensor("pad").force.shape == (11, 2, 3, 3) and whole.sensor("ride").body.dtype == np.int32
    np.testing.assert_allclose(whole.sensor("ride").depth[:, 0, 0], 1 + whole.times, atol=1e-6)
    np.testing.assert_array_equal(whole.positions, cs.simulate(scene_of()).positions)

    cs.simulate(sensing(fps=20, duration=0.07), tmp_path / "run")
    cs.simulate(scene_of(fps=20), tmp_path / "run", resume=True)
    assert "keeps those that it began with" in caplog.text
    assert_same_readings(whole, cs.open_run(tmp_path / "run"), slice(None, None, 5))
    with pytest.raises(cs.SceneError, match=r"no sensor 'imv'. Did you mean 'imu'"):
        whole.sensor("imv")


def test_a_recorder_and_a_controller_read_what_simulate_stores():
    scene, felt = sensing(fps=20), []
    model, state = scene.build()
    run = cs.simulate(scene, controller=lambda now: felt.append(model.sense(now, "load").force))
    with cs.Recorder(scene, state) as recorder:
        for step in range(10):
            np.testing.assert_allclose(felt[step], model.sense(state, "load").force, atol=1e-2)
            state, report = cs.step(model, state)
            recorder.add(state, report)
    assert_same_readings(run, recorder.run, atol=1e-2)


def test_a_sensor_goes_along_with_a_body_that_is_moved_clear():
    scene = cs.Scene(separate=True)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("brick", cs.shapes.box(0.1))
    scene.add_sensor("eye", "camera", body="brick", size=(1, 1))
    model, state = scene.build()
    assert model.sense(state, "eye").depth[0, 0] == pytest.approx(
        model.body("brick").pose(state).position[2], abs=1e-6
    )


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("camera", {"body": "dor"}, r"sensors.s.body: there is no body 'dor'. Did you mean 'door'"),
        ("camera", {"size": (5000, 10)}, r"sensors.s.size.* at most 4,096"),
        ("camera", {"size": (8.5, 10)}, r"sensors.s.size.* a whole number"),
        ("camera", {"size": (8, 8, 8)}, r"sensors.s.size must be a width and a height"),
        ("camera", {"fov": 180}, r"sensors.s.fov must be at most 170"),
        ("camera", {"near": 2, "far": 1}, r"sensors.s.far must be more than near"),
        ("camera", {"body": "jelly"}, r"sensors.s.body: 'jelly' is not rigid"),
        ("camera", {"body": "lift"}, r"sensors.s.body: 'lift' is a plane that moves"),
        ("camera", {"body": "wire"}, r"sensors.s.body: 'wire' is a straight line"),
        ("tactile", {"size": (1, 1), "taxels": (300, 1)}, r"sensors.s.taxels.* at most 256"),
        ("tactile", {}, r"sensors.s.size is missing"),
        ("tactile", {"size": (1,)}, r"sensors.s.size must be 2 lengths"),
        ("imu", {"fov": 30}, r"sensors.s.fov is not a key"),
        ("imu", {"body": "cart"}, r"sensors.s.body: 'cart' follows a script"),
        ("force", {"body": "brick"}, r"sensors.s.body: 'brick' hangs by no joint"),
        ("force", {}, r"sensors.s.body: 'world' hangs by no joint"),
        ("lidar", {}, r"sensors.s.kind"),
    ],
)
def test_bad_keys_are_named(kind, keys, message):
    scene = scene_of()
    with pytest.raises(cs.SceneError, match=message):
        scene.add_sensor("s", kind, **keys)
        scene.build()


@pytest.mark.parametrize(("names", "message"), [("aa", "'a' is used twice"), ("abc", "by size.*the limit")])
def test_sensors_are_checked_together(names, message):
    scene = scene_of()
    for name in names:
        scene.add_sensor(name, "camera", size=(4096, 4096))
    with pytest.raises(cs.SceneError, match=message):
        scene.build()


def test_a_scene_without_sensors_imports_none_of_their_code():
    program = """
import sys, cubicsim as cs
scene = cs.load_scene("slope", **{"simulation.duration": 0.02})
cs.simulate(scene), cs.step(*scene.build())
words = "sensors", "readings", "kinematics", "engine.loads", "gymnasium"
assert not [name for name in sys.modules if name.startswith(("cubicsim", "gym")) and name.endswith(words)]
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600)


MJCF = """<mujoco>
  <option timestep="0.0005" integrator="RK4"/>
  <worldbody>
    <geom name="ground" type="plane" size="5 5 1"/>
    <camera name="side" pos="0 -2 1" xyaxes="1 0 0 0 0.3 1" fovy="50" resolution="640 480"/>
    <camera name="chase" mode="targetbody" target="upper"/>
    <body name="upper" pos="0 0 1" euler="0 50 0">
      <joint axis="0 1 0"/><geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/>
      <body name="lower" pos="0 0 -0.3" euler="0 0 40">
        <joint axis="1 0 0" damping="0.02"/><geom type="box" pos="0 0 -0.15" size="0.02 0.03 0.1"/>
        <site name="wrist" pos="0.01 0 -0.1" euler="160 10 30"/>
        <body name="sticker"><site name="spot"/></body>
      </body>
    </body>
    <body name="ball" pos="1 0 0.0509">
      <freejoint/><geom size="0.05" mass="2"/><site name="sole" pos="0 0 -0.05" size="0.01"/>
    </body>
  </worldbody>
  <sensor>
    <accelerometer name="a" site="wrist"/><gyro name="w" site="wrist"/>
    <force name="f" site="wrist"/><torque site="wrist"/>
    <rangefinder name="side" site="wrist"/><touch name="t" site="sole"/>
    <force name="stuck" site="spot"/><magnetometer site="wrist"/>
  </sensor>
</mujoco>"""


def test_mjcfs_sensors_read_as_in_mujoco(tmp_path, caplog):
    mujoco = pytest.importorskip("mujoco")
    (file := tmp_path / "robot.xml").write_text(MJCF)
    scene = cs.Scene(dt=0.002, duration=0.3, fps=10, integrator="bdf2", precision="float64")
    scene.add_robot("r", file, position=(1, 2, 0), rotation=(0, 0, 70))
    run, reference = cs.simulate(scene), mujoco.MjModel.from_xml_string(MJCF)
    assert run.sensors == ("r/a", "r/w", "r/f", "r/torque3", "r/side", "r/t", "r/side-camera")
    assert all(
        word in caplog.text for word in ("magnetometer", "'chase' is left", "'stuck' is left", "160×120")
    )
    data = mujoco.MjData(reference)
    mujoco.mj_step(reference, data, 600)
    mujoco.mj_forward(reference, data)
    found = [
        run.sensor("r/a").acceleration[-1],
        np.radians(run.sensor("r/w").spin[-1]),
        run.sensor("r/f").force[-1],
        run.sensor("r/torque3").torque[-1],
        run.sensor("r/side").depth[-1, 0],
        run.sensor("r/t").force[-1, 0, 0, 2:],
    ]
    for number, own in enumerate(found):
        wanted = data.sensor(number).data
        np.testing.assert_allclose(
            own, wanted, atol=0.01 * np.linalg.norm(wanted), err_msg=run.sensors[number]
        )
    # The ray through the middle of the lowest row.
    axes, slope = data.cam_xmat[0].reshape(3, 3), np.tan(np.radians(25)) * 119 / 120
    assert run.sensor("r/side-camera").depth[0, -1, 80] == pytest.approx(
        1 / (axes @ (0, slope, 1))[2], rel=1e-5
    )


def test_a_robots_keys_size_its_cameras_or_leave_its_sensors_out(tmp_path):
    pytest.importorskip("mujoco")
    (file := tmp_path / "robot.xml").write_text(
        MJCF.replace('<geom name="ground" type="plane" size="5 5 1"/>', "")
    )
    scene = cs.Scene()
    scene.add_robot("a", file, camera_size=(8, 6), scale=2)
    scene.add_robot("b", file, sensors=False, position=(0, 9, 0))
    model, state = scene.build()
    assert model.sense(state, "a/side-camera").depth.shape == (6, 8)
    np.testing.assert_allclose(np.linalg.norm(model.sense(state, "a/a").acceleration), G, rtol=1e-5)
    with pytest.raises(cs.SceneError, match="no sensor 'b/a'"):
        model.sense(state, "b/a")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("precision", ["mixed", "float64"])
def test_a_batch_reads_alike_with_and_without_jit(precision):
    model, start = sensing(precision=precision).build()
    models = jax.vmap(lambda g: model.with_values({"simulation.gravity": g}))(np.outer([3, 9], [0, 0, -1.0]))
    states = jax.vmap(lambda own: cs.rollout(own, start, 9)[0])(models)
    for name in "ride", "pad", "load", "imu":
        jitted = jax.jit(lambda own, state, name=name: own.sense(state, name))(models, states)
        for plain, traced in zip(models.sense(states, name), jitted, strict=True):
            assert len(plain) == 2 and jitted[0][1].any()
            np.testing.assert_allclose(traced, plain, atol=1e-3)
    with pytest.raises(cs.SceneError, match="the model is a batch"):
        models.sense(start, "imu")


def test_the_first_frame_is_read_after_the_pre_roll():
    scene = cs.Scene(duration=0.01, pre_roll=0.5)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("brick", cs.shapes.box(0.1), position=(0, 0, 0.06), mass=1)
    scene.add_sensor("pad", "tactile", size=(0.2, 0.2))
    assert cs.simulate(scene).sensor("pad").force[0, ..., 2].sum() == pytest.approx(-G, rel=0.01)
