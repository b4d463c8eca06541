"""Hinges, constraints and loads against equations written by hand."""

import csv
import math
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from cubicsim import SceneError, SimulationError, planar
from cubicsim.lowdim.planar.multipliers import FEW, solve_positive

G = 9.81


@pytest.fixture(scope="module")
def double_pendulum():
    world = planar.Linkage()
    upper = world.add_hinged_link(world.add_vertex((0, 0)), angle=0.3, length=1.0, name="upper")
    lower = world.add_hinged_link(upper.end, angle=0.5, length=2.0, name="lower")
    world.add_force(lower.end, (1, 0))
    world.add_torque(upper, lambda t: 3 * jnp.sin(t))
    return world.run(dt=0.002, duration=2.0), upper, lower


def test_a_driven_double_pendulum_follows_lagrange(double_pendulum):
    motion, upper, lower = double_pendulum

    # Masses 1 and 2, inertias 1 and 4: the defaults for lengths 1 and 2.
    def rate(t, y):
        a, b, da, db = y
        coupling, swing = 2 * math.cos(a - b), 2 * math.sin(a - b)
        torques = [
            -swing * db**2 - 2.5 * G * math.cos(a) - math.sin(a) + 3 * math.sin(t),
            swing * da**2 - 2 * G * math.cos(b) - 2 * math.sin(b),
        ]
        return [da, db, *np.linalg.solve([[3.25, coupling], [coupling, 6]], torques)]

    exact = solve_ivp(rate, (0, 2), [0.3, 0.8, 0, 0], t_eval=motion.times, rtol=1e-11, atol=1e-11).y
    np.testing.assert_allclose([motion.angle(upper), motion.angle(lower)], exact[:2], atol=1e-7)
    tip = np.exp(1j * exact[0]) + 2 * np.exp(1j * exact[1])
    np.testing.assert_allclose(motion.position(lower.end) @ [1, 1j], tip, atol=1e-7)
    np.testing.assert_allclose(
        motion.velocity(upper.end) @ [1, 1j], 1j * exact[2] * np.exp(1j * exact[0]), atol=1e-7
    )


def test_a_motion_is_saved_and_rendered(double_pendulum, tmp_path, monkeypatch):
    import imageio_ffmpeg

    motion, _, lower = double_pendulum
    with motion.to_csv(tmp_path / "swing.csv").open(newline="") as file:
        heights = [float(row["y_lower.end"]) for row in csv.DictReader(file)]
    assert heights == motion.position(lower.end)[:, 1].tolist()
    early, late = (motion.render(tmp_path / "swing.png", time).read_bytes() for time in (0, 1))
    assert early != late
    film = motion.render(tmp_path / "swing.mp4")
    decode = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", film, tmp_path / "frame%d.jpg"]
    subprocess.run(decode, check=True)
    assert len(list(tmp_path.glob("frame*"))) == 51
    with pytest.raises(SceneError, match="outside the motion"):
        motion.render(tmp_path / "swing.png", time=3)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(SceneError, match="no display"):
        motion.view()


def on_a_ring(start, velocity, hypot=jnp.hypot):
    world = planar.Linkage()
    stick = world.add_free_link(start, angle=0.0, length=1.0, velocity=velocity)
    world.add_constraint(lambda position_of: hypot(*position_of(stick)) - 2)
    return world, stick


def test_a_velocity_that_breaks_a_constraint_is_projected_with_a_warning():
    world, stick = on_a_ring((-0.5, -2), (3, 4))
    with pytest.warns(UserWarning, match="starting velocity breaks constraint 0") as caught:
        motion = world.run(dt=0.01, duration=5.0)
    assert caught[0].filename == __file__
    np.testing.assert_allclose(motion.velocity(stick)[0], [3, 0], atol=1e-12)
    assert np.abs(np.hypot(*motion.position(stick).T) - 2).max() < 1e-8
    assert motion.position(stick)[:, 1].max() == pytest.approx(-2 + 9 / (2 * G), abs=1e-4)


def test_a_position_that_breaks_a_constraint_is_projected_with_a_warning():
    world, stick = on_a_ring((2.5, -4), (0, 0))
    with pytest.warns(UserWarning, match="starting position"):
        np.testing.assert_allclose(world.run(0.01, 0.1).position(stick)[0], [1.2, -1.6])


