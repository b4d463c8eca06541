"""A collider's rest pose, the parts of it that are ignored, and the warning where it crosses itself."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cubicsim as cs
from tests.gltf_character import LEAN, SECONDS, character, leaning

BOX = cs.shapes.box(0.1)
TWO = np.vstack([BOX.triangles, BOX.triangles + 8])


def at(frames, time):
    return np.apply_along_axis(lambda path: np.interp(time, frames.times, path), 0, frames.positions)


def described(mesh, pre_roll=0.0, **keys):
    scene = cs.Scene(pre_roll=pre_roll)
    scene.add_collider("a", mesh, **keys)
    return scene._describe().bodies[0]


def test_a_skeleton_turns_from_its_rest_pose_and_then_waits(tmp_path):
    file, half = character(), np.radians(LEAN / 2)
    file.animate("held", 2, "rotation", [0], [[0, 0, -np.sin(half), np.cos(half)]])
    path = file.save(tmp_path / "a.glb")
    rest, body = cs.read_mesh(path, animation=False).points, described(path, 2.0, animation="held")
    assert body.mesh.points == pytest.approx(rest, abs=1e-7)
    for time, share in ((-2, 0), (-1.75, 5 / 32), (-1.5, 0.5), (-1, 1), (0, 1)):
        assert at(body.script, time) == pytest.approx(leaning(rest, share * SECONDS), abs=6e-4)
    assert described(path, animation="held").mesh.points == pytest.approx(leaning(rest, SECONDS), abs=1e-6)


def test_frames_that_start_turned_round_keep_their_shape_on_the_way():
    first = Rotation.from_rotvec([0, 0, 3]).apply(BOX.points) + np.array([1, 0, 0])
    frames = {"times": [0], "positions": first[None]}
    wanted = Rotation.from_rotvec([0, 0, 1.5]).apply(BOX.points) + np.array([0.5, 0, 0])
    assert at(described(BOX, 1.0, frames=frames).script, -0.75) == pytest.approx(wanted, abs=1e-6)
    with pytest.raises(cs.SceneError, match=r"from where the body starts.*pre_roll"):
        described(BOX, frames=frames)


def test_a_group_of_faces_takes_no_neighbour_and_a_vertex_takes_all_of_its_own(tmp_path):
    lines = [f"v {x} {y} {z}" for x, y, z in BOX.points]
    is_lid = (BOX.points[BOX.triangles, 2] > 0).all(axis=1)
    for lid, (a, b, c) in zip(is_lid, BOX.triangles + 1, strict=True):
        lines += ["g lid" if lid else "g bowl", f"f {a} {b} {c}"]
    (path := tmp_path / "a.obj").write_text("\n".join(lines))
    for ignore, wanted in (("lid", is_lid), (["bowl"], ~is_lid), ([3], (BOX.triangles == 3).any(axis=1))):
        assert described(path, ignore=ignore).ignored.triangles.tolist() == np.flatnonzero(wanted).tolist()


def test_a_joint_is_a_group(tmp_path):
    body = described(character().save(tmp_path / "a.glb"), ignore="spine")
    upper = (body.mesh.points[body.mesh.triangles, 2] > 0.49).any(axis=1)
    assert body.ignored.triangles.tolist() == np.flatnonzero(upper).tolist()


@pytest.mark.parametrize(
    ("mesh", "ignore", "message"),
    [
        (BOX, [8], r"bodies.a.ignore: 'a' has vertices 0 to 7, and no 8"),
        (BOX, "hand", r"bodies.a.ignore: the mesh of 'a' has no group or point data 'hand'"),
        (BOX, [0.5], r"bodies.a.ignore"),
        (cs.shapes.plane(), [0], "ignore does not apply to a plane"),
    ],
)
def test_a_bad_ignore_is_named(mesh, ignore, message):
    with pytest.raises(cs.SceneError, match=message):
        described(mesh, ignore=ignore)


@pytest.mark.parametrize("size", [0.02, 0.3])
def test_a_body_may_start_in_or_across_only_what_is_ignored(size):
    def scene(ignore):
        made = cs.Scene()
        made.add_collider("a", shapes=[{"mesh": BOX}, {"mesh": BOX, "position": (1, 1, 1)}], ignore=ignore)
        made.add_shell("cloth", cs.shapes.sheet(size))
        return made

    assert not scene(range(8))._inspect().clashes
    assert scene(np.arange(8, 16))._inspect().clashes


@pytest.mark.parametrize(
    ("heights", "ignore", "times"),
    [
        ([0.2, 0.05, 0.2], [], (2 / 3, 4 / 3)),
        ([0.2, -0.2, -0.2], [], (0.25, 0.75)),  # right through, between two keys
        ([0.2, 0.11, 0.2], [], None),
        ([0.05, 0.05, 0.05], [], None),
        ([0.2, 0.05, 0.2], [*range(8, 16)], None),
    ],
)
def test_check_says_when_and_where_an_animation_crosses_itself(cli, tmp_path, heights, ignore, times):
    poses = [np.vstack([BOX.points, BOX.points + np.array([0.013, 0.007, z])]) for z in heights]
    for number, pose in enumerate(poses):
        lines = [*(f"v {x} {y} {z}" for x, y, z in pose), *(f"f {a} {b} {c}" for a, b, c in TWO + 1)]
        lines.insert(28, "g hand")
        (tmp_path / f"{number}.obj").write_text("\n".join(lines))
    (tmp_path / "s.toml").write_text(
        f'[[bodies]]\nname = "a"\nkind = "collider"\nmesh = "0.obj"\nignore = {ignore}\n'
        'frames = { times = [0, 1, 2], meshes = "*.obj" }\n'
    )
    done = cli("check", "s.toml", "--json")
    assert done.status == 0 and len(done.json["warnings"]) == bool(times)
    for warning in done.json["warnings"]:
        words = warning.partition("crosses itself from ")[2].split()
        assert (float(words[0]), float(words[2])) == pytest.approx(times, abs=0.02)
        assert "in 'hand'" in warning and warning in done.err
