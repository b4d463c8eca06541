"""Depth images against trimesh's rays and against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.model.sensors import casting

EYE = {"position": (0.1, -0.8, 0.9), "rotation": (42, 3, 5), "size": (61, 43), "fov": 40}


def rays_of(position, rotation, size, fov):
    """The origin, and for each pixel the direction that goes one unit of depth."""
    (width, height), slope = size, np.tan(np.radians(fov) / 2)
    rows, columns = np.indices((height, width)) + 0.5
    own = np.stack(
        [(2 * columns - width) / height * slope, (1 - 2 * rows / height) * slope, 0 * rows - 1], -1
    )
    return np.array(position, float), own @ Rotation.from_euler("xyz", rotation, degrees=True).as_matrix().T


def by_trimesh(points, triangles, eye=EYE):
    """The depth and the triangle at each pixel, or 100 and -1."""
    origin, rays = rays_of(**eye)
    flat, mesh = rays.reshape(-1, 3), trimesh.Trimesh(points - origin, triangles, process=False)
    places, hit, faces = mesh.ray.intersects_location(0 * flat, flat, multiple_hits=False)
    depth, face = np.full(len(flat), 100.0), np.full(len(flat), -1)
    depth[hit], face[hit] = np.linalg.norm(places, axis=1) / np.linalg.norm(flat[hit], axis=1), faces
    return depth.reshape(rays.shape[:2]), face.reshape(rays.shape[:2])


def three_things(offset=0.0):
    scene, cloth = cs.Scene(duration=0.03), cs.shapes.sheet(0.35, cells=12)
    cloth.points[:, 2] = 0.04 * np.sin(20 * cloth.points[:, 0]) + cloth.points[:, 1] ** 2
    scene.add_solid("ball", cs.shapes.sphere(0.1, subdivisions=2), position=np.add((-0.3, 0, 0), offset))
    scene.add_rigid("box", cs.shapes.box(0.15), position=np.add((0.35, 0.1, 0), offset), spin=(200, 100, 50))
    scene.add_shell("cloth", cloth, position=np.add((0, 0.05, 0), offset))
    eye = EYE | {"position": np.add(EYE["position"], offset)}
    scene.add_sensor("eye", "camera", **eye)
    return scene, eye


@pytest.mark.parametrize("offset", [0, 30_000])
def test_the_depth_of_a_sphere_a_box_and_a_bent_cloth_is_trimeshs(offset):
    scene, eye = three_things(offset)
    run = cs.simulate(scene)
    owners = np.concatenate([[row] * len(run.body(name).vertices) for row, name in enumerate(run.bodies)])
    for frame in 0, 3:
        depth, face = by_trimesh(run.positions[frame], run.triangles, eye)
        assert all(np.sum(owners[run.triangles[face[face >= 0], 0]] == row) > 50 for row in range(3))
        assert (run.sensor("eye").body[frame] == np.where(face < 0, -1, owners[run.triangles[face, 0]])).all()
        print(error := abs(run.sensor("eye").depth[frame] - depth).max())
        assert error < 1e-4


def test_both_forms_of_the_kernel_give_one_image_under_jit_and_vmap(monkeypatch):
    model, state = three_things()[0].build()
    rises = jnp.array([0, 0.1])

    def moved(rise):
        return state.replace(positions=state.positions.at[:, 2].add(rise))

    plain = [model.sense(moved(rise), "eye") for rise in rises]
    assert abs(plain[0].depth - plain[1].depth).max() > 0.05
    images = [model.sense(jax.vmap(moved)(rises), "eye")]
    for is_native in True, False:
        monkeypatch.setattr(casting, "is_native", lambda _, answer=is_native: answer)
        images.append(jax.jit(jax.vmap(lambda rise: model.sense(moved(rise), "eye")))(rises))
    for image in images:
        np.testing.assert_allclose(image.depth, [own.depth for own in plain], atol=2e-5)
        np.testing.assert_array_equal(image.body, [own.body for own in plain])
    values = dict(zip(model.blueprint.derived, model.tables, strict=True))
    stored = model.blueprint.sensors.row(jax.tree.map(np.asarray, state), values, jax.devices("cpu")[0])
    np.testing.assert_allclose(stored, np.ravel(plain[0]), atol=2e-5)


def distance_to_segments(points, starts, ends):
    ways, arms = ends - starts, points[:, None] - starts
    along = np.clip((arms * ways).sum(-1) / np.maximum((ways**2).sum(-1), 1e-30), 0, 1)
    return np.linalg.norm(arms - along[..., None] * ways, axis=-1).min(axis=1)


def test_spheres_capsules_rods_and_grains_are_round():
    scene = cs.Scene(duration=0.03)
    scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -0.2))
    scene.add_rigid("ball", cs.shapes.sphere(0.08, subdivisions=0), position=(-0.3, 0, 0))
    scene.add_rigid("pill", cs.shapes.capsule(0.04, 0.2), rotation=(70, 20, 0), spin=(0, 0, 900))
    scene.add_rod("rod", cs.shapes.line((0.2, -0.2, 0), (0.3, 0.3, 0.1), cells=5), radius=0.02)
    scene.add_grains("sand", cs.shapes.box(0.15), radius=0.025, position=(0.45, 0, 0))
    scene.add_sensor("eye", "camera", **EYE)
    run, (origin, rays) = cs.simulate(scene), rays_of(**EYE)
    model, (depth, body) = scene.build()[0], (field[-1] for field in run.sensor("eye"))
    ball, pill = run.body("ball").pose, run.body("pill").pose
    rod, sand, half = (
        run.body("rod").positions[-1],
        run.body("sand").positions[-1],
        0.1 * pill.rotation[-1:, :, 2],
    )
    cores = {
        "ball": (ball.position[-1:], ball.position[-1:], 0.08),
        "pill": (pill.position[-1:] - half, pill.position[-1:] + half, 0.04),
        "rod": (rod[:-1], rod[1:], 0.02),
        "sand": (sand, sand, 0.025),
    }
    points = origin + depth[..., None] * rays
    np.testing.assert_allclose(points[body == model.body("floor").row, 2], -0.2, atol=1e-5)
    before = origin + (np.linspace(0.6, 0.9999, 50)[:, None, None] * depth)[..., None] * rays
    for name, (starts, ends, radius) in cores.items():
        seen = points[body == model.body(name).row]
        assert len(seen) > 30
        np.testing.assert_allclose(distance_to_segments(seen, starts, ends), radius, atol=1e-5)
        assert distance_to_segments(before.reshape(-1, 3), starts, ends).min() > radius - 1e-5


def test_rays_pass_through_tears():
    eye = EYE | {"position": (0.013, 0.007, 1.5), "rotation": (0, 0, 0)}
    scene = cs.Scene(duration=0.2, fps=5, gravity=(0, 0, 0))
    scene.add_shell("cloth", cs.shapes.sheet(0.6, cells=6), tear_stress=1e5)
    scene.add_pin("cloth", inside=[[-1, -1, -1], [-0.29, 1, 1]])
    scene.add_pin(
        "cloth", inside=[[0.29, -1, -1], [1, 1, 1]], motion=[{"time": 0.2, "translate": (0.2, 0, 0)}]
    )
    scene.add_sensor("eye", "camera", **eye)
    run = cs.simulate(scene)
    depth = by_trimesh(run.positions[-1], run.triangles[~run.torn[-1]], eye)[0]
    assert run.torn[-1].any()
    np.testing.assert_allclose(run.sensor("eye").depth[-1], depth, atol=1e-4)


def test_no_ray_slips_between_two_triangles():
    scene = cs.Scene()
    scene.add_shell("cloth", cs.shapes.sheet(2.2, cells=22))
    scene.add_sensor("eye", "camera", position=(0, 0, 1.05), size=(21, 21), fov=90)  # a ray for each vertex
    model, state = scene.build()
    np.testing.assert_allclose(model.sense(state, "eye").depth, 1.05, atol=1e-6)


def test_a_camera_rides_in_its_body_and_sees_a_plane_move_between_near_and_far():
    scene = cs.Scene(duration=0.1, gravity=(0, 0, 0))
    scene.add_rigid("drone", cs.shapes.box(0.2), position=(0, 0, 1), rotation=(0, 90, 0), velocity=(0, 0, 1))
    scene.add_collider("lift", cs.shapes.plane(), motion=[{"time": 1, "translate": (0, 0, -2)}])
    keys = {"body": "drone", "position": (0.05, 0, 0), "rotation": (0, -90, 0), "size": (3, 2)}
    scene.add_sensor("down", "camera", **keys)
    scene.add_sensor("narrow", "camera", near=1.0, far=1.2, **keys)
    run = cs.simulate(scene)
    heights = (0.95 + 3 * run.times)[:, None, None] + np.zeros((2, 3))
    np.testing.assert_allclose(run.sensor("down").depth, heights, atol=1e-5)
    is_seen = (heights > 1) & (heights < 1.2)
    np.testing.assert_allclose(run.sensor("narrow").depth, np.where(is_seen, heights, 1.2), atol=1e-5)
    assert (run.sensor("narrow").body == np.where(is_seen, 1, -1)).all()
