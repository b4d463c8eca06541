"""The four integrators against closed forms."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cubicsim import SceneError, SimulationError, ode

OMEGA, DT = 3.0, 0.05
Z = (OMEGA * DT) ** 2


def oscillate(integrator, dt=DT, duration=5.0, damping=0.0):
    system = ode.System()
    wall, body = system.add_body(mass=0), system.add_body(mass=2, position=1, velocity=0.5)
    system.add_spring(wall, body, stiffness=2 * OMEGA**2, rest_length=0)
    system.add_damper(wall, body, damping)
    record = system.run(dt, duration, integrator)
    return record.position(body), record.velocity(body), record.energy


@pytest.mark.parametrize(("integrator", "factor"), [("fe", 1 + Z), ("be", 1 / (1 + Z))])
def test_euler_steps_scale_the_energy(integrator, factor):
    energy = oscillate(integrator)[2]
    assert np.abs(energy[1:] / energy[:-1] - factor).max() < 1e-9


def test_symplectic_euler_keeps_its_modified_energy():
    x, v, _ = oscillate("se")
    assert np.ptp(v**2 + OMEGA**2 * x**2 - OMEGA**2 * DT * x * v) < 1e-9


@pytest.mark.parametrize(("integrator", "order"), [("fe", 1), ("rk", 4), ("be", 1), ("se", 1)])
def test_order_of_accuracy(integrator, order):
    exact = math.cos(OMEGA) + 0.5 / OMEGA * math.sin(OMEGA)
    coarse, fine = (abs(oscillate(integrator, dt, 1.0)[0][-1] - exact) for dt in (2e-3, 1e-3))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.05)


@pytest.mark.parametrize(("integrator", "error"), [("fe", 2e-3), ("rk", 1e-11), ("be", 2e-3)])
def test_any_function_of_time_and_state(integrator, error):
    solution = ode.integrate(lambda t, y: -2 * t * y**2, 1.0, 1e-3, 2.0, integrator)
    assert np.abs(solution.states - 1 / (1 + solution.times**2)).max() < error
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("integrator", ["be", "se"])
def test_plain_python_matches_traced_code(integrator):
    traced, plain = (
        ode.integrate(lambda t, y, sin=sin: [y[1], -sin(y[0])], [2.0, 0.0], 0.05, 1.0, integrator).states
        for sin in (jnp.sin, math.sin)
    )
    np.testing.assert_allclose(plain, traced, atol=1e-11)


def test_a_function_that_reads_a_changed_variable_is_not_stale():
    rates = np.array([1.0, 2.0])

    def decay(t, y):
        return -rates * y

    for _ in range(2):
        np.testing.assert_allclose(
            ode.integrate(decay, [1, 1], 0.01, 1).states[-1], np.exp(-rates), rtol=1e-6
        )
        rates = rates + 1


@pytest.mark.parametrize(("integrator", "limit"), [("fe", 0.5 / 9), ("rk", 0.97), ("se", 0.62)])
def test_overflow_names_a_dt_that_is_stable(integrator, limit):
    with pytest.raises(SimulationError, match="overflowed") as caught:
        oscillate(integrator, 2.0, 4000, damping=1.0)
    advised = float(re.search(r"dt = (\S+) s is stable", str(caught.value))[1])
    assert 0.85 * limit < advised < limit
    energy = oscillate(integrator, advised, 4000, damping=1.0)[2]
    assert energy[-1] < energy[0]
    assert np.isfinite(caught.value.record.energy).all()


def test_forward_euler_has_no_stable_dt_without_damping():
    with pytest.raises(SimulationError, match="there is no stable dt"):
        oscillate("fe", 1.0, 1000)


def test_growth_and_nan_are_not_blamed_on_dt():
    with pytest.raises(SimulationError, match="may itself grow"):
        ode.integrate(lambda t, y: y, 1.0, 0.1, 1000)
    with pytest.raises(SimulationError, match="gave NaN"):
        ode.integrate(lambda t, y: jnp.sqrt(1 - t), 0.0, 0.1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda t, y: y, 1.0, 0.1, 1, "rk5"), "unknown integrator 'rk5'"),
        ((lambda t, y: y, 1.0, 0.1, 1, "se"), "two equal halves"),
        ((lambda t, y: y, 1.0, 0, 1), "dt must be positive"),
        ((lambda t, y: y, 1.0, 1e-300, 1), "GB"),
        ((lambda t, y: y, "one", 0.1, 1), "the start"),
        ((lambda t, y: [y, y], 1.0, 0.1, 1), "shape"),
        ((lambda y: y, 1.0, 0.1, 1), "fails at the start"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(SceneError, match=message):
        ode.integrate(*arguments)
