"""What a robot file says of contact, inertia, names and looks, against MuJoCo. Nothing here steps."""

import json
import re
from itertools import combinations

import numpy as np
import pytest
import trimesh

import cubicsim as cs
from cubicsim.description.surface import Surface
from cubicsim.store.encoding import decode, encode

mujoco = pytest.importorskip("mujoco")

from cubicsim.robots import unread  # noqa: E402

FLOOR = '<geom name="floor" type="plane" size="1 1 .1" {}/>'
CUBE = '<body name="cube" pos="0 0 1"><freejoint/><geom type="box" size=".05 .05 .05" {}/></body>'
ARM = '<body name="arm" pos="0 1 1"><joint name="j" axis="0 1 0" {}/><geom size=".05" pos=".3 0 0"/></body>'
URDF = """<robot name="r"><link name="base"/><link name="a">
  <inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
  <collision><geometry><box size=".1 .1 .1"/></geometry></collision></link>
  <joint name="j" type="revolute"><parent link="base"/><child link="a"/><limit lower="-1" upper="1"/></joint>
</robot>"""


def mjcf(world, rest=""):
    return f"<mujoco>{rest}<worldbody>{world}</worldbody></mujoco>"


class Loaded:
    def __init__(self, folder, text, scene=None, **keys):
        (folder / "r.xml").write_text(text)
        self.scene = scene or cs.Scene()
        self.scene.add_robot("r", folder / "r.xml", **keys)
        found = self.scene._draft()
        self.description, self.notes = found.description, " ".join(found.notes)
        self.bodies = {each.name[2:]: each for each in (*self.description.bodies, *self.description.planes)}
        self.joints = {each.name[2:]: each for each in self.description.joints}

    def friction(self, *names):
        """None if they do not collide."""
        surface, full = Surface(self.description), [f"r/{name}" for name in names]
        if not surface.collides[surface.number_of[full[0]], surface.number_of[full[1]]]:
            return None
        stated = [pair.friction for pair in self.description.pairs if {*pair.bodies} == {*full}]
        stated = stated or [self.bodies[name].friction for name in names]
        return min((each for each in stated if each is not None), default=self.description.settings.friction)


def heap(seed):
    """A random tree of balls that all overlap each other and the floor."""
    rng, names = np.random.default_rng(seed), [f"b{k}" for k in range(8)]

    def keys():
        masks = f'contype="{rng.integers(1, 4)}" conaffinity="{rng.choice([0, 1, 2, 3])}"'
        rule = f'condim="{rng.choice([1, 3, 3])}" priority="{rng.choice([0, 0, 1])}"'
        return f"{masks} {rule} " + f'friction="{rng.uniform(0.1, 2):.2f}"' * (rng.random() < 0.7)

    world, depth = FLOOR.format(keys()), 0
    for name in names:
        closed = rng.integers(depth + 1) * (rng.random() < 0.5)
        joint = rng.choice(["<joint/>", "<joint/>", "", "<freejoint/>" if closed == depth else "<joint/>"])
        place = " ".join(f"{each:.3f}" for each in rng.uniform(-0.01, 0.01, 3))
        world += "</body>" * closed + f'<body name="{name}" pos="{place}">{joint}'
        world, depth = world + f'<geom name="{name}" size=".1" {keys()}/>', depth - closed + 1
    a, b, c, d = rng.permutation(names)[:4]
    contact = f'<exclude body1="{a}" body2="{b}"/><exclude body1="world" body2="{c}"/>'
    contact += f'<pair geom1="{d}" geom2="{rng.choice([c, "floor"])}" friction="0.05 0.05"/>'
    flag = f'<flag filterparent="{"disable" if seed % 4 == 3 else "enable"}"/>'
    option = f'<option fricmix="{["max", "min", "geometric"][seed % 3]}">{flag}</option>'
    return mjcf(world + "</body>" * depth, f"{option}<contact>{contact}</contact>"), ["floor", *names]


@pytest.mark.parametrize("seed", range(12))
def test_the_pairs_that_collide_and_their_friction_are_mujocos(tmp_path, seed):
    text, names = heap(seed)
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    welds = model.body_weldid[model.geom_bodyid]
    wanted = {
        frozenset(names[each] for each in contact.geom): contact.friction[0] * (contact.dim > 1)
        for contact in data.contact
        if np.ptp(welds[contact.geom])
    }
    got = Loaded(tmp_path, text)
    found = {
        frozenset(pair): mu for pair in combinations(names, 2) if (mu := got.friction(*pair)) is not None
    }
    assert wanted and found == pytest.approx(wanted)


