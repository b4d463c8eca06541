"""Restitution and generalised-α against closed forms."""

import numpy as np
import pytest
from judging import assert_converged, assert_near, judged
from scenery import ALPHA, on_a_floor, points

import cubicsim as cs
from cubicsim.audit.checking import audit

RADIUS, GAP = 0.05, 1e-3
BALLS = {
    "rigid": (cs.shapes.sphere(RADIUS, 1), {}),
    "solid": (cs.shapes.sphere(RADIUS, 1), {"young": 2e10}),
    "grains": (points((0, 0, 0)), {"radius": RADIUS}),
}


def checked(scene: cs.Scene) -> cs.Run:
    run = judged(scene)
    assert_converged(run)
    assert not {name: min(each.faults.items()) for name, each in audit(run).items() if each.faults}
    return run


def apexes(run: cs.Run, name: str) -> np.ndarray:
    z = run.body(name).center_of_mass[:, 2] - RADIUS - GAP
    return z[1:-1][(z[1:-1] > z[:-2]) & (z[1:-1] >= z[2:])]


def velocity(run: cs.Run, name: str) -> np.ndarray:
    return run.body(name).velocities[-1].mean(axis=0)


@pytest.mark.parametrize("integrator", ["backward-euler", "bdf2", ALPHA])
@pytest.mark.parametrize("dt", [0.01, 0.002])
def test_a_ball_rebounds_by_its_restitution(integrator, dt):
    """The heights put the impact at each phase of a step."""
    scene, drops = on_a_floor(dt=dt, duration=1.0, integrator=integrator), {}
    for row, (kind, (mesh, keys)) in enumerate(BALLS.items()):
        for column, e in enumerate((0.3, 0.6, 0.9)):
            for phase, height in enumerate((1, 0.987, 0.974)):
                name, place = f"{kind} {e} {phase}", (row, 3 * column + phase, height + RADIUS + GAP)
                scene.add_body(name, kind, mesh, position=place, restitution=e, **keys)
                drops[name] = e, height
    run = checked(scene)
    errors = [np.sqrt(apexes(run, name)[0] / height) / e - 1 for name, (e, height) in drops.items()]
    assert_near("the largest error in e", np.abs(errors).max(), 0, abs=0.006)


def test_impacts_between_bodies_through_a_hinge_and_from_a_bat():
    scene, e = on_a_floor(None, duration=0.5, gravity=(0, 0, 0), restitution=0.6, friction=0), 0.6
    ratios = (1, 10, 1e4)
    for row, ratio in enumerate(ratios):
        scene.add_rigid(f"a{row}", cs.shapes.box(0.1), position=(0, row, 0), velocity=(2, 0, 0), mass=ratio)
        scene.add_rigid(f"b{row}", cs.shapes.box(0.08), position=(0.2 + 0.006 * row, row, 0), mass=1)
    swing = {"position": (0, 8, -0.25), "spin": (0, -100, 0), "velocity": (0.25 * np.radians(100), 0, 0)}
    scene.add_rigid("arm", cs.shapes.box((0.02, 0.02, 0.5)), **swing)
    scene.add_joint("hinge", ("arm", "world"), point=(0, 8, 0), axis=(0, 1, 0))
    scene.add_collider("stop", cs.shapes.box(0.1), position=(0.2, 8, -0.45))
    stroke = [{"time": 0.5, "translate": (0.5, 0, 0)}]
    scene.add_collider("bat", cs.shapes.box(0.3), position=(0, 10, 0), motion=stroke)
    scene.add_rigid("hit", cs.shapes.box(0.1), position=(0.305, 10, 0))
    run = checked(scene)
    for row, ratio in enumerate(ratios):
        assert_near(f"at {ratio}:1", velocity(run, f"b{row}")[0], 2 * (1 + e) * ratio / (1 + ratio), rel=0.01)
    assert_near("the arm's speed", np.diff(run.joint_positions[-2:, 0])[0] / 0.01, 100 * e, rel=0.02)
    assert_near("off the bat", velocity(run, "hit")[0], 1 + e, rel=0.01)


