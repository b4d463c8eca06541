"""Meshes with holes and crossings: as rigid bodies, refused with a place, and repaired."""

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.description.masses import rigid_frame, vertex_masses
from cubicsim.mesh import meshers
from cubicsim.mesh.topology import is_closed, surface_only
from cubicsim.store.encoding import first_difference

CUBE = surface_only(cs.shapes.box(cells=2))
TOP = (CUBE.points[CUBE.triangles][:, :, 2] == 0.5).all(axis=1)
HOLED = cs.Mesh(CUBE.points, np.delete(CUBE.triangles, TOP.argmax(), axis=0))
OPEN_BOX = cs.Mesh(CUBE.points, CUBE.triangles[~TOP])
SHEET = cs.shapes.sheet((2, 1), 4)


def pair(first, second, shift):
    return cs.Mesh(
        np.vstack([first.points, second.points + shift]),
        np.vstack([first.triangles, second.triangles + len(first.points)]),
    )


TWO_CUBES = pair(CUBE, CUBE, (0.5, 0.4, 0.3))
UPRIGHT = cs.Mesh(SHEET.points[:, [0, 2, 1]], SHEET.triangles)


def scene_of(kind, mesh, **keys):
    scene = cs.Scene(duration=0.3)
    scene.add_body("a", kind, mesh, **keys)
    return scene


def mass_and_spread(scene):
    description = scene._describe()
    nodes = rigid_frame(description.bodies[0]).nodes
    return vertex_masses(description)[0].sum(), nodes.mean(axis=0), np.cov(nodes.T, bias=True)


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.mark.parametrize("flip", [1, -1])
def test_a_rigid_body_with_a_small_hole_has_the_solid_s_mass(caplog, flip):
    mass, centre, spread = mass_and_spread(
        scene_of("rigid", cs.Mesh(HOLED.points, HOLED.triangles[:, ::flip]))
    )
    assert (mass, *centre) == pytest.approx((1000, 0, 0, 0), abs=1e-9)
    assert spread == pytest.approx(np.eye(3) / 12)
    assert "winding number" in caplog.text


def test_an_open_box_is_a_thin_shell_that_may_hold_things(caplog):
    scene = scene_of("rigid", OPEN_BOX, rotation=(180, 0, 0))
    scene.add_rigid("ball", sphere={"radius": 0.1})
    mass, centre, spread = mass_and_spread(scene)
    assert (mass, *centre) == pytest.approx((5, 0, 0, 0.1), abs=1e-9)
    assert np.diag(spread) == pytest.approx([0.15, 0.15, 7 / 60 - 0.01], rel=1e-5)
    assert "thin shell's, with thickness = 0.001" in caplog.text


def test_a_thickness_makes_a_closed_rigid_body_hollow():
    assert mass_and_spread(scene_of("rigid", CUBE, thickness=0.01))[0] == pytest.approx(60)


def test_a_flat_rigid_sheet_is_a_plate_and_a_line_is_a_wire():
    mass, _, spread = mass_and_spread(scene_of("rigid", SHEET, thickness=0.1))
    assert (mass, *np.diag(spread)) == pytest.approx((200, 4 / 12, 1 / 12, 0.01 / 12))
    mass, _, spread = mass_and_spread(scene_of("rigid", cs.shapes.line(cells=3), radius=0.1))
    assert (mass, *np.diag(spread)) == pytest.approx((10 * np.pi, 1 / 12, 0.0025, 0.0025), rel=0.01)


def marked_in(error):
    shown = cs.read_mesh(str(error.value).rpartition(" in red in ")[2])
    return shown, shown.points[shown.edges]


def test_a_hole_is_refused_with_its_place_in_the_file_and_a_mesh_that_shows_it():
    with pytest.raises(cs.SceneError, match=r"its hole is around \[0, 0, 0.5\].*repair = true") as error:
        scene_of("solid", OPEN_BOX, scale=3, position=(5, 5, 5))._describe()
    shown, marked = marked_in(error)
    assert len(shown.triangles) == 40 and marked[..., 2].tolist() == [[0.5, 0.5]] * 8


@pytest.mark.parametrize("kind", ["solid", "shell"])
def test_a_crossing_is_refused_with_its_place_and_a_mesh_that_shows_it(kind):
    with pytest.raises(cs.SceneError, match=r"intersects itself.* at \[.*repair = true") as error:
        scene_of(kind, pair(CUBE, CUBE, (0.9, 0.8, 0.7)))._describe()
    shown, marked = marked_in(error)
    assert len(shown.triangles) == 96 and len(marked) and (np.abs(marked - 0.4) < 0.6).all()


