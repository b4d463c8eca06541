"""`step` inside a user's own transforms, with x64 off."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubicsim as cs
from cubicsim.run.devices import FILLS_A_GPU

STEPS = 50
SLOPE = 9.81 / np.sqrt(5)


@pytest.fixture(scope="module")
def far_slope():
    return cs.load_scene("slope", mu=0.49, offset=1000).build()


@pytest.fixture(scope="module")
def stepped(far_slope):
    model, state = far_slope
    for _ in range(STEPS):
        state, report = cs.step(model, state)
    return state, report


def speed(state):
    return np.linalg.norm(np.asarray(state.velocities).mean(axis=-2), axis=-1)


def test_every_leaf_is_32_bit_and_no_setting_changes(far_slope, stepped):
    assert {leaf.dtype.itemsize for leaf in jax.tree.leaves((far_slope, stepped))} <= {1, 4}
    assert not jax.config.jax_enable_x64


def test_step_follows_coulomb_far_from_the_origin(far_slope, stepped):
    state, report = stepped
    assert cs.Status(int(report.status)) is cs.Status.OK and report.converged
    assert state.time == pytest.approx(0.5)
    assert speed(state) - 0.1 == pytest.approx(0.02 * SLOPE * 0.5, rel=0.01)
    force = report.contact_forces[far_slope[0].body("block").row]
    assert np.linalg.norm(force) == pytest.approx(2 * SLOPE * np.hypot(1, 0.49), rel=1e-3)


def test_jit_vmap_and_scan_over_a_closed_model_give_the_same(far_slope, stepped):
    model, state = far_slope

    def world(mu):
        own = model.with_values({"contact.friction": mu})
        return jax.lax.scan(lambda now, _: cs.step(own, now), state, length=STEPS)

    ends, reports = jax.jit(jax.vmap(world))(jnp.array([0.49, 0.45]))
    assert reports.converged.all()
    np.testing.assert_allclose(ends.velocities[0], stepped[0].velocities, atol=1e-5)
    moved = (ends.positions[0] - stepped[0].positions) + (ends._remainder[0] - stepped[0]._remainder)
    assert abs(moved).max() < 1e-6
    assert speed(ends)[1] - 0.1 == pytest.approx(0.1 * SLOPE * 0.5, rel=0.01)


def test_a_failed_step_returns_its_input(far_slope):
    model, state = far_slope
    broken = state.replace(velocities=np.asarray(state.velocities) * np.nan)
    after, report = cs.step(model, broken)
    assert report.status == cs.Status.NOT_FINITE and not report.converged
    jax.tree.map(np.testing.assert_array_equal, after, broken)


def test_a_step_that_runs_out_of_iterations_advances_and_says_so(far_slope):
    model, state = far_slope
    falling = state.replace(velocities=[0, 0, -3])
    after, report = cs.step(model.with_values({"simulation.max_iterations": 1}), falling)
    assert report.status == cs.Status.OK and not report.converged
    assert report.substeps > 1 and report.min_gap > 0
    assert after.time == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"contact.frction": 0.1}, "did you mean 'contact.friction'"),
        ({"bodies.block.position": (0, 0, 1)}, "without building it again"),
        ({"bodies.block.young": -1}, "must be positive"),
        ({"simulation.dt": np.inf}, "must be finite"),
        ({"simulation.gravity": 9.81}, "three numbers"),
        ({"bodies.block.thickness": 0.1}, "not a number of this model"),
    ],
)
def test_bad_values_are_refused_by_name(far_slope, values, message):
    with pytest.raises(cs.SceneError, match=message):
        far_slope[0].with_values(values)


def test_bad_inputs_are_refused_by_name(far_slope):
    model, state = far_slope
    with pytest.raises(cs.SceneError, match=r"forces must have the shape \(8, 3\)"):
        cs.step(model, state, forces=np.zeros(3))
    with pytest.raises(cs.SceneError, match="no pin, mesh collider or motor 'hem'"):
        cs.rollout(model, state, 3, controls={"hem": np.zeros((1, 3))})
    with pytest.raises(cs.SceneError, match="did you mean 'block'"):
        model.body("blok")


def test_the_whole_step_lowers_for_cuda_with_no_callback_library_call_or_reduced_precision():
    scene = cs.Scene(integrator="bdf2")
    scene.add_collider("floor", cs.shapes.plane(), motion=[{"time": 1, "rotate": [5, 0, 0]}])
    for k, kind in enumerate(["springs", "solid", "rigid"]):
        scene.add_body(kind, kind, cs.shapes.box(size=(0.1, 0.1, 0.1)), position=(k, 0, 1))
    # A smaller scene would be stepped on the host.
    scene.add_shell(
        "shell", cs.shapes.sheet(1, math.isqrt(FILLS_A_GPU)), position=(0, 0, 2), strain_limit=0.1
    )
    scene.add_rod("rod", cs.shapes.line(start=(0, 0, 3), end=(1, 0, 3), cells=3))
    scene.add_joint("hinge", ("rigid", "world"), point=(2, 0, 1), axis=(0, 1, 0))
    text = jax.jit(cs.step).trace(*scene.build()).lower(lowering_platforms=("cuda",)).as_text()
    assert "xf64>" in text  # the fallback is in there
    assert not re.findall(r"custom_call|callback|infeed|outfeed|stablehlo\.(?:send|recv|convolution)", text)
    products = [line for line in text.splitlines() if "stablehlo.dot" in line]
    assert all("[HIGHEST, HIGHEST]" in line for line in products)


def test_a_full_pair_list_fails_the_step_and_growing_it_loses_nothing():
    scene = cs.Scene()
    scene.add_collider("bed", cs.shapes.sheet(size=(0.2, 0.2), cells=(200, 200)))
    scene.add_springs(
        "block", cs.shapes.box(size=(0.15, 0.15, 0.05)), position=(0, 0, 0.03), rotation=(0, 0, 10)
    )
    model, state = scene.build()
    end, trajectory = cs.rollout(model, state, 30)
    failed = np.asarray(trajectory.reports.status) == cs.Status.PAIRS_FULL
    assert failed[-1] and end.time == pytest.approx(0.01 * (~failed).sum())
    for _ in range(3):
        model, end = cs.grow(model, end, trajectory.reports)
        end, trajectory = cs.rollout(model, end, 30)
    assert trajectory.reports.converged.all()
    weight = 1000 * 0.15 * 0.15 * 0.05 * 9.81
    assert trajectory.reports.contact_forces[-1, model.body("block").row, 2] == pytest.approx(
        weight, rel=0.01
    )


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype float64")
def test_a_gradient_of_a_float64_scene_asks_for_x64_and_forward_mode_does_not():
    model, state = cs.load_scene("slope", **{"simulation.precision": "float64"}).build()

    def sliding(mu):
        end = cs.rollout(model.with_values({"contact.friction": mu}), state, 3)[0]
        return end.velocities[model.body("block").vertices, 0].mean()

    for gradient in jax.grad(sliding), jax.jit(jax.grad(sliding)), jax.grad(jax.jit(sliding)):
        with pytest.raises(cs.SceneError, match=r"with jax.enable_x64\(True\)"):
            gradient(0.4)
    with pytest.raises(cs.SceneError, match="64-bit"):
        jax.grad(lambda mus: jax.vmap(sliding)(mus).sum())(jnp.array([0.4, 0.45]))
    forward = jax.jacfwd(sliding)(0.4)
    with jax.enable_x64(True):
        assert float(jax.grad(sliding)(0.4)) == pytest.approx(float(forward), rel=1e-3) != 0
