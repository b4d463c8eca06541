"""Adhesion and grains against closed forms, and these and restitution under transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged, speeds
from scenery import on_a_floor, points
from scipy.spatial import KDTree

import cubicsim as cs
from cubicsim.run.stepper import Stepper

# A mesh, its keys, the area that it turns to a ceiling, and half its height.
STUCK = {
    "rigid": (cs.shapes.box(0.1), {}, 0.01, 0.05),
    "solid": (cs.shapes.box(0.1, 3), {"young": 1e8}, 0.01, 0.05),
    "shell": (cs.shapes.sheet(0.1, 4), {"thickness": 1e-3}, 0.01, 5e-4),
    "rod": (cs.shapes.line((-0.05, 0, 0), (0.05, 0, 0), 4), {"radius": 5e-3}, 1e-3, 5e-3),
    "grains": (points((0, 0, 0)), {"radius": 0.05}, np.pi * 0.05**2, 0.05),
}


@pytest.mark.parametrize("adhesion", [500, 1e5])
@pytest.mark.parametrize("meshed", [False, True])
def test_a_bond_holds_until_the_pull_is_its_adhesion_times_its_area(adhesion, meshed):
    scene, loads = (
        on_a_floor(
            None if meshed else (0, 0, -1), duration=0.5, gravity=(0, 0, 0), integrator="backward-euler"
        ),
        (0.99, 1.01),
    )
    if meshed:
        scene.add_collider("floor", cs.shapes.box((8, 8, 1), (5, 5, 1)), position=(1.5, 0, 0.5))
    for row, (kind, (mesh, keys, area, half)) in enumerate(STUCK.items()):
        for load in loads:
            place, pull = (row, 20 * (load - 1), -half - 0.99e-3), (0, 0, -load * adhesion * area)
            scene.add_body(f"{kind} {load}", kind, mesh, position=place, force=pull, **keys)
            scene.add_pair((f"{kind} {load}", "floor"), adhesion=adhesion)
    run = judged(scene)
    assert_converged(run)
    for kind, (_, _, area, _) in STUCK.items():
        held, parted = (run.body(f"{kind} {load}") for load in loads)
        assert np.ptp(held.center_of_mass[:, 2]) < 1e-3 and np.ptp(parted.center_of_mass[:, 2]) > 0.01, kind
        assert_near(f"the force on the {kind}", held.contact_force[-1, 2], 0.99 * adhesion * area, rel=0.01)


def test_a_pad_picks_up_a_block_and_keeps_its_momentum():
    scene = on_a_floor(None, duration=1.0, gravity=(0, 0, 0))
    scene.add_rigid("pad", cs.shapes.box(0.2), velocity=(0, 0, -0.5), force=(0, 0, 8), mass=3)
    scene.add_rigid("block", cs.shapes.box(0.1), position=(0, 0, -0.17), mass=1)
    scene.add_pair(("pad", "block"), adhesion=1000)
    run = judged(scene)
    for name in ("pad", "block"):
        assert_near(f"the {name}'s speed", speeds(run, name)[-1, 2], (8 * 0.995 - 1.5) / 4, rel=0.001)


def test_a_grain_rolls_stands_or_slides_on_a_slope():
    slope, radius = np.radians(20), 0.02
    down, into = G * np.sin(slope), G * np.cos(slope)
    scene = on_a_floor(duration=1.0, gravity=(down, 0, -into), integrator="backward-euler")
    cases = {
        "free": (0.6, 0, 5 / 7 * down),
        "resisted": (0.6, 0.2, 5 / 7 * (down - 0.2 * into)),
        "held": (0.6, 0.38, 0),
        "sliding": (0.05, 0, down - 0.05 * into),
    }
    for row, (name, (mu, rolling, _)) in enumerate(cases.items()):
        start = points((0, row, radius + 9e-4))
        scene.add_grains(name, start, radius=radius, friction=mu, rolling_resistance=rolling)
    run = judged(scene)
    assert_converged(run)
    for name, (*_, expected) in cases.items():
        gain = speeds(run, name)[[49, 99], 0]
        assert_near(f"acceleration when {name}", (gain[1] - gain[0]) / 0.5, expected, rel=0.02, abs=1e-4)
    assert np.ptp(run.body("held").positions[20:, 0, 0]) < 1e-5


def test_a_grain_falls_at_its_terminal_speed():
    scene = on_a_floor(None, duration=3.0)
    scene.add_grains("bead", points((0, 0, 0)), radius=0.01, density=30, drag=0.47)
    expected = np.sqrt(8 * 30 * 0.01 * G / (3 * 1.2 * 0.47))
    assert_near("its speed", -speeds(judged(scene), "bead")[-1, 2], expected, rel=0.02)


@pytest.mark.parametrize(
    ("count", "rolling", "slopes"),
    [(500, 0.2, (15, 40)), (500, 0, (-5, 15)), pytest.param(5000, 0.2, (15, 40), marks=pytest.mark.slow)],
)
def test_grains_pour_into_a_heap_and_none_overlaps(count, rolling, slopes):
    run = cs.simulate(cs.load_scene("heap", count=count, rolling=rolling))
    assert_converged(run)
    places = run.body("grains").positions
    closest = min(KDTree(frame).query(frame, 2)[0][:, 1].min() for frame in places)
    assert closest > 0.02 and places[..., 2].min() > 0.01
    assert slopes[0] < run.metrics["slope"] < slopes[1]
    assert not rolling or run.metrics["top_speed"] < 1e-3


def mixed_scene() -> cs.Scene:
    """A box that bounces off centre, a grain that bounces and rolls, and a block that adhesion brakes."""
    scene = on_a_floor(duration=0.3, tolerance=1e-5, friction=0.4, integrator="backward-euler")
    tilted = {"position": (0, 0, 0.13), "rotation": (25, 35, 0), "velocity": (0.3, 0, -1)}
    scene.add_rigid("box", cs.shapes.box(0.1), restitution=0.7, friction=0.05, **tilted)
    scene.add_grains("ball", points((0, 1, 0.1)), radius=0.05, velocity=(1, 0, -1), restitution=0.6)
    scene.add_grains("roller", points((0, 2, 0.0509)), radius=0.05, velocity=(0.5, 0, 0))
    scene.add_rigid("block", cs.shapes.box(0.1), position=(0, 3, 0.0509), velocity=(1.5, 0, 0))
    scene.add_pair(("block", "floor"), adhesion=500)
    return scene


KEYS = {
    "bodies.box.restitution": 0.7,
    "bodies.ball.restitution": 0.6,
    "bodies.roller.rolling_resistance": 0.1,
    "pairs.0.adhesion": 500.0,
}


def outcome(model, state, scales):
    """Each key moves only its own body, so the gradient of the sum has each one's derivative."""
    changed = model.with_values({key: value * scales[k] for k, (key, value) in enumerate(KEYS.items())})
    end = cs.rollout(changed, state, 10)[0]
    return sum(
        end.positions[model.body(name).vertices][0].sum() for name in ("box", "ball", "roller", "block")
    )


