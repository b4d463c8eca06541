"""A user's meshes come back as they went in, as other libraries read them."""

import io
import os
import shutil
import struct
from types import SimpleNamespace

import meshio
import numpy as np
import pytest
import trimesh
from garments import write_house, write_tube
from gltf_playing import Played, from_lowest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.transform import Rotation
from synthetic_runs import every_kind, write_run

import cubicsim as cs

LAST, YOUNG = 4, 1e5


def turn(time):
    return Rotation.from_rotvec(time * np.array([5.0, -9.0, 2.0]))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Everything tumbles, and the tube stretches along its axis. The scene's files are then deleted."""
    assets = tmp_path_factory.mktemp("assets")
    tube, house = write_tube(assets / "tube.obj"), write_house(assets / "house.obj")
    weave = (assets / "weave.bmp").read_bytes()
    scene = cs.Scene(dt=0.1)
    scene.add_shell("skirt", assets / "tube.obj", young=YOUNG, poisson=0)
    scene.add_rigid("house", assets / "house.obj", position=(1, 0, 0))
    scene.add_solid("block", box={"size": 0.2}, position=(2, 0, 0), color=(0, 1, 0))
    scene.add_rod("cord", cs.shapes.line((3, 0, 0), (3, 0, 1), cells=3))
    scene.add_collider("wire", cs.shapes.line((4, 0, 0), (4, 0, 1)))
    scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -1), color=(1, 0, 0))

    def motion(time, points):
        moved = points.copy()
        moved[: len(tube.points), 2] *= 1 + time
        return np.vstack([turn(time).apply(moved[:-2]), points[-2:]])

    folder = write_run(tmp_path_factory.mktemp("runs") / "run", scene, motion, LAST + 1)
    shutil.rmtree(assets)
    run = cs.open_run(folder)
    return SimpleNamespace(run=run, skirt=run.body("skirt"), tube=tube, house=house, weave=weave)


def statements(path, keyword):
    return [line.split()[1:] for line in path.read_text().splitlines() if line.split()[:1] == [keyword]]


def test_obj(made, tmp_path):
    frame = cs.export(made.run, "obj", tmp_path) / f"frame-0000{LAST}.obj"
    vertices = np.array(statements(frame, "v"), float)
    assert_array_equal(vertices[:, :3], made.run.positions[LAST])
    assert_allclose(vertices[made.skirt.vertices, 3:], made.tube.colors)
    faces, count = statements(frame, "f"), len(made.tube.quads)
    corners = np.array([[word.split("/") for word in face] for face in faces[:count]], int) - 1
    assert_array_equal(corners[..., 0], made.tube.quads)
    assert_array_equal(np.array(statements(frame, "vt"), float)[corners[..., 1]], made.tube.uvs)
    normals = np.array(statements(frame, "vn"), float)
    assert_allclose(
        normals[corners[:, 0, 2]], turn(0.4).apply(made.tube.normals[made.tube.quads[:, 0]]), atol=2e-6
    )
    for face, wanted in zip(faces[count:], made.house, strict=False):
        own = np.array([word.split("//") for word in face], int) - 1
        assert (own[:, 0] - len(made.tube.points)).tolist() == wanted
        flat = np.cross(*np.diff(vertices[own[:3, 0], :3], axis=0))
        assert_allclose(normals[own[:, 1]] @ flat, np.linalg.norm(flat), rtol=1e-5)
    assert statements(frame, "g") == [["hem"], ["waist"], ["default"]]

    looks = {
        mesh.visual.material.name: mesh.visual.material
        for mesh in trimesh.load_scene(frame).geometry.values()
    }
    colors = {name: each.diffuse[:3].tolist() for name, each in looks.items()}
    assert colors == {"trim": [255, 128, 0], "tartan": [255] * 3, "trim_2": [0, 0, 255], "block": [0, 255, 0]}
    assert_array_equal(looks["tartan"].image, Image.open(io.BytesIO(made.weave)))


