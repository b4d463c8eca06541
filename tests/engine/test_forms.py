"""The engine's two forms, and its two modes, on scenes that hold every kind of body."""

import jax.numpy as jnp
import numpy as np
import pytest

import cubicsim as cs
from tools.every_kind import everything, other_materials


@pytest.mark.slow
def test_the_two_forms_agree_on_the_other_materials():
    native, xla = (cs.simulate(other_materials(), backend=backend) for backend in ("native", "xla"))
    np.testing.assert_allclose(xla.positions, native.positions, atol=1e-3 * 0.3)


def test_a_run_with_the_other_materials_resumes_bit_for_bit(tmp_path):
    whole = cs.simulate(other_materials())
    cs.simulate(other_materials()._with({"simulation.duration": 0.13}), tmp_path / "run")
    resumed = cs.simulate(other_materials(), tmp_path / "run", resume=True)
    assert resumed.summary["backend"] == "native"
    for name, rows in vars(whole._frames).items():
        np.testing.assert_array_equal(getattr(resumed._frames, name), rows, name)


def test_native_code_and_xla_give_the_same_motion():
    native, xla = (cs.simulate(everything(), backend=backend) for backend in ("native", "xla"))
    assert (native.summary["backend"], xla.summary["backend"]) == ("native", "xla")
    assert not xla.summary["float64_fallbacks"]
    for name in "solid", "springs", "shell", "rod", "rigid":
        assert abs(native.body(name).contact_force).max() > 0
    # Each step may be off by the tolerance, 1 mm/s.
    np.testing.assert_allclose(xla.positions, native.positions, atol=1e-3 * 0.12)
    for name in "kinetic_energy", "elastic_energy", "gravity_energy", "min_gap":
        np.testing.assert_allclose(
            xla.stats[name], native.stats[name], atol=0.02 * abs(native.stats[name]).max()
        )


def test_checking_the_indices_changes_no_motion(monkeypatch):
    checked = cs.simulate(everything())
    monkeypatch.setenv("CUBICSIM_CHECKED", "")
    plain = cs.simulate(everything())
    assert plain.summary["backend"] == "native"
    np.testing.assert_allclose(plain.positions, checked.positions, atol=1e-3 * 0.12)


def test_float64_gives_the_same_motion():
    mixed, wide = (cs.simulate(everything(precision=precision)) for precision in ("mixed", "float64"))
    np.testing.assert_allclose(wide.positions, mixed.positions, atol=1e-3 * 0.12)


def test_a_back_end_that_cannot_be_had_is_refused_with_the_reason(cli):
    assert "native" in cli("run", "slope", "--backend", "llvm").err
    assert "runs on a CPU" in cli("run", "slope", "--backend", "native", "--device", "gpu").err
    assert cli("run", "slope", "--json").json["backend"] == "native"


def test_a_users_barrier_runs_natively_and_is_compiled_again_when_it_changes(forgotten):
    def gap(barrier):
        return cs.simulate(cs.load_scene("slope", **{"contact.barrier": barrier}), backend="native").stats[
            "min_gap"
        ]

    cs.register_barrier("mine", cs.barriers.cubic)
    np.testing.assert_allclose(gap("mine"), gap("cubic"), rtol=1e-5)
    cs.register_barrier("mine", cs.barriers.log)
    np.testing.assert_allclose(gap("mine"), gap("log"), rtol=1e-5)
    assert abs(gap("log")[-1] / gap("cubic")[-1] - 1) > 1e-3
    cs.register_barrier(
        "mine", lambda g, g_hat, kappa: kappa * jnp.sort(jnp.stack([g_hat - g, g_hat + g]), axis=0)[0] ** 2
    )
    with pytest.raises(cs.SceneError, match="a function of yours needs sort"):
        gap("mine")


def test_a_run_that_resumes_with_a_controller_keeps_its_dents_and_its_turns(tmp_path):
    def scene(duration):
        scene = cs.Scene(duration=duration)
        scene.add_collider("floor", cs.shapes.plane())
        keys = {"position": (1, 0, 0.05), "rotation": (0, 0, 20), "velocity": (0, 0, -1), "yield_stress": 3e3}
        scene.add_solid("clay", cs.shapes.box(0.05, 3), **keys)
        scene.add_rigid("wheel", cs.shapes.box(0.05), position=(0, 0, 0.3))
        motor = {"speed": 1500.0, "max_force": 5}
        scene.add_joint("hinge", ("wheel", "world"), point=(0, 0, 0.3), axis=(0, 1, 0), motor=motor)
        return scene

    whole = cs.simulate(scene(0.4))
    cs.simulate(scene(0.3), tmp_path / "run")
    resumed = cs.simulate(scene(0.4), tmp_path / "run", resume=True, controller=lambda state: None)
    assert whole._frames.material[-1, :, 1].max() > 5e-3
    np.testing.assert_array_equal(resumed._frames.material, whole._frames.material)
    np.testing.assert_allclose(resumed._frames.joint_positions[-1], 600, atol=1)
    np.testing.assert_array_equal(resumed.positions, whole.positions)
