"""A run in a user's own polyscope, on a real OpenGL context."""

import numpy as np
import pytest
from pictures_seen import colored, drawn
from synthetic_runs import AWKWARD_NAMES, every_kind, sliding_block, write_run

import cubicsim as cs
from cubicsim.viewer.graphics import graphics

SOLID, SHELL, ROD, RIGID = AWKWARD_NAMES
MIDDLE = (200, 150)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return cs.open_run(every_kind(tmp_path_factory.mktemp("runs") / "kinds"))


@pytest.fixture
def ps(opengl):
    """Polyscope, started before the call under test."""
    import polyscope

    with graphics((400, 300)):
        polyscope.set_length_scale(1.0)
        yield polyscope


def rows(buffer):
    values = [buffer.get_value(row) for row in range(buffer.size())]
    return np.array([each if isinstance(each, float) else each.as_tuple() for each in values])


def looking_at(ps, point, back):
    """What is picked in the middle of the picture."""
    ps.look_at_dir(np.add(point, back), point, (0, 0, 1))
    return ps.pick(buffer_inds=MIDDLE)


def test_each_body_is_a_structure_of_its_name_that_moves_with_its_fields(ps, kinds):
    shown = cs.add_to_polyscope(kinds)
    assert set(shown.structures) == set(kinds.bodies)
    assert ps.has_surface_mesh("1 post") and ps.has_surface_mesh("lift")
    assert ps.get_volume_mesh(SOLID).n_cells() == len(kinds.tets)
    for frame in (7, -1):
        shown.set_frame(frame)
        for name, structure, buffer in (
            (SOLID, ps.get_volume_mesh(SOLID), "vertexPositions"),
            (SHELL, ps.get_surface_mesh(SHELL), "vertexPositions"),
            (RIGID, ps.get_surface_mesh(RIGID), "vertexPositions"),
            (ROD, ps.get_curve_network(ROD), "nodePositions"),
        ):
            body = kinds.body(name)
            assert rows(structure.get_buffer(buffer)) == pytest.approx(body.positions[frame], abs=1e-6)
            for field in ("speed", "strain", "gap", "force", "stress", "velocity", "contact_force"):
                wanted = kinds.field(field, frame)[body.vertices]
                assert rows(structure.get_quantity_buffer(field, "values")) == pytest.approx(wanted, rel=1e-5)
    assert rows(ps.get_surface_mesh("lift").get_buffer("vertexPositions"))[:, 2] == pytest.approx(
        -0.2, abs=1e-3
    )


def test_a_pick_finds_the_body_s_own_vertex(ps, kinds):
    cs.add_to_polyscope(kinds).set_frame(12)
    for name, element in ((SOLID, "vertex"), (RIGID, "vertex"), (ROD, "node")):
        points = kinds.body(name).positions[12]
        back = np.array([0.3, -0.5, 0.8])
        vertex = (points @ back).argmax()
        found = looking_at(ps, points[vertex] + 0.01 * (points.mean(axis=0) - points[vertex]), back / 2)
        assert found.structure_name == name
        assert (found.structure_data["element_type"], found.structure_data["index"]) == (element, vertex)


def test_a_slice_plane_lays_a_solid_s_cells_open(ps, kinds):
    cs.add_to_polyscope(kinds)
    point, back = (0.03, 0, 0.34), (0, -1, 0)
    assert looking_at(ps, point, back).position[1] == pytest.approx(-0.1, abs=2e-3)
    ps.add_slice_plane("mine").set_pose((0, 0, 0), (0, 1, 0))
    found = looking_at(ps, point, back)
    assert found.structure_name == SOLID and found.position[1] == pytest.approx(0, abs=2e-3)


def test_a_user_s_structures_stay_and_show_in_no_picture(ps, kinds, tmp_path):
    points = np.random.default_rng(0).random((50, 3))
    ps.register_point_cloud("mine", points, radius=0.05, color=(1, 0, 0))
    theirs = ps.register_surface_mesh(SHELL, np.eye(3), np.array([[0, 1, 2]]))
    ps.look_at((3, 2, 1), (0, 0, 0))
    view, before = ps.get_view_as_json(), ps.screenshot_to_buffer().copy()

    shown = cs.add_to_polyscope(kinds)
    assert shown.structures[SHELL].get_name() == f"{SHELL} (2)"
    picture = drawn(sliding_block(tmp_path / "block"), tmp_path)
    assert colored(picture).any() and (picture[colored(picture)].argmax(axis=1) == 2).all()
    with pytest.raises(cs.SceneError, match="the very point"):
        drawn(kinds, tmp_path, camera=(1, 2, 3), look_at=(1, 2, 3))
    shown.remove()

    assert rows(ps.get_point_cloud("mine").get_buffer("points")) == pytest.approx(points)
    assert theirs.n_vertices() == 3 and not ps.has_volume_mesh(SOLID)
    assert ps.get_view_as_json() == view and np.array_equal(ps.screenshot_to_buffer(), before)


def test_a_second_run_replaces_the_first_unless_it_has_a_prefix(ps, tmp_path):
    slow, fast = (sliding_block(tmp_path / str(speed), speed=speed) for speed in (1, 3))
    earlier = cs.add_to_polyscope(slow)
    later, beside = cs.add_to_polyscope(fast), cs.add_to_polyscope(slow, prefix="#2 ", fields=["speed"])
    for shown in (later, beside, earlier):
        shown.set_frame(-1)
    places = [rows(ps.get_volume_mesh(name).get_buffer("vertexPositions")) for name in ("block", "_2 block")]
    assert np.mean(places, axis=1)[:, 0] == pytest.approx([6, 2]) and not earlier.structures
    ps.remove_all_structures()
    later.set_frame(0)
    assert not later.structures


def test_grains_are_points_and_torn_triangles_go(ps, tmp_path):
    scene = cs.Scene(dt=0.1)
    scene.add_shell("paper", cs.shapes.sheet(size=1.0, cells=2), thickness=1e-3, tear_stress=1e5)
    scene.add_grains("sand", cs.Mesh([(0, 0, 1.0), (1, 0, 1.0)]), radius=0.1)
    torn = np.arange(8) < np.array([0, 3, 8])[:, None]
    shown = cs.add_to_polyscope(write_run(tmp_path / "run", scene, lambda t, p: p + t, count=3, torn=torn))
    assert ps.get_point_cloud("sand").n_points() == 2
    for frame, faces in ((1, 5), (2, 0), (0, 8)):
        shown.set_frame(frame)
        assert (ps.get_surface_mesh("paper").n_faces() if ps.has_surface_mesh("paper") else 0) == faces
    assert rows(ps.get_surface_mesh("paper").get_quantity_buffer("speed", "values")) == pytest.approx(0)


def test_what_cannot_be_done_is_refused(ps, kinds):
    for call, message in (
        (lambda: cs.add_to_polyscope(kinds, fields=["sped"]), "'speed'"),
        (lambda: cs.add_to_polyscope(kinds, prefix=3), "prefix must be text"),
        (lambda: cs.add_to_polyscope(kinds, fields=[]).set_frame(21), "at most 20"),
        (lambda: cs.view(kinds, callback=3), "callback must be a function"),
    ):
        with pytest.raises(cs.SceneError, match=message):
            call()


def test_polyscope_must_have_been_started(opengl, kinds):
    with pytest.raises(cs.SceneError, match=r"polyscope\.init\(\)"):
        cs.add_to_polyscope(kinds)
