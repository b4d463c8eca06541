"""`jax.vmap` over the public `rollout`, and the examples that differentiate it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import cubicsim as cs

STEPS = 20


def test_worlds_that_fail_or_fill_their_lists_leave_the_others_untouched():
    scene = cs.Scene(integrator="backward-euler")
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_springs("cube", cs.shapes.box(size=0.1), position=(0, 0, 0.0509), young=1e7)
    scene.add_springs("other", cs.shapes.box(size=0.1), position=(0, 0, 5.0), young=1e7)
    model, state = scene.build()
    cube, other = model.body("cube").vertices, model.body("other").vertices
    # Room for the two cubes apart, and too little for one on the other.
    model, state = replace(model, capacity=16), model.blueprint.first_state(16)

    @jax.jit
    @jax.vmap
    def run(mu, young, gravity, gap, force, positions):
        values = {"contact.friction": mu, "bodies.cube.young": young, "contact.gap": gap}
        changed = model.with_values(values | {"simulation.gravity": gravity})
        return cs.rollout(changed, state.replace(positions=positions), STEPS, forces=force)[1]

    mu, g, push = np.array([0.1, 0.2, 0.3, 0.4]), np.array([9.81, 5, 9.81, 3]), np.array([4.0, 3, 6, 5])
    forces, positions = np.zeros((4, 16, 3)), np.tile(state.positions, (4, 1, 1))
    forces[:, cube, 0] = push[:, None] / 8
    inputs = mu, np.array([1e7, 1e6, 1e7, 3e6]), -g[:, None] * [0, 0, 1], np.array([1e-3, 1e-3, 1e-3, 2e-3])
    sound = run(*inputs, forces, positions)
    speeds = np.asarray(sound.velocities)[:, :, cube, 0].mean(axis=-1)
    assert (speeds[:, -1] - speeds[:, -6]) / 0.05 == pytest.approx(
        push - mu * g, rel=0.02
    )  # the cube is 1 kg

    forces[1, 0, 0] = np.nan
    positions[2, other] = positions[2, cube] + [0, 0, 0.1009]
    mixed = run(*inputs, forces, positions)
    expected = [cs.Status.OK, cs.Status.NOT_FINITE, cs.Status.PAIRS_FULL, cs.Status.OK]
    assert mixed.reports.status[:, -1].tolist() == expected
    assert np.array_equal(np.asarray(mixed.positions)[[0, 3]], np.asarray(sound.positions)[[0, 3]])
    assert np.array_equal(mixed.positions[1, -1], state.positions)


@pytest.mark.parametrize("name", ["identify_material", "aim_throw"])
def test_an_example_reaches_its_goal(name, tmp_path):
    """Each exits with an error if it does not."""
    script = Path(__file__).parents[2] / "examples" / f"{name}.py"
    subprocess.run([sys.executable, script, tmp_path], check=True, timeout=1200)
    assert (tmp_path / f"{name}.png").stat().st_size
