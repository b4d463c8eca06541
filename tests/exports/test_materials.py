"""Textures stay where their files put them, and as clear, when other libraries read the export."""

import io
import json

import numpy as np
import pygltflib
import pytest
import trimesh
from PIL import Image

import cubicsim as cs
from tests.gltf_character import Gltf

UVS = np.array([[0, 0], [1, 0], [0, 1]])

pytestmark = pytest.mark.usefixtures("falling")


def textured(path, material):
    file = Gltf()
    Image.new("RGBA", (2, 2), (255, 0, 0, 64)).save(image := io.BytesIO(), "PNG")
    attributes = {"POSITION": np.eye(3), "TEXCOORD_0": 0 * UVS, "TEXCOORD_1": UVS}
    primitive = {"attributes": {name: file.array(each) for name, each in attributes.items()}, "material": 0}
    file.root |= {
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [material],
        "textures": [{"source": 0}],
        "images": [{"bufferView": file.view(image.getvalue())}],
    }
    return file.save(path)


def placed(**transform):
    return {"index": 0, "texCoord": 1, "extensions": {"KHR_texture_transform": transform}}


def exported(source, name):
    scene = cs.Scene(duration=0.01)
    scene.add_collider("a", source)
    return cs.export(cs.simulate(scene), "usd" if "usd" in name else "gltf", source.with_name(name))


def valid_stage(path):
    pytest.importorskip("pxr.UsdValidation")
    from pxr import Usd, UsdValidation

    stage = Usd.Stage.Open(str(path))
    if Usd.GetVersion() < (0, 26, 11):  # earlier wheels fail to load their validators
        return stage
    errors = UsdValidation.ValidationContext(UsdValidation.ValidationRegistry().GetOrLoadAllValidators())
    # The wheel lacks the definitions of USD's own shaders.
    assert [each.GetMessage() for each in errors.Validate(stage) if "Registry" not in each.GetName()] == []
    return stage


def test_a_transform_scales_turns_and_shifts_the_set_that_it_names(tmp_path):
    color = placed(scale=[2, 3], rotation=np.pi / 2, offset=[0.5, 0.25])
    source = textured(tmp_path / "a.glb", {"pbrMetallicRoughness": {"baseColorTexture": color}})
    uvs = trimesh.load_mesh(exported(source, "b.glb"), process=False).visual.uv * [1, -1] + [0, 1]
    # A quarter turn against the clock takes u to the image's up, which in glTF is −v.
    assert uvs == pytest.approx(np.array([[0, 0], [0, -2], [3, 0]]) + np.array([0.5, 0.25]), abs=1e-6)


def test_each_map_keeps_its_own_tiling(tmp_path):
    material = {
        "pbrMetallicRoughness": {"baseColorTexture": placed(scale=[2, 2])},
        "normalTexture": placed(scale=[8, 6], offset=[0.5, 0.25]),
    }
    root = json.loads(exported(textured(tmp_path / "a.glb", material), "b.gltf").read_text())
    own = root["materials"][0]["normalTexture"]["extensions"]["KHR_texture_transform"]
    assert 2 * UVS * own["scale"] + own["offset"] == pytest.approx(UVS * [8, 6] + [0.5, 0.25])
    assert "KHR_texture_transform" in root["extensionsUsed"]


@pytest.mark.parametrize(
    ("mode", "alpha", "cutoff"), [("OPAQUE", 1, 0), ("BLEND", 0.5, 0), ("MASK", 0.5, 0.2)]
)
def test_an_alpha_mode_is_kept(tmp_path, mode, alpha, cutoff):
    pbr = {"baseColorFactor": [1, 1, 1, 0.5], "baseColorTexture": placed()}
    source = textured(
        tmp_path / "a.glb", {"alphaMode": mode, "alphaCutoff": 0.2, "pbrMetallicRoughness": pbr}
    )
    (material,) = pygltflib.GLTF2().load(exported(source, "b.glb")).materials
    assert (material.alphaMode, material.pbrMetallicRoughness.baseColorFactor[3]) == (mode, alpha)
    assert mode != "MASK" or material.alphaCutoff == cutoff

    stage = valid_stage(exported(source, "b.usda"))
    surface = stage.GetPrimAtPath("/World/a/material0/surface")
    channels = [each.name for each in surface.GetAttribute("inputs:opacity").GetConnections()]
    assert channels == ["outputs:a"] * (mode != "OPAQUE")
    assert (surface.GetAttribute("inputs:opacityThreshold").Get() or 0) == pytest.approx(cutoff)


def test_an_obj_s_tiling_and_map_of_opacity_and_lines_are_exported(tmp_path):
    Image.new("RGB", (2, 2), "blue").save(tmp_path / "color.png")
    Image.new("L", (4, 4), 51).save(tmp_path / "lace.png")
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd -s 4 2 1 -clamp on color.png\nmap_d lace.png\n")
    (source := tmp_path / "a.obj").write_text(
        "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 2 0 0\nvt 0 0\nusemtl m\nf 1/1 2/1 3/1\nl 2 4\n"
    )
    parts = trimesh.load(exported(source, "b.glb")).geometry.values()
    (material,) = (each.visual.material for each in parts if isinstance(each, trimesh.Trimesh))
    assert (material.alphaMode, material.baseColorTexture.getpixel((0, 0))) == ("BLEND", (0, 0, 255, 51))

    stage = valid_stage(exported(source, "b.usda"))
    assert stage.GetAttributeAtPath("/World/a/m/diffuseColor_placing.inputs:scale").Get() == (4, 2)
    assert stage.GetAttributeAtPath("/World/a/m/diffuseColor.inputs:wrapS").Get() == "clamp"
    assert stage.GetPrimAtPath("/World/a_lines").GetTypeName() == "BasisCurves"
