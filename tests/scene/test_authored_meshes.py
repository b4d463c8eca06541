"""What a body keeps of its file, and how a mirror places it."""

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.description.masses import vertex_masses
from cubicsim.mesh.topology import surface_only

PANELS = """mtllib my cloth.mtl
v 0 0 0 1 0 0
v 1 0 0 0 1 0
v 1 1 0 0 0 1
v 0 1 0 1 1 1
v 2 0 0 0 0 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
vn 0.6 0 0.8
o shirt
g front
usemtl silk
f 1/1/1 2/2/1 3/-2/1 4/-1/-1
g
usemtl wool
f 2 5 3
"""


def described(kind, mesh, **keys):
    scene = cs.Scene()
    scene.add_body("a", kind, mesh, **keys)
    return scene._describe()


@pytest.fixture
def panels(tmp_path):
    (tmp_path / "a.obj").write_text(PANELS)
    maps = "map_Kd -s 2 2 1 -clamp on C:\\art\\fine weave.png\nbump a.obj\n"
    (tmp_path / "my cloth.mtl").write_text(f"newmtl silk\nKd 1 0 0\n{maps}")
    (tmp_path / "fine weave.png").write_bytes(b"abc")
    return tmp_path / "a.obj"


def test_an_obj_keeps_its_polygons_and_looks(panels, caplog):
    authored = described("shell", panels).bodies[0].authored
    assert (authored.counts.tolist(), authored.corners.tolist()) == ([4, 3], [0, 1, 2, 3, 1, 4, 2])
    assert authored.corner_uvs.tolist() == [0, 1, 2, 3, -1, -1, -1]
    assert authored.colors[:3].tolist() == np.eye(3).tolist()
    assert (authored.objects, authored.face_objects.tolist()) == (("shirt",), [0, 0])
    assert (authored.groups, authored.face_groups.tolist()) == (("front",), [0, -1])
    assert (authored.materials, authored.face_materials.tolist()) == (("silk", "wool"), [0, 1])
    assert "map_Kd -s 2 2 1 -clamp on fine_weave.png\n" in authored.library
    assert (authored.texture_names, authored.textures) == (("fine_weave.png",), ("YWJj",))
    assert "lack the texture 'a.obj': its suffix is not an image's" in caplog.text


def test_a_mirror_keeps_each_face_its_front_and_each_corner_its_uv(panels):
    body = described("shell", panels, scale=(-2, 1, 1), rotation=(0, 0, 90)).bodies[0]
    a, b, c = body.mesh.points[body.mesh.triangles.T]
    assert (np.cross(b - a, c - a)[:, 2] > 0).all()
    assert body.authored.corners.tolist() == [0, 3, 2, 1, 1, 2, 4]
    assert body.authored.corner_uvs[:4].tolist() == [0, 3, 2, 1]
    assert body.authored.normals[0] == pytest.approx(np.array([0, -0.3, 0.8]) / np.hypot(0.3, 0.8))


@pytest.mark.parametrize("kind", ["rigid", "solid", "springs"])
@pytest.mark.parametrize("scale", [(-1, 2, 3), (-1, -2, 3), (-1, -2, -3)])
def test_a_mirrored_body_has_its_mass_and_needs_no_mending(caplog, kind, scale):
    box = cs.shapes.box(cells=2)
    box.points += 1
    description = described(kind, box, scale=scale, density=10)
    masses, mesh = vertex_masses(description)[0], description.bodies[0].mesh
    assert masses @ mesh.points == pytest.approx(60 * np.array(scale))
    assert np.linalg.det(mesh.points[mesh.triangles]).sum() / 6 == pytest.approx(6)
    assert not caplog.text


def test_a_scale_of_zero_is_refused():
    with pytest.raises(cs.SceneError, match=r"scale.* must be positive or negative"):
        described("rigid", cs.shapes.box(), scale=(1, 0, 1))


@pytest.mark.parametrize("kind", ["shell", "solid"])
def test_corners_that_mending_joined_share_a_carrier(tmp_path, kind):
    trimesh = pytest.importorskip("trimesh")
    pytest.importorskip("tetgen")
    ball = surface_only(cs.shapes.sphere(1, 1))
    corners = ball.points[ball.triangles].reshape(-1, 3)
    colors = np.tile([255, 51, 0, 255], (len(corners), 1))
    soup = trimesh.Trimesh(
        corners, np.arange(len(corners)).reshape(-1, 3), vertex_colors=colors, process=False
    )
    soup.export(tmp_path / "a.ply", vertex_normal=True)
    body = described(kind, tmp_path / "a.ply").bodies[0]
    assert len(set(body.authored.carriers)) == len(ball.points)
    assert body.authored.follow(body.mesh.points) == pytest.approx(corners, abs=1e-6)
    assert body.authored.colors == pytest.approx(colors / 255)
    assert body.authored.normals == pytest.approx(soup.vertex_normals, abs=1e-6)


def test_edits_to_a_mesh_that_was_read_are_noticed(panels, caplog):
    mesh = cs.read_mesh(panels)
    mesh.points *= 2
    authored = described("shell", mesh).bodies[0].authored
    assert (len(authored.uvs), len(authored.normals)) == (4, 0)
    mesh.triangles = mesh.triangles[:1]
    assert described("shell", mesh).bodies[0].authored is None
    assert "triangles were edited" in caplog.text
