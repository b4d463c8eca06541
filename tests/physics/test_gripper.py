"""The gripper against Coulomb's law."""

import pytest
from judging import G, assert_converged, assert_near, judged, speeds

import cubicsim as cs


def test_a_fifth_more_squeeze_than_coulomb_asks_holds_the_load():
    run = judged(cs.load_scene("gripper", squeeze=1.2))
    block = run.body("block")
    assert run.metrics["held"], run.metrics
    assert_near("squeeze", -run.body("left").contact_force[-1, 0], 1.2 * block.mass * G, rel=0.01)
    assert_near("creep", block.center_of_mass[-1, 2] - block.center_of_mass[-30, 2], 0, abs=1e-5)
    assert_converged(run)


def test_a_fifth_less_leaves_it_behind():
    run = judged(cs.load_scene("gripper", squeeze=0.8))
    assert not run.metrics["held"]
    assert_near("lift", run.metrics["lift"], 0, abs=1e-3)
    assert_converged(run)


@pytest.mark.parametrize("squeeze", [0.8, 1.2])
def test_in_mid_air_the_load_slips_as_coulomb_says(squeeze):
    changes = {"bodies.floor.position": (0, 0, -20), "simulation.integrator": "backward-euler"}
    run = judged(cs.load_scene("gripper", squeeze=squeeze, **changes))
    rising = speeds(run, "block")[:, 2]
    assert_near("acceleration", (rising[3] - rising[1]) / 0.02, (squeeze - 1) * G, rel=0.05)
    assert (run.metrics["lift"] > 0) == (squeeze > 1)