def test_gradients_match_finite_differences():
    model, state = mixed_scene().build()
    found = jax.grad(lambda scales: outcome(model, state, scales))(jnp.ones(4))
    for key, slope, step in zip(KEYS, found, 0.05 * np.eye(4), strict=True):
        expected = (outcome(model, state, 1 + step) - outcome(model, state, 1 - step)) / 0.1
        assert abs(expected) > 1e-3
        assert_near(key, slope, expected, rel=0.02)


def test_a_batch_equals_its_worlds():
    model, state = mixed_scene().build()
    scales = jnp.array([[1.0] * 4, [0.5] * 4])
    batch = jax.jit(jax.vmap(lambda each: outcome(model, state, each)))(scales)
    np.testing.assert_allclose(batch, [outcome(model, state, each) for each in scales], atol=1e-4)


def test_a_run_resumes_from_every_step():
    description, device = mixed_scene()._describe(), jax.devices("cpu")[0]
    unbroken, checkpoint = Stepper(description, device).advance(12).frames, None
    for step in range(12):
        stepper = Stepper(description, device, checkpoint=checkpoint)
        frames, checkpoint = stepper.advance(1).frames, stepper.checkpoint()
        np.testing.assert_array_equal(frames.positions[0], unbroken.positions[step])
        np.testing.assert_array_equal(frames.velocities[0], unbroken.velocities[step])
