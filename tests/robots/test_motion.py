"""Robot files in motion, against MuJoCo or a closed form. Each file holds many cases, to compile once."""

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cubicsim as cs

mujoco = pytest.importorskip("mujoco")

BAR = '<geom type="box" size=".15 .02 .03" pos=".15 .03 0" mass="1" contype="0" conaffinity="0"/>'
LINKS = f"""<mujoco>
<default><joint solreflimit=".0004 1"/><tendon solreflimit=".0004 1"/></default>
<option timestep=".0001" integrator="implicitfast"/>
<worldbody>
  <site name="hook" pos="0 0 1.5"/><site name="other" pos=".5 0 1.5"/>
  <body name="damped"><joint type="ball" damping="1"/>{BAR}</body>
  <body name="sprung" euler="20 0 30"><joint type="ball" stiffness="3" damping=".05" armature=".02"/>{BAR}
    <body name="beyond" pos=".3 0 0"><joint type="ball" stiffness="2" damping=".1"/>{BAR}</body></body>
  <body name="stopped"><joint type="ball" range="0 20" damping=".3"/>{BAR}</body>
  <body name="lifted" gravcomp=".7"><freejoint/>{BAR}</body>
  <body name="servo"><joint name="servo" axis="0 1 0" actuatorfrcrange="-1 50"/>{BAR}</body>
  <body name="pushed"><joint name="pushed" axis="0 0 1" damping=".1"/>{BAR}
    <body name="slid"><joint type="slide" axis="1 0 0" damping="1"/>{BAR}</body></body>
  <body name="dropped"><joint type="slide" axis="0 0 1" range="-.05 1"/>{BAR}</body>
  <body name="hung" pos="0 0 1"><freejoint/>{BAR}<site name="a" pos=".1 0 .03"/></body>
  <body name="tied" pos="0 0 1"><joint type="slide" axis="0 0 1"/>{BAR}<site name="b"/></body>
  <body name="pulled" pos=".4 0 1"><joint axis="0 1 0"/>{BAR}<site name="c" pos=".2 0 0"/></body>
</worldbody>
<tendon>
  <spatial stiffness="80" damping="2" springlength=".3 .55"><site site="hook"/><site site="a"/></spatial>
  <spatial range="0 .56"><site site="hook"/><site site="b"/></spatial>
  <spatial stiffness="60" damping="1"><site site="hook"/><site site="c"/><site site="other"/>
    <pulley divisor="2"/><site site="c"/><site site="b"/></spatial>
</tendon>
<actuator><position joint="servo" kp="20" kv="1"/>
  <motor joint="pushed" gear="2" ctrlrange="-.1 1"/></actuator>
<keyframe><key name="k" ctrl="-.5 .2"
  qpos="1 0 0 0  .9 .3 .1 .2  1 .1 0 0  1 0 0 0  0 0 0 .8 0 .6 0  0 .3 .1  0  0 0 1 1 0 0 0  0 0"
  qvel="0 0 0  1 -2 .5  0 1 1  1 0 2  .1 .2 .3 1 2 3  0 -1 .2  0  .2 0 0 0 1 0  0 0"/></keyframe>
</mujoco>"""

GROUND = """<mujoco><worldbody>
  <geom name="floor" type="plane" size="9 9 1" friction="0.02" priority="1"/>
  <body name="table" pos="0 0 .5"><geom type="box" size=".5 .4 .02"/></body>
  <body name="set" pos="0 0 .5455"><freejoint/><geom type="box" size=".025 .025 .025"/></body>
  <body name="skater" pos="0 2 .0509"><freejoint/><geom type="box" size=".05 .05 .05"/></body>
  <body name="masked" pos="0 3 .0509"><freejoint/><geom type="box" size=".05 .05 .05"/>
    <geom size=".1" contype="2" conaffinity="2"/></body>
  <body name="hand" mocap="true" pos="0 -2 1" euler="0 0 90"/>
  <body name="held" pos=".1 -2 1"><freejoint/><geom type="box" size=".05 .05 .05"/></body>
  <body name="pressed" pos="0 -4 1" gravcomp="1"><joint name="p" type="slide" axis="0 1 0"/>
    <geom type="box" size=".05 .05 .05" mass="1"/></body></worldbody>
  <equality><weld body1="hand" body2="held"/></equality>
  <actuator><motor joint="p" ctrlrange="-1 50"/></actuator></mujoco>"""