@pytest.mark.parametrize("bodies", [["skirt"], ["skirt", "cord"], None], ids=["quads", "with a rod", "mixed"])
def test_ply(made, tmp_path, caplog, bodies):
    frame = cs.export(made.run, "ply", tmp_path, bodies=bodies) / f"frame-0000{LAST}.ply"
    mesh = trimesh.load(frame, process=False, fix_texture=False)
    raw, own, count = mesh.metadata["_ply_raw"], made.skirt.vertices, len(made.tube.quads)
    assert len(mesh.faces) == 2 * count + (0 if bodies else 16 + 12)
    assert_array_equal(mesh.vertices[own], made.skirt.positions[LAST])

    def columns(*names):
        return np.column_stack([raw["vertex"]["data"][name] for name in names])[own]

    def lists(name):
        rows = raw["face"]["data"][name][:count]
        return rows["f1"] if bodies else np.stack(rows)

    assert_array_equal(lists("vertex_indices"), made.tube.quads)
    assert len(trimesh.load(frame).faces) == len(mesh.faces)
    assert ("seams are lost" in caplog.text) == (bodies is None)
    if bodies:
        assert_allclose(lists("texcoord").reshape(-1, 4, 2), made.tube.uvs, atol=1e-7)
    else:
        assert_allclose(columns("s", "t")[made.tube.quads] % [1, 2], made.tube.uvs % [1, 2], atol=1e-7)
    assert_allclose(columns("red", "green", "blue") / 255, made.tube.colors, atol=0.002)
    assert_allclose(columns("nx", "ny", "nz"), turn(0.4).apply(made.tube.normals), atol=1e-6)
    assert_allclose(columns("vx", "vy", "vz"), made.skirt.velocities[LAST], rtol=1e-6)
    assert_allclose(columns("stress"), 0.4 * YOUNG, rtol=1e-6)
    assert_allclose(columns("fz")[:5, 0], [1.4, 0, 0, 0, 1.4])


def test_vtu(made, tmp_path):
    mesh = meshio.read(cs.export(made.run, "vtu", tmp_path).with_name(f"frame-0000{LAST}.vtu"))
    kinds = [(block.type, len(block)) for block in mesh.cells]
    assert kinds[:-1] == [("quad", 48), ("polygon", 1), ("quad", 5), ("polygon", 1), ("line", 4)]
    assert_array_equal(mesh.cells[0].data, made.tube.quads)
    assert_allclose(mesh.point_data["stress"], 0.4 * YOUNG * (mesh.point_data["body"] == 0), atol=1e-6)


def test_usd(made, tmp_path):
    pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom, UsdShade

    stage = Usd.Stage.Open(str(cs.export(made.run, None, tmp_path / "a.usdc")))
    mesh = UsdGeom.Mesh(stage.GetPrimAtPath("/World/skirt"))
    primvar = UsdGeom.PrimvarsAPI(mesh).GetPrimvar
    assert_array_equal(np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 4)), made.tube.quads)
    assert_allclose(np.reshape(primvar("st").ComputeFlattened(), (-1, 4, 2)), made.tube.uvs, atol=1e-7)
    normals = turn(0.4).apply(made.tube.normals[made.tube.quads.ravel()])
    assert_allclose(mesh.GetNormalsAttr().Get(LAST), normals, atol=1e-6)
    assert_allclose(mesh.GetVelocitiesAttr().Get(LAST), made.skirt.velocities[LAST], rtol=1e-6)
    assert_allclose(primvar("stress").Get(LAST), 0.4 * YOUNG, rtol=1e-6)
    assert primvar("contact_force").Get(LAST)[0] == pytest.approx((0, 0, 1.4))
    assert_allclose(np.array(primvar("displayColor").Get())[:, 1], 0.21404, rtol=1e-4)  # sRGB's 0.5

    groups = UsdGeom.Subset.GetGeomSubsets(mesh, familyName="groups")
    assert {each.GetPrim().GetName(): each.GetIndicesAttr().Get()[0] for each in groups} == {
        "hem": 0,
        "waist": 24,
    }
    _, waist = UsdShade.MaterialBindingAPI(mesh).GetMaterialBindSubsets()
    surface = UsdShade.MaterialBindingAPI(waist).ComputeBoundMaterial()[0].ComputeSurfaceSource()[0]
    texture = surface.GetInput("diffuseColor").GetConnectedSources()[0][0].source
    with open(texture.GetInput("file").Get().resolvedPath, "rb") as file:
        assert file.read() == made.weave
    for name in ("cord", "wire"):
        assert min(UsdGeom.Curves(stage.GetPrimAtPath(f"/World/{name}")).GetWidthsAttr().Get()) > 1e-4


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_gltf(made, cli, tmp_path, name):
    assert cli("export", made.run.folder, "--out", name).status == 0
    played = Played(tmp_path / name)
    for frame, time in enumerate(made.run.times):
        for body in map(made.run.body, made.run.bodies[:-1]):
            assert_allclose(
                played.in_world(body.name, time)[: len(body.vertices)], body.positions[frame], atol=1e-6
            )
    assert_allclose(played.in_world("floor", 0)[:, 2], -1)
    assert not played.primitives("house")[0].targets

    vertex = played.attribute("skirt", "_VERTEX")[:, 0].astype(int)
    uvs = played.attribute("skirt", "TEXCOORD_0") * [1, -1] + [0, 1]
    for polygon, quad, wanted in zip(played.polygons("skirt"), made.tube.quads, made.tube.uvs, strict=True):
        assert from_lowest(vertex[polygon]) == from_lowest(quad)
        assert_allclose(from_lowest(uvs[polygon], vertex[polygon]), from_lowest(wanted, quad), atol=1e-7)
    of_house = played.attribute("house", "_VERTEX")[:, 0].astype(int)
    assert [from_lowest(of_house[each]) for each in played.polygons("house")] == list(
        map(from_lowest, made.house)
    )
    assert_allclose(
        played.in_world("skirt", 0.4, "NORMAL"), turn(0.4).apply(made.tube.normals[vertex]), atol=1e-6
    )
    assert_allclose(played.attribute("skirt", "_STRESS", 0.4), 0.4 * YOUNG, rtol=1e-6)
    assert_allclose(
        played.attribute("skirt", "_VELOCITY", 0.4), made.skirt.velocities[LAST, vertex], rtol=1e-6
    )
    assert [each.extras["group"] for each in played.primitives("skirt")] == ["hem", "waist"]

    meshes = [
        each for each in trimesh.load_scene(tmp_path / name).geometry.values() if hasattr(each, "faces")
    ]
    looks = {each.visual.material.name: each.visual.material for each in meshes}
    assert looks["trim"].baseColorFactor.tolist() == [255, 55, 0, 128]
    assert_array_equal(looks["tartan"].baseColorTexture.convert("RGB"), Image.open(io.BytesIO(made.weave)))


