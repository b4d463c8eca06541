"""The built-in scenes reach their outcomes, with no intersection on the way."""

import numpy as np
import pytest
from judging import assert_clear, assert_converged, assert_near, judged

import cubicsim as cs
from cubicsim.run.simulation import scene_metrics


@pytest.mark.parametrize(("name", "height", "tolerance"), [("pile", 0.050, 0.05), ("drape", 0.243, 0.03)])
def test_the_mean_height_is_that_of_other_engines(name, height, tolerance):
    run = judged(cs.load_scene(name))
    assert_near("mean height", run.metrics["mean_height"], height, rel=tolerance)
    assert_converged(run)


def test_a_wrung_strip_keeps_its_three_turns():
    assert_near("turns", judged(cs.load_scene("twist")).metrics["turns"], 3, abs=0.01)


def test_a_knot_pulled_tight_is_still_a_knot():
    metrics = judged(cs.load_scene("knot")).metrics
    assert metrics["knotted"]
    # The ideal overhand knot takes up 10.1 diameters, and the barrier's range adds to the diameter.
    assert 10 * 0.006 < metrics["cord_in_knot"] < 14 * 0.007


@pytest.mark.parametrize(("mu", "standing"), [(0.6, True), (0.05, False)])
def test_friction_holds_up_a_house_of_cards(mu, standing):
    run = judged(cs.load_scene("cards", mu=mu, **{"simulation.duration": 2.0 if standing else 0.5}))
    assert run.metrics["standing"] == standing


def test_every_ball_is_pressed_through_the_funnel():
    # Not `judged`: the steps in which a ball snaps out may be redone in float64.
    run = cs.simulate(cs.load_scene("funnel"))
    assert_clear(run)
    assert run.metrics == {"count": 3, "through": 3}
    for ball in range(3):
        centre = run.body(f"ball-{ball}").center_of_mass
        assert np.hypot(*centre[np.argmax(centre[:, 2] < 0.33), :2]) < 0.01


def test_the_knots_metric_sees_a_strand_pass_through_another(falling):
    scene = cs.load_scene("knot", **{"simulation.duration": 0.01})
    run = cs.simulate(scene)
    assert run.metrics["knotted"]
    run.positions[-1, :, 2] = np.linspace(0, 0.1, run.positions.shape[1])
    assert not scene_metrics(scene, run)["knotted"]


def test_balls_bounce_by_their_restitution():
    expected = {"clay": 0.3, "wood": 0.6, "rubber": 0.9}
    assert judged(cs.load_scene("bounce")).metrics == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("adhesion", "lifted"), [(400, 0), (2000, 2), (4000, 3)])
def test_a_sticky_pad_lifts_what_it_can_hold(adhesion, lifted):
    assert judged(cs.load_scene("sticky", adhesion=adhesion)).metrics == {"lifted": lifted}
