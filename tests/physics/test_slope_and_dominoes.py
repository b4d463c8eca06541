"""Friction at its threshold, and the dominoes' times against two other engines'."""

from functools import cache

import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged

import cubicsim as cs

variants = pytest.mark.parametrize(
    "variant",
    [
        pytest.param({}, id="plain"),
        pytest.param({"offset": 1000}, id="far"),
        pytest.param({"cells": 3}, id="fine"),
        pytest.param({"kind": "rigid"}, id="rigid"),
    ],
)


@variants
@pytest.mark.parametrize("mu", [0.49, 0.51])
def test_the_block_accelerates_as_coulomb_says(mu, variant):
    run = judged(cs.load_scene("slope", mu=mu, **variant))
    assert_near("acceleration", run.metrics["acceleration"], G * (1 - 2 * mu) / np.sqrt(5), rel=0.01)


@variants
def test_the_block_stops_and_stays(variant):
    run = judged(cs.load_scene("slope", mu=0.51, **variant, **{"simulation.duration": 11.5}))
    centre = run.body("block").center_of_mass
    assert_near("travel", run.metrics["travel"], 0.0570, rel=0.03)
    assert_near("creep in 10 s", np.linalg.norm(centre[150:] - centre[150], axis=1).max(), 0, abs=1e-4)


@variants
@pytest.mark.parametrize(("mu", "sign"), [(0.499, 1), (0.501, -1)])
def test_a_thousandth_of_friction_decides(mu, sign, variant):
    run = judged(cs.load_scene("slope", mu=mu, **variant))
    speed = np.linalg.norm(np.diff(run.body("block").center_of_mass, axis=0), axis=1) / 0.01
    assert np.sign(speed[-1] - speed[-11]) == np.sign(speed[-1] - 0.1) == sign


@pytest.mark.parametrize("tolerance", [1e-5, 3e-5])
def test_a_stuck_block_converges_at_a_tolerance_below_the_give_of_friction(tolerance):
    settings = {"simulation.tolerance": tolerance}
    assert_converged(judged(cs.load_scene("slope", mu=0.8, **settings)))


@cache
def fall_times(scene: str, kind: str = "springs", precision: str = "mixed") -> np.ndarray:
    run = judged(cs.load_scene(scene, kind=kind, **{"simulation.precision": precision}))
    assert run.metrics["fallen"] == run.metrics["count"]
    assert (np.diff(run.metrics["fall_times"]) > 0).all()
    assert_converged(run)
    return np.array(run.metrics["fall_times"])


@pytest.mark.parametrize(
    ("scene", "kind", "count", "last", "tolerance"),
    [
        ("domino-row", "springs", 16, 1.78, 0.03),
        pytest.param("domino-row", "rigid", 16, 1.50, 0.05),
        pytest.param("domino", "springs", 63, 6.2, 0.05),
        pytest.param("domino", "rigid", 63, 5.3, 0.05),
    ],
)
def test_all_dominoes_fall_in_order_and_on_time(scene, kind, count, last, tolerance):
    times = fall_times(scene, kind)
    assert len(times) == count
    assert_near("the last leans at", times[-1], last, rel=tolerance)


def test_mixed_precision_and_float64_agree_on_the_row():
    difference = fall_times("domino-row", "springs") - fall_times("domino-row", "springs", "float64")
    assert_near("steps apart", np.rint(abs(difference).max() / 0.01), 0, abs=2)
