"""`step` and `rollout` outside `jit`, where the host calls the engine itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from cubicsim.xla.activity import compile_count

DT = 0.01


@pytest.fixture(scope="module")
def thrown():
    """A cube of 1 kg in free flight, and one that hangs from a pin."""
    scene = cs.Scene(dt=DT, integrator="backward-euler")
    scene.add_springs("cube", cs.shapes.box(size=0.1), velocity=(1, 0, 2))
    scene.add_springs("hung", cs.shapes.box(size=0.1), position=(0, 1, 0))
    scene.add_pin("hung", name="hand", vertices=list(range(8)))
    return scene.build()


def test_steps_a_rollout_and_a_run_give_the_same_bits():
    scene = cs.load_scene("domino-row", count=3, **{"simulation.duration": 0.4})
    model, state = scene.build()
    end, path = cs.rollout(model, state, 40)
    for _ in range(40):
        state, report = cs.step(model, state)
    assert_array_equal(state.positions, end.positions)
    assert_array_equal(report.contact_forces, path.reports.contact_forces[-1])
    assert_array_equal(np.float32(cs.simulate(scene).positions[1:]), path.positions)
    assert_allclose(path.times, DT * np.arange(1, 41), rtol=1e-6)


def test_no_steps_leave_the_state_and_give_no_rows(thrown):
    end, path = cs.rollout(*thrown, 0)
    jax.tree.map(assert_array_equal, end, thrown[1])
    assert path.positions.shape == (0, 16, 3) and path.reports.contact_forces.shape == (0, 2, 3)


def test_after_a_failure_the_rows_repeat_it(thrown):
    forces = np.zeros((6, 16, 3))
    forces[2, 0, 0] = np.nan
    end, path = cs.rollout(*thrown, 6, forces)
    assert path.reports.status.tolist() == [cs.Status.OK] * 2 + [cs.Status.NOT_FINITE] * 4
    assert_allclose(path.times, DT * np.array([1, 2, 2, 2, 2, 2]), rtol=1e-6)
    assert_array_equal(path.positions[-1], path.positions[1])
    assert_array_equal(end.positions, path.positions[1])


def test_a_result_is_committed_to_a_device_only_as_under_jit(thrown):
    assert not cs.step(*thrown)[0].positions.committed
    assert cs.step(*jax.device_put(thrown, jax.devices()[0]))[0].positions.committed


def test_gradients_of_every_input_and_length_are_exact_and_share_one_program(thrown):
    model, state = thrown
    cube, hand = model.body("cube").vertices, model.body("hung").vertices

    def height(gravity, velocities, forces, places, steps):
        own = model.with_values({"simulation.gravity": gravity})
        end, path = cs.rollout(own, state.replace(velocities=velocities), steps, forces, {"hand": places})
        return end.positions[cube, 2].mean() + path.positions[:, hand, 0].sum()

    counts = []
    for steps in (3, 7):
        given = jnp.array([0, 0, -9.81]), state.velocities, jnp.zeros((steps, 16, 3)), state.positions[hand]
        gravity, velocities, forces, places = jax.grad(height, (0, 1, 2, 3))(*given, steps)
        assert_allclose(gravity, [0, 0, DT**2 * steps * (steps + 1) / 2], rtol=1e-3, atol=1e-7)
        assert_allclose(velocities[cube, 2].sum(), DT * steps, rtol=1e-3)
        assert_allclose(forces[:, cube, 2].mean(axis=1), DT**2 * np.arange(steps, 0, -1), rtol=1e-3)
        assert_allclose(places, np.tile([steps, 0, 0], (8, 1)), atol=1e-4)
        counts.append(compile_count())
    assert counts[0] == counts[1]


def test_gradients_pass_through_one_step_after_another_and_into_reports(thrown):
    model, state = thrown

    def energy(speed):
        now = state.replace(velocities=speed * state.velocities)
        for _ in range(2):
            now, report = cs.step(model, now)
        return report.kinetic_energy

    assert_allclose(jax.grad(energy)(1.0), 1 + 2 * (2 - 2 * DT * 9.81), rtol=1e-3)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.make_jaxpr], ids=["eager", "traced"])
def test_a_reports_flags_and_counts_can_be_reduced_under_grad(thrown, wrap):
    model, state = thrown

    def height(speed):
        now, report = cs.step(model, state.replace(velocities=speed * state.velocities))
        end, path = cs.rollout(model, now, 2)
        flags = [each.converged.all() & (each.status.max() == 0) for each in (report, path.reports)]
        return end.positions[:, 2].mean(), flags[0] & flags[1]

    result = wrap(jax.grad(height, has_aux=True))(1.0)
    assert result.out_avals[1].dtype == bool if wrap is jax.make_jaxpr else result[1]


def test_a_failed_step_has_no_gradient(thrown):
    forces = np.zeros((3, 16, 3))
    forces[1, 0, 0] = np.nan
    assert np.isnan(jax.grad(lambda each: cs.rollout(*thrown, 3, each)[0].positions.sum())(forces)).all()


def test_jacrev_gives_a_row_for_each_output(thrown):
    model, state = thrown

    def centre(gravity):
        end, _ = cs.rollout(model.with_values({"simulation.gravity": gravity}), state, 3)
        return end.positions[model.body("cube").vertices].mean(axis=0)

    assert_allclose(jax.jacrev(centre)(jnp.array([0, 0, -9.81])), 6 * DT**2 * np.eye(3), atol=1e-6)
