"""URDF and MJCF, read into bodies and joints. Nothing here steps."""

import numpy as np
import pytest
import trimesh

import cubicsim as cs

mujoco = pytest.importorskip("mujoco")

URDF = """<?xml version="1.0"?>
<robot name="two">
  <link name="base"><collision><geometry><box size="0.2 0.2 0.1"/></geometry></collision></link>
  <link name="upper">
    <inertial>
      <origin xyz="0.01 0 0.2" rpy="0.3 0.2 0.1"/>
      <mass value="2"/>
      <inertia ixx="0.03" iyy="0.035" izz="0.01" ixy="0.001" ixz="0" iyz="0.002"/>
    </inertial>
    <visual><geometry><mesh filename="absent.dae"/></geometry></visual>
    <collision>
      <origin xyz="0 0 0.2"/>
      <geometry><mesh filename="package://two/meshes/bar.stl" scale="0.001 0.001 0.002"/></geometry>
    </collision>
  </link>
  <link name="lower">
    <inertial><mass value="1"/><inertia ixx="1e-3" iyy="1e-3" izz="1e-3" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.05"/></geometry></collision>
  </link>
  <link name="tool">
    <inertial><mass value="0.5"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper"/><origin xyz="0 0 0.05" rpy="0 0 0.5"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="2" effort="30" velocity="2"/><dynamics damping="0.7" friction="0.2"/>
  </joint>
  <joint name="slide" type="prismatic">
    <parent link="upper"/><child link="lower"/><origin xyz="0 0 0.4"/><axis xyz="0 0.6 0.8"/>
    <limit lower="0" upper="0.3" effort="100" velocity="1"/>
  </joint>
  <joint name="mount" type="fixed"><parent link="lower"/><child link="tool"/><origin xyz="0.09 0 0"/></joint>
  <gazebo/>
</robot>
"""

MJCF = """<mujoco>
  <default><joint damping="0.1" armature="0.02"/><geom type="capsule" size="0.02"/></default>
  <worldbody>
    <body name="trunk" pos="0 0 1">
      <freejoint/><geom type="box" size="0.1 0.05 0.03" friction="0.7"/>
      <body name="thigh" pos="0.1 0 0" euler="10 0 0">
        <joint name="out" axis="1 0 0" range="-30 30"/>
        <joint name="hip" axis="0 1 0" pos="0 0 0.01" ref="20"/>
        <geom fromto="0 0 0 0 0 -0.2"/>
        <body name="shin" pos="0 0 -0.2">
          <joint name="knee" axis="0 1 0"/><geom fromto="0 0 0 0 0 -0.2"/><site name="foot" pos="0 0 -0.2"/>
        </body>
      </body>
    </body>
  </worldbody>
  <tendon><fixed name="both"><joint joint="hip" coef="1"/><joint joint="knee" coef="-0.5"/></fixed></tendon>
  <equality><joint joint1="knee" joint2="hip" polycoef="0 -2 0 0 0"/></equality>
  <actuator>
    <motor joint="out" gear="5" ctrlrange="-2 2"/>
    <position tendon="both" kp="10" kv="1" forcerange="-3 3"/>
    <general name="jet" site="foot" gear="0 0 1 0 0 0"/>
  </actuator>
  <sensor><jointpos joint="knee"/></sensor>
  <keyframe><key name="bent" qpos="0 0 2 1 0 0 0 0.1 0.5 -0.301868"/></keyframe>
</mujoco>
"""

LINKAGE = """<mujoco><default><geom size="0.005" type="capsule"/><joint axis="0 1 0"/></default><worldbody>
  <body name="crank"><joint name="in"/><geom fromto="0 0 0 0 0 0.1"/>
    <body name="coupler" pos="0 0 0.1"><joint name="a"/><geom fromto="0 0 0 0.2 0 0"/></body></body>
  <body name="rocker" pos="0.2 0 0"><joint name="b"/><geom fromto="0 0 0 0 0 0.1"/></body></worldbody>
  <equality><connect body1="coupler" body2="rocker" anchor="0.2 0 0"/></equality>
  <contact><exclude body1="coupler" body2="rocker"/></contact>
  <actuator><position joint="in" kp="5"/></actuator></mujoco>"""