@pytest.mark.parametrize(
    ("mesh", "keys", "mass", "note"),
    [
        (HOLED, {}, 1000, "spanned 1 hole"),
        (SHEET, {}, 40, "around an open sheet, with thickness = 0.02"),
        (OPEN_BOX, {"thickness": 0.02}, 100, "thickness = 0.02"),
        (cs.shapes.line(cells=5), {"radius": 0.1}, 10 * np.pi, "around lines"),
    ],
)
def test_repair_makes_a_solid_that_keeps_the_vertices(caplog, mesh, keys, mass, note):
    pytest.importorskip("tetgen")
    description = scene_of("solid", mesh, repair=True, **keys)._describe()
    assert vertex_masses(description)[0].sum() == pytest.approx(mass, rel=0.01)
    assert description.bodies[0].mesh.points[: len(mesh.points)].tolist() == mesh.points.tolist()
    assert note in caplog.text


def saved(mesh, path):
    rows = [f"v {x} {y} {z}" for x, y, z in mesh.points] + [
        f"f {a} {b} {c}" for a, b, c in mesh.triangles + 1
    ]
    path.write_text("\n".join(rows))
    return path


@pytest.mark.skipif(not meshers.is_installed("pytetwild"), reason="the extra `repair` is absent")
def test_repair_unites_parts_that_cross_and_the_file_s_mesh_rides_on_the_result(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBICSIM_CACHE", str(tmp_path))
    scenes = [scene_of("solid", saved(TWO_CUBES, tmp_path / "a.obj"), repair=True) for _ in range(2)]
    for scene in scenes:
        scene.add_pin("a", vertices=[0])
    description = scenes[0]._describe()
    body, linear = description.bodies[0], np.random.default_rng(0).normal(size=(3, 3))
    assert vertex_masses(description)[0].sum() == pytest.approx(2000 - 500 * 0.6 * 0.7, rel=0.01)
    assert body.authored.follow(body.mesh.points @ linear) == pytest.approx(TWO_CUBES.points @ linear)
    assert body.mesh.points[description.pins[0].vertices[0]] == pytest.approx(TWO_CUBES.points[0], abs=0.02)
    assert first_difference(description, scenes[1]._describe()) is None
    shell = scene_of("shell", TWO_CUBES, repair=True)._describe().bodies[0].mesh
    assert is_closed(shell.triangles) and not len(shell.tets)


@pytest.mark.skipif(not meshers.is_installed("pytetwild"), reason="the extra `repair` is absent")
def test_repair_unites_parts_that_only_rounding_keeps_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBICSIM_CACHE", str(tmp_path))
    mesh = scene_of("solid", pair(CUBE, CUBE, (1 + 1e-7, 0, 0)), repair=True)._describe().bodies[0].mesh
    sides = np.diff(mesh.points[mesh.triangles], axis=1)
    assert np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / 2 == pytest.approx(10, rel=0.02)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBICSIM_CACHE", str(tmp_path))
    monkeypatch.setattr(meshers, "find_spec", lambda name: None)
    with pytest.raises(cs.SceneError, match="the extra `repair`"):
        scene_of("solid", TWO_CUBES, repair=True)._describe()


@pytest.mark.parametrize(
    ("mesh", "note", "lost"),
    [
        (pair(SHEET, SHEET, (2, 0, 0)), "welded 5 vertices", 0),
        (pair(SHEET, UPRIGHT, (0.1, 0.1, 0.5)), "repair moved", 0),
        (pair(SHEET, UPRIGHT, (0.1, 0.1, 0.1)), "cut out 8 triangles", 8),
    ],
)
def test_repair_clears_a_shell_of_itself(caplog, mesh, note, lost):
    with pytest.raises(cs.SceneError, match="itself"):
        scene_of("shell", mesh)._describe()
    body = scene_of("shell", mesh, repair=True)._describe().bodies[0]
    assert len(body.mesh.triangles) == len(mesh.triangles) - lost and note in caplog.text


@pytest.mark.parametrize("kind", ["rigid", "solid"])
def test_every_shared_mesh_is_a_body(shared_data, kind):
    for path in (shared_data / "meshes").iterdir():
        description = scene_of(kind, path, **({"repair": True} if kind == "solid" else {}))._describe()
        assert vertex_masses(description)[0].sum() > 0


@pytest.mark.parametrize(("mesh", "keys"), [(HOLED, {}), (OPEN_BOX, {"thickness": 0.02}), (SHEET, {})])
def test_an_open_rigid_body_rests_on_the_floor_with_its_weight(mesh, keys):
    half = keys.get("thickness", 0) / 2
    scene = scene_of("rigid", mesh, position=(0, 0, half + 0.01 - mesh.points[:, 2].min()), **keys)
    scene.add_collider("floor", plane={})
    body = cs.simulate(scene).body("a")
    assert half < body.positions[-1, :, 2].min() < half + 1e-3
    assert body.contact_force[-1, 2] == pytest.approx(9.81 * body.mass, rel=0.02)
