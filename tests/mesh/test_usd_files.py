import numpy as np
import pytest
from mesh_samples import area_vectors

import cubicsim as cs
from cubicsim.mesh.formats import usd

pytest.importorskip("pxr")

QUAD = """int[] faceVertexCounts = [4]
int[] faceVertexIndices = [0, 1, 2, 3]
point3f[] points = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
"""
POINTS = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
PLAIN = 'metersPerUnit = 1\nupAxis = "Z"'
TIMED = PLAIN + "\ntimeCodesPerSecond = 10\nstartTimeCode = 10\nendTimeCode = 30"


def stage(folder, text, metadata=PLAIN, name="a.usda"):
    (folder / name).write_text(f"#usda 1.0\n(\n{metadata}\n)\n{text}\n")
    return folder / name


def collider(path, **keys):
    scene = cs.Scene()
    scene.add_collider("a", path, **keys)
    return scene._draft().description.bodies[0], "\n".join(scene._draft().notes)


def at(frames, time):
    return np.apply_along_axis(lambda path: np.interp(time, frames.times, path), 0, frames.positions)


@pytest.mark.parametrize("suffix", [".usda", ".usdc", ".usdz"])
def test_units_up_axis_transforms_and_instances(tmp_path, suffix):
    from pxr import Usd, UsdUtils

    stage(
        tmp_path, f'def Xform "Tile" {{\ndef Mesh "m" {{\n{QUAD}}}\n}}', 'defaultPrim = "Tile"', "tile.usda"
    )
    text = """def "World" (instanceable = true\nreferences = @tile.usda@) {
    double3 xformOp:translate = (0, 100, 0)
    float3 xformOp:scale = (-10, 20, 1)
    uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:scale"]
    }"""
    path = stage(tmp_path, text, 'metersPerUnit = 0.01\nupAxis = "Y"', "whole.usda")
    if suffix == ".usdz":
        UsdUtils.CreateNewUsdzPackage(str(path), str(tmp_path / "a.usdz"))
    else:
        Usd.Stage.Open(str(path)).Export(str(tmp_path / f"a{suffix}"))
    mesh = cs.read_mesh(tmp_path / f"a{suffix}")
    assert mesh.points == pytest.approx(np.array([[0, 0, 1], [-0.1, 0, 1], [-0.1, 0, 1.2], [0, 0, 1.2]]))
    assert area_vectors(mesh.points, mesh.triangles).sum(axis=0) == pytest.approx([0, -0.02, 0])


def test_whole_turns_between_two_keys_are_followed(tmp_path):
    turning = "float xformOp:rotateZ.timeSamples = {10: 0, 30: 1080}\n"
    turning += 'uniform token[] xformOpOrder = ["xformOp:rotateZ"]'
    frames = collider(stage(tmp_path, f'def Mesh "m" {{\n{QUAD}{turning}\n}}', TIMED))[0].script
    for time in np.linspace(0, 2, 11):
        turn = 3 * np.pi * time
        assert at(frames, time)[1] == pytest.approx([np.cos(turn), np.sin(turn), 0], abs=1.2e-3)


def test_a_skeleton_and_a_blend_shape_move_the_points_and_leave_the_file_alone(tmp_path):
    unit = "((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))"
    text = f"""def SkelRoot "Root" {{
    def Skeleton "Skel" (prepend apiSchemas = ["SkelBindingAPI"]) {{
        uniform token[] joints = ["a"]
        uniform matrix4d[] bindTransforms = [{unit}]
        uniform matrix4d[] restTransforms = [{unit}]
        rel skel:animationSource = </Root/Anim>
    }}
    def SkelAnimation "Anim" {{
        uniform token[] joints = ["a"]
        float3[] translations = [(0, 0, 0)]
        half3[] scales = [(1, 1, 1)]
        quatf[] rotations.timeSamples = {{10: [(1, 0, 0, 0)], 30: [(0.70710678, 0, 0, 0.70710678)]}}
        uniform token[] blendShapes = ["up"]
        float[] blendShapeWeights.timeSamples = {{10: [0], 30: [1]}}
    }}
    def Mesh "m" (prepend apiSchemas = ["SkelBindingAPI"]) {{
        {QUAD}
        rel skel:skeleton = </Root/Skel>
        int[] primvars:skel:jointIndices = [0, 0, 0, 0] (interpolation = "vertex")
        float[] primvars:skel:jointWeights = [1, 1, 1, 1] (interpolation = "vertex")
        uniform token[] skel:blendShapes = ["up"]
        rel skel:blendShapeTargets = </Root/m/up>
        def BlendShape "up" {{
            uniform vector3f[] offsets = [(0, 0, 2)]
            uniform int[] pointIndices = [1]
        }}
    }}
    }}"""
    path = stage(tmp_path, text, TIMED)
    before = path.read_bytes()
    frames = collider(path)[0].script
    for time in (0, 0.5, 1, 2):
        turn = np.pi / 4 * time
        assert at(frames, time)[1] == pytest.approx([np.cos(turn), np.sin(turn), time], abs=1e-3)
    assert path.read_bytes() == before
    assert collider(path, animation=False)[0].script is None


