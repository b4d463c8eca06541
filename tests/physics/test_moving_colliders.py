"""Scripted colliders, fast impacts and exceptions between bodies. The experiments share one scene."""

import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged, speeds

import cubicsim as cs

START, SPEED, MU = 0.3, 0.2, 0.3  # of the belt


@pytest.fixture(scope="module")
def run() -> cs.Run:
    scene = cs.Scene(duration=0.6, friction=MU)
    cube, cloth = cs.shapes.box(0.1), cs.shapes.sheet(0.4, 6)
    belt = [{"time": START}, {"time": START + 1, "translate": (SPEED, 0, 0)}]
    scene.add_collider("belt", cs.shapes.box((1, 2, 0.1)), position=(0, 0, -0.05), motion=belt)
    for name, y in (("cube", -0.6), ("slippery", 0), ("ghost", 0.6)):
        scene.add_solid(name, cube, position=(0, y, 0.0509), young=1e7)
    scene.add_pair(("slippery", "belt"), friction=0)
    scene.add_pair(("ghost", "belt"), collide=False)

    for name, y, size, travel in (("rising", 3, 1, (0, 0, 10)), ("passing", 6, (20, 1), (10, 0, 0))):
        motion = [{"time": 1.0, "translate": travel}]
        scene.add_collider(name, cs.shapes.sheet(size), position=(0, y, 0), motion=motion)
        scene.add_shell(f"on-{name}", cloth, position=(0, y, 0.15), rotation=(15, 10, 0), young=1e5)

    flat = cs.shapes.sheet(1, 2).points + np.array([0, 9, 0])
    bulging = flat.copy()
    bulging[[1, 4, 7], 2] = 0.1
    frames = {"times": [0, 0.5], "positions": np.array([flat, bulging + np.array([0, 0, 0.1])])}
    scene.add_collider("bulging", cs.shapes.sheet(1, 2), position=(0, 9, 0), frames=frames)
    scene.add_rigid("rider", cube, position=(0.1, 9.25, 0.0509))

    scene.add_collider("wall", cs.shapes.sheet(10), rotation=(0, 90, 0), position=(0, 20, 0))
    scene.add_springs("bullet", cs.shapes.box(0.02), position=(-1.5, 20, 0), velocity=(100, 0, 0), young=1e7)
    return judged(scene, ghosts=["ghost"])


def test_every_step_converges(run):
    assert_converged(run)


def test_a_cube_slips_on_a_belt_and_then_travels_with_it(run):
    speed = speeds(run, "cube")[:, 0]
    caught_up = run.times[1:][np.argmax(speed > 0.99 * SPEED)] - START
    assert_near("slipping time", caught_up, SPEED / (MU * G), abs=0.02)
    assert_near("last speed", speed[-1], SPEED, rel=1e-3)


def test_a_pair_may_have_its_own_friction_or_no_contact(run):
    assert_near("speed without friction", speeds(run, "slippery")[-1, 0], 0, abs=1e-3)
    assert_near("speed without contact", speeds(run, "ghost")[-1, 2], -G * (0.6 - 0.01 / 2), rel=1e-3)


@pytest.mark.parametrize("name", ["rising", "passing"])
def test_a_collider_at_ten_metres_a_second_does_not_cross_a_cloth(run, name):
    heights = run.body(f"on-{name}").positions[:, :, 2] - run.body(name).positions[:, :1, 2]
    assert 0.5e-3 < heights.min() < 1.5e-3


def test_a_deforming_collider_carries_what_lies_on_it(run):
    assert_near("height", run.body("rider").center_of_mass[-1, 2], 0.2, abs=5e-3)


def test_a_block_at_a_hundred_metres_a_second_does_not_cross_two_triangles(run):
    assert run.body("bullet").positions[:, :, 0].max() < 0
    assert run.body("wall").contact_force[:, 0].max() > 0
