"""Assembled systems against closed forms and dense linear algebra."""

import csv
import itertools
import re

import numpy as np
import pytest

from cubicsim import SceneError, SimulationError, ode


def test_damped_spring_follows_its_closed_form():
    system = ode.System()
    wall, body = system.add_body(mass=0), system.add_body(mass=1, position=1, velocity=40)
    system.add_spring(wall, body, stiffness=2000)
    system.add_damper(wall, body, coefficient=5)
    omega, errors = 1993.75**0.5, []
    for dt in (0.01, 0.005):
        record = system.run(dt=dt, duration=1.5, integrator="rk")
        t = record.times
        errors.append(
            np.abs(record.position(body) - 1 - 40 / omega * np.exp(-2.5 * t) * np.sin(omega * t)).max()
        )
        assert t[-1] == pytest.approx(1.5)
        assert not record.position(wall).any()
    assert errors[0] < 0.002
    assert errors[0] > 15 * errors[1]


@pytest.mark.parametrize(("cross_links", "drag"), [(0, 0.0), (60, 0.0), (60, 3.0)])
def test_backward_euler_on_a_shuffled_network_matches_a_dense_solve(cross_links, drag):
    count, dt, random = 120, 0.1, np.random.default_rng(1)
    masses, v = random.uniform(0.1, 2, count), random.normal(size=count)
    masses[5] = v[5] = 0
    system = ode.System()
    bodies = [system.add_body(mass, 0, speed) for mass, speed in zip(masses, v, strict=True)]
    pairs = [*itertools.pairwise(random.permutation(count))]
    pairs += [random.choice(count, 2, replace=False) for _ in range(cross_links)]
    stiffness, damping = np.zeros((count, count)), drag * np.eye(count)
    for a, b in pairs:
        k, c = 10 ** random.uniform(0, 5), random.uniform(0, 2)
        system.add_spring(bodies[a], bodies[b], k)
        system.add_damper(bodies[a], bodies[b], c)
        stiffness[np.ix_([a, b], [a, b])] += k * np.array([[1, -1], [-1, 1]])
        damping[np.ix_([a, b], [a, b])] += c * np.array([[1, -1], [-1, 1]])
    if drag:
        system.add_force(lambda t, x, v: -drag * v)
    free, x = masses > 0, np.zeros(count)
    matrix = (np.diag(masses) + dt * damping + dt**2 * stiffness)[np.ix_(free, free)]
    for _ in range(5):
        v[free] = np.linalg.solve(matrix, (masses * v - dt * stiffness @ x)[free])
        x += dt * v
    np.testing.assert_allclose(system.run(dt, 5 * dt, "be").positions[-1], x, atol=1e-10)


def test_a_force_written_in_numpy_drives_one_body():
    system = ode.System()
    idle, driven = system.add_body(), system.add_body(mass=2)

    def push(t, x, v):
        force = np.zeros(len(x))
        force[driven] = np.cos(t)
        return force

    system.add_force(push)
    record = system.run(0.05, 2)
    np.testing.assert_allclose(record.position(driven), (1 - np.cos(record.times)) / 2, atol=1e-7)
    assert not record.velocity(idle).any()


def test_rest_length_keeps_the_starting_side():
    system = ode.System()
    wall, body = system.add_body(mass=0), system.add_body(position=-3)
    system.add_spring(wall, body, 10, rest_length=1)
    system.add_damper(body, wall, 5)
    assert system.run(0.01, 20).position(body)[-1] == pytest.approx(-1)


@pytest.mark.parametrize("integrator", ["fe", "rk", "se"])
def test_a_long_chain_is_told_a_stable_dt(integrator):
    system = ode.System()
    bodies = [system.add_body(position=i, velocity=(-1) ** i) for i in range(300)]
    for a, b in itertools.pairwise(bodies):
        system.add_spring(a, b, 100)
        system.add_damper(a, b, 1)
    with pytest.raises(SimulationError, match="is stable") as caught:
        system.run(1, 1000, integrator)
    dt = float(re.search(r"dt = (\S+) s is stable", str(caught.value))[1])
    energy = system.run(dt, 1000 * dt, integrator).energy
    assert energy[-1] < energy[0]


def test_csv_holds_every_digit_and_no_formula(tmp_path):
    system = ode.System()
    body = system.add_body(velocity=1 / 3, name='=HYPERLINK("a,b")')
    record = system.run(0.1, 1)
    with record.to_csv(tmp_path / "new" / "line.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["time", "energy", 'x_=HYPERLINK("a,b")', 'v_=HYPERLINK("a,b")']
    expected = [record.times, record.energy, record.position(body), record.velocity(body)]
    assert np.array_equal(np.array(rows, float).T, expected)
    with pytest.raises(SceneError, match="cannot write"):
        record.to_csv(tmp_path / "new" / "line.csv" / "deeper.csv")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda s, a, b: s.add_body(mass=-1), "mass of body 2 must not be negative"),
        (lambda s, a, b: s.add_body(position=float("nan")), "finite"),
        (lambda s, a, b: s.add_body(mass=0, velocity=1), "stays put"),
        (lambda s, a, b: s.add_body(name=a.name), "already in use"),
        (lambda s, a, b: s.add_spring(a, ode.System().add_body(), 1), "another system"),
        (lambda s, a, b: s.add_spring(a, 1, 1), "must be a body"),
        (lambda s, a, b: s.add_spring(a, a, 1), "two bodies"),
        (lambda s, a, b: s.add_damper(a, b, -1), "negative"),
        (lambda s, a, b: s.run(0.1, 1, "euler"), "unknown integrator"),
        (lambda s, a, b: s.run(0.1, 0).position(s.add_body()), "added after"),
        (lambda s, a, b: (s.add_force(lambda t, x, v: [1, 2, 3]), s.run(0.1, 1)), "each of the 2 bodies"),
        (lambda s, a, b: ode.System().run(0.1, 1), "no bodies"),
    ],
)
def test_bad_input(misuse, message):
    system = ode.System()
    with pytest.raises(SceneError, match=message):
        misuse(system, system.add_body(), system.add_body())


def test_parts_between_the_same_bodies_add_up_whichever_way_they_point():
    system = ode.System()
    wall, body = system.add_body(mass=0), system.add_body(position=1, velocity=2)
    system.add_damper(body, wall, coefficient=1)
    system.add_spring(wall, body, stiffness=30, rest_length=0.9)
    system.add_spring(body, wall, stiffness=10, rest_length=1.3)  # together, they are at rest at 1
    system.add_damper(wall, body, coefficient=3)
    record = system.run(dt=0.001, duration=1.0)
    exact = 1 + 2 / 6 * np.exp(-2 * record.times) * np.sin(6 * record.times)
    np.testing.assert_allclose(record.position(body), exact, atol=1e-9)
    assert record.potential_energy[0] == pytest.approx(30 * 0.1**2 / 2 + 10 * 0.3**2 / 2)