def stacked(folder, joint, depth, **settings):
    """Two cubes, of which the upper is so deep in the lower."""
    box = '<geom type="box" size=".05 .05 .05"/>'
    lower, upper = (
        f'<body name="lower"><joint/>{box}</body>',
        f'<body name="upper" pos=".01 .02 {0.1 - depth}">{joint}{box}</body>',
    )
    return Loaded(folder, mjcf(lower + upper), cs.Scene(**settings)).scene


@pytest.mark.parametrize(("depth", "collide"), [(-3e-4, True), (0, True), (1e-3, False)])
def test_a_trees_links_collide_unless_they_overlap_at_the_start(tmp_path, depth, collide):
    found = stacked(tmp_path, "<joint/>", depth)._inspect()
    assert not found.clashes and Surface(found.description).collides[0, 1] == collide
    assert ("never collide: 'r/lower' and 'r/upper'" in " ".join(found.notes)) != collide


def test_a_free_object_that_overlaps_is_refused_or_moved_clear(tmp_path):
    with pytest.raises(cs.SceneError, match=r"'r/lower' and 'r/upper' intersect.* at \[.*Move 'r/upper'"):
        stacked(tmp_path, "<freejoint/>", 0.01).build()
    found = stacked(tmp_path, "<freejoint/>", 0.01, separate=True)._inspect()
    assert not found.clashes and Surface(found.description).collides[0, 1]


def test_the_worlds_geoms_keep_their_own_friction(tmp_path):
    slabs = '<geom size=".1"/><geom name="ice" size=".1" pos="3 0 0" friction=".1"/>'
    got = Loaded(tmp_path, mjcf(slabs + CUBE.format('friction=".2"')))
    assert (got.friction("world", "cube"), got.friction("ice", "cube")) == (1, 0.2)


def test_a_scenes_own_keys_go_over_the_files_friction(tmp_path):
    text = mjcf(FLOOR.format("") + CUBE.format(""))
    assert Loaded(tmp_path, text).bodies["cube"].friction is None
    assert Loaded(tmp_path, mjcf(CUBE.format('friction="1"'))).bodies["cube"].friction == 1
    assert Loaded(tmp_path, text, friction=0.4).friction("floor", "cube") == 0.4
    for keys, wanted in (({"friction": 0.6}, 0.6), ({"restitution": 0.5}, 1)):
        scene = cs.Scene()
        scene.add_pair(("r/floor", "r/cube"), **keys)
        assert Loaded(tmp_path, text, scene).friction("floor", "cube") == wanted


@pytest.mark.parametrize(
    ("flag", "lost"),
    [
        ("contact", "contact"),
        ("limit", "limit"),
        ("equality", "equality"),
        ("actuation", "actuation"),
        ("spring", "spring"),
        ("damper", "damper"),
        ("frictionloss", "frictionloss"),
        ("gravity", "gravity"),
        ("clampctrl", "clampctrl"),
        ("constraint", "contact limit equality frictionloss"),
    ],
)
def test_a_flag_disables_what_it_names_and_no_more(tmp_path, flag, lost):
    arm = ARM.format('range="-9 9" damping="1" stiffness="2" frictionloss="3"')
    rest = '<actuator><motor joint="j" ctrlrange="-1 1"/></actuator><equality><weld body1="cube"/></equality>'
    text = mjcf(FLOOR.format("") + CUBE.format("") + arm, f'<option><flag {flag}="disable"/></option>{rest}')
    got = Loaded(tmp_path, text)
    joint = got.joints["j"]
    acts = {
        "contact": got.friction("floor", "cube"),
        "limit": joint.limits,
        "equality": "weld0" in got.joints,
        "actuation": joint.motor,
        "spring": joint.stiffness,
        "damper": joint.damping,
        "frictionloss": joint.friction,
        "gravity": 1 - got.bodies["arm"].lift,
        "clampctrl": not joint.motor or joint.motor.max_force == 1,
    }
    assert {name for name, value in acts.items() if not value} == {*lost.split()}


@pytest.mark.parametrize(
    ("joint", "rest"),
    [
        ('actuatorfrcrange="-1 50"', '<actuator><motor joint="j"/></actuator>'),
        ("", '<actuator><motor joint="j" gear="-3" ctrlrange="-1 2" forcerange="-5 1.5"/></actuator>'),
        (
            "",
            '<option actuatorgroupdisable="1"/><actuator><motor joint="j" ctrlrange="-2 2"/>'
            '<position joint="j" kp="500" group="1"/></actuator>',
        ),
        (
            "",
            '<tendon><fixed name="t" actuatorfrcrange="-1 3"><joint joint="j" coef="2"/></fixed></tendon>'
            '<actuator><motor tendon="t"/><motor tendon="t"/></actuator>',
        ),
    ],
)
def test_a_motors_range_of_force_is_mujocos(tmp_path, joint, rest):
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text := mjcf(ARM.format(joint), rest)))
    wanted = []
    for data.ctrl[:] in (-99, 99):
        mujoco.mj_forward(model, data)
        wanted.append(data.qfrc_actuator[0])
    motor = Loaded(tmp_path, text).joints["j"].motor
    assert not motor.stiffness and [*(motor.forces or (-motor.max_force, motor.max_force))] == sorted(wanted)


