"""Closest points in float32, against the distance that the pairs are built with."""

import numpy as np
import pytest
from cubicsim.collision.distance import Polygon, closest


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
    points = closest(Polygon(*(side.astype(np.float32) for side in sides)), np.full(count, edges))
    np.testing.assert_allclose(points.distance, gap, rtol=0, atol=1e-6)
    assert points.normal[2].min() > 0.99
