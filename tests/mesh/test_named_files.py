"""What a mesh or a robot names outside its own folder is refused, or named to the user."""

import base64
import json
import os
from pathlib import Path

import numpy as np
import pytest

import cubicsim as cs

TRIANGLE = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
USD_MESH = """def Mesh "M" {
int[] faceVertexCounts = [3]\nint[] faceVertexIndices = [0, 1, 2]
point3f[] points = [(0, 0, 0), (1, 0, 0), (0, 0, 1)]\n}"""


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("given/inner").mkdir(parents=True)
    Path("private").mkdir()
    Path("private/data.bin").write_bytes(TRIANGLE.tobytes())
    Path("private/photo.png").write_bytes(b"private pixels")


def written(name, text):
    Path(name).write_text(text)
    return name


def gltf(uri):
    document = {
        "asset": {"version": "2.0"},
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [{"bufferView": 0, "count": 3, "type": "VEC3", "componentType": 5126}],
        "bufferViews": [{"buffer": 0, "byteLength": 36}],
        "buffers": [{"byteLength": 36, "uri": uri}],
    }
    return written("given/m.gltf", json.dumps(document))


def textured(image, library="m.mtl"):
    written(f"given/{library}", f"newmtl m\nmap_Kd {image}\n")
    return written("given/m.obj", f"mtllib {library}\nusemtl m\n{TETRAHEDRON}")


def loaded(mesh, **keys):
    """The images that a run would keep, and the notes."""
    scene = cs.Scene()
    scene.add_shell("cloth", mesh, **keys)
    found = scene._inspect()
    images = getattr(found.description.bodies[0].authored, "textures", ())
    return [base64.b64decode(each) for each in images], "\n".join(found.notes)


def outside(name):
    return f"{name!r} in {str(Path('private').resolve())!r}"


@pytest.mark.parametrize(
    "uri",
    [
        "{}/private/data.bin",
        "../private/data.bin",
        "%2E%2E/private/data.bin",
        "..\\private\\data.bin",
        "a.bin",
        "way/data.bin",
    ],
)
def test_a_buffer_from_outside_is_refused(tmp_path, uri):
    os.symlink("../private/data.bin", "given/a.bin")
    os.symlink("../private", "given/way")
    with pytest.raises(cs.SceneError, match=r"private/data\.bin' lies outside the folder"):
        cs.read_mesh(gltf(uri.format(tmp_path)))


@pytest.mark.parametrize(("uri", "place"), [("inner/data.bin",) * 2, ("../private/data.bin", "data.bin")])
def test_a_buffer_inside_is_read(uri, place):
    Path("given", place).write_bytes((2 * TRIANGLE).tobytes())
    assert cs.read_mesh(gltf(uri)).points.max() == 2


def test_a_mesh_and_its_buffer_may_both_be_links_into_a_cache():
    os.rename(gltf("data.bin"), "private/blob")
    os.symlink("../private/blob", "given/m.gltf")
    os.symlink("../private/data.bin", "given/data.bin")
    assert len(cs.read_mesh("given/m.gltf").triangles) == 1


def test_a_texture_is_named_only_if_it_is_outside():
    images, notes = loaded(textured("../private/photo.png"))
    assert images == [b"private pixels"] and outside("photo.png") in notes
    Path("given/inner/wood.png").write_bytes(b"wood")
    images, notes = loaded(textured("inner/wood.png"))
    assert images == [b"wood"] and "outside" not in notes


def test_a_material_library_is_named(caplog):
    cs.read_mesh(textured("photo.png", library="../private/m.mtl"))
    assert f"'m.mtl' and {outside('photo.png')}" in caplog.text


def test_a_link_does_not_make_an_image_of_another_file():
    os.symlink("../private/data.bin", "given/wood.png")
    images, notes = loaded(textured("wood.png"))
    assert images == [] and "another kind of file" in notes


def test_a_usd_layer_is_named_even_for_a_rest_mesh():
    pytest.importorskip("pxr")
    written("private/under.usda", f"#usda 1.0\n{USD_MESH}")
    stage = written(
        "given/m.usda", "#usda 1.0\n(\nmetersPerUnit = 1\nsubLayers = [@../private/under.usda@]\n)"
    )
    assert outside("under.usda") in loaded(stage)[1]
    assert outside("under.usda") in loaded(cs.Mesh(TRIANGLE, [[0, 1, 2]]), rest_mesh=stage)[1]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            '<robot name="r"><link name="a"><collision><geometry><mesh filename="../private/part.obj"/>'
            "</geometry></collision></link></robot>",
            ["part.obj"],
        ),
        (
            '<mujoco><compiler meshdir="../private"/><asset><mesh file="part.obj"/></asset>'
            '<include file="../private/world.xml"/></mujoco>',
            ["part.obj", "world.xml"],
        ),
    ],
    ids=["URDF", "MJCF"],
)
def test_a_robots_files_are_named(text, names):
    pytest.importorskip("mujoco")
    written("private/part.obj", TETRAHEDRON)
    written("private/world.xml", '<mujoco><worldbody><geom type="mesh" mesh="part"/></worldbody></mujoco>')
    scene = cs.Scene()
    scene.add_robot("r", written("given/r.xml", text))
    (note,) = (each for each in scene._inspect().notes if "outside" in each)
    assert outside(names[-1]) in note and all(name in note for name in names)