@pytest.fixture
def folder(tmp_path):
    for name in ("urdf", "meshes"):
        (tmp_path / "two" / name).mkdir(parents=True)
    trimesh.creation.box((40, 40, 200)).export(tmp_path / "two/meshes/bar.stl")
    return tmp_path / "two" / "urdf"


def robot(folder, text, name="two.urdf", **keys):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    scene = cs.Scene()
    scene.add_robot("r", folder / name, **keys)
    return scene


def parts(scene):
    description = scene._describe()
    return {each.name[2:]: each for each in (*description.bodies, *description.joints)}


def inertia_of(body):
    mass, spread = body.density * body.inertia.volume, body.inertia.spread
    return mass, body.inertia.centre, mass * (np.trace(spread) * np.eye(3) - spread)


def test_a_urdfs_links_lie_and_weigh_as_in_mujoco(folder):
    scene = robot(folder, URDF, joints={"shoulder": 40, "slide": 0.1})
    spec = mujoco.MjSpec.from_string(URDF.replace("package://two", str(folder.parent)))
    spec.compiler.fusestatic = False
    data = mujoco.MjData(reference := spec.compile())
    data.qpos = np.radians(40), 0.1
    mujoco.mj_forward(reference, data)
    model, state = scene.build()
    for name in ("base", "upper", "lower", "tool"):
        pose = model.body(f"r/{name}").pose(state)
        np.testing.assert_allclose(pose.position, data.body(name).xpos, atol=1e-9)
        np.testing.assert_allclose(pose.rotation.ravel(), data.body(name).xmat, atol=1e-9)
    mass, centre, inertia = inertia_of(parts(scene)["upper"])
    axes = data.body("upper").ximat.reshape(3, 3)
    np.testing.assert_allclose([mass, *centre], [2, *data.body("upper").xipos], atol=1e-9)
    np.testing.assert_allclose(inertia, axes * reference.body("upper").inertia @ axes.T, atol=1e-7)
    mass, centre, _ = inertia_of(parts(scene)["lower"])  # it carries the tool, which has no shape
    np.testing.assert_allclose([mass, *centre], [1.5, *data.body("lower").subtree_com], atol=1e-9)
    assert model.joint("r/shoulder").position(state) == pytest.approx(40)


def test_a_urdfs_joints_meshes_and_what_is_left_out(folder):
    scene = robot(folder, URDF, hold=True, joints={"slide": 0.2})
    found = parts(scene)
    np.testing.assert_allclose(np.ptp(found["upper"].mesh.points[:, 2]), 0.4, rtol=1e-6)
    shoulder = found["shoulder"]
    assert (shoulder.limits, shoulder.damping, shoulder.friction) == ((-1, 2), 0.7, 0.2)
    assert (shoulder.motor.max_force, shoulder.motor.max_speed, found["slide"].motor.target) == (30, 2, 0.2)
    assert (
        found["base"].kind == "collider" and parts(robot(folder, URDF, fixed=False))["base"].kind == "rigid"
    )
    notes = " ".join(scene._inspect().notes)
    assert "1 <gazebo>" in notes and "<visual> in <link name='upper'> is left out" in notes


def test_scale_placement_and_motors_of_ones_own(folder):
    motors = {"s*": {"stiffness": 50}, "slide": {"speed": 0.1}}
    scene = robot(folder, URDF, scale=2, position=(1, 0, 0), rotation=(0, 180, 0), motors=motors)
    found, (model, state) = parts(scene), scene.build()
    np.testing.assert_allclose(model.body("r/lower").pose(state).position, (1, 0, -0.9), atol=1e-9)
    mass, _, inertia = inertia_of(found["upper"])
    np.testing.assert_allclose([mass, np.trace(inertia)], [16, 32 * 0.075])
    assert (found["shoulder"].motor.stiffness, found["shoulder"].motor.max_force) == (50, 30)
    assert (found["slide"].motor.speed, *found["slide"].limits) == pytest.approx((0.1, 0, 0.6))


@pytest.mark.parametrize("text", [URDF, MJCF])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_alike_however_it_was_saved(folder, text, encoding):
    saved = ("\n" + text.replace("\n", "<!-- é -->\r\n")).encode(encoding)
    clean, other = (robot(folder, each, "robot.XML").build()[1] for each in (text, saved))
    np.testing.assert_array_equal(clean.positions, other.positions)


