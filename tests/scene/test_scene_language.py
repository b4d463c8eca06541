"""What each key means, against values worked out by hand."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from cubicsim.description.description import Motor, Settings
from cubicsim.mesh.topology import signed_volumes
from cubicsim.scene.scripts import plane_at
from cubicsim.store.encoding import first_difference

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1.toml"
TRIANGLE = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


def only_body(kind, mesh=None, **keys):
    scene = cs.Scene()
    scene.add_body("it", kind, mesh, **keys)
    return scene._describe().bodies[0]


def test_the_scene_file_of_format_1_keeps_its_meaning():
    scene = cs.load_scene(FORMAT_1)._describe()
    assert scene.settings == Settings(
        0.005, 0.04, 2, (0, 0, -10), "bdf2", 1e-4, 50, False, "float64", "log", 2e-3, 0.4
    )
    block, ball, cloth, cord, arm, flap, wall = scene.bodies
    assert_allclose(block.mesh.points.max(axis=0), [2.1, 0.3, 0.2])
    assert (block.velocity, block.force) == ((1, 0, 0), (0, 1, 0))
    assert (block.density, block.stiffness, block.damping) == (500, 1e4, 0.01)
    assert (ball.young, ball.poisson, len(ball.mesh.triangles)) == (1e5, 0.4, 20)
    assert (cloth.thickness, cloth.strain_limit, cloth.self_contact, cord.radius) == (5e-4, 0.05, False, 0.01)
    assert not len(arm.mesh.tets)
    assert_allclose(flap.rest_points, TRIANGLE + np.array([5, 0, 0]))
    assert_array_equal(wall.script.times, [0, 1])
    assert_allclose(plane_at(scene.planes[0], 0.5), [[0, 0, -0.95], [0, 0, 1]])
    hem = scene.pins[0]
    assert (hem.vertices.tolist(), hem.until) == ([2, 5, 8], 1.5)
    assert_allclose(hem.script.rotations[:, 2], [0, 0, 4 * np.pi])
    assert_allclose(hem.script.pivots, [[0, 0, 1]] * 3)
    assert [(pair.friction, pair.collide) for pair in scene.pairs] == [(0.8, True), (None, False)]
    assert scene.stitches[0].vertices.tolist() == [[3, 0]]
    (joint,) = scene.joints
    assert (joint.axis, joint.motor) == ((0, 1, 0), Motor(speed=np.pi, max_force=10))
    assert_allclose(joint.limits, [-np.pi / 2, np.pi / 4])


def test_python_and_a_file_give_the_same_scene(tmp_path):
    (tmp_path / "a.toml").write_text(
        'simulation.dt = 0.02\ncontact.friction = 0.5\n[[bodies]]\nname = "b"\nkind = "solid"\n'
        "box = { size = [1, 2, 3], cells = [1, 2, 1] }\nspin = [0, 90, 0]\n"
        '[[pins]]\nbody = "b"\nvertices = [1, 0]\nmotion = [{ time = 1, translate = [0, 0, 1] }]'
    )
    scene = cs.Scene(dt=np.float64(0.02), friction=0.5)
    scene.add_solid("b", cs.shapes.box((1, 2, 3), (1, 2, 1)), spin=np.array([0, 90, 0]))
    scene.add_pin("b", vertices=np.array([1, 0]), motion=[{"time": 1, "translate": np.array([0, 0, 1])}])
    assert first_difference(scene._describe(), cs.load_scene(tmp_path / "a.toml")._describe()) is None


def test_scale_comes_first_then_turns_about_fixed_x_y_z_then_position():
    mesh = cs.Mesh(np.eye(3), [[0, 1, 2]])
    body = only_body("shell", mesh, scale=(2, 3, 4), rotation=(90, 0, 90), position=(10, 0, 0))
    assert_array_equal(body.mesh.points, [[10, 2, 0], [10, 0, 3], [14, 0, 0]])


def test_a_plane_is_placed_like_a_mesh_that_lies_in_it():
    keys = {"scale": (1, 2, 5), "rotation": (10, 20, 30), "position": (1, 2, 3)}
    scene = cs.Scene()
    scene.add_collider("plane", plane={"normal": (1, 1, 1)}, **keys)
    scene.add_collider("mesh", cs.Mesh(np.eye(3) - 1 / 3, [[0, 1, 2]]), **keys)
    (plane,), (body,) = scene._describe().planes, scene._describe().bodies
    assert_allclose((body.mesh.points - plane.point) @ plane.normal, 0, atol=1e-14)


def test_a_box_keeps_its_cells_and_a_surface_kind_drops_the_interior():
    assert len(only_body("springs", box={"cells": 2}, rotation=(1, 2, 3)).mesh._cells) == 8
    for kind in ("shell", "rigid", "collider"):
        mesh = only_body(kind, box={"cells": 2}).mesh
        assert (len(mesh.points), len(mesh.tets)) == (26, 0)


def test_pins_count_vertices_as_the_given_mesh_does():
    box = cs.shapes.box(cells=2)
    scene = cs.Scene()
    scene.add_shell("box", box)
    scene.add_pin("box", vertices=[26, 14])
    described = scene._describe()
    assert_array_equal(described.bodies[0].mesh.points[described.pins[0].vertices], box.points[[26, 14]])


def test_a_body_may_start_inside_out_from_its_rest_mesh():
    box = cs.shapes.box()
    body = only_body(
        "solid", cs.Mesh(box.points * [1, 1, -1], tets=box.tets), rest_mesh=box, position=(1, 0, 0)
    )
    assert (signed_volumes(body.rest_points, body.mesh.tets) > 0).all()
    assert (signed_volumes(body.mesh.points, body.mesh.tets) < 0).all()


def test_filling_carries_the_interior_to_the_starting_shape():
    pytest.importorskip("tetgen")
    rest = only_body("shell", sphere={"subdivisions": 2}).mesh
    body = only_body("solid", cs.Mesh(rest.points * [1, 2, 0.5], rest.triangles), rest_mesh=rest)
    assert len(body.rest_points) > len(rest.points)
    assert_allclose(body.mesh.points, body.rest_points * [1, 2, 0.5], atol=1e-9)


def test_still_pins_may_overlap_at_corners():
    scene = cs.Scene()
    scene.add_shell("mat", sheet={"cells": 2})
    scene.add_pin("mat", inside=[[-1, -1, -1], [-0.5, 1, 1]])
    scene.add_pin("mat", inside=[[1, -0.5, 1], [-1, -np.inf, -1]])
    assert [pin.vertices.tolist() for pin in scene._describe().pins] == [[0, 1, 2], [3, 6]]


def test_frames_from_files_are_sorted_by_number_and_placed(tmp_path):
    for number in (0, 2, 10):
        (tmp_path / f"walk{number}.obj").write_text(f"v 0 0 {number}\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    frames = {"times": [0, 1, 2], "meshes": tmp_path / "walk*.obj"}
    body = only_body("collider", tmp_path / "walk0.obj", scale=0.1, position=(0, 0, 1), frames=frames)
    assert_allclose(body.script.positions[:, 0, 2], [1, 1.2, 2])


def test_a_pins_positions_are_in_the_world_for_it_or_for_the_whole_body():
    start = TRIANGLE + 5
    for positions in (start[[2, 0]] + 1, start + 1):
        scene = cs.Scene()
        scene.add_shell("it", cs.Mesh(TRIANGLE, [[0, 1, 2]]), position=(5, 5, 5))
        scene.add_pin("it", vertices=[2, 0], frames={"times": [1], "positions": [positions]})
        assert_allclose(scene._describe().pins[0].script.positions, [start[[2, 0]], start[[2, 0]] + 1])


def test_editing_a_mesh_after_adding_it_changes_nothing():
    scene, box = cs.Scene(), cs.shapes.box()
    scene.add_solid("box", box)
    box.points *= 2
    assert scene._describe().bodies[0].mesh.points.max() == 0.5


def test_dotted_paths_reach_every_part():
    values = {
        "simulation.gravity.2": -1,
        "bodies.block.box.cells": 2,
        "bodies.ball.box": {"size": 0.1},
        "pins.hem.motion.0.translate": [0, 0, 3],
        "pairs.0.friction": "0.1",
        "joints.elbow.motor.max_force": 7,
    }
    scene = cs.load_scene(FORMAT_1, **values)._describe()
    assert scene.settings.gravity == (0, 0, -1)
    assert [len(body.mesh.points) for body in scene.bodies[:2]] == [27, 8]
    assert scene.pins[0].script.translations[1, 2] == 3
    assert (scene.pairs[0].friction, scene.joints[0].motor.max_force) == (0.1, 7)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("simulaton.dt", 1, "Did you mean 'simulation'"),
        ("simulation.dtt", 1, "Did you mean 'dt'"),
        ("simulation.dt", 0, "simulation.dt must be positive"),
        ("simulation.dt", float("nan"), "must be finite"),
        ("simulation.dt", True, "must be a number"),
        ("simulation.dt", "0,01", "decimal point"),
        ("simulation.dt", 1e-15, "steps, and the limit"),
        ("simulation.duration", 1e6, "stored frames"),
        ("simulation.gravity", 9.81, "a list of 3"),
        ("simulation.integrator", "bdf", "Did you mean 'bdf2'"),
        ("dt", 1, "Did you mean 'simulation.dt'"),
        ("bodies.blok.young", 1, "Did you mean 'block'"),
        ("bodies.block", 1, "name one of its keys"),
        ("bodies.block.yung", 1, "Did you mean 'young'"),
        ("bodies.block.young", -1, "bodies.block.young must be positive"),
        ("bodies.block.young", 1e300, "at most"),
        ("bodies.block.name", "ball", "used twice"),
        ("bodies.block.name", "world", "fixed side"),
        ("bodies.block.name", "a\x1b[2J", "control characters"),
        ("bodies.block.box.cells", 1.5, "whole number"),
        ("bodies.block.box.cells", 100_000, "more than the limit"),
        ("bodies.block.position", [1e12, 0, 0], "lost in rounding"),
        ("bodies.block.thickness", 0.1, "applies only to"),
        ("bodies.block.strain_limit", 0.1, "only to shell, rod"),
        ("bodies.block.mesh", "missing.obj", "bodies.block.mesh: .*missing.obj"),
        ("bodies.block.plane", {}, "must be 'collider'"),
        ("bodies.ball.poisson", 0.5, "below 0.5"),
        ("bodies.ball.kind", "rod", "needs line elements"),
        ("bodies.ball.sheet", {}, "closed surface"),
        ("bodies.cloth.thickness", 0, "must be positive"),
        ("bodies.flap.rest_mesh", np.zeros((4, 3)), "has 4 vertices"),
        ("bodies.floor.velocity", [1, 0, 0], "Give it a motion"),
        ("bodies.floor.plane.normal", [0, 0, 0], "direction"),
        ("bodies.floor.motion.0.time", 0, "time 0 cannot move"),
        ("bodies.wall.frames.times", [1, 2], "2 times for 1 frames"),
        ("bodies.wall.frames.meshes", "*.ply", "no file matches"),
        ("bodies.wall.frames", {"times": [0], "positions": [TRIANGLE]}, "7 m from where the body starts"),
        ("pins.hem.body", "arm", "with a joint"),
        ("pins.hem.inside", [[5, 5, 5], [6, 6, 6]], r"holds no vertex .* \[-0.5, -0.5, 0\]"),
        ("pins.hem.vertices", [0], "either inside or vertices"),
        ("pins.hem.motion.1.time", 1, "times must rise"),
        ("pins.1.vertices", [3], "0 to 2, and no 3"),
        ("pins.1.vertices", [-1], "counted from 0"),
        ("pins.1.body", "cloth", "both hold vertex 2"),
        ("pairs.1.bodies", ["floor", "cloth"], "given 2 times"),
        ("stitches.0.vertices", [1, 2], "pairs of vertex numbers"),
        ("joints.elbow.bodies", ["ball", "world"], "'ball' is not rigid"),
        ("joints.elbow.bodies", ["arm", "wrld"], "Did you mean 'world'"),
        ("joints.elbow.kind", "ball", "only to a hinge or a slider"),
        ("joints.elbow.limits", [10, 20], "0 between"),
        ("joints.elbow.motor.target", 1, "either a speed or a target"),
    ],
)
def test_a_bad_value_is_refused_with_its_place_and_cause(path, value, message):
    with pytest.raises(cs.SceneError, match=message):
        cs.load_scene(FORMAT_1, **{path: value})


def test_bodies_that_pass_the_limit_together_are_refused_before_any_is_made(monkeypatch):
    monkeypatch.delattr(cs.shapes, "box")
    scene = cs.Scene()
    for name in "abc":
        scene.add_solid(name, box={"cells": 200})
    with pytest.raises(cs.SceneError, match=r"up to bodies\.c: 24,361,803 vertices"):
        scene.build()


@pytest.mark.parametrize("capacity", [-1, 2.5, "many", 10**12])
def test_a_bad_capacity_is_refused(capacity):
    with pytest.raises(cs.SceneError, match="capacity must be"):
        cs.load_scene("slope").build(capacity=capacity)
