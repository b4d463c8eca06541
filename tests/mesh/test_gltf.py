import json
import random
from contextlib import suppress

import numpy as np
import pytest
from mesh_samples import area_vectors, enclosed_volume
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.mesh.topology import is_closed
from tests import gltf_character
from tests.gltf_character import Gltf, character, leaning, write_character

CORNERS = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


def z_up(points):
    return np.asarray(points)[..., [0, 2, 1]] * [1, -1, 1]


def triangle(**node):
    file = Gltf()
    file.root["meshes"] = [{"primitives": [{"attributes": {"POSITION": file.array(CORNERS)}}]}]
    file.root["nodes"] = [{"mesh": 0} | node]
    return file, file.root["meshes"][0]["primitives"][0]


def collider(path, **keys):
    scene = cs.Scene()
    scene.add_collider("a", path, **keys)
    draft = scene._draft()
    return draft.description.bodies[0], draft.notes


def at(frames, time):
    return np.apply_along_axis(lambda path: np.interp(time, frames.times, path), 0, frames.positions)


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_a_skinned_character_is_a_collider_that_follows_its_skeleton(tmp_path, name):
    body, notes = collider(write_character(tmp_path / name), position=(1, 2, 3))
    rest = body.mesh.points - (1, 2, 3)
    assert is_closed(body.mesh.triangles) and len(rest) == 9 * 12 + 2
    assert np.ptp(rest, axis=0) == pytest.approx([0.24, 0.24, gltf_character.HEIGHT])
    assert len(body.script.times) < 30
    for time in np.linspace(0, 1.2, 8):
        assert at(body.script, time) - (1, 2, 3) == pytest.approx(leaning(rest, time), abs=6e-4)
    assert notes == ["bodies.a: took the animation 'lean'; `animation` chooses 'twist' instead"]


def test_the_animation_is_chosen_or_left_out(tmp_path):
    path = write_character(tmp_path / "a.glb")
    body, _ = collider(path, animation="twist")
    top = body.mesh.points[:, 2] == 1
    turned = Rotation.from_quat([0, 0, 0.6, 0.8]).apply(body.mesh.points[top])
    assert body.script.positions[-1, top] == pytest.approx(turned, abs=1e-6)
    assert collider(path, animation=False)[0].script is None
    with pytest.raises(cs.SceneError, match=r"no animation 'twits'.*Did you mean 'twist'"):
        collider(path, animation="twits")
    scene = cs.Scene()
    scene.add_rigid("a", path, animation="lean")
    assert "not played, because only a collider" in scene._draft().notes[0]


def test_a_scene_that_trimesh_wrote_is_read_as_trimesh_places_it(tmp_path):
    trimesh = pytest.importorskip("trimesh")
    scene, random = trimesh.Scene(), np.random.default_rng(1)
    for name, parent, scale in (("arm", None, (1, 2, 3)), ("hand", "arm", (-1, 1, 0.5))):
        matrix = np.eye(4)
        matrix[:3] = np.column_stack(
            [Rotation.random(random_state=random).as_matrix() * scale, 9 * random.random(3)]
        )
        scene.add_geometry(trimesh.creation.icosphere(1), name, name, parent, matrix)
    scene.export(tmp_path / "a.glb")
    mesh, theirs = cs.read_mesh(tmp_path / "a.glb"), scene.to_mesh()
    assert np.sort(mesh.points, axis=0) == pytest.approx(np.sort(z_up(theirs.vertices), axis=0), abs=1e-5)
    assert enclosed_volume(mesh) == pytest.approx(9 * trimesh.creation.icosphere(1).volume, rel=1e-5)
    assert len(cs.read_mesh(tmp_path / "a.glb", part="hand").triangles) == 80
    with pytest.raises(cs.SceneError, match="Did you mean 'hand'"):
        cs.read_mesh(tmp_path / "a.glb", part="hands")


def test_a_sparse_morph_target_follows_a_spline(tmp_path):
    file, primitive = triangle(translation=[0, 0, 5])
    sparse = {
        "count": 1,
        "indices": {"bufferView": file.view(bytes([2])), "componentType": 5121},
        "values": {"bufferView": file.view(np.float32([0, 0, 1]).tobytes())},
    }
    file.root["accessors"].append({"componentType": 5126, "count": 3, "type": "VEC3", "sparse": sparse})
    primitive["targets"] = [{"POSITION": 1}]
    file.animate("a", 0, "weights", [0, 2], [9, 0.25, 3, -1, 1, 9], "CUBICSPLINE")
    frames = collider(file.save(tmp_path / "a.glb"))[0].script
    weight = CubicHermiteSpline([0, 2], [0.25, 1], [3, -1])
    for time in np.linspace(0, 2, 9):
        expected = CORNERS + np.outer([5, 5, 5 + weight(time)], [0, 0, 1])
        assert at(frames, time) == pytest.approx(z_up(expected), abs=1e-3)


