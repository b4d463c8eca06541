"""Each artifact is found in a made-up motion that has it, and not in the innocent one beside it."""

import numpy as np
import pytest
from moving_block import moving_block

from cubicsim.studies.artifacts import find_artifacts


def found(run, artifact):
    return [(event.start, event.end, event.size) for event in find_artifacts(run)[artifact]]


def paced(*speeds):
    """Travel at the first speed until 0.5 s, at the second until 0.6 s, and then at the third."""
    return lambda t: np.dot(speeds, [min(t, 0.5), np.clip(t - 0.5, 0, 0.1), max(t - 0.6, 0)])


@pytest.mark.parametrize(("slowest", "lost"), [(0.1, 0.9), (-0.5, 1.5)])
def test_a_stop_and_go_is_jitter(tmp_path, slowest, lost):
    ((start, end, size),) = found(moving_block(tmp_path, x=paced(1, slowest, 0.9)), "jitter")
    assert 0.45 <= start <= 0.5 and (end, size) == pytest.approx((0.61, lost))


@pytest.mark.parametrize(
    "speeds",
    [(1, 0.5, 1), (1, 0, 0), (1, 0, -1), (0.01, 0, 0.01)],
    ids=["a clean hit", "a stop", "a turn", "too slow to see"],
)
def test_other_changes_of_speed_are_no_jitter(tmp_path, speeds):
    assert found(moving_block(tmp_path, x=paced(*speeds)), "jitter") == []


def test_a_body_in_flight_does_not_jitter(tmp_path):
    assert found(moving_block(tmp_path, x=paced(1, 0, 1), z=lambda t: 1), "jitter") == []


def test_a_hop_is_a_bounce_and_the_drop_before_it_is_not(tmp_path):
    def height(t):
        return max(0, 0.1 - t, 0.05 - 5 * (t - 0.5) ** 2 - 1e-12)

    assert found(moving_block(tmp_path, z=height), "bounce") == [pytest.approx((0.4, 0.59, 50))]


def test_falling_off_an_edge_is_no_bounce(tmp_path):
    assert found(moving_block(tmp_path, z=lambda t: -max(0, t - 0.5)), "bounce") == []


@pytest.mark.parametrize("fps", [100, 10])
def test_a_slow_steady_drift_is_creep(tmp_path, fps):
    ((start, end, size),) = found(moving_block(tmp_path, x=lambda t: 2e-3 * t, fps=fps), "creep")
    assert (start, end, size) == pytest.approx((0, 1, 2))


@pytest.mark.parametrize(
    "x",
    [lambda t: 0, lambda t: 0.1 * t, lambda t: 1e-3 * np.exp(-8 * t), lambda t: 2e-4 * np.sin(30 * t)],
    ids=["rest", "sliding", "settling", "trembling"],
)
def test_other_slow_motion_is_no_creep(tmp_path, x):
    assert found(moving_block(tmp_path, x=x), "creep") == []


@pytest.mark.parametrize(("gap", "expected"), [(0.7e-3, [pytest.approx((0.51, 1, 0.7))]), (0.05e-3, [])])
def test_the_gap_is_taken_at_rest(tmp_path, gap, expected):
    assert found(moving_block(tmp_path, x=lambda t: min(t, 0.5), gap=gap), "resting gap") == expected
