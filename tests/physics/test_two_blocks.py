"""Weight, momentum, scale and crushing. Most tests use the same two blocks, to compile once."""

import numpy as np
import pytest
from judging import G, assert_clear, assert_converged, assert_near, judged, speeds

import cubicsim as cs

SIDE = 0.1
STACKED = ({"position": (0, 0, 0.0509)}, {"position": (0.005, 0.003, 0.1518), "rotation": (0, 0, 20)})


def blocks(lower: dict, upper: dict, scale: float = 1.0, press: float = 0.0, **settings) -> cs.Scene:
    """A block of each kind, between a floor and a lid that comes down by `press` in a second."""
    scene = cs.Scene(**settings)
    scene.add_collider("floor", cs.shapes.plane())
    motion = [{"time": 1.0, "translate": (0, 0, -press)}]
    scene.add_collider("lid", cs.shapes.plane((0, 0, -1)), position=(0, 0, 0.5 * scale), motion=motion)
    cube = cs.shapes.box(SIDE * scale, 2)
    scene.add_solid("lower", cube, **lower)
    scene.add_springs("upper", cube, **upper)
    return scene


def stack(lower_density: float = 1000) -> cs.Scene:
    return blocks(STACKED[0] | {"density": lower_density}, STACKED[1])


@pytest.mark.parametrize("lower_density", [1000, 1])
def test_the_contact_forces_on_a_stack_sum_to_its_weight(lower_density):
    run = judged(stack(lower_density))
    lower, upper = run.body("lower"), run.body("upper")
    assert_near(
        "on the floor", -run.body("floor").contact_force[-1, 2], (lower.mass + upper.mass) * G, rel=0.01
    )
    assert_near("on the upper block", upper.contact_force[-1, 2], upper.mass * G, rel=0.01)
    assert_near("height", upper.center_of_mass[-1, 2], 1.5 * SIDE, abs=2e-3)
    assert_converged(run)


@pytest.mark.parametrize("lower_density", [1000, 1])
def test_a_far_body_a_million_times_heavier_leaves_a_stack_alone(lower_density):
    alone, crowded = judged(stack(lower_density)), stack(lower_density)
    crowded.add_solid("far", cs.shapes.box(SIDE, 2), position=(100, 0, 0.1), density=1e9, young=1e12)
    moved = judged(crowded).positions[:, : alone.positions.shape[1]] - alone.positions
    assert_near("moved by", np.linalg.norm(moved, axis=2).max(), 0, abs=1e-3 * SIDE)


def test_a_collision_keeps_momentum():
    first = {"position": (0, 0, 0.25), "velocity": (1, 0, 0)}
    second = {"position": (0.2, 0.03, 0.26), "rotation": (10, 0, 25), "density": 2000}
    run = judged(blocks(first, second, gravity=(0, 0, 0), friction=0, duration=0.4))
    momentum = sum(run.body(name).mass * speeds(run, name) for name in ("lower", "upper"))
    assert speeds(run, "upper")[-1, 0] > 0.1
    assert_near("momentum gained", np.linalg.norm(momentum - (1, 0, 0), axis=1).max(), 0, abs=1e-3)


def test_free_fall_is_right_at_a_tiny_time_step():
    run = judged(
        blocks(
            {"position": (0, 0, 0.3)},
            {"position": (1, 0, 0.3)},
            dt=1e-5,
            duration=2e-3,
            integrator="backward-euler",
        )
    )
    for name in ("lower", "upper"):
        heights = run.body(name).center_of_mass[:, 2]
        assert_near("speed", -run.body(name).velocities[-1, :, 2].mean(), G * 2e-3, rel=1e-3)
        assert_near("fall", heights[0] - heights[-1], G * 1e-10 * 200 * 201 / 2, rel=1e-3)


def dropped(scale: float) -> np.ndarray:
    keys = {"rotation": (20, 10, 0), "young": 1e5 * scale**2}
    first, second = ({"position": (x * scale, 0, 0.2 * scale), **keys} for x in (0, 1))
    settings = {"gap": 1e-3 * scale, "tolerance": 1e-3 * scale, "gravity": (0, 0, -G * scale)}
    return judged(blocks(first, second, scale, duration=1.0, **settings)).positions / scale


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_rescaled_drop_gives_the_same_motion(scale):
    difference = np.linalg.norm(dropped(scale) - dropped(1.0), axis=2).max()
    assert_near("difference", difference, 0, abs=0.01 * SIDE)


def test_colliders_that_crush_a_body_end_the_run_with_a_name():
    scene = blocks({"position": (0, 0, 0.0509)}, {"position": (1, 0, 0.0509)}, press=0.7)
    with pytest.raises(cs.SimulationError, match=r"BLOCKED: at [\d.]+ s .*'(lower|upper)'.* near") as stop:
        cs.simulate(scene)
    run = stop.value.run
    assert 0.4 / 0.7 < run.times[-1] < 0.5 / 0.7
    assert_clear(run)