def test_a_step_holds_until_its_key_and_objects_move_together(tmp_path):
    file, _ = triangle()
    file.root["nodes"].append({"mesh": 0})
    file.animate("a", 0, "translation", [0, 1], [[0, 0, 0], [2, 0, 0]], "STEP")
    file.animate("b", 1, "scale", [0, 1], [[1, 1, 1], [3, 3, 3]])
    frames = collider(file.save(tmp_path / "a.glb"))[0].script
    assert at(frames, 0.98)[[1, 4], 0] == pytest.approx([1, 2.96])
    assert at(frames, 1.0)[[1, 4], 0] == pytest.approx([3, 3])


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_of_interleaved_quantised_points(tmp_path, mode, order):
    file, primitive = triangle(scale=[2, 2, 2])
    rows = np.uint8([[0, 0, 0, 7], [255, 0, 0, 7], [255, 255, 0, 7], [0, 255, 0, 7]])[order]
    view = file.view(rows.tobytes(), byteStride=4)
    file.root["accessors"][0] |= {"bufferView": view, "componentType": 5121, "normalized": True, "count": 4}
    primitive["mode"] = mode
    mesh = cs.read_mesh(file.save(tmp_path / "a.gltf"))
    assert area_vectors(mesh.points, mesh.triangles).tolist() == [[0, -2, 0]] * 2


def test_whole_numbers_may_have_a_point(tmp_path):
    path = write_character(tmp_path / "a.gltf")
    wanted = collider(path)[0].script.positions
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    assert collider(path)[0].script.positions.tolist() == wanted.tolist()


def test_looks_are_kept(tmp_path):
    file, primitive = triangle(name="sail", scale=[-1, 1, 1])
    primitive["material"] = 0
    primitive["attributes"] |= {
        "TEXCOORD_0": file.array([[0, 1], [1, 1], [0, 0.25]]),
        "NORMAL": file.array([[0.6, 0, 0.8]] * 3),
        "COLOR_0": file.array([[0.214041, 1, 0]] * 3),
    }
    pbr = {"baseColorFactor": [1, 0, 0, 0.5], "baseColorTexture": {"index": 0}}
    file.root["materials"] = [{"name": "red", "alphaMode": "BLEND", "pbrMetallicRoughness": pbr}]
    file.root |= {
        "textures": [{"source": 0}],
        "images": [{"name": "../we ave", "bufferView": file.view(b"abc")}],
    }
    body, _ = collider(file.save(tmp_path / "a.glb"))
    authored = body.authored
    assert authored.corners.tolist() == [0, 2, 1]
    assert authored.uvs[authored.corner_uvs].tolist() == [[0, 0], [0, 0.75], [1, 0]]
    assert authored.normals[0] == pytest.approx([-0.6, -0.8, 0])
    assert authored.colors[0] == pytest.approx([0.5, 1, 0], abs=1e-5)
    assert (authored.objects, authored.materials) == (("sail",), ("red",))
    assert {"Kd 1 0 0", "d 0.5", "map_Kd we_ave.png"} < set(authored.library.splitlines())
    assert (authored.texture_names, authored.textures) == (("we_ave.png",), ("YWJj",))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "draco.*export without compression"),
        ({"asset": {"version": "1.0"}}, "glTF 1.0 is not read"),
        ({"buffers": [{"uri": "lost%20data.bin"}]}, "needs 'lost%20data.bin': no such file"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "its own ancestor"),
        ({"nodes": [{"mesh": 4}]}, r"meshes\[4\] is used, but the file has 1"),
        ({"nodes": [{"mesh": "0"}]}, "named by '0', and not by a whole number"),
        ({"nodes": [{}]}, "holds no mesh"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, change, message):
    path = triangle()[0].save(tmp_path / "a.gltf")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(cs.SceneError, match=message):
        cs.read_mesh(path)


@pytest.mark.parametrize("rounds", [200, pytest.param(5000, marks=pytest.mark.slow)])
def test_any_value_anywhere_gives_a_mesh_or_a_scene_error(tmp_path, rounds):
    def places(value):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(each, dict | list) and key not in ("min", "max"):
                yield from places(each)

    rng, file = random.Random(0), character()
    every = list(places(file.root))
    for _ in range(rounds):
        holder, key = rng.choice(every)
        kept = holder[key]
        holder[key] = rng.choice([None, -1, 0, 1, 2, 5, 0.5, 10**12, 1e300, "x", [], [0], [[]], {}, True])
        with suppress(cs.SceneError):
            assert np.isfinite(collider(file.save(tmp_path / "a.glb"))[0].mesh.points).all()
        holder[key] = kept


def test_a_hidden_node_hides_those_below_it_unless_they_are_named(tmp_path):
    file, _ = triangle(name="shown")
    hidden = {"name": "hidden", "children": [2], "extensions": {"KHR_node_visibility": {"visible": False}}}
    file.root["nodes"] += [hidden, {"name": "below", "mesh": 0, "translation": [5, 0, 0]}]
    file.root["extensionsRequired"] = ["KHR_node_visibility"]
    path = file.save(tmp_path / "a.glb")
    body, notes = collider(path)
    assert body.mesh.points == pytest.approx(z_up(CORNERS))
    assert notes == ["bodies.a: left out what is invisible, which `part` can name: 'below'"]
    for part in ("hidden", "below"):
        assert cs.read_mesh(path, part=part).points == pytest.approx(z_up(CORNERS + np.array([5, 0, 0])))


def test_a_channel_may_name_its_node_by_a_pointer(tmp_path):
    file, _ = triangle()
    file.animate("a", 0, "translation", [0, 1], [[0, 0, 0], [2, 0, 0]])
    pointer = {"KHR_animation_pointer": {"pointer": "/nodes/0/translation"}}
    file.root["animations"][0]["channels"][0]["target"] = {"path": "pointer", "extensions": pointer}
    assert at(collider(file.save(tmp_path / "a.glb"))[0].script, 0.5)[0] == pytest.approx([1, 0, 0])