def test_looks_are_kept(tmp_path):
    (tmp_path / "weave.png").write_bytes(b"abc")
    text = f"""def Mesh "m" {{
        {QUAD}
        uniform token orientation = "leftHanded"
        texCoord2f[] primvars:st = [(0, 0), (0.5, 1)] (interpolation = "faceVarying")
        int[] primvars:st:indices = [0, 1, 0, 0]
        normal3f[] normals = [(0, 0, -1)] (interpolation = "uniform")
        color3f[] primvars:displayColor = [(1, 0, 0)]
        def GeomSubset "hem" {{\nint[] indices = [0]\n}}
        def GeomSubset "paint" (prepend apiSchemas = ["MaterialBindingAPI"]) {{
            uniform token familyName = "materialBind"
            int[] indices = [0]
            rel material:binding = </Silk>
        }}
    }}
    def Material "Silk" {{
        token outputs:surface.connect = </Silk/s.outputs:surface>
        def Shader "s" {{
            uniform token info:id = "UsdPreviewSurface"
            color3f inputs:diffuseColor.connect = </Silk/t.outputs:rgb>
            float inputs:roughness = 0.25
            token outputs:surface
        }}
        def Shader "t" {{\nasset inputs:file = @weave.png@\nfloat3 outputs:rgb\n}}
    }}"""
    body, notes = collider(stage(tmp_path, text))
    authored = body.authored
    assert (authored.counts.tolist(), authored.corners.tolist(), notes) == ([4], [0, 3, 2, 1], "")
    assert authored.uvs[authored.corner_uvs].tolist() == [[0, 0], [0, 0], [0, 0], [0.5, 1]]
    assert authored.normals[authored.corner_normals].tolist() == [[0, 0, -1]] * 4
    assert authored.colors == pytest.approx(np.tile([1, 0, 0], (4, 1)))
    assert (authored.objects, authored.groups, authored.materials) == (("m",), ("hem",), ("Silk",))
    assert authored.library == "newmtl Silk\nPr 0.25\nmap_Kd weave.png\n" and authored.textures == ("YWJj",)


def test_what_is_left_out_is_named_and_can_be_chosen(tmp_path):
    text = f"""def Mesh "shown" {{\n{QUAD}}}
    def Mesh "cage" {{\n{QUAD}uniform token purpose = "proxy"\n}}
    def Sphere "ball" {{}}
    def "lost" (references = @absent.usda@) {{}}
    def BasisCurves "rope" {{
        uniform token type = "linear"
        int[] curveVertexCounts = [3]
        point3f[] points = [(0, 0, 1), (0, 0, 2), (0, 0, 3)]
    }}"""
    path = stage(tmp_path, text, 'upAxis = "Z"')
    body, notes = collider(path)
    assert (len(body.mesh.triangles), body.mesh.edges.tolist()) == (2, [[4, 5], [5, 6]])
    assert all(word in notes for word in ("/cage", "Sphere /ball", "absent.usda", "centimetres"))
    assert cs.read_mesh(path, part="cage").points == pytest.approx(POINTS / 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('def Cube "c" {}', "no mesh to read.*Cube /c"),
        ('def Mesh "m" {{{', "USD cannot read it"),
        (f'def Mesh "m" {{\n{QUAD.replace("2, 3]", "2, 9]")}}}', "in /m, the counts"),
        (
            f'def Mesh "m" {{\n{QUAD}point3f[] points.timeSamples = '
            "{10: [(0,0,0), (1,0,0), (1,1,0), (0,1,0)], 20: [(0,0,0)]}\n}",
            "4 points at first and 1 at time code 20",
        ),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, text, message):
    with pytest.raises(cs.SceneError, match=message):
        cs.read_mesh(stage(tmp_path, text, TIMED))


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(usd, "find_spec", lambda name: None)
    with pytest.raises(cs.SceneError, match="the extra `usd`"):
        cs.read_mesh(stage(tmp_path, ""))
