"""Pressure, joints and gears, which are more than a function of one element, against finite differences."""

import numpy as np
import pytest
from newton_system import System
from numpy.testing import assert_allclose

import cubicsim as cs

BALL, AIR, GAUGE = cs.shapes.sphere(0.5, 0), 101325, 2e4


def balloon(**keys):
    scene = cs.Scene()
    scene.add_shell("ball", BALL, thickness=1e-3, **keys)
    return System(scene)


@pytest.mark.parametrize("gas", [0, 1, 1.4])
def test_pressure_has_the_force_of_its_energy_and_the_exact_hessian(gas):
    full, empty = balloon(pressure=GAUGE, gas=gas), balloon()
    start = full.nodes.points[full.free]
    triangles = np.searchsorted(full.free, full.nodes.of_vertex[BALL.triangles])

    def energy(displacement):
        first, volume = (np.linalg.det(each[triangles]).sum() / 6 for each in (start, start + displacement))
        swell = volume / first
        given_up = np.log(swell) if gas == 1 else (swell ** (1 - gas) - 1) / (1 - gas)
        return AIR * volume - (AIR + GAUGE) * first * given_up

    pose = 0.05 * np.random.default_rng(0).normal(size=start.shape)
    nudges = 1e-5 * np.eye(start.size).reshape(-1, *start.shape)
    expected = np.array([energy(pose - x) - energy(pose + x) for x in nudges]) / 2e-5
    force = full.forces(pose) - empty.forces(pose)
    assert_allclose(force.ravel(), expected, atol=1e-7 * abs(expected).max())
    hessian = full.dense() - empty.dense()
    slopes = full.stiffness(pose, 1e-5) - empty.stiffness(pose, 1e-5)
    assert_allclose(hessian, slopes, atol=1e-7 * abs(slopes).max())


def linked(kind, geared):
    """Two links on the world, with a gear between their joints; or one on the other."""
    scene = cs.Scene(gravity=(0, 0, 0))
    scene.add_rigid("a", cs.shapes.box((0.2, 0.1, 0.05)), rotation=(10, 20, 30))
    scene.add_rigid("b", cs.shapes.box(0.1), position=(0.3, 0.1, 0))
    if geared:
        scene.add_joint("hinge", ("a", "world"), point=(0, 0, 0.1), axis=(0, 1, 0), name="lead")
    keys = {"mimic": {"joint": "lead", "multiplier": -2}} if geared else {}
    scene.add_joint(kind, ("b", "world" if geared else "a"), point=(0.2, 0, 0), axis=(0.6, 0, 0.8), **keys)
    return System(scene)


@pytest.mark.parametrize(
    ("kind", "geared"),
    [*((kind, False) for kind in ("ball", "hinge", "slider", "weld")), ("hinge", True), ("slider", True)],
)
def test_a_joint_has_the_exact_hessian_where_it_holds_and_a_force_with_an_energy_elsewhere(kind, geared):
    joined = linked(kind, geared)
    force, hessian = joined.forces(0), joined.dense()
    assert abs(force).max() < 1e-10 * abs(hessian).max()
    assert abs(hessian).max() > 1e6  # so inertia's 1e4 hides nothing
    assert_allclose(hessian, joined.stiffness(0, 1e-6), atol=1e-6 * abs(hessian).max())
    slopes = joined.stiffness(0.01 * np.random.default_rng(0).normal(size=(8, 3)), 1e-6)
    assert_allclose(slopes, slopes.T, atol=1e-6 * abs(slopes).max())
