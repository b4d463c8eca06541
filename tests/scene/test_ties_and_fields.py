"""Attachments, pins and numbers that vary over a body, as far as a built model."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.building.followers import Followers
from cubicsim.description.masses import vertex_masses
from cubicsim.description.surface import Surface

box, line, sheet = cs.shapes.box, cs.shapes.line, cs.shapes.sheet
CLOTH = sheet(1, 2)
X = CLOTH.points[:, 0]
CLOTH.point_data = {"mask": X + 0.5, "none": 0 * X, "gappy": np.where(X > 0, np.nan, 1)}


def stage(**keys):
    scene = cs.Scene()
    scene.add_shell("cloth", CLOTH, **keys)
    scene.add_rigid("block", box(0.1), position=(0, 0, 1))
    scene.add_rod("cord", line((0, 0, 2), (0, 0, 3), 2))
    scene.add_collider("post", box(0.1), position=(2, 0, 0))
    return scene


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"young": [1e6] * 8}, r"bodies.cloth.young .* each of the mesh's 9 vertices"),
        ({"young": [1e6] * 8 + [0]}, r"bodies.cloth.young at vertex 8 must be .*positive"),
        ({"poisson": "mask"}, r"bodies.cloth.poisson at vertex 6 must be .*0.5"),
        ({"density": "gappy"}, r"bodies.cloth.density at vertex 6 must be"),
        ({"thickness": "maks"}, r"bodies.cloth.thickness .* no 'maks'. Did you mean 'mask'"),
        ({"friction": {"data": "mask", "range": [-1, 1]}}, r"bodies.cloth.friction.range"),
        ({"fabric": "silk", "weave": {"warp": "none"}}, r"bodies.cloth.weave.warp at vertex 0 must be"),
        ({"pressure": [1.0] * 9}, r"bodies.cloth.pressure must be"),
    ],
)
def test_a_bad_field_is_refused_by_its_key(keys, message):
    with pytest.raises(cs.SceneError, match=message):
        stage(**keys)._describe()


@pytest.mark.parametrize(
    ("kind", "mesh", "keys"),
    [
        ("rigid", box(), {"density": [1.0] * 8}),
        ("collider", cs.shapes.plane(), {"friction": [1.0] * 8}),
        ("grains", box(), {"friction": [1.0] * 8, "radius": 0.1}),
    ],
)
def test_what_cannot_vary_says_so(kind, mesh, keys):
    scene = cs.Scene()
    scene.add_body("a", kind, mesh, **keys)
    with pytest.raises(cs.SceneError, match=f"bodies.a.{next(iter(keys))} must be one number"):
        scene._describe()


@pytest.mark.parametrize(
    ("call", "keys", "message"),
    [
        ("pin", {"vertices": [0], "stiffness": 0}, r"pins.*stiffness must be .*positive"),
        ("pin", {"group": "none"}, r"holds no vertex .* 0.5 or more"),
        ("pin", {"group": "maks"}, r"Did you mean 'mask'"),
        ("pin", {"group": "mask", "vertices": [0]}, r"either inside or vertices or group"),
        ("pin", {"group": "mask", "parent": "block"}, r"parent must be a collider"),
        ("pin", {"group": "mask", "parent": "pots"}, r"Did you mean 'post'"),
        ("pin", {"group": "mask", "parent": "post", "motion": [{"time": 1}]}, r"a parent or a script"),
        ("attachment", {"to": "cloth", "vertices": [0]}, r"to must be another body"),
        ("attachment", {"to": "block", "vertices": [9]}, r"attachments.*vertices"),
        ("attachment", {"to": "block", "vertices": [0], "stiffness": -1}, r"stiffness must be .*positive"),
        ("attachment", {"body": "block", "to": "cloth", "vertices": [0]}, r"'block' is rigid"),
    ],
)
def test_a_bad_pin_or_attachment_is_refused(call, keys, message):
    scene = stage()
    with pytest.raises(cs.SceneError, match=message):
        getattr(scene, f"add_{call}")(**{"body": "cloth"} | keys)
        scene._describe()


def test_a_mask_pins_where_it_is_a_half_or_more():
    scene = stage()
    scene.add_pin("cloth", group="mask")
    assert scene._describe().pins[0].vertices.tolist() == [*range(3, 9)]


def test_point_data_in_a_range_sets_mass_and_contact_offset():
    description = stage(thickness={"data": "mask", "range": (1e-3, 3e-3)})._describe()
    assert_allclose(Surface(description).offset[:9], 1e-3 * (X + 1))
    assert_allclose(vertex_masses(description)[0].sum(), 2)


def test_a_weave_varies_over_a_fabric_that_keeps_its_weight():
    graded = {"data": "mask", "range": (1e6, 4e6)}
    scene = stage(
        fabric="denim", weave={"warp": graded, "weft": 1e6}, thickness=graded | {"range": (1e-3, 3e-3)}
    )
    cloth, values = scene._describe().bodies[0], scene.build()[0].values
    assert_allclose(cloth.density * cloth.thickness, 0.324)
    warp = values["weave.warp"][0] * values["variation.weave.warp"][:9]
    assert_allclose(warp, 2.5e6 + 3e6 * X, rtol=1e-6)


def test_the_inside_of_a_filled_surface_takes_its_surfaces_grade():
    pytest.importorskip("tetgen")
    ball, scene = cs.shapes.sphere(1, 2), cs.Scene()
    points = ball.points[: ball.triangles.max() + 1]
    scene.add_solid("ball", cs.Mesh(points, ball.triangles), young=1e6 * (2 + points[:, 2]))
    (body,) = scene._describe().bodies
    assert len(body.mesh.points) > len(points)
    assert_allclose(body.at_vertices("young"), 1e6 * (2 + body.mesh.points[:, 2]), rtol=1e-6)


def test_with_values_sets_a_field_scales_it_and_checks_it():
    scene = stage(young=1e6 * (1 + X))
    scene.add_pin("cloth", name="hook", vertices=[0], stiffness=5)
    scene.add_attachment("cord", "block", vertices=[0], stiffness=7)
    model, _ = scene.build()

    def young(values):
        changed = model.with_values({"bodies.cloth.young": values}).values
        return changed["young"][0] * changed["variation.young"][:9]

    assert_allclose(young(3e6), 3e6 * (1 + X), rtol=1e-6)
    assert_allclose(jax.jit(young)(2e6 - 1e6 * X), 2e6 - 1e6 * X, rtol=1e-6)
    assert model.with_values({"attachments.0.stiffness": 9}).values["tether.stiffness"].tolist() == [5, 9]
    for key, value, message in (
        ("bodies.cloth.young", X, "must be positive"),
        ("bodies.cloth.young", np.ones(4), "one number or 9"),
        ("bodies.cloth.density", 1 + X, "gives no body an array for density"),
        ("pins.hook.stiffness", 0, "must be positive"),
    ):
        with pytest.raises(cs.SceneError, match=f"{key} .*{message}"):
            model.with_values({key: value})


@pytest.mark.parametrize(("attached", "clear"), [([0, 1], True), ([0], False), ([2], False)])
def test_only_attached_vertices_may_be_set_into_the_other_body(attached, clear):
    scene = cs.Scene()
    scene.add_rigid("block", box(0.3))
    scene.add_rod("cord", line((0, 0, 0), (0, 0, 0.4), 4))
    scene.add_attachment("cord", "block", vertices=attached)
    assert (scene._inspect().clashes == []) == clear


def test_followers_ride_on_the_part_of_a_collider_that_is_nearest():
    parent, turn = box((1, 0.2, 0.2), (10, 1, 1)), Rotation.from_rotvec((0.3, -1, 0.5))
    points = np.array([[-0.4, 0.02, 0.13], [0.4, 0.15, 0.12], [0.55, 0.01, 0.02]])

    def bent(x):
        return np.where(x[:, :1] > 0, turn.apply(x) + 1, x)

    assert_allclose(Followers.of(np.arange(3), points, parent).at(bent(parent.points)), bent(points))
