"""Other people's meshes, from scene files. Most of them have y up."""

from string import Template

import numpy as np
import pytest
from judging import G, assert_clear, assert_converged, assert_near, judged, speeds
from scipy.spatial.transform import Rotation

import cubicsim as cs


@pytest.fixture
def run_file(shared_data, tmp_path):
    def run(text: str) -> cs.Run:
        path = tmp_path / "scene.toml"
        path.write_text(Template(text).substitute(meshes=(shared_data / "meshes").as_posix()))
        return judged(cs.load_scene(path))

    return run


def test_three_tori_come_to_rest_in_a_bowl(run_file):
    bowl = """
        simulation = { duration = 4, integrator = "backward-euler" }
        [[bodies]]
        name = "bowl"
        kind = "collider"
        mesh = "$meshes/bowl.obj"
        scale = 0.1
        rotation = [90, 0, 0]
    """
    torus = """
        [[bodies]]
        name = "torus-{0}"
        kind = "springs"
        mesh = "$meshes/torus.msh"
        scale = 0.2
        rotation = [{1}, 0, 0]
        position = {2}
    """
    poses = [(0, [0.05, 0, -0.1]), (20, [-0.05, 0.04, 0.02]), (-15, [0, -0.06, 0.14])]
    run = run_file(bowl + "".join(torus.format(i, *pose) for i, pose in enumerate(poses)))
    tori = [run.body(f"torus-{i}") for i in range(3)]
    x, y, z = np.concatenate([torus.positions[-1] for torus in tori]).T
    assert np.hypot(x, y).max() < 0.5 and z.min() > -0.25 and z.max() < 0
    assert_near("last speed", abs(run.velocities[-1]).max(), 0, abs=1e-3)
    weight = np.array([0, 0, G]) * sum(torus.mass for torus in tori)
    force = sum(torus.contact_force[-1] for torus in tori)
    assert_near("force less weight, over weight", np.linalg.norm(force - weight) / weight[2], 0, abs=0.01)


def test_a_pinned_mat_catches_a_ball(run_file):
    bodies = """
        simulation = { duration = 1.5, integrator = "backward-euler" }
        [[bodies]]
        name = "mat"
        kind = "solid"
        mesh = "$meshes/mat20x20.msh"
        rotation = [90, 0, 0]
        [[bodies]]
        name = "ball"
        kind = "solid"
        mesh = "$meshes/sphere1K.msh"
        scale = 0.25
        position = [0, 0, 0.25]
        young = 1e5
    """
    edges = [([0.49, -1], [1, 1]), ([-1, 0.49], [1, 1]), ([-1, -1], [-0.49, 1]), ([-1, -1], [1, -0.49])]
    run = run_file(
        bodies + "".join(f'[[pins]]\nbody = "mat"\ninside = {[[*a, -1], [*b, 1]]}\n' for a, b in edges)
    )
    mat, ball = run.body("mat").positions, run.body("ball")
    rim = abs(mat[0, :, :2]).max(axis=1) > 0.49
    assert_near("the rim moved", abs(mat[:, rim] - mat[0, rim]).max(), 0, abs=1e-9)
    assert (ball.positions[:, :, 2].min(axis=1) > mat[:, :, 2].min(axis=1)).all()
    assert ball.positions[-1, :, 2].min() < -0.03
    gained = ball.mass * (speeds(run, "ball")[-1, 2] + G * 1.5)
    assert_near("the mat's impulse", ball.contact_force[:, 2].sum() * 0.01, gained, rel=0.01)


def test_five_links_hang_as_a_chain(run_file):
    pin = """
        simulation = { duration = 1, integrator = "backward-euler" }
        [[pins]]
        body = "link-0"
        inside = [[-1, -1, 0.06], [1, 1, 1]]
    """
    link = """
        [[bodies]]
        name = "link-{}"
        kind = "solid"
        mesh = "$meshes/link.msh"
        scale = 0.1
        rotation = [90, 0, {}]
        position = [0, 0, {}]
        young = 1e7
    """
    run = run_file(pin + "".join(link.format(i, 90 * i, -0.1 * i) for i in range(5)))
    links = [run.body(f"link-{i}") for i in range(5)]
    assert np.diff([-link.center_of_mass[-1, 2] for link in links]).max() < 0.115
    assert_near(
        "load on the top link", -links[0].contact_force[-20:, 2].mean(), 4 * links[0].mass * G, rel=0.01
    )