def built(folder, text, scene, **keys):
    (folder / "r.xml").write_text(text)
    scene.add_robot("r", folder / "r.xml", **keys)
    return scene.build()


def test_ball_joints_tendons_keyframes_and_uneven_forces_follow_mujoco(tmp_path):
    gravity, turn = np.array([1, 0, -7.0]), Rotation.from_euler("xyz", (10, 20, 30), degrees=True)
    scene = cs.Scene(dt=0.001)
    model, state = built(tmp_path, LINKS, scene, keyframe="k", rotation=(10, 20, 30))
    model = model.with_values({"simulation.gravity": turn.apply(gravity)})
    data = mujoco.MjData(reference := mujoco.MjModel.from_xml_string(LINKS))
    reference.opt.gravity = gravity
    mujoco.mj_resetDataKeyframe(reference, data, 0)
    for _ in range(4):
        state, trajectory = cs.rollout(model, state, 100)
        mujoco.mj_step(reference, data, 1000)
        mujoco.mj_kinematics(reference, data)
        for body in map(data.body, range(1, reference.nbody)):
            pose = model.body(f"r/{body.name}").pose(state)
            error = (
                Rotation.from_matrix(pose.rotation).inv()
                * turn
                * Rotation.from_matrix(body.xmat.reshape(3, 3))
            )
            assert np.degrees(error.magnitude()) < 0.5, body.name
            assert np.linalg.norm(pose.position - turn.apply(body.xpos)) < 2e-3, body.name
    mujoco.mj_forward(reference, data)
    torque = model.joint("r/joint0").torque(jax.tree.map(lambda rows: rows[-1], trajectory.reports))
    wanted = turn.apply(data.body("damped").xmat.reshape(3, 3) @ data.qfrc_passive[:3])
    np.testing.assert_allclose(torque, wanted, atol=0.02)


def test_tables_ice_masks_mocap_bodies_and_a_one_sided_motor(tmp_path):
    model, state = built(tmp_path, GROUND, cs.Scene(gravity=(1, 0, -9.81)))
    controls = {"r/hand-x": 0.2, "r/hand-z": 1.1, "r/hand-yaw": 90, "r/p": -99}
    ramps = {
        name: np.linspace(start, controls[name], 30)
        for name, start in zip(controls, (0, 1, 0, -99), strict=True)
    }
    state, _ = cs.rollout(
        model, state, 50, controls={name: np.pad(row, (0, 20), "edge") for name, row in ramps.items()}
    )
    slid = (1 - 0.02 * 9.81) * 0.5**2 / 2
    wanted = {
        "set": (0, 0, 0.5455),
        "skater": (slid, 2, 0.0505),
        "masked": (slid, 3, 0.0505),
        "held": (0.2, -1.9, 1.1),
        "pressed": (0, -4 - 0.5**2 / 2, 1),
    }
    for name, position in wanted.items():
        np.testing.assert_allclose(
            model.body(f"r/{name}").pose(state).position, position, atol=1e-3, err_msg=name
        )


def test_a_cart_and_a_can_roll_down_a_gentle_slope(tmp_path):
    wheel = '<geom type="cylinder" size=".05 .015" euler="90 0 0" mass=".2"/>'
    wheels = "".join(
        f'<body pos="{x} {y} 0"><joint axis="0 1 0"/>{wheel}</body>'
        for x in (-0.12, 0.12)
        for y in (-0.1, 0.1)
    )
    text = f"""<mujoco><worldbody><geom type="plane" size="9 9 1"/>
      <body name="can" pos="0 1 .051"><freejoint/>{wheel}</body>
      <body name="cart" pos="0 0 .051"><freejoint/>
        <geom type="box" size=".15 .07 .01" mass="2"/>{wheels}</body>
      </worldbody></mujoco>"""
    along, down = 9.81 * np.sin(np.radians(3)), 9.81 * np.cos(np.radians(3))
    model, state = built(tmp_path, text, cs.Scene(gravity=(along, 0, -down)))
    state, _ = cs.rollout(model, state, 100)
    rolled = [model.body(f"r/{name}").pose(state).position[0] for name in ("can", "cart")]
    np.testing.assert_allclose(rolled, along / 2 * np.array([2 / 3, 2.8 / 3.2]), rtol=0.03)
