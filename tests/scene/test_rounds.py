"""The true spheres and capsules of rigid bodies. Nothing here steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from synthetic_runs import write_run

import cubicsim as cs
from cubicsim.description.rounds import near_rounds
from cubicsim.description.surface import Surface

R = 0.05
# An icosahedron that lies on a facet, and the height of its centre over that.
ON_A_FACET = {"sphere": {"radius": R, "subdivisions": 0}, "rotation": (0, 20.905157447889298, 0)}
INRADIUS = R * np.sqrt((5 + 2 * np.sqrt(5)) / 15)
ALONG_X = {"capsule": {"radius": R, "height": 0.4, "segments": 6}, "rotation": (0, 90, 0)}


def start_gaps(description):
    """Each round's least gap to what it collides with, or infinity beyond the barrier's range."""
    surface, planes = Surface(description), [(plane.point, plane.normal) for plane in description.planes]
    near, gaps = (
        near_rounds(surface, surface.points, planes, 1e-3),
        np.full(len(surface.rounds.radius), np.inf),
    )
    np.minimum.at(gaps, near.round, near.gap)
    return gaps


def described(kind="rigid", mesh=None, **keys):
    scene = cs.Scene()
    scene.add_body("it", kind, mesh, **keys)
    return scene._describe().bodies[0]


def on_floor(height, **settings):
    scene = cs.Scene(**settings)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("ball", position=(0, 0, height), **ON_A_FACET)
    return scene


def assert_drawn_on_its_rounds(body):
    for each in body.rounds:
        points, along = (
            body.mesh.points[each.first :][: each.count] - each.ends[0],
            np.diff(each.ends, axis=0),
        )
        share = (points @ along.T / ((along**2).sum() or 1)).clip(0, 1)
        assert_allclose(np.linalg.norm(points - share * along, axis=1), each.radius, rtol=1e-12)


def moments(body):
    mass, spread = body.density * body.inertia.volume, body.inertia.spread
    return mass, mass * (np.trace(spread) * np.eye(3) - spread)


def test_a_sphere_has_the_true_mass_and_inertia():
    body = described(mesh=cs.shapes.sphere(R, 1), scale=(-2, 2, 2), position=(1, 2, 3), density=500)
    (ball,) = body.rounds
    assert (ball.radius, ball.first, ball.count) == (2 * R, 0, 42) and (ball.ends == (1, 2, 3)).all()
    mass, tensor = moments(body)
    assert mass == pytest.approx(500 * 4 / 3 * np.pi * (2 * R) ** 3)
    assert_allclose(tensor, 0.4 * mass * (2 * R) ** 2 * np.eye(3))
    assert_drawn_on_its_rounds(body)


def test_a_capsule_has_the_true_inertia_for_its_stated_mass():
    body, h = described(mass=3, **ALONG_X), 0.4
    assert_allclose(body.rounds[0].ends, [(-0.2, 0, 0), (0.2, 0, 0)])
    tube = 3 * h / (h + 4 / 3 * R)
    axial = tube * R**2 / 2 + (3 - tube) * 0.4 * R**2
    across = tube * (h**2 / 12 + R**2 / 4) + (3 - tube) * (0.4 * R**2 + h**2 / 4 + 3 / 8 * h * R)
    assert_allclose(moments(body)[1], np.diag([axial, across, across]), atol=1e-15)
    assert_drawn_on_its_rounds(body)
    assert_allclose(moments(described(inertia=(2, 3, 4), **ALONG_X))[1], np.diag([4, 3, 2]), atol=1e-12)


def test_each_of_several_shapes_is_judged_alone():
    ball = {"sphere": {"radius": R}}
    body = described(shapes=[{"box": {"size": 0.1}}, ball | {"position": (1, 0, 0), "scale": 2}])
    volume = 4 / 3 * np.pi * 0.1**3
    assert [(each.first, each.count) for each in body.rounds] == [(8, 162)]
    share = volume / (volume + 1e-3)
    assert body.inertia.centre == pytest.approx([share, 0, 0])
    assert body.inertia.spread[0, 0] == pytest.approx(
        0.01 * (share / 5 + (1 - share) / 12) + share * (1 - share)
    )
    body = described(shapes=[ball | {"scale": (1, 2, 1)}, ALONG_X], rotation=(10, 20, 30), scale=3)
    assert [(each.first, each.count) for each in body.rounds] == [(162, 14)]
    assert_drawn_on_its_rounds(body)


def test_other_bodies_stay_meshes():
    edited, halved = cs.shapes.sphere(R), cs.shapes.capsule(R)
    edited.points[0] *= 1.1
    halved.tets = halved.tets[halved.points[halved.tets, 2].min(axis=1) > 0]
    for body in (
        described(mesh=edited),
        described(mesh=halved),
        described(mesh=cs.shapes.cylinder()),
        described(scale=(1, 1, 2), **ON_A_FACET),
        described(thickness=1e-3, **ON_A_FACET),
        *(described(kind, **ON_A_FACET) for kind in ("solid", "shell", "collider")),
    ):
        assert body.rounds == () and body.inertia is None


def test_a_ball_that_has_room_only_for_its_facets_stays_a_mesh():
    inspection = on_floor(INRADIUS + 5e-4)._inspect()
    (body,) = inspection.description.bodies
    assert not inspection.clashes and body.rounds == () and body.inertia is None
    assert inspection.notes == [
        "bodies.ball stays a mesh, because its true sphere or capsule would touch 'floor' at the start"
    ]


def test_advice_and_separate_clear_the_true_shapes():
    with pytest.raises(cs.SceneError, match=r"Move 'ball' by \[0, 0, 0.0509\]"):
        on_floor(0)._describe()
    scene = on_floor(INRADIUS + 5e-4, separate=True)
    scene.add_rigid("upper", position=(0, 0, 2.8 * R), **ON_A_FACET)
    description = scene._describe()
    assert start_gaps(description) == pytest.approx([9e-4, 9e-4], abs=2e-5)
    for body in description.bodies:
        assert_drawn_on_its_rounds(body)
        assert_allclose(body.inertia.centre, body.rounds[0].ends[0], atol=1e-15)


def test_a_ball_that_separate_cannot_free_stays_a_mesh():
    scene = on_floor(INRADIUS + 5e-4, separate=True)
    scene.add_collider("lid", cs.shapes.plane((0, 0, -1)), position=(0, 0, 2 * INRADIUS + 1e-3))
    assert scene._describe().bodies[0].rounds == ()


@pytest.mark.parametrize(
    ("kind", "keys", "reach"),
    [
        ("collider", {"plane": {}}, 0),
        ("collider", {"box": {"size": 2}}, 1),
        ("shell", {"sheet": {"size": 0.01}, "thickness": 4e-3}, 2e-3),
        ("rod", {"line": {"start": (0.1, -1, 0), "end": (0.1, 1, 0)}, "radius": 0.01}, 0.01),
        ("grains", {"mesh": cs.Mesh([(0.1, 0, 0)]), "radius": 0.02}, 0.02),
        ("rigid", ON_A_FACET, R),
        ("rigid", ALONG_X | {"rotation": (0, 90, 60)}, R),
    ],
)
def test_the_gap_at_the_start_is_that_of_the_true_shapes(kind, keys, reach):
    for gap, collide, wanted in ((3e-4, True, 3e-4), (1.1e-3, True, np.inf), (-R, False, np.inf)):
        scene = cs.Scene()
        scene.add_rigid("it", position=(0, 0, reach + gap + R), **ALONG_X)
        scene.add_body("other", kind, **keys)
        scene.add_pair(("it", "other"), collide=collide)
        assert start_gaps(scene._describe()) == pytest.approx([wanted] * (1 + (kind == "rigid")))


def test_a_cord_may_be_attached_between_the_facets_and_the_true_sphere():
    scene = cs.Scene()
    scene.add_rigid("ball", **ON_A_FACET)
    scene.add_rod("cord", line={"start": (0, 0, 0.95 * R), "end": (0, 0, 1), "cells": 4})
    scene.add_attachment("cord", "ball", vertices=[0])
    assert start_gaps(scene._describe()).tolist() == [np.inf]


def test_states_and_frames_are_judged_by_the_true_shapes(tmp_path, cli):
    scene = on_floor(1, dt=0.1)
    turn = Rotation.from_rotvec([0, 0, 1]).as_matrix()

    def lowered(time, points):
        return points @ turn.T - (0, 0, 1 - R + 0.002) if time else points

    points = lowered(1, scene._describe().bodies[0].mesh.points)
    state = scene.build()[1].replace(positions=points)
    (found,) = scene.intersections(state)
    assert "the true sphere of 'ball' reaches 0.002 m into 'floor'" in found
    outcome = cli("check", write_run(tmp_path / "run", scene, lowered, count=2), "--json")
    assert outcome.json["intersecting_frames"] == 1


def test_a_robot_s_geoms_are_rounds_of_the_body_that_they_are_lumped_into(tmp_path):
    pytest.importorskip("mujoco")
    (tmp_path / "a.urdf").write_text("""<robot name="a">
      <link name="base"><collision><geometry><sphere radius="0.1"/></geometry></collision></link>
      <link name="arm">
        <collision><geometry><box size="0.1 0.1 0.1"/></geometry></collision>
        <collision>
          <origin xyz="0 0 0.5"/><geometry><capsule radius="0.05" length="0.4"/></geometry>
        </collision>
      </link>
      <link name="tip"><collision><geometry><sphere radius="0.1"/></geometry></collision></link>
      <joint name="j" type="continuous"><parent link="base"/><child link="arm"/><origin xyz="0 0 1"/></joint>
      <joint name="f" type="fixed"><parent link="arm"/><child link="tip"/><origin xyz="1 0 0"/></joint>
    </robot>""")
    (tmp_path / "b.xml").write_text("""<mujoco><worldbody><body name="leg" pos="0 0 0.0499"><freejoint/>
      <geom type="capsule" size="0.05" fromto="0 0 0.1 0 0 0.4"/>
      <geom type="ellipsoid" size="0.01 0.02 0.03"/>
    </body></worldbody></mujoco>""")
    scene = cs.Scene()
    scene.add_robot("a", tmp_path / "a.urdf", scale=2)
    scene.add_robot("b", tmp_path / "b.xml", position=(5, 0, 0))
    base, arm, leg = scene._describe().bodies
    assert base.rounds == () and [each.radius for each in arm.rounds] == [0.1, 0.2]
    assert_allclose([each.ends for each in arm.rounds], [[(0, 0, 2.6), (0, 0, 3.4)], [(2, 0, 2)] * 2])
    assert arm.inertia.volume == pytest.approx(0.2**3 + np.pi * (0.1**2 * 0.8 + 4 / 3 * (0.1**3 + 0.2**3)))
    assert sorted(leg.rounds[0].ends[:, 2]) == pytest.approx([0.1499, 0.4499]) and len(leg.rounds) == 1
    assert_drawn_on_its_rounds(arm)
    assert_drawn_on_its_rounds(leg)

    # A thin post reaches into the true capsule, between two of its sixteen edges.
    way = np.array([np.cos(np.pi / 16), np.sin(np.pi / 16), 0])
    scene.add_collider("post", line={"start": 0.0997 * way, "end": way}, position=(0, 0, 3))
    bodies = {body.name: body for body in scene._describe().bodies}
    assert bodies["a/arm"].rounds == () and bodies["a/arm"].inertia.volume < arm.inertia.volume
    assert bodies["b/leg"].rounds
