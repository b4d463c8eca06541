"""Bodies that cannot touch are solved apart."""

import numpy as np
import pytest
from judging import assert_clear, assert_converged, assert_near, judged

import cubicsim as cs
from cubicsim.audit.paths import judge_paths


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
    apart = abs(crowded.body("block").positions - alone.body("block").positions).max()
    assert_near("apart", apart, 0, abs=1e-6)


@pytest.mark.parametrize("company", [lambda scene: scene, with_company], ids=["alone", "in company"])
def test_a_block_that_creeps_far_below_the_tolerance_still_moves(company):
    pull = 1e-4  # m/s² on 1 kg: a step changes its speed by a thousandth of the tolerance
    run = judged(company(on_a_floor(friction=0, force=(pull, 0, 0))))
    travel = run.body("block").center_of_mass[-1, 0] - run.body("block").center_of_mass[0, 0]
    assert_near("travel", travel, pull * 0.4**2 / 2, rel=0.02)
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
@pytest.mark.parametrize(("integrator", "lost"), [("backward-euler", 2 * 500 * 0.01**2), ("adaptive", 0)])
def test_a_lone_bodys_spin_does_not_drift_with_the_solves_error(damping, integrator, lost):
    """Backward Euler takes ω³·dt² from a slow spin at each step. The error of each solve is far more."""
    scene = cs.Scene(duration=5.0, gravity=(0, 0, 0), integrator=integrator)
    scene.add_solid("cube", cs.shapes.box(0.1, 2), position=(300, 0, 0), spin=(0, 0, 90), damping=damping)
    body = cs.simulate(scene).body("cube")
    arms = (body.positions[-1] - body.center_of_mass[-1]) @ [1, 1j, 0]
    spin = np.vdot(arms, body.velocities[-1] @ [1, 1j, 0]).imag / np.vdot(arms, arms).real
    assert_near("spin", spin, ((np.pi / 2) ** -2 + lost) ** -0.5, rel=0.005)


def swinging(duration=1.5) -> cs.Scene:
    scene = cs.Scene(duration=duration)
    scene.add_rod("pendulum", cs.shapes.line((0, 0, 1), (0.05, 0, 0.9134), 1), radius=2e-3, young=1e8)
    scene.add_pin("pendulum", vertices=[0])
    return scene


def with_a_crash(scene: cs.Scene, x: float, speed: float) -> cs.Scene:
    """Blocks that meet so hard that their steps are cut."""
    for side in -1, 1:
        keys = {"position": (x + 0.3 * side, 0.02 * side, 1), "rotation": (20, 30 * side, 10), "young": 1e6}
        scene.add_solid(f"block {x} {side}", cs.shapes.box(0.1, 2), velocity=(-speed * side, 0, 0), **keys)
    return scene


def test_substeps_far_away_leave_a_pendulum_its_swing_to_the_bit():
    alone, crowded = cs.simulate(swinging(0.3)), cs.simulate(with_a_crash(swinging(0.3), 100, 60))
    assert crowded.stats["substeps"].max() > alone.stats["substeps"].max() + 4
    np.testing.assert_array_equal(crowded.body("pendulum").positions, alone.body("pendulum").positions)


def test_each_islands_own_path_is_kept_for_the_check():
    crashes = {100: 60, -100: 75}
    scene = cs.Scene(duration=0.03)
    for crash in crashes.items():
        with_a_crash(scene, *crash)
    run = judged(scene)
    verdict = judge_paths(run)
    assert not verdict.faults and not verdict.unjudged
    for crash in crashes.items():
        alone = cs.simulate(with_a_crash(cs.Scene(duration=0.03), *crash))
        own = np.concatenate([run.body(name).vertices for name in alone.bodies])
        shared = np.isin(run._waypoints.times, alone._waypoints.times)
        assert 0 < shared.sum() == len(alone._waypoints.times) < len(shared)
        np.testing.assert_allclose(
            run._waypoints.positions[shared][:, own], alone._waypoints.positions, atol=1e-9
        )


def test_an_island_that_is_reached_amid_a_cut_step_takes_the_step_again():
    """The middle block is thrown at the last within the step in which it is hit."""
    scene = cs.Scene(duration=0.02, gravity=(0, 0, 0), friction=0)
    for name, x, speed in ("shot", -0.2, 100), ("middle", 0, 0), ("last", 0.3, 0):
        keys = {"position": (x, 0.01 * x, 0), "rotation": (9, 40 * x, 0), "velocity": (speed, 0, 0)}
        scene.add_solid(name, cs.shapes.box(0.1, 2), young=1e6, **keys)
    run = cs.simulate(scene)
    assert_clear(run)
    speeds = [np.diff(run.body(name).center_of_mass[:, 0]) / 0.01 for name in run.bodies]
    assert run.stats["substeps"][0] > 1 and speeds[2][0] > 1
    np.testing.assert_allclose(sum(speeds), 100, rtol=1e-4)
    verdict = judge_paths(run)
    assert not verdict.faults and not verdict.unjudged


def test_a_fast_wheel_far_away_does_not_shorten_a_pendulums_steps():
    def swing(spin):
        scene = cs.Scene(duration=3)
        scene.add_rigid("bob", cs.shapes.box(0.02), position=(0.05, 0, -0.0866))
        scene.add_joint("hinge", ("bob", "world"), point=(0, 0, 0), axis=(0, 1, 0))
        scene.add_rigid("wheel", cs.shapes.box(0.1), position=(10, 0, 0), spin=(0, 0, np.degrees(spin)))
        return cs.simulate(scene)

    alone, beside = swing(0), swing(300)
    assert alone.stats["substeps"][2:].max() == 1 and beside.stats["substeps"].min() > 3
    np.testing.assert_allclose(beside.body("bob").positions, alone.body("bob").positions, atol=1e-9)


def test_many_contacts_each_keep_their_one_row_through_new_searches():
    """A pair that the table of held ones lost would be listed again, without its history."""
    scene = cs.Scene(duration=0.3, friction=0.2)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_shell("sheet", cs.shapes.sheet(0.4, 30), position=(0, 0, 0.0014), velocity=(2, 0, 0))
    run = cs.simulate(scene)
    assert (run.stats["contacts"][5:] == 31**2).all()
    assert_near("its speed", run.velocities[-1, :, 0].mean(), 2 - 0.2 * 9.81 * 0.3, rel=0.005)
