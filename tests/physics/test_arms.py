"""Arms against MuJoCo and against Coulomb's law."""

from pathlib import Path

import numpy as np
import pytest
from judging import assert_converged, assert_near

import cubicsim as cs
from examples import pick_up

mujoco = pytest.importorskip("mujoco")

ARM = Path(cs.__file__).parent / "robots" / "arm.urdf"
JOINTS = ("turn", "shoulder", "swivel", "elbow", "twist", "wrist", "roll")
START = np.array([10, 25, -20, 30, 15, -20, 5.0])


def hanging_arm(folder, servos: bool, armature: float):
    """The built-in arm as MJCF, upside down and without limits or contacts."""
    spec = mujoco.MjSpec.from_file(str(ARM))
    spec.compiler.fusestatic = False
    spec.body("base").quat = 0, 1, 0, 0
    spec.delete(spec.equalities[0])
    for joint in spec.joints:
        joint.limited, joint.armature = mujoco.mjtLimited.mjLIMITED_FALSE, armature
        if joint.name not in JOINTS:
            spec.delete(joint)
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    spec.compiler.discardvisual = False
    for name in JOINTS if servos else ():
        spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(kp=60, kv=2)
    spec.compile()
    (folder / "arm.xml").write_text(spec.to_xml())
    return folder / "arm.xml"


@pytest.mark.parametrize(("servos", "armature"), [(False, 0), (False, 0.05), (True, 0.05)])
def test_a_seven_joint_arm_moves_as_in_mujoco(tmp_path, servos, armature):
    file, dt, targets = (
        hanging_arm(tmp_path, servos, armature),
        1e-3,
        START + np.array([40, -50, 60, 45, -70, 50, 90]),
    )
    scene = cs.Scene(dt=dt, duration=1.0, integrator="bdf2")
    scene.add_robot("arm", file, joints=dict(zip(JOINTS, START, strict=True)))
    controls = {f"arm/{name}": target for name, target in zip(JOINTS, targets, strict=True) if servos}
    run = cs.simulate(scene, controls=controls)
    assert_converged(run)

    reference = mujoco.MjModel.from_xml_path(str(file))
    reference.opt.timestep, reference.opt.integrator = dt, mujoco.mjtIntegrator.mjINT_RK4
    data, angles = mujoco.MjData(reference), []
    data.qpos, data.ctrl = np.radians(START), np.radians(targets)[: reference.nu]
    for _ in range(1000):
        mujoco.mj_step(reference, data)
        angles.append(np.degrees(data.qpos))
    assert np.ptp(angles, axis=0).max() > 45
    assert_near("degrees off", abs(run.joint_positions[1:, :7] - angles).max(), 0, abs=1)


@pytest.mark.parametrize(("squeeze", "height"), [(1.05, pick_up.LIFT), (0.95, 0)])
def test_the_arm_lifts_a_soft_block_only_with_the_force_that_coulomb_asks_for(squeeze, height):
    run, lifted = pick_up.pick("block", squeeze=squeeze, duration=3.5)
    assert_converged(run)
    assert_near("lifted", lifted, height, abs=3e-3)
    pressed = run.body("arm/left_finger").contact_force[150, 1]
    assert_near("a finger's force", pressed, squeeze * pick_up.WEIGHT / (2 * pick_up.MU), rel=0.01)


def test_the_arm_pinches_a_cloth_off_the_floor():
    run, lowest = pick_up.pick("cloth", place=(0.42, -0.1))
    assert lowest > 0.03 and run.stats["converged"].all()