@pytest.mark.parametrize("mu", [0.4, 0.6])
def test_a_cow_on_its_side_slides_or_stays(run_file, shared_data, mu):
    pytest.importorskip("tetgen")
    normal, downhill = np.array([[1, 0, 2], [2, 0, -1]]) / np.sqrt(5)
    rotation = [0, 90 + float(np.degrees(np.arctan(0.5))), 0]
    points = 0.1 * cs.read_mesh(shared_data / "meshes" / "spot_low_resolution.obj").points
    lowest = (Rotation.from_euler("xyz", rotation, degrees=True).apply(points) @ normal).min()
    run = run_file(f"""
        simulation = {{ duration = 1.5, integrator = "backward-euler" }}
        contact = {{ friction = {mu} }}
        [[bodies]]
        name = "slope"
        kind = "collider"
        plane = {{ normal = [1, 0, 2] }}
        [[bodies]]
        name = "spot"
        kind = "solid"
        mesh = "$meshes/spot_low_resolution.obj"
        scale = 0.1
        rotation = {rotation}
        position = {((0.9e-3 - lowest) * normal).tolist()}
        young = 1e7
    """)
    speed = speeds(run, "spot") @ downhill
    if mu < 0.5:
        assert_near("acceleration", (speed[-1] - speed[-51]) / 0.5, G * (1 - 2 * mu) / np.sqrt(5), rel=0.05)
    else:
        assert_near("last speed", abs(speed[-10:]).max(), 0, abs=1e-3)


def test_a_skirt_hangs_by_its_waist(run_file):
    run = run_file("""
        simulation = { duration = 1.5, integrator = "backward-euler" }
        [[bodies]]
        name = "skirt"
        kind = "shell"
        mesh = "$meshes/skirt.obj"
        rotation = [90, 0, 0]
        thickness = 5e-4
        density = 400
        young = 1e5
        [[pins]]
        body = "skirt"
        inside = [[-1, -1, 0.099], [1, 1, 1]]
    """)
    start, end = run.positions[0], run.positions[-1]
    waist, hem = start[:, 2] > 0.099, start[:, 2] < -0.099
    assert_near("the waist moved", abs(end - start)[waist].max(), 0, abs=1e-9)
    slant = np.linalg.norm(start[hem][:, None] - start[waist], axis=2).min()
    assert_near("length", 0.1 - end[hem, 2].mean(), slant, rel=0.1)


def test_a_ring_dropped_over_a_peg_hangs_from_it(run_file):
    run = run_file("""
        simulation = { integrator = "backward-euler" }
        [[bodies]]
        name = "peg"
        kind = "collider"
        line = { start = [-0.3, 0, 0], end = [0.3, 0, 0] }
        radius = 0.02
        [[bodies]]
        name = "ring"
        kind = "rod"
        mesh = "$meshes/circle.obj"
        radius = 3e-3
        young = 1e8
    """)
    ring = run.body("ring")
    assert_near("top of the ring", ring.positions[-1, :, 2].max(), 0.0235, abs=2e-3)
    assert_near("force on the ring", ring.contact_force[-50:, 2].mean(), ring.mass * G, rel=0.05)


def test_a_rigid_spot_comes_to_lie_in_a_pinned_cloth(shared_data):
    scene, sheet = cs.Scene(duration=1.0), cs.shapes.sheet(1.0, 16)
    scene.add_shell("cloth", sheet, thickness=1e-3, young=1e6)
    scene.add_pin("cloth", vertices=np.flatnonzero(abs(sheet.points[:, :2]).max(axis=1) > 0.499))
    spot = cs.read_mesh(shared_data / "meshes" / "spot_low_resolution.obj")
    scene.add_rigid("spot", spot, scale=0.2, position=(0, 0, 0.4), density=300)
    run = cs.simulate(scene)
    assert_converged(run)
    assert_clear(run)
    body = run.body("spot")
    assert_near("carried", body.contact_force[-30:, 2].mean(), body.mass * G, rel=0.2)
