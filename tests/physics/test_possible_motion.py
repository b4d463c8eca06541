"""Impacts, rest and loads over decades of speed, mass and time step."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from judging import G, assert_clear, assert_converged, assert_near

import cubicsim as cs
from cubicsim.audit.checking import audit
from cubicsim.building import setup
from cubicsim.run.stepper import Stepper

KINDS = ("rigid", "springs", "solid", "shell", "rod")
WEIGHTLESS = {"gravity": (0, 0, 0)}


def zoo(size: float = 0.1, floor: dict | None = None, bodies: dict | None = None, **settings) -> cs.Scene:
    """Two bodies of each kind, such as `rod-a` and `rod-b`. Those not among `bodies` are parked far off."""
    scene = cs.Scene(**settings)
    scene.add_collider(
        "floor", **({"plane": {"normal": (0, 0, 1)}, "position": (0, 0, -1e4)} | (floor or {}))
    )
    cube = cs.shapes.box(size)
    shapes = {
        "rigid": (cube, {}),
        "springs": (cube, {"young": 1e9}),
        "solid": (cube, {"young": 1e9}),
        "shell": (cs.shapes.sheet(size, 1), {"young": 1e9, "thickness": size / 50}),
        "rod": (cs.shapes.line((-size / 2, 0, 0), (size / 2, 0, 0), 3), {"young": 1e9, "radius": size / 20}),
    }
    for place, (kind, twin) in enumerate((kind, twin) for kind in KINDS for twin in "ab"):
        mesh, keys = shapes[kind]
        keys = (
            keys | {"position": (0, 1000 + 30 * place * size, 100)} | (bodies or {}).get(f"{kind}-{twin}", {})
        )
        scene.add_body(f"{kind}-{twin}", kind, keys.pop("mesh", mesh), **keys)
    return scene


def audited(scene: cs.Scene) -> cs.Run:
    run = cs.simulate(scene)
    assert_clear(run)
    verdicts = audit(run)
    if run.summary["unconverged_steps"]:  # such a step may end deep in a barrier, which gives that back
        del verdicts["energy"]
    assert {check: min(verdict.faults.items()) for check, verdict in verdicts.items() if verdict.faults} == {}
    assert not verdicts["passing_through"].unjudged
    return run


def velocity(run: cs.Run, name: str) -> np.ndarray:
    """Of the centre of mass, in each frame."""
    body = run.body(name)
    return run._masses[run.bodies.index(name)] @ body.velocities / body.mass


@pytest.fixture(autouse=True)
def whole_paths(monkeypatch):
    monkeypatch.setattr(Stepper, "waypoint_vertices", 1 << 19)


@pytest.fixture
def in_sixteenths(monkeypatch):
    """Calling it forces every step into 16 substeps."""
    return lambda: monkeypatch.setattr(setup, "LONGEST_SUBSTEP", setup.LONGEST_SUBSTEP // 16)


def collide(shot: str, target: str, size: float, speed: float, ratio: float, **settings) -> cs.Run:
    """The shot flies up into the target, which is `ratio` times as dense. Two rods cross."""
    bodies = {
        f"{shot}-a": {
            "position": (0, 0, -1.5 * size),
            "velocity": (0, 0, speed),
            "density": 1000 / ratio**0.5,
        },
        f"{target}-b": {"position": (0, 0, 0), "rotation": (0, 0, 90), "density": 1000 * ratio**0.5},
    }
    steps = 3 + int(150 * size / speed)
    run = audited(zoo(size, bodies=bodies, duration=0.01 * steps, **WEIGHTLESS, **settings))
    momenta = [run.body(name).mass * velocity(run, name) for name in bodies]
    start = momenta[0][0]
    assert_near("momentum gained", abs(sum(momenta) - start).max() / start[2], 0, abs=1e-3)
    # However soft, a square hit gives at least half the impulse that makes both move as one. Out of an
    # unconverged one, a light body may slip sideways before it has had that.
    share = 0.1 if run.summary["unconverged_steps"] else 0.5
    masses = [run.body(name).mass for name in bodies]
    assert momenta[1][-1, 2] > share * start[2] * masses[1] / sum(masses)
    return run


@pytest.mark.parametrize(
    ("size", "speed", "settings"),
    [
        (0.1, 50, {}),
        (0.1, 49, {"max_iterations": 1000}),
        (0.1, 30, {"max_iterations": 300}),
        (0.01, 10, {}),
        (0.01, 500, {}),
    ],
)
def test_equal_rigid_cubes_share_their_momentum(size, speed, settings):
    run = collide("rigid", "rigid", size, speed, 1, **settings)
    assert_converged(run)
    assert 0.48 * speed < velocity(run, "rigid-b")[-1, 2] < speed


def test_a_cube_shot_at_the_middle_of_a_plate_stays_behind_it():
    bodies = {
        "rigid-a": {"position": (0, 0, -0.1), "velocity": (0, 0, 50)},
        "rigid-b": {"position": (0, 0, 0), "mesh": cs.shapes.box((0.4, 0.4, 0.005))},
    }
    run = audited(zoo(bodies=bodies, duration=0.05, **WEIGHTLESS))
    assert (run.body("rigid-a").center_of_mass[:, 2] < run.body("rigid-b").center_of_mass[:, 2]).all()


@pytest.mark.parametrize("budget", [{}, {"retry": False, "max_iterations": 2}], ids=["converged", "starved"])
@pytest.mark.parametrize(
    ("size", "speed", "ratio"),
    [
        (0.1, 20, 1),
        (1, 1, 1e6),
        (0.01, 10, 1e-6),
        (1, 500, 1e6),
        (0.01, 500, 1),
    ],
)
@pytest.mark.parametrize(("shot", "target"), list(combinations_with_replacement(KINDS, 2)))
def test_free_bodies_collide_and_keep_their_momentum(shot, target, size, speed, ratio, budget):
    collide(shot, target, size, speed, ratio, **budget)


@pytest.mark.parametrize("retry", [False, True])
@pytest.mark.parametrize("gravity", [0, -G])
def test_a_body_far_from_a_jam_flies_freely(retry, gravity):
    bodies = {
        "rigid-a": {"position": (0, 0, 0), "velocity": (20, 0, 0)},
        "rigid-b": {"position": (0.12, 0.01, 0.02)},
        "solid-a": {"position": (0, 10, 0), "velocity": (0, 1, 0)},
    }
    run = audited(zoo(bodies=bodies, duration=0.05, gravity=(0, 0, gravity), retry=retry, max_iterations=1))
    assert run.summary["retried_steps"] > 0
    flight = np.array([0, 1, 0]) + np.outer(run.times, (0, 0, gravity))
    assert_near("change of velocity", abs(velocity(run, "solid-a") - flight).max(), 0, abs=1e-4)
    assert_near("travel", run.body("solid-a").center_of_mass[-1, 1] - 10, 0.05, abs=1e-6)


def resting(dt: float, gap: float, young: float) -> tuple[float, np.ndarray]:
    """The greatest speed of a body of each kind that starts `gap` above the floor, and their late gaps."""
    heights = {"rigid": 0.05, "springs": 0.05, "solid": 0.05, "shell": 0.001, "rod": 0.005}
    bodies = {
        f"{kind}-a": {"position": (place, 0, height + gap)} | ({} if kind == "rigid" else {"young": young})
        for place, (kind, height) in enumerate(heights.items())
    }
    duration = 0.06 + 100 * (1e-3 - gap)
    scene = zoo(floor={"position": (0, 0, 0)}, bodies=bodies, dt=dt, duration=duration, fps=min(1 / dt, 1000))
    run = cs.simulate(scene)
    assert_converged(run)
    late = run.times > duration - 0.03
    gaps = [run.body(f"{kind}-a").center_of_mass[late, 2].mean() - height for kind, height in heights.items()]
    return max(abs(run.body(name).velocities).max() for name in bodies), np.array(gaps)


@pytest.mark.parametrize(("gap", "young"), [(0.9e-3, 1e7), (0.5e-3, 2e11)])
@pytest.mark.parametrize("dt", [1e-3, 1e-4, 1e-5, "sixteenths"])
def test_a_body_at_rest_stays_at_rest_at_any_time_step(dt, gap, young, in_sixteenths):
    whole_speed, whole_gaps = resting(0.01, gap, young)
    if dt == "sixteenths":
        dt = in_sixteenths() or 0.01
    speed, gaps = resting(dt, gap, young)
    assert_near("greatest speed", max(speed, whole_speed), 0, abs=0.05)
    assert_near("change of gap", abs(gaps / whole_gaps - 1).max(), 0, abs=0.05)


def test_a_damped_body_rests_at_the_same_gap_when_its_steps_are_cut(in_sixteenths):
    def depth() -> float:
        scene = cs.Scene(duration=1.0, tolerance=1e-5)
        scene.add_collider("floor", cs.shapes.plane())
        scene.add_solid("block", cs.shapes.box(0.1), position=(0, 0, 0.051), young=1e8, damping=0.1)
        return 1e-3 - cs.simulate(scene).body("block").positions[-1, :, 2].min()

    whole = depth()
    in_sixteenths()
    assert_near("depth in the barrier", depth(), whole, rel=0.02)


@pytest.mark.parametrize("mu", [0.49, 0.51])
@pytest.mark.parametrize("dt", [1e-3, 1e-4, 1e-5, "sixteenths"])
def test_the_slope_keeps_its_friction_at_any_time_step(dt, mu, in_sixteenths):
    if forced := dt == "sixteenths":
        dt = in_sixteenths() or 0.01
    settings = {"simulation.dt": dt, "simulation.duration": 1.0, "simulation.fps": 100}
    run, whole = (cs.simulate(cs.load_scene("slope", mu=mu, **own)) for own in (settings, {}))
    assert_converged(run)
    assert (run.stats["substeps"] == (16 if forced else 1)).all()
    # A small step resolves the block's rocking on the barrier, which nothing damps, so means are compared.
    assert_near("friction", (1 - run.metrics["acceleration"] * np.sqrt(5) / G) / 2, mu, rel=0.005)
    normal = np.array([1, 0, 2]) / np.sqrt(5)
    gaps = [(each.body("block").center_of_mass[20:101] @ normal).mean() - 0.05 for each in (run, whole)]
    assert_near("gap", *gaps, rel=0.05)
    assert_near("speed off the slope", abs(velocity(run, "block") @ normal).max(), 0, abs=0.05)


@pytest.mark.parametrize("load", [2.6e5, 1e6])
def test_a_rigid_body_keeps_its_shape_under_any_load(load):
    bodies = {
        "rigid-a": {"position": (0, 0, 0.0509), "density": 7800 * 1000 / load},
        "rigid-b": {"position": (0, 0, 0.6018), "density": 7800, "mesh": cs.shapes.box(1.0)},
    }
    run = audited(zoo(floor={"position": (0, 0, 0)}, bodies=bodies, duration=0.5))
    assert_converged(run)
    assert_near("height", np.ptp(run.body("rigid-a").positions[:, :, 2], axis=1).min(), 0.1, rel=1e-4)
    assert_near("on the floor", -run.body("floor").contact_force[-1, 2], 7800 * G, rel=0.01)


def tumbling(size: tuple, spin: tuple, **settings) -> cs.Run:
    bodies = {"rigid-a": {"position": (0, 0, 0), "mesh": cs.shapes.box(size), "spin": spin}}
    return audited(zoo(bodies=bodies, duration=1.0, **WEIGHTLESS, **settings))


@pytest.mark.parametrize("turns", [1, 10, 100])
def test_a_free_cube_keeps_its_rate_of_turning(turns):
    run = tumbling((0.1, 0.1, 0.1), (0, 0, 360 * turns), integrator="backward-euler")
    corner = run.body("rigid-a").positions[:, 0]
    expected = (corner[0, 0] + 1j * corner[0, 1]) * np.exp(2j * np.pi * turns * run.times)
    assert_near("off its circle", abs(corner[:, 0] + 1j * corner[:, 1] - expected).max(), 0, abs=1e-4 * turns)
    assert (run.summary["retried_steps"] > 0) == (turns == 100)


@pytest.mark.parametrize("hand", [1, -1])
@pytest.mark.parametrize("size", [(0.05, 0.1, 0.2), (0.2, 0.1, 0.05)])
def test_a_tumbling_brick_keeps_its_angular_momentum_and_its_energy(size, hand, monkeypatch):
    eigh = np.linalg.eigh  # whether its principal axes come right-handed or left-handed is LAPACK's choice
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (eigh(matrix)[0], hand * eigh(matrix)[1]))
    run = tumbling(size, (200, 3600, 300))
    body = run.body("rigid-a")
    momentum = np.cross(body.positions, body.velocities).sum(axis=1)
    assert_near("momentum lost", abs(momentum - momentum[0]).max() / np.linalg.norm(momentum[0]), 0, abs=1e-3)
    assert_near(
        "energy lost", np.ptp(run.stats["kinetic_energy"]) / run.stats["kinetic_energy"][0], 0, abs=1e-3
    )
    middle = body.positions[:, body.positions[0, :, 1] > 0].mean(axis=1)
    assert middle[:, 1].min() < -0.04  # about its middle axis a body flips over


def test_a_spin_that_no_substep_resolves_ends_the_run_with_a_name():
    with pytest.raises(cs.SimulationError, match=r"DIVERGED: at 0 s .*'rigid-a'"):
        tumbling((0.1, 0.1, 0.1), (0, 0, 1e14))


def test_a_tolerance_below_the_rounding_of_float32_is_met_in_float64():
    bodies = {
        "solid-a": {"position": (0, 0, 0.06), "rotation": (5, 3, 0), "velocity": (0.3, 0, -1), "young": 1e6}
    }
    scene = zoo(floor={"position": (0, 0, 0)}, bodies=bodies, duration=0.03, tolerance=1e-9)
    run = cs.simulate(scene)
    assert_converged(run)
    assert run.summary["float64_fallbacks"] > 0
    loose = cs.simulate(scene._with({"simulation.tolerance": 1e-3}))
    assert loose.summary["float64_fallbacks"] == 0
    assert_near(
        "apart", abs(run.body("solid-a").positions - loose.body("solid-a").positions).max(), 0, abs=1e-4
    )
