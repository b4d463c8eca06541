"""The keys of woven cloth, pressure, air and tearing: what they come to, and what is refused."""

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.building.setup import Setup
from cubicsim.scene.fabrics import FABRICS

SHEET, BALL = cs.shapes.sheet(1, 2), cs.shapes.sphere(0.5, 1)
WEAVE = {"warp": 4e6, "weft": 1.5e6, "shear": 4e5}


def scene_of(mesh=SHEET, kind="shell", settings=None, **keys):
    scene = cs.Scene(**settings or {})
    scene.add_body("it", kind, mesh, **keys)
    return scene


def numbers(**keys):
    (body,) = scene_of(**keys)._describe().bodies
    return vars(body) | {each.name: each.value for each in body.numbers}


@pytest.mark.parametrize("thickness", [{}, {"thickness": 3e-3}])
def test_a_fabric_keeps_its_weight_and_stiffness_at_any_thickness(thickness):
    own, denim = numbers(fabric="denim", **thickness), FABRICS["denim"]
    found = [own[key] * own["thickness"] for key in ("density", "weave.warp", "weave.weft", "weave.shear")]
    assert [*found, own["bending"]] == pytest.approx(denim[:5])


def test_a_bodys_own_keys_come_before_its_fabrics():
    own = numbers(fabric="silk", weave={"shear": 7.0}, bending=0.0)
    assert (own["weave.shear"], own["bending"], own["weave.warp"] > 1e6) == (7, 0, True)


@pytest.mark.parametrize(
    ("direction", "rotation", "warp"),
    [(0, 0, (1, 0, 0)), (90, 0, (0, 1, 0)), ((1, 1, 5), 0, (1, 1, 0)), ((1, 0, 0), 90, (0, 1, 0))],
)
def test_the_warp_runs_as_it_is_told(direction, rotation, warp):
    found = numbers(weave=WEAVE | {"direction": direction}, rotation=(0, 0, rotation))["weave"].warp
    np.testing.assert_allclose(abs(found @ warp), np.linalg.norm(warp))


def test_the_warp_follows_each_panels_u(tmp_path):
    (tmp_path / "a.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 2 0 0\nv 0 1 0\nv 1 1 0\nv 2 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
        "f 1/1 2/2 5/3 4/4\nf 2/4 3/1 6/2 5/3\n"
    )
    own = numbers(mesh=tmp_path / "a.obj", weave=WEAVE)
    is_right = own["mesh"].points[own["mesh"].triangles, 0].mean(axis=1) > 1
    np.testing.assert_allclose(abs(own["weave"].warp), np.eye(3)[1 * is_right], atol=1e-12)


def test_a_pressure_pushes_outwards_whichever_way_the_triangles_face():
    inside_out = cs.Mesh(BALL.points, BALL.triangles[:, ::-1])
    scene = scene_of(inside_out, settings={"gravity": (0, 0, 0), "duration": 0.02}, pressure=1e3)
    before, after = np.linalg.norm(
        cs.simulate(scene).positions[[0, -1]][:, np.unique(BALL.triangles)], axis=2
    )
    assert (after > before + 1e-3).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weave": WEAVE | {"weft": -1}}, r"weave\.weft must be .*(positive|above 0)"),
        ({"weave": {"warp": 1e6}}, "weave needs weft and shear"),
        ({"weave": WEAVE | {"direction": (0, 0, 1)}}, "direction must lie along the cloth"),
        ({"weave": WEAVE | {"direction": "x"}}, r"weave\.direction must be"),
        ({"fabric": "denin"}, "fabric: .*Did you mean 'denim'"),
        ({"fabric": "silk", "kind": "solid", "mesh": BALL}, "fabric"),
        ({"bending": -1}, "bending must be"),
        ({"pressure": 1e3}, "pressure needs a closed shell"),
        ({"mesh": BALL, "pressure": -2e5, "gas": True}, "pressure of a gas must be above -101325"),
        ({"mesh": BALL, "gas": 11}, "gas must be .* from 0 to 10"),
        ({"drag": -1}, "drag must be"),
        ({"drag": 1, "kind": "collider"}, "drag"),
        ({"settings": {"wind": 3}}, "wind must be 3 numbers"),
        ({"settings": {"wind": []}}, "wind must be"),
        (
            {"settings": {"wind": [{"time": 1, "velocity": (1, 0, 0)}] * 2}},
            r"wind\[1\]\.time must be after 1",
        ),
        ({"settings": {"air_density": -1}}, "air_density must be"),
        ({"tear_stress": 0}, "tear_stress must be"),
        ({"tear_stress": 1e5, "kind": "solid", "mesh": BALL}, "tear_stress"),
    ],
)
def test_bad_values_are_refused_by_name(keys, message):
    with pytest.raises(cs.SceneError, match=message):
        scene_of(**keys)._describe()


@pytest.mark.parametrize(
    ("keys", "message"), [({"strength": -1}, "strength must be"), ({"tear_stress": 1e5}, "Give a strength")]
)
def test_bad_seams_are_refused_by_name(keys, message):
    with pytest.raises(cs.SceneError, match=message):
        scene = scene_of()
        scene.add_stitch(("it", "it"), [[0, 8]], **keys)
        scene._describe()


def test_a_plain_shell_has_none_of_it():
    plain = Setup(scene_of()._describe())
    assert {each.potential.name for each in plain.elements} == {"membrane", "shell_bending"}
    assert not plain.tears.count and len(plain.memories) == 1  # its accounts