def test_a_scene_file_finds_its_robot_and_a_package_elsewhere(folder, tmp_path):
    (tmp_path / "arm.urdf").write_text(URDF.replace("two/meshes", "parts"))
    (tmp_path / "scene.toml").write_text(
        '[[robots]]\nname = "r"\nfile = ".\\arm.urdf"\njoints = { shoulder = 10 }\n'
        'packages = { parts = "two/meshes" }'
    )
    model, state = cs.load_scene(tmp_path / "scene.toml", **{"robots.r.joints.shoulder": 25}).build()
    assert model.joint("r/shoulder").position(state) == pytest.approx(25)


def test_links_that_overlap_at_the_start_never_collide_and_others_do(folder):
    scene = robot(folder, URDF.replace('xyz="0 0 0.4"', 'xyz="0 0 0.02"'))
    assert scene.intersections(scene.build()[1]) == []
    assert "never collide: 'r/base' and 'r/lower'" in " ".join(scene._inspect().notes)
    scene = robot(folder, URDF.replace('upper="2"', 'upper="4"').replace('"0 0 0.4"', '"0 0 0.14"'))
    model, state = scene.build()
    assert scene.intersections(state) == []
    (found,) = scene.intersections(model.place(state, joints={"r/shoulder": 180}))
    assert "'r/base' and 'r/lower' intersect" in found


def test_mjcf_poses_gears_and_actuators(folder):
    scene = robot(folder, MJCF, "leg.xml", keyframe="bent")
    data = mujoco.MjData(reference := mujoco.MjModel.from_xml_string(MJCF))
    data.qpos = reference.key_qpos[0]
    mujoco.mj_forward(reference, data)
    found, (model, state) = parts(scene), scene.build()
    np.testing.assert_allclose(model.body("r/foot").pose(state).position, data.site("foot").xpos, atol=1e-6)
    np.testing.assert_allclose(inertia_of(found["shin"])[0], reference.body("shin").mass)
    assert (found["out"].motor.force, found["out"].motor.max_force, found["out"].armature) == (0, 10, 0.02)
    hip = found["hip"].motor  # the tendon is twice as long as the hip's angle
    assert (hip.target, hip.stiffness, hip.damping, hip.max_force) == (0.5, 40, 4, 6)
    assert (found["knee"].mimic.joint, found["knee"].mimic.multiplier) == ("r/hip", -2)
    assert found["out-link"].ghost and (found["trunk"].friction, found["shin"].friction) == (0.7, None)
    notes = " ".join(scene._inspect().notes)
    assert (
        "'jet' is left out" in notes
        and "sensors (1)" in notes
        and "'out-link' moves and has no mass" in notes
    )
    assert parts(robot(folder, MJCF, "leg.xml", fixed=True))["trunk"].kind == "collider"


