"""Woven cloth, pressure and drag against closed forms."""

import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged, speeds
from scipy.integrate import solve_bvp, solve_ivp
from scipy.optimize import brentq

import cubicsim as cs
from cubicsim.run.simulation import scene_metrics
from cubicsim.scene.fabrics import FABRICS

AIR, ATMOSPHERE = 1.2, 101325

WEAVE = {"warp": 4e6, "weft": 1.5e6, "shear": 4e5}


@pytest.mark.parametrize("poisson", [0, 0.3])
def test_a_woven_strip_has_the_modulus_of_its_angle(poisson):
    scene, length, angles = cs.Scene(duration=1.0, tolerance=1e-5), 0.4, (0, 30, 45, 90)
    for angle in angles:
        weave = WEAVE | {"direction": (np.sin(np.radians(angle)), np.cos(np.radians(angle)), 0)}
        strip = cs.shapes.sheet((0.02, length), (2, 40))
        place = {"rotation": (90, 0, 0), "position": (0, angle, 0)}
        scene.add_shell(f"{angle}", strip, weave=weave, poisson=poisson, density=500, **place)
        scene.add_pin(f"{angle}", vertices=[40, 81, 122])
    run = judged(scene)
    assert_converged(run)
    for angle in angles:
        low, high = run.body(f"{angle}").positions[-1, [41 + 10, 41 + 30]]
        strain = np.linalg.norm(high - low) / (length / 2) - 1
        c, s = np.cos(np.radians(angle)) ** 2, np.sin(np.radians(angle)) ** 2
        mixed = 1 / WEAVE["shear"] - 2 * poisson / WEAVE["warp"]
        modulus = 1 / (c * c / WEAVE["warp"] + s * s / WEAVE["weft"] + c * s * mixed)
        assert_near(f"modulus at {angle}°", 500 * G * length / 2 / strain, modulus, rel=0.02)


def overhang_in_bending_lengths(droop: float) -> float:
    """Of the heavy elastica whose chord hangs at this angle."""

    def chord(overhang):
        s = np.linspace(0, 1, 201)
        angle = solve_bvp(
            lambda s, y: [y[1], -(overhang**3) * (1 - s) * np.cos(y[0])],
            lambda a, b: [a[0], b[1]],
            s,
            np.zeros((2, len(s))),
        ).sol(s)[0]
        return np.arctan2(np.trapezoid(np.sin(angle)), np.trapezoid(np.cos(angle)))

    return brentq(lambda overhang: chord(overhang) - droop, 1, 3)


def test_the_cantilever_test_gives_the_bending_length():
    cloths = {name: ({"fabric": name}, each.bending / each.weight) for name, each in FABRICS.items()}
    cloths["isotropic"] = {"bending": 2e-5, "young": 1e7, "density": 200}, 2e-5 / 0.2
    scene, cells = cs.Scene(duration=1.5, gap=1e-4, integrator="backward-euler"), 16
    for row, (name, (keys, ratio)) in enumerate(cloths.items()):
        overhang = 2 * (ratio / G) ** (1 / 3)
        strip = cs.shapes.sheet((overhang * (1 + 1 / cells), 0.025), (cells + 1, 4))
        scene.add_shell(name, strip, position=(0, row, 0), **keys)
        scene.add_pin(name, vertices=range(10))
    run = judged(scene)
    for name, (_, ratio) in cloths.items():
        points, wanted = run.body(name).positions[-1], (ratio / G) ** (1 / 3)
        x, _, z = points[-5:].mean(axis=0) - points[5:10].mean(axis=0)
        found = 2 * wanted / overhang_in_bending_lengths(np.arctan2(-z, x))
        assert_near(f"bending length of {name}", found, wanted, rel=0.05)


@pytest.mark.parametrize(("pressure", "gas"), [(2000, False), (4e4, True), (4e4, 1.4)])
def test_a_thin_sphere_swells_until_its_tension_bears_the_pressure(pressure, gas):
    scene, radius = cs.Scene(duration=0.3, gravity=(0, 0, 0)), 0.1
    scene.add_shell("ball", cs.shapes.sphere(radius, 3), pressure=pressure, gas=gas, velocity=(1, 0, 0))
    run = judged(scene)
    assert_converged(run)

    def excess(stretch):
        inside = (pressure + ATMOSPHERE) * stretch ** (-3 * gas) - ATMOSPHERE
        return inside * radius * stretch**2 / 2 - 1e6 * 1e-3 * (stretch - 1) / (1 - 0.3)

    ball = run.body("ball")
    found = np.linalg.norm(ball.positions[-1] - ball.center_of_mass[-1], axis=1).mean()
    assert_near("the radius's growth", found - radius, radius * (brentq(excess, 1, 1.5) - 1), rel=0.02)
    np.testing.assert_allclose(speeds(run, "ball")[-1], [1, 0, 0], atol=1e-4)


