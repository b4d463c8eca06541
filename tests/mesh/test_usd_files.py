import numpy as np
import pytest
from mesh_samples import area_vectors, enclosed_volume

import cubicsim as cs
from cubicsim.mesh.formats import usd
from cubicsim.mesh.topology import is_closed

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
    def Points "dust" {{}}
    def "lost" (references = @absent.usda@) {{}}
    def BasisCurves "rope" {{
        uniform token type = "linear"
        int[] curveVertexCounts = [3]
        point3f[] points = [(0, 0, 1), (0, 0, 2), (0, 0, 3)]
    }}"""
    path = stage(tmp_path, text, 'upAxis = "Z"')
    body, notes = collider(path)
    assert (len(body.mesh.triangles), body.mesh.edges.tolist()) == (2, [[4, 5], [5, 6]])
    assert all(word in notes for word in ("/cage", "Points /dust", "absent.usda", "centimetres"))
    assert cs.read_mesh(path, part="cage").points == pytest.approx(POINTS / 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('def Points "c" {}', "no mesh to read.*Points /c"),
        ('def Sphere "c" {\ndouble radius = -1\n}', "the radius of /c must be a number, 0 or more"),
        ('def Mesh "m" {\nfloat[] points = [1]\n}', "the points of /m must be an array of points"),
        (
            f'def Mesh "m" {{\n{QUAD.replace("int[] faceVertexCounts = [4]", "int faceVertexCounts = 4")}}}',
            "the faceVertexCounts of /m must be an array of whole numbers",
        ),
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


UNIT = "((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))"
OUT = "((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0.5, 0, 0, 1))"
# The forearm, from x = 0.5 on, turns about z from 90° to 210°. At rest it is straight.
ARM = f"""def SkelRoot "Root" {{
def Skeleton "Skel" (prepend apiSchemas = ["SkelBindingAPI"]) {{
    uniform token[] joints = ["arm", "arm/forearm"]
    uniform matrix4d[] bindTransforms = [{UNIT}, {OUT}]
    uniform matrix4d[] restTransforms = [{UNIT}, {OUT}]
    rel skel:animationSource = </Root/Anim>
}}
def SkelAnimation "Anim" {{
    uniform token[] joints = ["arm/forearm"]
    float3[] translations = [(0.5, 0, 0)]
    half3[] scales = [(1, 1, 1)]
    quatf[] rotations.timeSamples = {{0: [(0.7071068, 0, 0, 0.7071068)], 24: [(-0.258819, 0, 0, 0.9659258)]}}
}}
def Mesh "m" (prepend apiSchemas = ["SkelBindingAPI"]) {{
    {QUAD}
    normal3f[] normals = [(1, 0, 0), (1, 0, 0), (1, 0, 0), (1, 0, 0)]
    rel skel:skeleton = </Root/Skel>
    int[] primvars:skel:jointIndices = [0, 1, 1, 0] (interpolation = "vertex")
    float[] primvars:skel:jointWeights = [1, 1, 1, 1] (interpolation = "vertex")
}}
}}"""


@pytest.mark.parametrize("more", ["", "startTimeCode = 0\nendTimeCode = 1e12", "framesPerSecond = 24"])
def test_a_joint_turns_between_its_keys(tmp_path, more):
    mesh = cs.read_mesh(stage(tmp_path, ARM, f"{PLAIN}\n{more}"))
    for time in np.linspace(0, 1, 7):
        hand = 0.5 + 0.5 * np.exp(1j * np.radians(90 + 120 * time))
        assert at(mesh._animation, time)[1] == pytest.approx([hand.real, hand.imag, 0], abs=1e-3)
    assert mesh._authored.normals[:2] == pytest.approx(np.eye(3)[:2], abs=1e-6)
    assert {name: np.unique(mesh._groups[name]).tolist() for name in ("arm", "forearm")} == {
        "arm": [0, 1, 2, 3],
        "forearm": [1, 2],
    }


def test_a_pre_roll_turns_a_joint_from_its_rest_transform(tmp_path):
    scene = cs.Scene(pre_roll=1)
    scene.add_collider("a", stage(tmp_path, ARM))
    body = scene._draft().description.bodies[0]
    assert body.mesh.points == pytest.approx(POINTS, abs=1e-6)
    for time, angle in ((-1, 0), (-0.75, 45), (-0.5, 90), (0, 90)):
        hand = 0.5 + 0.5 * np.exp(1j * np.radians(angle))
        assert at(body.script, time)[1] == pytest.approx([hand.real, hand.imag, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("keys", "metadata"),
    [
        ("0: 0; post linear,\n24: 2; post held,", PLAIN),
        (
            "bezier,\n10: 0; post curve (8, 1),\n20: 1; pre (4, 0); post curve (1, 0),\n30: 3; pre (5, 2),",
            TIMED,
        ),
        ("post: loop reset,\n10: 0; post linear,\n12: 1; post linear,\n14: 0; post linear,", TIMED),
    ],
)
def test_a_spline_is_followed_as_usd_evaluates_it(tmp_path, keys, metadata):
    from pxr import Usd

    moving = f"double xformOp:translateX.spline = {{\n{keys}\n}}\n"
    moving += 'uniform token[] xformOpOrder = ["xformOp:translateX"]'
    path = stage(tmp_path, f'def Xform "x" {{\n{moving}\ndef Mesh "m" {{\n{QUAD}}}\n}}', metadata)
    frames, theirs = collider(path)[0].script, Usd.Stage.Open(str(path))
    for time in np.linspace(0, 1.9, 14):
        code = theirs.GetStartTimeCode() + time * theirs.GetTimeCodesPerSecond()
        wanted = theirs.GetAttributeAtPath("/x.xformOp:translateX").Get(code)
        assert at(frames, time)[0, 0] == pytest.approx(wanted, abs=2e-3)


@pytest.mark.parametrize("culprit", ["a.usda", "under.usda"])
def test_a_rate_of_zero_is_refused(tmp_path, culprit):
    rates = {name: f"timeCodesPerSecond = {24 * (name != culprit)}" for name in ("a.usda", "under.usda")}
    stage(tmp_path, ARM, rates["under.usda"], "under.usda")
    with pytest.raises(cs.SceneError, match=r"timeCodesPerSecond .* must be positive"):
        cs.read_mesh(stage(tmp_path, "", f"{rates['a.usda']}\nsubLayers = [@under.usda@]"))


@pytest.mark.parametrize("axis", "XYZ")
@pytest.mark.parametrize(
    ("kind", "sizes", "volume"),
    [
        ("Cube", {"size": 3}, 27),
        ("Sphere", {"radius": 2}, 32 / 3 * np.pi),
        ("Cylinder", {"radius": 2, "height": 3}, 12 * np.pi),
        ("Cylinder_1", {"radiusBottom": 2, "radiusTop": 1, "height": 3}, 7 * np.pi),
        ("Cone", {"radius": 2, "height": 3}, 4 * np.pi),
        ("Capsule", {"radius": 1, "height": 3}, 13 / 3 * np.pi),
        ("Capsule_1", {"radiusBottom": 1, "radiusTop": 1, "height": 3}, 13 / 3 * np.pi),
    ],
)
def test_a_shape_has_its_volume_and_the_bounds_that_usd_gives_it(tmp_path, kind, sizes, volume, axis):
    from pxr import Usd, UsdGeom

    lines = "".join(f"double {name} = {size}\n" for name, size in sizes.items())
    lines += f'uniform token axis = "{axis}"\ncolor3f[] primvars:displayColor = [(1, 0, 0)]'
    mesh = cs.read_mesh(path := stage(tmp_path, f'def {kind} "s" {{\n{lines}\n}}'))
    theirs = Usd.Stage.Open(str(path))
    extent = UsdGeom.Boundable.ComputeExtentFromPlugins(UsdGeom.Boundable(theirs.GetPrimAtPath("/s")), 0)
    assert np.array([mesh.points.min(axis=0), mesh.points.max(axis=0)]) == pytest.approx(np.array(extent))
    assert is_closed(mesh.triangles) and enclosed_volume(mesh) == pytest.approx(volume, rel=0.02)
    assert mesh.point_data["red"] == pytest.approx(1) and not mesh.point_data["green"].any()


def test_a_shape_grows_with_its_radius(tmp_path):
    text = 'def Sphere "s" {\ndouble radius.timeSamples = {10: 1, 30: 3}\n}'
    frames = collider(stage(tmp_path, text, TIMED))[0].script
    assert np.linalg.norm(at(frames, 1.0), axis=1) == pytest.approx(2)


def test_a_texture_transform_and_a_mask_are_kept(tmp_path):
    (tmp_path / "weave.png").write_bytes(b"abc")
    text = f"""def Mesh "m" (prepend apiSchemas = ["MaterialBindingAPI"]) {{
        {QUAD}
        texCoord2f[] primvars:st = [(9, 9)]
        texCoord2f[] primvars:second = [(0, 0), (1, 0), (1, 1), (0, 1)] (interpolation = "vertex")
        rel material:binding = </M>
    }}
    def Material "M" {{
        token outputs:surface.connect = </M/s.outputs:surface>
        def Shader "s" {{
            color3f inputs:diffuseColor.connect = </M/t.outputs:rgb>
            float inputs:opacityThreshold = 0.25
            token outputs:surface
        }}
        def Shader "t" {{
            asset inputs:file = @weave.png@
            float2 inputs:st.connect = </M/x.outputs:result>
            float3 outputs:rgb
        }}
        def Shader "x" {{
            uniform token info:id = "UsdTransform2d"
            float2 inputs:in.connect = </M/r.outputs:result>
            float2 inputs:scale = (2, 3)
            float inputs:rotation = 90
            float2 inputs:translation = (10, 20)
            float2 outputs:result
        }}
        def Shader "r" {{\nstring inputs:varname = "second"\nfloat2 outputs:result\n}}
    }}"""
    authored = collider(stage(tmp_path, text))[0].authored
    wanted = np.array([[10, 20], [10, 22], [7, 22], [7, 20]])
    assert authored.uvs[authored.corner_uvs] == pytest.approx(wanted)
    assert "alpha_mode MASK 0.25" in authored.library