def test_a_linkages_other_joints_close_its_loop(folder):
    found = parts(robot(folder, LINKAGE, "four.xml", joints={"in": 30}, hold=True))
    np.testing.assert_allclose(np.degrees([found["a"].start, found["b"].start]), [-30, 30], atol=1e-4)
    assert found["in"].motor and not found["a"].motor
    with pytest.raises(cs.SceneError, match=r"four\.xml: <connect .* m open"):
        robot(folder, LINKAGE, "four.xml", joints={"in": 30, "b": -30}).build()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", r"line \d+: it is not valid XML"),
        ('<child link="lower"/>', '<child link="lowr"/>', r"<child> in <joint name='slide'>.*'lower'"),
        ('<child link="lower"/>', "", r"<joint name='slide'>: it has no <child"),
        ('<child link="tool"/>', '<child link="upper"/>', "'upper' is already the child of 'shoulder'"),
        ('<parent link="base"/>', '<parent link="tool"/>', "closes a cycle"),
        ("<gazebo/>", '<link name="loose"/>', r"<link name='loose'>: no joint ties it"),
        ('name="tool"', 'name="lower"', "an earlier link has that name"),
        ('"prismatic"', '"prismtic"', r"<joint name='slide'>.*'prismatic'"),
        ('value="2"', 'value="-2"', r"line 7, <mass> in <link name='upper'>.*negative"),
        ('value="2"', 'value="nan"', "<mass> in <link name='upper'>"),
        ('value="2"', 'value="2,5"', "decimal point"),
        ('<mass value="2"/>', "", r"<inertial> in <link name='upper'>.*mass"),
        ('ixx="0.03"', 'ixx="-0.03"', "<inertia> in <link name='upper'>"),
        ('"0 0 0.4"', '"0 0.4"', "<origin> in <joint name='slide'>"),
        ('"0 1 0"', '"0 0 0"', "<joint name='shoulder'>: its axis has no length"),
        ('lower="-1"', 'lower="3"', "lower limit, 3, is above"),
        ('radius="0.05"', 'radius="0"', "<sphere> in <link name='lower'>.*positive"),
        ("<sphere", "<cone", "<geometry> in <link name='lower'>.*<cone>"),
        ("bar.stl", "rod.stl", r"<mesh> in <link name='upper'>.*rod\.stl.*packages"),
        ("package://two/meshes/bar.stl", "two.urdf", "<mesh> in <link name='upper'>.*known mesh format"),
        ('radius="0.05"', 'radius="${r}"', "xacro"),
        ("<dynamics", '<mimic joint="elbow"/><dynamics', "<mimic> in <joint name='shoulder'>.*'elbow'"),
        ("<dynamics", '<mimic joint="shoulder"/><dynamics', "cycle"),
    ],
)
def test_a_broken_urdf_is_refused_with_the_file_the_element_and_the_cause(folder, old, new, message):
    with pytest.raises(cs.SceneError, match=rf"robots\.r: .*two\.urdf: .*{message}"):
        robot(folder, URDF.replace(old, new, 1)).build()


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (MJCF.replace('range="-30 30"', 'rnage="-30 30"'), {}, "line 7, <joint name='out'>.*rnage"),
        (MJCF.replace('joint="out"', 'joint="in"'), {}, "'in'"),
        (MJCF.replace("<default>", '<asset><mesh file="gone.stl"/></asset><default>'), {}, r"gone\.stl"),
        (MJCF, {"keyframe": "bend"}, "no keyframe 'bend'.*'bent'"),
        (MJCF, {"joints": {"out": 45}}, "joints.out: 45 is outside its limits, -30 to 30"),
        (MJCF, {"joints": {"kne": 5}}, "'kne'.*'knee'"),
        (MJCF, {"joints": {"knee": 5, "hip": 5}}, "does not agree"),
        (MJCF, {"motors": {"ankle": {"force": 1}}}, "no hinge or slider 'ankle'"),
        ("<sdf/>", {}, "starts with <robot>"),
        ("", {}, "empty|not valid XML"),
    ],
)
def test_a_broken_mjcf_or_a_wrong_key_is_refused(folder, text, keys, message, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(cs.SceneError, match=rf"leg\.xml: .*({message})"):
        robot(folder, text, "leg.xml", **keys).build()
    assert [path.name for path in folder.iterdir()] == ["leg.xml"]


@pytest.mark.parametrize("name", ["whole.xml", "whole.mjcf"])
def test_includes_are_found_beside_the_file_and_blamed_for_their_faults(folder, name):
    whole = '<mujoco>\n<include file="leg.xml"/></mujoco>'
    (folder / "leg.xml").write_text(MJCF)
    assert "shin" in parts(robot(folder, whole, name))
    (folder / "leg.xml").write_text(MJCF.replace("range=", "rnage=", 1))
    with pytest.raises(cs.SceneError, match="rnage"):
        robot(folder, whole, name).build()


def test_check_takes_a_robot_file(folder, cli):
    (folder / "two.urdf").write_text("<!-- licence -->\n" + URDF.replace('effort="30"', 'effort="inf"'))
    outcome = cli("check", folder / "two.urdf")
    assert outcome.status == 0 and "<gazebo>" in outcome.err


def test_a_link_has_its_materials_color(folder):
    text = URDF.replace("</visual>", '<material name="red"/></visual>').replace(
        "<gazebo/>", '<material name="red"><color rgba="1 0 0.25 1"/></material>'
    )
    found = parts(robot(folder, text))
    assert (found["upper"].color, found["lower"].color) == ((1, 0, 0.25), None)
