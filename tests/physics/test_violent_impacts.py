"""Scenes of the soak in which soft bodies are crushed within one step, and Newton's method runs away."""

import numpy as np
import pytest
from judging import assert_clear

import cubicsim as cs
from tools.soak import random_scene

pytestmark = pytest.mark.slow


def energies(run):
    return run.stats["kinetic_energy"] + run.stats["elastic_energy"] + run.stats["gravity_energy"]


@pytest.mark.parametrize("seed", [8, 61, 65])
def test_unconverged_steps_are_counted_and_do_not_blow_the_scene_up(seed):
    run = cs.simulate(random_scene(seed))
    assert run.summary["unconverged_steps"] > 0
    assert np.all(energies(run)[1:] <= energies(run)[0])
    assert_clear(run)