def test_a_weld_that_takes_no_torque_is_a_ball_joint_and_one_out_of_place_is_named(tmp_path):
    weld = '<equality><weld name="w" body1="cube" anchor="0 0 2" {}/></equality>'
    joint = Loaded(tmp_path, mjcf(CUBE.format(""), weld.format('torquescale="0"'))).joints["w"]
    assert (joint.kind, joint.point) == ("ball", (0, 0, 2))
    assert not Loaded(
        tmp_path, mjcf(CUBE.format("").replace("<body", '<body euler="9 20 3"'), weld.format(""))
    ).notes
    assert (
        "starting pose"
        in Loaded(tmp_path, mjcf(CUBE.format(""), weld.format('relpose="1 0 0 1 0 0 0"'))).notes
    )


def test_a_tendon_of_two_joints_that_an_equality_holds_is_a_gear(tmp_path):
    arms = ARM.format("") + ARM.format("").replace('"j"', '"k"').replace('"arm" pos="0', '"other" pos="2')
    rest = '<tendon><fixed name="t"><joint joint="j" coef="1"/><joint joint="k" coef="-.5"/></fixed></tendon>'
    mimic = (
        Loaded(tmp_path, mjcf(arms, rest + '<equality><tendon tendon1="t"/></equality>')).joints["k"].mimic
    )
    assert (mimic.joint, mimic.multiplier) == ("r/j", 2)


def schema():
    """MuJoCo's own attributes, each with the path of its element."""
    path = []
    for line in re.sub(r"\n {20,}", " ", mujoco.mj_printSchema(False, False)).splitlines():
        if found := re.match(r"( *)(?:\(world\))?(\w+) \(.\)(.*)", line):
            path = [*(each for each in path if each[0] < len(found[1])), (len(found[1]), found[2])]
            yield from (([tag for _, tag in path], key) for key in found[3].split())


def test_each_of_mujocos_attributes_is_accounted_for_or_named(tmp_path):
    known, named = set(), set()
    for path, key in schema():
        known.add((path[-1], key))
        text = "".join(f"<{tag}>" for tag in path[:-1]) + f'<{path[-1]} {key}="1"/>'
        (tmp_path / "one.xml").write_text(text + "".join(f"</{tag}>" for tag in path[-2::-1]))
        if unread.unread([unread.Document(tmp_path / "one.xml")]) == [f"{key} of <{path[-1]}>"]:
            named.add((path[-1], key))
        else:
            accounted = f"{unread.EVERYWHERE} {unread.ACCOUNTED.get(path[-1], '')}".split()
            assert key in accounted or {*path[1:]} & (unread.PASSED | unread.ACTUATORS) or len(path) == 1
    assert {(tag, key) for tag, keys in unread.ACCOUNTED.items() for key in keys.split()} <= known
    assert {("geom", "surfacevel"), ("geom", "margin"), ("option", "density"), ("key", "time")} <= named


def test_what_is_left_out_is_named_from_defaults_and_includes(tmp_path):
    (tmp_path / "more.xml").write_text('<mujoco><default><geom adhesion="3" margin="0"/></default></mujoco>')
    tendon = (
        '<tendon><fixed name="t" stiffness="1" frictionloss="2"><joint joint="j" coef="1"/></fixed></tendon>'
    )
    notes = Loaded(tmp_path, mjcf(ARM.format(""), f'<include file="more.xml"/>{tendon}')).notes
    assert "adhesion of <geom>" in notes and "frictionloss of <fixed>" in notes and "tendon 't'" in notes
    assert "margin" not in notes


def test_names_of_different_kinds_and_missing_names_do_not_clash(tmp_path):
    world = FLOOR.format("") + (
        '<body name="floor" pos="0 0 1"><joint name="joint2"/>'
        '<joint name="j" axis="1 0 0"/><geom size=".1"/></body>'
        '<body name="body3" pos="1 0 1"><joint/><geom size=".1"/></body>'
        '<body pos="2 0 1"><freejoint/><geom size=".1"/>'
        '<body name="joint2-link"><geom size=".1"/></body></body>'
    )
    got = Loaded(
        tmp_path, mjcf(world, '<equality><connect name="j" body1="body3" anchor="0 0 0"/></equality>')
    )
    assert {*got.bodies} == {"floor", "floor-2", "body3", "body3-2", "joint2-link", "joint2-link-2"}
    assert {"joint2", "joint2-2", "j", "j-2"} <= {*got.joints}