def test_a_constraint_in_plain_python_gives_the_same_motion():
    traced, plain = (on_a_ring((-0.5, -2), (3, 0), f)[0].run(0.01, 1.0) for f in (jnp.hypot, math.hypot))
    np.testing.assert_allclose(plain.positions, traced.positions, atol=1e-5)


def test_a_parallelogram_loop_swings_as_one_pendulum():
    world = planar.Linkage()
    left = world.add_hinged_link((0, 0), angle=-math.pi / 2 + 0.01, length=1)
    bar = world.add_hinged_link(left.end, np.add(left.end.position, (2, 0)))
    world.add_hinged_link((2, 0), bar.end)
    motion = world.run(0.005, 3.0)
    omega = math.sqrt(G * (0.5 + 2 + 0.5) / (1.25 + 2 + 1.25))
    np.testing.assert_allclose(
        motion.angle(left) + math.pi / 2, 0.01 * np.cos(omega * motion.times), atol=1e-6
    )
    assert np.abs(motion.angle(bar)).max() < 1e-9


def test_a_force_that_turns_nan_stops_the_run_and_keeps_its_steps():
    world = planar.Linkage()
    world.add_force(world.add_free_link((0, 0), (1, 0)), lambda t: (math.sqrt(0.505 - t), 0))
    with pytest.raises(SimulationError, match="NaN") as caught:
        world.run(0.01, 1.0)
    assert caught.value.record.times[-1] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda w, link: w.add_free_link((1, 1), (1, 1)), "no length"),
        (lambda w, link: w.add_hinged_link(link.end, angle=1, length=0), "no length"),
        (lambda w, link: w.add_hinged_link(link.end, angle=1), "an angle and a length"),
        (
            lambda w, link: w.add_free_link((0, 0), (1, 1), mass=-1),
            "mass of link 'link1' must not be negative",
        ),
        (lambda w, link: w.add_hinged_link(planar.Linkage().add_vertex((0, 0)), length=1), "another system"),
        (lambda w, link: w.add_fixed_link(w.add_vertex((5, 5)), (6, 6), parent=link), "not on its parent"),
        (lambda w, link: w.add_polygon([(0, 0), (1, 1)]), "at least 3"),
        (lambda w, link: w.add_polygon([(0, 0), (1, 1), (1, 1), (2, 0)]), "side 1"),
        (lambda w, link: w.add_vertex((1, 2, 3)), "two finite numbers"),
        (lambda w, link: w.hold(link.start, "z"), "'x', 'y' or 'xy'"),
        (lambda w, link: w.add_torque(link.end, 1), "must be a link"),
        (lambda w, link: (w.add_force(link, lambda t: t), w.run(0.1, 1)), "two numbers"),
        (lambda w, link: (w.add_constraint(lambda at: at(link)[0] ** 2 + 1), w.run(0.1, 1)), "no position"),
        (lambda w, link: (w.add_free_link((0, 1), (1, 1), inertia=0), w.run(0.1, 1)), "moves no mass"),
        (lambda w, link: planar.Linkage(restitution=1.1), "from 0 to 1"),
        (lambda w, link: planar.Linkage().run(0.1, 1), "nothing in the linkage can move"),
    ],
)
def test_bad_input(misuse, message):
    world = planar.Linkage()
    with pytest.raises(SceneError, match=message):
        misuse(world, world.add_free_link((0, 0), (1, 0)))


@pytest.mark.parametrize("size", [0, 1, FEW, FEW + 1])
def test_small_and_large_matrices_are_solved_as_numpy_does(size):
    rng = np.random.default_rng(size)
    factor, right_side = rng.normal(size=(size, size)), rng.normal(size=(size, 3))
    matrix = factor @ factor.T + np.eye(size)
    with jax.enable_x64(True):
        for given in (right_side, right_side[:, 0]):
            np.testing.assert_allclose(
                solve_positive(matrix, given), np.linalg.solve(matrix, given), atol=1e-12
            )


def test_a_chain_too_long_for_one_kernel_keeps_its_energy():
    world = planar.Linkage(gravity=9.81)
    end = world.add_vertex((0, 0))
    for _ in range(FEW + 1):
        end = world.add_hinged_link(end, angle=0.0, length=1.0).end
    motion = world.run(dt=0.001, duration=0.5)
    assert motion.position(end)[-1, 1] < -1  # the far end falls almost freely
    assert np.ptp(motion.energy) < 1e-6 * motion.kinetic_energy.max()