def test_gltf_far_from_the_origin_under_awkward_names(tmp_path):
    run = cs.open_run(every_kind(tmp_path / "run", offset=1e5))
    played = Played(cs.export(run, "glb", tmp_path / "a.glb"))
    for body in map(run.body, run.bodies[:-1]):
        assert_allclose(played.in_world(body.name, 2.0), body.positions[-1], atol=1e-6, rtol=0)
    assert_allclose(played.in_world("lift", 2.0)[:, 2], 1e5 - 0.2, atol=1e-6, rtol=0)


def test_point_caches_have_the_vertices_of_the_obj(made, cli):
    for out in ("a.pc2", "a.mdd"):
        assert cli("export", made.run.folder, "--out", out, "--bodies", "cord", "sk*").status == 0
    wanted = np.concatenate([made.skirt.positions, made.run.body("cord").positions], axis=1).astype("f4")
    with open("a.pc2", "rb") as file:
        assert struct.unpack("<12siiffi", file.read(32)) == (b"POINTCACHE2\0", 1, 64, 0, 1, 5)
        assert_array_equal(np.fromfile(file, "<f4"), wanted.ravel())
    with open("a.mdd", "rb") as file:
        assert struct.unpack(">ii5f", file.read(28)) == pytest.approx((5, 64, 0, 0.1, 0.2, 0.3, 0.4))
        assert_array_equal(np.fromfile(file, ">f4"), wanted.ravel())
    frame = cs.export(made.run, "obj", "obj", bodies=["skirt", "cord"]) / "frame-00002.obj"
    assert_array_equal(np.array(statements(frame, "v"), float)[:, :3].astype("f4"), wanted[2])


def test_another_fps_samples_the_run_at_exact_times(made, tmp_path):
    content = cs.export(made.run, "mdd", tmp_path / "a.mdd", bodies="skirt", fps=24).read_bytes()
    times, positions = np.split(np.frombuffer(content, ">f4", offset=8), [10])
    assert_allclose(times, np.arange(10) / 24, rtol=1e-7)
    wanted = [np.interp(times, made.run.times, each) for each in made.skirt.positions.reshape(5, -1).T]
    assert_allclose(positions.reshape(10, -1).T, wanted, atol=1e-6)
    played = Played(cs.export(made.run, "gltf", tmp_path / "a.glb", fps=24))
    spokes = played.in_world("house", 1 / 24)[:10]
    start = made.run.body("house").positions[0]
    assert_allclose(spokes - spokes.mean(0), turn(1 / 24).apply(start - start.mean(0)), atol=1e-6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out a.glb --bodies skrit", "Did you mean 'skirt'"),
        ("--out a.pc2 --bodies floor", "a plane has no vertices"),
        ("--out a.abc", "does not tell the format"),
        ("--out a.glb --fps 0", "fps must be"),
        ("--out a.mdd --fps 1e15", "limit"),
        ("--out a.glb --fps 1e5", "4 GB"),
    ],
)
def test_bad_requests_write_nothing(made, cli, words, message):
    outcome = cli("export", made.run.folder, *words.split())
    assert outcome.status == 2 and message in outcome.err and not os.listdir()


@pytest.mark.parametrize(("format", "mine"), [("obj", "materials.mtl"), ("gltf", "bodies.bin")])
def test_a_file_beside_the_export_is_not_replaced_unasked(made, tmp_path, format, mine):
    (tmp_path / mine).write_text("mine")
    with pytest.raises(cs.SceneError, match="already exists"):
        cs.export(made.run, format, tmp_path / "bodies.gltf" if format == "gltf" else tmp_path)
    assert os.listdir(tmp_path) == [mine] and (tmp_path / mine).read_text() == "mine"
