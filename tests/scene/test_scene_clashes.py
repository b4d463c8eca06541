"""Bodies that start where they must not, and the moves that clear them."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import cubicsim as cs

CUBE = {"size": 0.1}


def two_cubes(position, kind="solid", size=0.1, **settings):
    scene = cs.Scene(**settings)
    scene.add_body("a", kind, box=CUBE)
    scene.add_rigid("b", box={"size": size}, position=position)
    return scene


def centres(scene):
    return np.array([body.mesh.points.mean(axis=0) for body in scene._describe().bodies])


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        (two_cubes((0, 0, 0.099)), r"'a' and 'b' (touch|intersect): .*Move 'b' by \[0, 0, 0.0019\d*\]"),
        (
            two_cubes((0.09, 0.01, 0.02)),
            r"'a' and 'b' intersect: .* crosses .*Move 'b' by \[0.0109\d*, 0, 0\]",
        ),
        (two_cubes((0, 0, 0), size=0.01), "'b' lies inside 'a'"),
        (two_cubes((0, 0, 0), "collider", size=0.01), "'b' lies inside 'a'"),
        (two_cubes((0, 0, 0.1002), "shell"), "is 0.0002 m, and not over 0.0005 m, from"),
    ],
)
def test_a_clash_names_both_bodies_and_the_place(scene, message):
    with pytest.raises(cs.SceneError, match=message):
        scene.build()


@pytest.mark.parametrize(
    ("height", "message"), [(0.049, "reaches 0.001 m behind"), (-1, "reaches 1.05 m behind")]
)
def test_a_body_on_or_under_the_floor_is_told_how_far_to_move(height, message):
    scene = cs.Scene()
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_springs("block", box=CUBE, position=(0, 0, height))
    with pytest.raises(
        cs.SceneError, match=rf"{message} the plane 'floor'.* by \[0, 0, {0.0509 - height:.6g}\]"
    ):
        scene._describe()


def test_what_does_not_collide_may_overlap():
    ignored, joined, colliders = two_cubes((0.05, 0, 0)), two_cubes((0.05, 0, 0), "rigid"), cs.Scene()
    ignored.add_pair(("b", "a"), collide=False)
    joined.add_joint("weld", ("a", "b"))
    for name, geometry in (("a", "box"), ("b", "box"), ("c", "plane")):
        colliders.add_collider(name, **{geometry: {}})
    for scene in (ignored, joined, colliders, two_cubes((0, 0, 0), "shell", size=0.01)):
        assert not scene._inspect().clashes


def test_a_collider_given_as_a_surface_is_a_container():
    box, scene = cs.shapes.box(), cs.Scene()
    scene.add_collider("room", cs.Mesh(box.points, box.triangles))
    scene.add_solid("block", box=CUBE)
    assert not scene._inspect().clashes


def test_sheets_may_meet_along_their_stitches():
    scene = cs.Scene()
    scene.add_shell("left", sheet={"cells": 2})
    scene.add_shell("right", sheet={"cells": 2}, position=(1, 0, 0))
    assert scene._inspect().clashes
    scene.add_stitch(("left", "right"), [[6, 0], [7, 1], [8, 2]])
    assert not scene._inspect().clashes


def test_rods_need_their_radii_but_a_fine_rod_does_not_touch_itself():
    for height, clashes in ((0.019, 1), (0.021, 0)):
        scene = cs.Scene()
        scene.add_rod("x", cs.shapes.line((-0.1, 0, 0), (0.1, 0, 0), 41), radius=0.01)
        scene.add_rod("y", cs.shapes.line((0, -1, height), (0, 1, height)), radius=0.01)
        assert len(scene._inspect().clashes) == clashes


def test_a_mesh_that_crosses_itself_needs_self_contact_off(shared_data):
    for self_contact in (True, False):
        scene = cs.Scene()
        scene.add_shell("spot", shared_data / "meshes" / "spot_control_mesh.obj", self_contact=self_contact)
        assert [clash.headline for clash in scene._inspect().clashes] == [
            "'spot' intersects itself"
        ] * self_contact


@pytest.mark.parametrize(("kind", "mesh"), [("shell", cs.shapes.sheet()), ("rod", cs.shapes.line())])
def test_a_start_past_the_strain_limit_is_refused(kind, mesh):
    scene = cs.Scene()
    scene.add_body("it", kind, mesh, rest_mesh=mesh.points / [1.08, 1, 1], strain_limit=0.05)
    with pytest.raises(cs.SceneError, match=r"past its strain_limit of 0.05: .* 8.0% longer"):
        scene._describe()
    assert not scene._with({"bodies.it.strain_limit": 0.081})._inspect().clashes


def test_separate_lifts_a_stack_out_of_a_corner_and_reports_it(caplog):
    scene = cs.Scene(separate=True)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider("wall", box={}, position=(-0.549, 0, 0.4))
    for level in (2, 0, 1):
        scene.add_solid(f"cube{level}", box=CUBE, position=(0, 0, 0.049 + 0.099 * level))
    assert_allclose(
        centres(scene)[1:], [[19e-4, 0, 0.2527], [19e-4, 0, 0.0509], [19e-4, 0, 0.1518]], atol=5e-5
    )
    assert re.search(
        r"moved 'cube0' by \[0.0019\d*, 0, 0.0019\d*\] m, clear of 'floor' and 'wall'", caplog.text
    )


def test_separate_moves_along_a_tilted_face():
    normal = Rotation.from_euler("y", 30, degrees=True).apply([0, 0, 1])
    scene = cs.Scene(separate=True)
    scene.add_collider("ramp", box={}, rotation=(0, 30, 0))
    scene.add_solid("block", box=CUBE, rotation=(0, 30, 0), position=0.549 * normal)
    assert_allclose(centres(scene)[1], 0.5509 * normal, atol=2e-5)


def test_separate_moves_jointed_bodies_and_their_joint_as_one():
    scene = two_cubes((0, 0, 0.2), "rigid", separate=True)
    scene.add_collider("floor", plane={}, position=(0, 0, -0.049))
    scene.add_joint("ball", ("a", "b"), point=(0, 0, 0.1))
    assert_allclose(centres(scene)[:, 2], [0.0019, 0.2019])
    assert_allclose(scene._describe().joints[0].point, [0, 0, 0.1019])
    scene.add_joint("weld", ("b", "world"))
    with pytest.raises(cs.SceneError, match="behind the plane"):
        scene._describe()


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"box": {"size": 80}, "young": 1e9}, "scale = 0.001"),
        ({"box": {"size": 5e-4}}, "longer than most edges"),
        ({"box": CUBE, "young": 200}, "in Pa?"),
    ],
)
def test_likely_slips_earn_a_warning(keys, warning):
    scene = cs.Scene()
    scene.add_solid("it", **keys)
    (note,) = scene._inspect().notes
    assert warning in note
