"""Bodies that cannot touch are solved apart."""

import numpy as np
import pytest
from judging import assert_converged, assert_near, judged

import cubicsim as cs


def with_company(scene: cs.Scene) -> cs.Scene:
    """Soft blocks that land on each other far away, which takes many iterations."""
    for level in range(2):
        place = {"position": (5 + 0.02 * level, 0, 0.06 + 0.11 * level), "rotation": (0, 0, 25 * level)}
        scene.add_solid(f"soft{level}", cs.shapes.box(0.1, 3), young=1e5, friction=0.4, **place)
    return scene


def on_a_floor(**keys) -> cs.Scene:
    scene = cs.Scene(duration=0.4)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_solid("block", cs.shapes.box(0.1, 1), position=(0, 0, 0.0509), **keys)
    return scene


def test_a_hard_spot_far_away_leaves_a_bodys_path_alone():
    """At a tolerance at which one more iteration would move it by 0.1 mm."""
    alone, crowded = (
        judged(company(on_a_floor(velocity=(1, 0.3, 0), young=1e5)._with({"simulation.tolerance": 0.02})))
        for company in (lambda scene: scene, with_company)
    )
    assert crowded.stats["newton_iterations"].sum() > 1.5 * alone.stats["newton_iterations"].sum()
    assert crowded.stats["substeps"].max() == 1
    apart = abs(crowded.body("block").positions - alone.body("block").positions).max()
    assert_near("apart", apart, 0, abs=1e-6)


@pytest.mark.parametrize("company", [lambda scene: scene, with_company], ids=["alone", "in company"])
def test_a_block_that_creeps_far_below_the_tolerance_still_moves(company):
    pull = 1e-4  # m/s² on 1 kg: a step changes its speed by a thousandth of the tolerance
    run = judged(company(on_a_floor(friction=0, force=(pull, 0, 0))))
    travel = run.body("block").center_of_mass[-1, 0] - run.body("block").center_of_mass[0, 0]
    assert_near("travel", travel, pull * 0.01**2 * 40 * 41 / 2, rel=0.02)
    assert_converged(run)


def test_a_body_at_rest_is_moved_in_the_step_in_which_another_reaches_it():
    scene = on_a_floor(friction=0, young=1e7)
    keys = {"position": (-1, 0, 0.0509), "velocity": (8, 0, 0), "friction": 0, "young": 1e7}
    scene.add_solid("thrown", cs.shapes.box(0.1, 1), **keys)
    run = judged(scene)
    speeds = [np.diff(run.body(name).center_of_mass[:, 0]) / 0.01 for name in ("block", "thrown")]
    assert speeds[0][-1] > 3.9
    np.testing.assert_allclose(sum(speeds), 8, atol=0.01)


@pytest.mark.parametrize("damping", [0, 0.2])
def test_a_lone_bodys_spin_does_not_drift_with_the_solves_error(damping):
    """Backward Euler takes ω³·dt² from a slow spin at each step. The error of each solve is far more."""
    scene = cs.Scene(duration=5.0, gravity=(0, 0, 0))
    scene.add_solid("cube", cs.shapes.box(0.1, 2), position=(300, 0, 0), spin=(0, 0, 90), damping=damping)
    body = cs.simulate(scene).body("cube")
    arms = (body.positions[-1] - body.center_of_mass[-1]) @ [1, 1j, 0]
    spin = np.vdot(arms, body.velocities[-1] @ [1, 1j, 0]).imag / np.vdot(arms, arms).real
    assert_near("spin", spin, ((np.pi / 2) ** -2 + 2 * 500 * 0.01**2) ** -0.5, rel=0.005)
