"""Closest points in float32, against the distance that the pairs are built with."""

import jax.numpy as jnp
import numpy as np
import pytest
from lone_kernels import in_a_kernel

from cubicsim.engine.collision.distance import closest


@pytest.mark.parametrize("edges", [True, False])
@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-4])
def test_a_corner_over_the_end_of_a_level_side_has_its_true_gap_and_normal(edges, gap):
    """As for stacked cubes. Rounding tips the level side, and the face's own normal is far from upright."""
    random, count = np.random.default_rng(0), 4096
    turn, rise = random.uniform(0, 2 * np.pi, count), random.uniform(0.1, 1.5, count)
    level = np.stack([np.cos(turn), np.sin(turn), 0 * turn])
    rising = np.stack([-np.sin(turn) * np.cos(rise), np.cos(turn) * np.cos(rise), np.sin(rise)])
    corner = np.array([[0], [0], [gap]]) + 1e-7 * random.normal(size=(3, count))
    sides = (corner + level + rising, -level, -rising) if edges else (corner + level, -level, rising - level)

    def measured(polygon):
        found = closest(polygon, edges)[0]
        return jnp.stack([found.distance, found.normal[2]])

    distance, upright = in_a_kernel(measured, np.transpose(sides, (2, 0, 1)), (2,), np.float32).T
    np.testing.assert_allclose(distance, gap, rtol=0, atol=1e-6)
    assert upright.min() > 0.99
