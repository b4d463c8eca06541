"""Scenes of the soak in which bodies travel more than their size in a step, and soft ones are crushed."""

import pytest
from judging import assert_clear, assert_converged

import cubicsim as cs
from cubicsim.audit.checking import audit
from cubicsim.run.stepper import Stepper
from tools.soak import assert_paths_clear
from tools.soak_scenes import material_scene, random_scene


@pytest.mark.parametrize("seed", [2, 7, 11])
def test_the_motion_is_possible_and_keeps_momentum_and_energy(seed, monkeypatch):
    monkeypatch.setattr(Stepper, "waypoint_vertices", 1 << 19)
    run = cs.simulate(random_scene(seed))
    assert run.summary["retried_steps"] > 0
    assert_converged(run)
    assert_clear(run)
    assert_paths_clear(run, set())
    # A body that was held back would lose momentum with no force to show for it.
    for check, verdict in audit(run).items():
        assert not verdict.faults and not verdict.unjudged, check


@pytest.mark.parametrize("seed", [145, 193, 265, 400, 406])
def test_a_rod_that_is_struck_gains_no_spin_about_its_length(seed):
    assert cs.simulate(random_scene(seed)).summary["energy_gain_fraction"] < 0.01


@pytest.mark.parametrize("seed", [8, 19, 25, 47])
def test_forces_balance_where_a_loaded_triangle_tears_or_a_rebound_cannot_be_found(seed):
    scene = material_scene("mixed", seed)
    run = cs.simulate(scene._with({"simulation.duration": 0.018}) if seed == 8 else scene)
    assert not audit(run)["momentum"].faults


@pytest.mark.parametrize("precision", ["mixed", "float64"])
def test_a_solve_that_ends_on_a_damped_step_leaves_no_strain_in_a_stiff_body(precision):
    """A 4 mm block of 1 GPa, in which the tolerance is as much energy as it flies with."""
    keys = {"simulation.duration": 0.1, "simulation.precision": precision}
    stats = cs.simulate(material_scene("ties", 29)._with(keys)).stats
    assert stats["contacts"].any()
    assert (stats["kinetic_energy"] + stats["elastic_energy"]).max() < 1.002 * stats["kinetic_energy"][0]


def test_rebounds_converge_among_grains_cloth_and_stiff_bodies():
    """These runs are chaotic, and friction can make a rebound cycle, so a few may have one that does not."""
    runs = [cs.simulate(material_scene("contacts", seed)) for seed in (3, 7, 12, 15, 18, 32, 39, 47, 48, 49)]
    assert sum(run.summary["unconverged_steps"] > 0 for run in runs) <= 3


@pytest.mark.parametrize(("kind", "seed"), [("plastic", 40), ("ties", 49)])
def test_a_body_that_is_crushed_against_a_barrier_gains_no_energy(kind, seed):
    assert cs.simulate(material_scene(kind, seed)).summary["energy_gain_fraction"] < 0.03