def test_inertias_that_are_off_by_rounding_or_a_token_links_load_with_a_note(tmp_path):
    rounded = URDF.replace('ixx="1" iyy="1" izz="1"', 'ixx="-1e-20" iyy="0" izz="0"')
    assert "moment of 'a'" in Loaded(tmp_path, rounded).notes
    token = """<link name="t"><inertial><mass value="1e-6"/>
      <inertia ixx="2e-8" iyy="2e-8" izz="3e-8" ixy="6e-8" ixz="0" iyz="0"/></inertial></link>
      <joint name="f" type="fixed"><parent link="a"/><child link="t"/></joint></robot>"""
    got = Loaded(tmp_path, URDF.replace("</robot>", token))
    assert "moment of 't'" in got.notes
    np.testing.assert_allclose(got.bodies["a"].inertia.spread, np.eye(3) / 2, atol=1e-5)


def test_equal_limits_lock_a_joint_and_absent_ones_are_named(tmp_path):
    locked = Loaded(tmp_path, URDF.replace('"-1" upper="1"', '"0.2" upper="0.2"'))
    assert locked.joints["j"].limits == (0.2, 0.2) and "ignored" not in locked.notes
    assert "'j' moves without limits" in Loaded(tmp_path, URDF.replace('lower="-1" upper="1"', "")).notes


def test_collada_has_its_unit_its_nodes_and_its_colours(tmp_path):
    collada = pytest.importorskip("collada")
    file, box = collada.Collada(), trimesh.creation.box((100, 200, 300))
    file.assetInfo.unitmeter, file.assetInfo.unitname = 0.001, "mm"
    file.effects.append(effect := collada.material.Effect("e", [], "phong", diffuse=(0.0, 0.5, 1.0, 1.0)))
    file.materials.append(material := collada.material.Material("m", "m", effect))
    source, inputs = collada.source.FloatSource("p", box.triangles.ravel(), "XYZ"), collada.source.InputList()
    inputs.addInput(0, "VERTEX", "#p")
    file.geometries.append(geometry := collada.geometry.Geometry(file, "g", "g", [source]))
    geometry.primitives.append(geometry.createTriangleSet(np.arange(36), inputs, "s"))
    shape = collada.scene.GeometryNode(geometry, [collada.scene.MaterialNode("s", material, [])])
    node = collada.scene.Node("n", [shape], [collada.scene.TranslateTransform(1000, 0, 0)])
    file.scenes.append(scene := collada.scene.Scene("all", [node]))
    file.scene = scene
    file.write(str(tmp_path / "m.dae"))
    mesh = '<geometry><mesh filename="m.dae"/></geometry>'
    text = re.sub("<collision>.*</collision>", f"<collision>{mesh}</collision><visual>{mesh}</visual>", URDF)
    body = Loaded(tmp_path, text).bodies["a"]
    np.testing.assert_allclose(
        np.sort(body.mesh.points, axis=0)[[0, -1]], [[0.95, -0.1, -0.15], [1.05, 0.1, 0.15]]
    )
    assert len(body.mesh.points) == 8 and body.color == (0, 0.5, 1)
    (tmp_path / "m.dae").write_text("<COLLADA")
    with pytest.raises(cs.SceneError, match=r"<mesh> in <link name='a'>.*m\.dae: it is not valid COLLADA"):
        Loaded(tmp_path, text)


def test_visual_shapes_ride_on_their_link_and_are_exported_in_their_colours(tmp_path):
    visuals = "".join(
        f'<visual><origin xyz="{x} 0 0"/><geometry><box size=".2 .2 .2"/></geometry>'
        f'<material name="m{x}"><color rgba="{rgb} 1"/></material></visual>'
        for x, rgb in ((1, "1 0 0"), (2, "0 0 1"))
    )
    text = URDF.replace("<collision>", visuals + "<collision>").replace("<limit", '<axis xyz="0 0 1"/><limit')
    got = Loaded(tmp_path, text.replace('"1"/></joint>', '"2"/></joint>'), cs.Scene(duration=0.01))
    body = decode(encode(got.description, looks=True)).bodies[0]
    model, state = got.scene.build()
    turned = model.place(state, joints={"r/j": 90})
    drawn = body.authored.follow(np.asarray(turned.positions))
    np.testing.assert_allclose(
        [drawn.min(axis=0), drawn.max(axis=0)], [[-0.1, 0.9, -0.1], [0.1, 2.1, 0.1]], atol=1e-5
    )
    cs.Recorder(got.scene, turned, tmp_path / "run").close()
    cs.export(tmp_path / "run", "gltf", tmp_path / "out.gltf")
    materials = json.loads((tmp_path / "out.gltf").read_text())["materials"]
    colors = [each["pbrMetallicRoughness"]["baseColorFactor"] for each in materials]
    assert sorted(colors) == [[0, 0, 1, 1], [1, 0, 0, 1]]
