"""A garment of quads on an animated glTF character: simulated, exported, and read by other libraries."""

from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from gltf_playing import Played, from_lowest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from tests.gltf_character import leaning, write_character, write_garment


def read_obj(path):
    """As trimesh reads it: the points, the triangles, and their corners' UVs."""
    whole = trimesh.load_mesh(path, process=False, maintain_order=True)
    split = trimesh.load_mesh(path, process=False)
    return whole.vertices, whole.faces, split.visual.uv[split.faces]


@pytest.fixture(scope="module")
def dressed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dressed")
    garment = write_garment(folder / "poncho.obj")
    scene = cs.Scene(duration=1, fps=24)
    scene.add_shell("poncho", garment, density=300)
    scene.add_collider("person", write_character(folder / "person.glb"), animation="lean", friction=0.8)
    run = cs.simulate(scene)
    lines = [line.split() for line in garment.read_text().splitlines()]
    corners = np.array([[word.split("/") for word in words[1:]] for words in lines if words[0] == "f"], int)
    uvs = np.array([words[1:] for words in lines if words[0] == "vt"], float)[corners[..., 1] - 1]
    positions = run.body("poncho").positions
    return SimpleNamespace(run=run, file=garment, quads=corners[..., 0] - 1, uvs=uvs, positions=positions)


def test_the_character_carries_the_garment_at_24_frames_a_second(dressed):
    assert_allclose(dressed.run.times, np.arange(25) / 24, atol=1e-12)
    person = dressed.run.body("person").positions
    for time, points in zip(dressed.run.times, person, strict=True):
        assert_allclose(points, leaning(person[0], time), atol=6e-4)
    neck = dressed.positions[-1, -16:].mean(axis=0)
    assert_allclose(neck, person[-1, -1], atol=0.03)  # the top of the head, which has moved by 0.17 m


def test_obj(dressed, tmp_path):
    folder = cs.export(dressed.run, "obj", tmp_path, bodies=["poncho"])
    _, faces, uvs = read_obj(dressed.file)
    for frame, wanted in zip(sorted(folder.glob("*.obj")), dressed.positions, strict=True):
        for found, expected in zip(read_obj(frame), (wanted, faces, uvs), strict=True):
            assert_array_equal(found, expected)
        assert frame.read_text().count("\nf ") == len(dressed.quads)


def test_usd(dressed, tmp_path):
    pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom

    stage = Usd.Stage.Open(str(cs.export(dressed.run, "usd", tmp_path / "a.usdc")))
    mesh = UsdGeom.Mesh(stage.GetPrimAtPath("/World/poncho"))
    assert set(mesh.GetFaceVertexCountsAttr().Get()) == {4}
    assert_array_equal(mesh.GetFaceVertexIndicesAttr().Get(), dressed.quads.ravel())
    uvs = UsdGeom.PrimvarsAPI(mesh).GetPrimvar("st").ComputeFlattened()
    assert_allclose(uvs, dressed.uvs.reshape(-1, 2), atol=1e-7)
    assert stage.GetTimeCodesPerSecond() == 24
    assert_allclose([mesh.GetPointsAttr().Get(frame) for frame in range(25)], dressed.positions, atol=1e-7)


def test_gltf(dressed, tmp_path):
    played = Played(cs.export(dressed.run, "gltf", tmp_path / "a.glb"))
    vertex = played.attribute("poncho", "_VERTEX")[:, 0].astype(int)
    uvs = played.attribute("poncho", "TEXCOORD_0") * [1, -1] + [0, 1]
    for polygon, quad, wanted in zip(played.polygons("poncho"), dressed.quads, dressed.uvs, strict=True):
        assert from_lowest(vertex[polygon]) == from_lowest(quad)
        assert_allclose(from_lowest(uvs[polygon], vertex[polygon]), from_lowest(wanted, quad), atol=1e-7)
    for frame, wanted in enumerate(dressed.positions):
        assert_allclose(played.in_world("poncho", frame / 24), wanted[vertex], atol=1e-6)