def test_a_hard_ball_rolls_down_a_slope_as_a_hollow_sphere():
    slope, radius = np.radians(25), 0.11
    scene = cs.Scene(duration=0.45, friction=0.8, gravity=(G * np.sin(slope), 0, -G * np.cos(slope)))
    scene.add_collider("ramp", cs.shapes.box((6, 2, 0.1)), position=(2, 0, -radius - 0.053))
    scene.add_shell("ball", cs.shapes.sphere(radius, 3), young=1e8, thickness=2e-3, pressure=6e4, gas=True)
    run = judged(scene)
    assert_converged(run)
    gain = speeds(run, "ball")[[20, 40], 0]
    assert_near("acceleration", (gain[1] - gain[0]) / 0.2, 0.6 * G * np.sin(slope), rel=0.1)


def test_things_fall_at_their_terminal_speeds():
    scene, sphere = cs.Scene(duration=4.0, integrator="backward-euler"), cs.shapes.sphere(0.1, 2)
    shown = (
        0.25
        * np.linalg.norm(
            np.cross(*np.diff(sphere.points[sphere.triangles], axis=1).swapaxes(0, 1)), axis=1
        ).sum()
        / 2
    )
    falling = {
        "sheet": ("shell", cs.shapes.sheet(0.2, 4), 0.04, {"density": 200, "young": 1e9}),
        "plate": ("rigid", cs.shapes.box((0.2, 0.2, 0.002)), 0.04, {"density": 200}),
        "foam": ("solid", cs.shapes.box(0.1, 2), 0.01, {"density": 10}),
        "ball": ("rigid", sphere, shown, {"density": 5}),
        "thread": ("rod", cs.shapes.line((0, 0, 0), (0.2, 0, 0), 5), 0.2 * 2e-3, {"density": 500}),
    }
    for row, (name, (kind, mesh, _, keys)) in enumerate(falling.items()):
        scene.add_body(name, kind, mesh, position=(5 * row, 5, 0), drag=1.2, **keys)
    run = judged(scene)
    assert_converged(run)
    for name, (_, _, area, _) in falling.items():
        terminal = np.sqrt(2 * run.body(name).mass * G / (AIR * 1.2 * area))
        assert_near(f"terminal speed of the {name}", -speeds(run, name)[-1, 2], terminal, rel=0.02)


def test_a_box_follows_a_wind_that_turns():
    times, winds = [0.2, 0.6, 1.0], [0, 8, -4]
    keys = [{"time": time, "velocity": (wind, 0, 0)} for time, wind in zip(times, winds, strict=True)]
    scene = cs.Scene(dt=0.002, duration=1.4, gravity=(0, 0, 0), wind=keys, air_density=1.0)
    scene.add_rigid("box", cs.shapes.box(0.1), density=10, drag=1.05)
    run = judged(scene)

    def acceleration(time, speed):
        passing = np.interp(time, times, winds) - speed
        return 0.5 * 1.05 * 0.01 * abs(passing) * passing / 0.01

    exact = solve_ivp(acceleration, (0, 1.4), [0], t_eval=run.times.clip(0, 1.4), max_step=0.01, rtol=1e-8).y[
        0
    ]
    error = abs(run.body("box").velocities[:, 0, 0] - exact).max()
    assert_near("the largest error, of the top speed", error / abs(exact).max(), 0, abs=0.02)


def outcome(name: str, **parameters) -> dict:
    scene = cs.load_scene(name, **parameters)
    run = judged(scene)
    assert_converged(run)
    return scene_metrics(scene, run)


def test_silk_has_the_drape_coefficient_of_light_silk():
    settled = outcome("fabrics", fabrics="silk", **{"simulation.duration": 3})
    assert_near("drape coefficient", settled["silk"], 0.3, abs=0.1)


@pytest.mark.parametrize(("speed", "least", "most"), [(6, 0.55, 0.62), (0.5, 0, 0.4)])
def test_a_wind_holds_a_flag_out(speed, least, most):
    assert least < outcome("flag", speed=speed, cells=10)["reach"] < most


@pytest.mark.parametrize("sealed", [True, False])
def test_only_a_sealed_bag_keeps_a_weight_off_the_floor(sealed):
    assert (outcome("cushion", sealed=sealed)["clearance"] > 0.01) == sealed