@pytest.mark.parametrize(("mu", "expected"), [(0.02, 1 - 0.02 * 1.8 * 3), (0.5, 5 / 7)])
def test_a_slanting_ball_slides_or_leaves_rolling(mu, expected):
    scene = on_a_floor(duration=0.1, gravity=(0, 0, 0), friction=mu, restitution=0.8)
    for phase in range(3):
        start = points((0, phase, 0.1 + 0.01 * phase))
        scene.add_grains(f"{phase}", start, radius=RADIUS, velocity=(1, 0, -3), rolling_resistance=0)
    run = checked(scene)
    for phase in range(3):
        np.testing.assert_allclose(velocity(run, f"{phase}"), [expected, 0, 2.4], atol=0.02)


def test_bouncing_ends_and_the_edges_of_a_flat_mesh_are_no_impacts():
    scene = on_a_floor(duration=3.0, restitution=0.8, friction=0.02)
    scene.add_rigid("box", cs.shapes.box((0.1, 0.2, 0.15)), position=(0, 2, 0.3), rotation=(20, 30, 0))
    scene.add_pair(("box", "floor"), friction=0.5, restitution=0.6)
    scene.add_collider("table", cs.shapes.sheet((8, 1), (30, 3)), position=(3.5, 0, 1))
    scene.add_rigid("puck", cs.shapes.box(0.1), position=(0, 0, 1.0509), velocity=(2, 0.1, 0))
    run = checked(scene)
    assert abs(run.body("box").velocities[-1]).max() < 1e-3
    assert np.ptp(run.body("puck").center_of_mass[:, 2]) < GAP


def test_a_ball_keeps_its_energy_through_impacts():
    scene = on_a_floor(dt=0.005, duration=10, integrator=ALPHA)
    mesh, keys = BALLS["grains"]
    scene.add_grains("ball", mesh, position=(0, 0, 1 + RADIUS + GAP), **keys)
    heights = apexes(checked(scene), "ball")
    assert len(heights) >= 10
    assert_near("its height after 10 s", heights[-1], 1, rel=0.01)


@pytest.mark.parametrize("integrator", ["backward-euler", ALPHA])
def test_a_free_top_keeps_its_energy_and_angular_momentum(integrator):
    scene = on_a_floor(None, duration=10, gravity=(0, 0, 0), integrator=integrator)
    sides, spins = np.array([0.1, 0.2, 0.3]), [(100, 200, 600), (5, 600, 5), (300, 300, 2000)]
    for row, spin in enumerate(spins):
        scene.add_rigid(f"{row}", cs.shapes.box(sides), position=(row, 0, 0), spin=spin)
    run = checked(scene)
    for row in range(len(spins)):
        top = run.body(f"{row}")
        # A box's corners have three times its second moments.
        momentum = np.cross(top.positions - top.center_of_mass[:, None], top.velocities).sum(axis=1)
        energy = (top.velocities**2).sum(axis=(1, 2))
        assert_near("the drift of its energy", abs(energy / energy[0] - 1).max(), 0, abs=0.01)
        drift = np.linalg.norm(momentum - momentum[0], axis=1).max() / np.linalg.norm(momentum[0])
        assert_near("and of its angular momentum", drift, 0, abs=0.01)


def test_a_pendulum_keeps_its_swing():
    scene = on_a_floor(None, duration=10, integrator=ALPHA)
    scene.add_rigid("arm", cs.shapes.box((1, 0.02, 0.02)), position=(0.5, 0, 0))
    scene.add_joint("hinge", ("arm", "world"), point=(0, 0, 0), axis=(0, 1, 0))
    highest = checked(scene).body("arm").center_of_mass[-200:, 2].max()
    assert_near("its energy, over that of its fall", 1 + highest / 0.5, 1, rel=0.01)


@pytest.mark.parametrize("ratio", [1e2, 1e4, 1e6])
def test_a_heavy_cube_throws_a_light_one_from_wherever_in_a_step_it_strikes(ratio):
    scene = on_a_floor(None, duration=0.1, gravity=(0, 0, 0), restitution=0.6, friction=0)
    for row in range(20):
        scene.add_rigid(f"a{row}", cs.shapes.box(0.1), position=(0, row, 0), velocity=(2, 0, 0), mass=ratio)
        scene.add_rigid(f"b{row}", cs.shapes.box(0.08), position=(0.2 + 0.001 * row, row, 0), mass=1)
    run = checked(scene)
    speeds = [velocity(run, f"b{row}")[0] for row in range(20)]
    np.testing.assert_allclose(speeds, 3.2 * ratio / (1 + ratio), rtol=0.01)
