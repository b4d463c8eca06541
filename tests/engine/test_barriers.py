import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lone_kernels import in_a_kernel

import cubicsim as cs
from cubicsim.engine.potentials.barrier import BUILT_IN, Barrier

RANGE, KAPPA = 1e-3, 7.0


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def curvature(energy, gap):
    return float(jax.grad(jax.grad(energy))(gap, RANGE, KAPPA))


def test_curvatures_are_the_published_ones():
    assert curvature(cs.barriers.cubic, RANGE) == 0
    assert curvature(cs.barriers.cubic, RANGE / 2) == pytest.approx(2 * KAPPA)
    assert curvature(cs.barriers.cubic, 0.0) == pytest.approx(4 * KAPPA)
    assert curvature(cs.barriers.quadratic, RANGE / 3) == pytest.approx(2 * KAPPA)
    assert curvature(cs.barriers.quadratic_paper, RANGE / 3) == pytest.approx(KAPPA / RANGE)
    assert cs.barriers.log(RANGE / np.e, RANGE, KAPPA) == pytest.approx(KAPPA * (RANGE - RANGE / np.e) ** 2)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_nothing_acts_beyond_the_range(kind):
    assert jax.value_and_grad(BUILT_IN[kind])(2 * RANGE, RANGE, KAPPA) == (0, 0)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_force_and_stiffness_agree_with_finite_differences(kind):
    barrier, gaps, h = (
        Barrier(BUILT_IN[kind], RANGE, 1e4, 0.1),
        RANGE * np.array([0.01, 0.3, 0.99]),
        1e-10,
    )
    force, stiffness = barrier.tangent(jnp.array(gaps))
    kappa = 1e4 + 0.1 / gaps**2 * (1 + (0.3 * RANGE / gaps) ** 8)
    slope = (BUILT_IN[kind](gaps + h, RANGE, kappa) - BUILT_IN[kind](gaps - h, RANGE, kappa)) / (2 * h)
    np.testing.assert_allclose(force, -slope, rtol=1e-6)
    renewed = (barrier.force(jnp.array(gaps - h)) - barrier.force(jnp.array(gaps + h))) / (2 * h)
    np.testing.assert_allclose(stiffness, renewed, rtol=1e-6)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_the_gap_that_carries_a_load_inverts_the_force(kind):
    barrier, gaps = (
        Barrier(BUILT_IN[kind], RANGE, 1e6, 0.1),
        RANGE / (1 + np.logspace(-4, 2, 33)),
    )
    loads = barrier.force(jnp.array(gaps))
    found, outer = in_a_kernel(barrier.gap_carrying, loads), gaps > 0.3 * RANGE
    np.testing.assert_allclose(barrier.force(found)[outer], loads[outer], rtol=0.01)
    # Further in, the force goes as the gap to the power −10, so it is the gap that must be close.
    np.testing.assert_allclose(found[~outer], gaps[~outer], rtol=0.002)
