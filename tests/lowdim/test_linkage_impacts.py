"""Impacts and rest. Scenes of one shape share their compiled code, so there are few shapes."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from cubicsim import SceneError, planar

G = 9.81
BOX = [(-2, 0), (2, 0), (2, 4), (-2, 4)]
TRIANGLE = np.array([(0, 0), (1, 0), (0.4, 0.8)])


def boxed(restitution=1.0, gravity=G):
    world = planar.Linkage(gravity, restitution)
    for start, end in zip(BOX, BOX[1:] + BOX[:1], strict=True):
        world.add_fixed_link(start, end)
    return world


def is_inside(motion):
    return np.abs(motion.positions[:, 4 * 2 :] - [0, 2]).max() < 2


def test_the_example_keeps_its_energy_and_its_hold():
    build = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "linkage.py"))["build"]
    motion = build().run(dt=0.001, duration=15.0)
    assert len(motion.impacts) > 20
    assert np.ptp(motion.energy) < 1e-6 * motion.kinetic_energy.max()
    assert np.abs(motion.positions[:, -2, 1] + 1).max() < 1e-9
    assert (np.abs(motion.positions) <= [4, 3]).all()


@pytest.mark.parametrize("restitution", [1.0, 0.5, 0.0])
def test_a_fast_link_never_leaves_the_box(restitution):
    random = np.random.default_rng(2)
    for angle in [0, np.pi / 4, *random.uniform(0, 2 * np.pi, 4)]:
        world = boxed(restitution)
        velocity = 100 * np.array([np.cos(angle), np.sin(angle)])
        world.add_free_link(
            (0, 2), angle=np.pi / 4, length=1, velocity=velocity
        )  # once straight into a corner
        motion = world.run(dt=0.01, duration=1.0)
        assert is_inside(motion)
        assert motion.impacts
        assert np.diff(motion.energy).max() < 1e-6 * motion.energy[0]
        if restitution == 1:
            assert np.ptp(motion.energy) < 1e-5 * motion.energy[0]


@pytest.mark.parametrize("restitution", [1.0, 0.5])
def test_a_link_dropped_level_bounces_level(restitution):
    world = boxed(restitution)
    stick = world.add_free_link((-0.3, 1), (0.7, 1))
    motion = world.run(dt=0.001, duration=3.0)
    assert np.abs(motion.angle(stick)).max() < 1e-9
    first, second = motion.impacts[:2]
    assert first.time == second.time == pytest.approx((2 / G) ** 0.5, abs=1e-6)
    assert first.impulse + second.impulse == pytest.approx((1 + restitution) * (2 * G) ** 0.5, rel=1e-6)
    assert motion.position(stick)[motion.times > first.time, 1].max() == pytest.approx(
        restitution**2, abs=1e-5
    )


def test_one_end_hitting_follows_the_textbook_impulse():
    world = boxed(0.6, gravity=0)
    stick = world.add_free_link((0, 0.1), angle=0.5, length=1, velocity=(0, -1), mass=2, inertia=0.3)
    motion = world.run(dt=0.01, duration=0.15)
    (impact,) = motion.impacts
    assert impact.vertex == stick.start
    assert impact.impulse == pytest.approx(1.6 / (1 / 2 + (np.cos(0.5) / 2) ** 2 / 0.3))


def test_a_link_may_start_on_the_floor_and_slide_but_not_jammed():
    world = boxed(0.5)
    stick = world.add_free_link((-1, 0), (0, 0), velocity=(1, 0))
    motion = world.run(dt=0.01, duration=1.0)
    np.testing.assert_allclose(motion.position(stick)[-1], [0.5, 0], atol=1e-6)
    assert not motion.impacts
    world = boxed()
    world.add_free_link((-2, 1), (2, 1))
    with pytest.raises(SceneError, match="jammed"):
        world.run(0.01, 1)


def test_a_ladder_leaves_the_wall_at_two_thirds_of_its_height():
    world = boxed(0.0)
    ladder = world.add_free_link((-2, 0.8), (-1.4, 0), inertia=1 / 12)
    motion = world.run(dt=0.0002, duration=0.4)
    top = motion.position(ladder.start)
    assert top[np.argmax(top[:, 0] > -2 + 3e-7), 1] == pytest.approx(0.8 * 2 / 3, abs=0.01)


def test_a_polygon_rests_in_one_piece_a_step_and_lifts_off():
    world = boxed(0.5)
    shape = world.add_polygon(TRIANGLE + np.array([0, 1]), angular_velocity=2, mass=3)
    for side in shape.links:
        world.add_force(side, lambda t, weight=side.mass * G: (0, jnp.where(t > 6, 1.2 * weight, 0)))
    motion = world.run(dt=0.001, duration=7.0)
    resting = slice(5000, 6000)
    heights = np.sort(motion.positions[resting, 8:, 1], axis=1)
    assert 0 < heights[:, :2].min() <= heights[:, :2].max() < 1e-6
    assert motion.kinetic_energy[resting].max() < 1e-12
    assert (motion.substeps[resting] == 1).all()
    assert motion.impacts[-1].time < 5
    rise = motion.positions[-1, 8:, 1] - motion.positions[6000, 8:, 1]
    np.testing.assert_allclose(rise, 0.2 * G / 2, rtol=5e-3)
    assert is_inside(motion)


def test_equal_squares_stack_and_slide_over_a_seam():
    world = planar.Linkage(restitution=0.3)
    world.add_fixed_link((-5, 0), (1.5, 0))
    world.add_fixed_link((1.5, 0), (9, 0))
    for y in range(3):
        world.add_polygon([(0, y), (1, y), (1, y + 1), (0, y + 1)], velocity=(1, 0))
    motion = world.run(dt=0.002, duration=3.0)
    assert np.abs(motion.positions[-1, 4:] - motion.positions[0, 4:] - [3, 0]).max() < 1e-5
    assert np.median(motion.substeps) == 1


def test_a_lone_vertex_is_an_obstacle():
    world = planar.Linkage(restitution=0.0)
    pegs = [world.add_vertex((x, 0)) for x in (-0.5, 0.5)]
    plank = world.add_free_link((-1, 0.5), (1, 0.5))
    motion = world.run(dt=0.01, duration=2.0)
    assert [impact.vertex for impact in motion.impacts] == pegs
    np.testing.assert_allclose(motion.position(plank)[-1], 0, atol=1e-6)


@pytest.mark.parametrize("restitution", [0.0, 0.5, 0.9, 1.0])
def test_tumbling_triangles_never_overlap_or_gain_energy(restitution):
    from matplotlib.path import Path as Outline

    random = np.random.default_rng(3)
    for _ in range(4):
        world = boxed(restitution)
        for place in [(-1.5, 0.2), (-1.2, 1.3), (-1.6, 2.5), (0.2, 0.5)]:
            world.add_polygon(
                TRIANGLE + place, velocity=3 * random.normal(size=2), angular_velocity=random.normal()
            )
        motion = world.run(dt=0.005, duration=8.0)
        assert is_inside(motion)
        assert np.diff(motion.energy).max() < 1e-6 * motion.energy[0]
        assert restitution < 1 or np.ptp(motion.energy) < 1e-5 * motion.energy[0]
        for shapes in motion.positions[::10, 8:].reshape(-1, 4, 3, 2):
            for index, shape in enumerate(shapes):
                assert not Outline(shape).contains_points(np.delete(shapes, index, 0).reshape(-1, 2)).any()
